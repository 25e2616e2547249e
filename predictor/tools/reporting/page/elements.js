// Names come from the model, so they enter the page only as text nodes.

const find = (selector) => document.querySelector(selector);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const clamp = (number, low, high) => Math.min(Math.max(number, low), high);
const milliseconds = (seconds) => `${(seconds * 1e3).toFixed(3)} ms`;
const percent = (share) => `${Math.round(share * 100)}%`;

function scaled(number, unit) {
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), 4);
  return `${Number((number / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) element.append(child);
  return element;
}

const html = (tag, children = [], attributes = {}) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, children = []) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const button = (children, onclick, attributes = {}) => Object.assign(html("button", children, attributes), { onclick });
const link = (text, onclick, attributes = {}) => button([text], onclick, { class: "link", ...attributes });
const bar = (share) => `background: linear-gradient(to right, var(--heat) ${share * 100}%, transparent 0)`;

function definitions(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return known.map(([name, value]) => html("div", [html("dt", [name]), html("dd", [value])]));
}
