// What the side panel says about the selected box, or about the whole model while there is none.

const FATES = {
  step: "runs as a step of its own",
  fused: "fused with others into one step",
  free: "free, since the layout of memory does it",
  folded: "folded: it follows from the weights, and is computed once",
  sizes: "settled when planning, from sizes and switches",
  removed: "removed: it changes nothing, cancels out, or is not needed",
  idle: "not run for these inputs",
};
const RUNNING = ["step", "fused", "free"];
const LISTS = [
  ["does the work of", RUNNING],
  ["removed beside it", ["removed"]],
  ["folded into constants", ["folded"]],
  ["settled when planning", ["sizes"]],
];

const boxLink = (box, select, attributes = {}) =>
  link(`${box.op} ${box.label}`, () => select(box), { title: box.name, ...attributes });

function timingFacts(step) {
  const limit = `${percent(step.limit_seconds / step.seconds)} of the ${step.bound} limit`;
  return {
    [`step ${step.index}`]: `on ${step.device}${step.count > 1 ? `, ${step.count} times` : ""}`,
    time: `${milliseconds(step.seconds)}, at ${limit}`,
    work: `${scaled(step.flops, "FLOP")}, ${scaled(step.bytes, "B")}`,
  };
}

function boxFacts(box, select) {
  const isOperator = box.side === "before";
  const fate = isOperator || box.kind === "free" ? FATES[box.kind] : "";
  const facts = { result: `${box.name}\n${box.type}`, ...(box.timing && timingFacts(box.timing)), ...box.facts, fate };
  const lists = isOperator
    ? [[RUNNING.includes(box.kind) ? "runs in" : "nearest steps", box.twins]]
    : LISTS.map(([title, kinds]) => [title, box.twins.filter((twin) => kinds.includes(twin.kind))]);
  const sections = lists.filter(([, twins]) => twins.length).map(([title, twins]) => {
    const links = twins.map((twin) => boxLink(twin, select));
    const open = links.length <= 8 || RUNNING.includes(twins[0].kind);
    return Object.assign(html("details", [html("summary", [`${title} (${twins.length})`]), ...links]), { open });
  });
  return [html("h2", [box.heading]), html("dl", definitions(facts)), ...sections];
}

function overview(operators, timed, select) {
  const keys = Object.entries(FATES).flatMap(([kind, fate]) => {
    const count = operators.filter((box) => box.kind === kind).length;
    const swatch = svg("svg", { class: `shape ${kind}`, width: 24, height: 16 }, [svg("rect", { x: 1, y: 1, width: 22, height: 14 })]);
    return count ? [html("p", [swatch, `${count} × ${fate}`], { class: "key" })] : [];
  });
  const slowest = timed.toSorted((a, b) => b.timing.seconds - a.timing.seconds).slice(0, 10);
  const links = slowest.map((box) =>
    link(`${milliseconds(box.timing.seconds)} ${box.op} ${box.label}`, () => select(box), {
      style: bar(box.timing.seconds / slowest[0].timing.seconds),
    }),
  );
  const help =
    "Click a box to select it, or a stack to open it. Darker steps are slower. Drag to pan, and turn the wheel to zoom. " +
    "In a graph, arrow keys move, Enter opens, Escape goes up, Shift and an arrow pans, and +, − and 0 zoom.";
  return [html("h2", ["Operators"]), ...keys, html("h2", ["Slowest steps"]), ...links, html("h2", ["Help"]), html("small", [help])];
}
