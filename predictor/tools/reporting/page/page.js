// The page's state is in its address, so that Back, a reload and a copied link all work.

const report = JSON.parse(find("#data").textContent);
const SIDES = ["after", "before"];
const MOST_LISTED = 100;

for (const side of SIDES) {
  for (const [index, box] of report[side].boxes.entries()) {
    const words = [box.heading, box.name, box.type, box.facts.weights].join("\n").toLowerCase();
    Object.assign(box, { side, id: `${side}-${index}`, words, twins: [], timing: report.profile.steps[box.step] });
  }
}
for (const step of report.after.boxes) {
  step.twins = step.operators.map((index) => report.before.boxes[index]);
  for (const operator of step.twins) operator.twins.push(step);
}
const boxes = SIDES.flatMap((side) => report[side].boxes);
const operators = report.before.boxes.filter((box) => box.kind !== "end");
const timed = report.after.boxes.filter((box) => box.timing);

// Going places

const state = () => ({ view: "after", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });

function go(changes, { replace = false } = {}) {
  const address = `#${new URLSearchParams({ ...state(), ...changes })}`;
  history[replace || address === location.hash ? "replaceState" : "pushState"](null, "", address);
  render();
}

/** The boxes on the other side that do the same work. */
const partners = (box) => box.twins.filter((twin) => RUNNING.includes(twin.kind) && RUNNING.includes(box.kind));

function select(box, options) {
  const others = partners(box).length ? partners(box) : box.twins;
  const bySheet = [...Map.groupBy(others, (twin) => twin.sheet).values()];
  const [twin] = bySheet.toSorted((a, b) => b.length - a.length)[0] ?? [];
  go({ view: box.side, box: box.id, [box.side]: box.sheet, ...(twin && { [twin.side]: twin.sheet }) }, options);
}

const panes = SIDES.map((side) => new Pane(find(`#${side}`), report[side], { select, open: (sheet) => go({ [side]: sheet }) }));

function render() {
  const { view, box: id, ...sheets } = state();
  const main = ["times", "memory"].includes(view) ? view : "graphs";
  const isWide = !find("nav .narrow").checkVisibility();
  for (const each of document.querySelectorAll("main")) each.hidden = each.id !== main;
  for (const tab of document.querySelectorAll("nav button")) {
    tab.ariaPressed = tab.dataset.view === (isWide && main === "graphs" ? "after" : view);
  }
  find("#graphs").dataset.shown = view === "before" ? view : "after";
  const box = boxes.find((each) => each.id === id);
  for (const [at, side] of SIDES.entries()) {
    const sheet = report[side].sheets[sheets[side]]?.shapes ? Number(sheets[side]) : 0;
    panes[at].show(sheet, box ? [box, ...partners(box)] : [], box?.twins ?? []);
  }
  const back = link("‹ Overview", () => go({ box: "" }));
  find("#facts").replaceChildren(...(box ? [back, ...boxFacts(box, select)] : overview(operators, timed, select)));
  for (const each of document.querySelectorAll("#found .link")) each.ariaCurrent = each.dataset.box === id;
}

// Searching

let found = [];

function showMatch(position, options) {
  const at = (position + found.length) % found.length;
  find("#matches").textContent = `${at + 1} of ${found.length}`;
  select(found[at], options);
  find("#found [aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

function search() {
  const words = find("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const isRefined = found.length > 0; // one entry in the history serves a whole search
  found = words.length ? boxes.filter((box) => words.every((word) => box.words.includes(word))) : [];
  const entry = (box, at) =>
    link(`${box.side === "after" ? "step" : "operator"}: ${box.op} ${box.label}`, () => showMatch(at), { "data-box": box.id });
  const list = [html("h2", ["Matches"]), html("div", found.slice(0, MOST_LISTED).map(entry))];
  find("#found").replaceChildren(...(found.length ? list : []));
  find("#matches").textContent = words.length ? "no match" : "";
  if (found.length) showMatch(0, { replace: isRefined });
  else if (words.length) go({ box: "" }, { replace: isRefined || !state().box });
}

find("#search").addEventListener("input", search);
find("#search").addEventListener("keydown", ({ key, shiftKey }) => {
  const current = found.findIndex((box) => box.id === state().box);
  if (key === "Enter" && found.length) showMatch(shiftKey ? Math.max(current, 0) - 1 : current + 1);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === find("#search")) return;
  event.preventDefault();
  find("#search").select();
  find("#search").focus();
});

// The start

const { steps, threads, call_seconds: callSeconds } = report.profile;
const totals = {
  operators: String(operators.length),
  steps: String(steps.length),
  devices: [...new Set(steps.map((step) => step.device))].join(", "),
  threads: String(threads),
  "one call": milliseconds(callSeconds),
  work: scaled(sum(steps.map((step) => step.flops)), "FLOP"),
  arena: scaled(sum(report.arenas.map((arena) => arena.nbytes)), "B"),
};
document.title = `${report.title} · recaffe report`;
find("#title").textContent = report.title;
find("#totals").append(...definitions(totals));
drawTimes(timed, select);
for (const arena of report.arenas) {
  const stepCount = arena.blocks.reduce((most, block) => Math.max(most, block.last + 1), steps.length);
  find("#memory").append(...drawArena(arena, report.after.boxes, stepCount, select));
}
for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => go({ view: tab.dataset.view });
addEventListener("popstate", render);
addEventListener("resize", render);
render();
