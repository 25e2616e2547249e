// A map of each arena: steps run to the right, and addresses grow downward. Each buffer leads to its owner.

const STEP_PIXELS = 18;

function drawArena(arena, boxes, stepCount, select) {
  const title = html("h2", [`${arena.memory}: ${scaled(arena.nbytes, "B")}`]);
  if (!arena.blocks.length) return [title, html("p", ["No step needs memory besides the inputs and results of its stage."])];
  const pointed = html("p", [], { class: "pointed" });
  const label = (block) => (block.name === boxes[block.box].name ? `${boxes[block.box].op} ${boxes[block.box].label}` : block.name);
  const blocks = arena.blocks.map((block) => {
    const { name, others, box, start, nbytes, first, last } = block;
    const shares = { left: first / stepCount, width: (last - first + 1) / stepCount, top: start / arena.nbytes, height: nbytes / arena.nbytes };
    const style = Object.entries(shares).map(([side, share]) => `${side}: ${100 * share}%`).join(";");
    const also = others.length ? ` It also holds ${others.join(", ")}.` : "";
    const text = `${boxes[box].op} ${name}: ${scaled(nbytes, "B")} at ${start}, steps ${first} to ${last}.${also}`;
    const element = button([html("span", [label(block)])], () => select(boxes[box]), { class: "block", style, "aria-label": text });
    element.onpointerenter = element.onfocus = () => pointed.replaceChildren(text);
    return element;
  });
  const largest = arena.blocks.toSorted((a, b) => b.nbytes - a.nbytes).slice(0, 8);
  const links = largest.map((block) =>
    link(`${scaled(block.nbytes, "B")} ${label(block)}`, () => select(boxes[block.box]), { style: bar(block.nbytes / arena.nbytes) }),
  );
  const hint = "Steps run to the right, and addresses grow downward. The inputs and results of a stage lie outside the arena.";
  const map = html("div", blocks, { class: "map", style: `min-width: ${STEP_PIXELS * stepCount}px` });
  return [title, html("small", [hint]), html("div", [map], { class: "scroller" }), pointed, html("h2", ["Largest buffers"]), ...links];
}
