// Names come from the model, so they enter the page only as text nodes.
const report = JSON.parse(document.getElementById("data").textContent);
const steps = report.profile.steps;
const slowest = steps.toSorted((a, b) => b.seconds - a.seconds);
const find = (selector) => document.querySelector(selector);
const sum = (field) => steps.reduce((total, step) => total + step[field], 0);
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

function showFacts(list, facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  list.replaceChildren(...known.map(([name, value]) => html("div", [html("dt", [name]), html("dd", [value])])));
}

function bar(step) {
  const share = percent(step.seconds / slowest[0].seconds);
  return `background: linear-gradient(to right, #fbd5b0 ${share}, transparent ${share})`;
}

// Graphs

const boxes = [...report.after.boxes, ...report.before.boxes];

function select(box) {
  const step = steps[box.step];
  const operators = (other) => (other.facts.operators ?? other.facts.operator ?? "").split("\n").filter(Boolean);
  const own = new Set(operators(box));
  const others = report.after.boxes.includes(box) ? report.before.boxes : report.after.boxes;
  const twins = others.filter((other) => operators(other).some((operator) => own.has(operator)));
  for (const other of boxes) other.element.classList.toggle("selected", other === box || twins.includes(other));
  for (const shown of [box, ...twins.slice(-1)]) shown.element.scrollIntoView({ block: "center", inline: "center" });
  const timing = step && {
    step: `${step.op} ${step.details} on ${step.device}`,
    time: `${milliseconds(step.seconds)}, at ${percent(step.limit_seconds / step.seconds)} of the ${step.bound} limit`,
    work: `${scaled(step.flops, "FLOP")}, ${scaled(step.bytes, "B")}`,
  };
  showFacts(find("#facts"), { ...timing, ...box.facts });
}

function drawBox(box) {
  const [[x, y], [width, height]] = [box.centre, box.size];
  const frame = svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: box.kind === "end" ? 14 : 3 });
  if (box.step !== null) frame.style.fill = `hsl(28 95% ${99 - (36 * steps[box.step].seconds) / slowest[0].seconds}%)`;
  const lines = box.lines.map((line, index) => svg("text", { x, y: y - height / 2 + 19 + 15 * index }, [line]));
  box.element = svg("g", { class: `box ${box.kind} ${box.is_fused ? "fused" : ""}` }, [frame, ...lines]);
  box.element.onclick = () => select(box);
  return box.element;
}

function drawDiagram(pane, diagram) {
  const head = svg("marker", { id: "head", orient: "auto", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6 }, [
    svg("path", { d: "M0,0 L6,3 L0,6", fill: "#8b97a3" }),
  ]);
  const arrows = diagram.curves.map(([start, ...rest]) => svg("path", { class: "arrow", d: `M${start} C${rest}` }));
  const [width, height] = [diagram.width + 24, diagram.height + 24];
  const picture = svg("svg", { viewBox: `-12 -12 ${width} ${height}`, width, height }, [
    head,
    ...arrows,
    ...diagram.boxes.map(drawBox),
  ]);
  pane.append(picture);
  diagram.boxes[0]?.element.scrollIntoView({ block: "nearest", inline: "center" });
  find("#zoom").addEventListener("input", ({ target }) => {
    const middle = (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight;
    filled(picture, { width: width * target.value, height: height * target.value }, []);
    pane.scrollTop = middle * pane.scrollHeight - pane.clientHeight / 2;
  });
}

function goTo(box) {
  showView("graphs");
  if (box) select(box);
}
const goToStep = (step) => goTo(boxes.find((box) => box.step === step.index));

let searchPosition = 0;
function search(advance) {
  const wanted = find("#search").value.toLowerCase();
  const mentions = (box) => [...box.lines, ...Object.values(box.facts)].join("\n").toLowerCase().includes(wanted);
  const found = wanted ? boxes.filter(mentions) : [];
  searchPosition = advance && found.length ? (searchPosition + 1) % found.length : 0;
  find("#matches").textContent = found.length ? `${searchPosition + 1} of ${found.length}` : wanted && "no match";
  goTo(found[searchPosition]);
}

// Times. Each column has what it sorts by, and how it shows that.

const columns = {
  step: [(step) => step.index, String],
  op: [(step) => `${step.op} ${step.details}`, String],
  result: [(step) => `${step.name} ${step.output}`, String],
  device: [(step) => step.device, String],
  time: [(step) => step.seconds, milliseconds],
  FLOPs: [(step) => step.flops, (flops) => scaled(flops, "")],
  bytes: [(step) => step.bytes, (bytes) => scaled(bytes, "B")],
  "of limit": [(step) => step.limit_seconds / step.seconds, percent],
};

function drawTimes(order) {
  const [key] = columns[order];
  const direction = ["time", "FLOPs", "bytes"].includes(order) ? -1 : 1;
  const rows = steps.toSorted((a, b) => direction * ((key(a) > key(b)) - (key(a) < key(b)))).map((step) => {
    const cells = Object.entries(columns).map(([name, [value, text]]) =>
      html("td", [text(value(step))], name === "time" ? { style: bar(step) } : {}),
    );
    return Object.assign(html("tr", cells), { onclick: () => goToStep(step) });
  });
  find("#times tbody").replaceChildren(...rows);
}

// Memory

function drawArena(arena) {
  const length = arena.blocks.reduce((most, block) => Math.max(most, block.last + 1), 1);
  const scale = 1000 / Math.max(arena.nbytes, 1);
  const blocks = arena.blocks.map(({ name, start, nbytes, first, last }) =>
    svg("rect", { x: first, width: last - first + 1, y: start * scale, height: nbytes * scale }, [
      svg("title", {}, [`${name}: ${scaled(nbytes, "B")} at ${start}, steps ${first} to ${last}`]),
    ]),
  );
  const hint = html("small", ["steps run to the right, and addresses grow downward; point at a buffer for its name"]);
  find("#memory").append(
    html("h2", [`${arena.memory}: ${scaled(arena.nbytes, "B")} `, hint]),
    svg("svg", { viewBox: `0 0 ${length} 1000`, preserveAspectRatio: "none" }, blocks),
  );
}

// The page

function showView(name) {
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-pressed", button.dataset.view === name);
    find(`#${button.dataset.view}`).hidden = button.dataset.view !== name;
  }
}

document.title = `${report.title} · recaffe report`;
find("#title").textContent = report.title;
showFacts(find("#totals"), {
  operators: String(report.before.boxes.filter((box) => box.kind === "operator").length),
  steps: String(steps.length),
  devices: [...new Set(steps.map((step) => step.device))].join(", "),
  threads: String(report.profile.threads),
  "one call": milliseconds(report.profile.call_seconds),
  work: scaled(sum("flops"), "FLOP"),
  arena: scaled(report.arenas.reduce((total, arena) => total + arena.nbytes, 0), "B"),
});
drawDiagram(find("#before"), report.before);
drawDiagram(find("#after"), report.after);
for (const step of slowest.slice(0, 12)) {
  const label = `${milliseconds(step.seconds)} ${step.op} ${step.name}`;
  find("#slowest").append(Object.assign(html("button", [label], { style: bar(step) }), { onclick: () => goToStep(step) }));
}
const headings = Object.keys(columns).map((name) => Object.assign(html("th", [name]), { onclick: () => drawTimes(name) }));
find("#times thead").append(html("tr", headings));
drawTimes("time");
report.arenas.forEach(drawArena);
for (const button of document.querySelectorAll("nav button")) button.onclick = () => showView(button.dataset.view);
find("#search").oninput = () => search(false);
find("#search").onkeydown = (event) => event.key === "Enter" && search(true);
