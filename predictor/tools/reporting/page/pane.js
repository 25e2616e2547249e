// One side of the graphs. It shows a sheet at a time, and asks the page to select a box or to open another sheet.

const ZOOM_STEP = 1.4;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Pane {
  #sheet = null;
  #cursor = null;
  #marked = [];

  constructor(section, { boxes, sheets }, { select, open }) {
    Object.assign(this, { boxes, sheets, select, open, title: section.ariaLabel });
    for (const [number, sheet] of sheets.entries()) {
      for (const shape of sheet.shapes) if ("box" in shape) boxes[shape.box].sheet = number;
    }
    this.trail = html("div", [], { class: "trail" });
    this.content = svg("g", {});
    this.frame = svg("svg", { class: "drawing", tabindex: 0, role: "application", "aria-label": this.title }, [this.content]);
    this.viewport = new Viewport(this.frame, this.content);
    const zooms = [["−", "Zoom out", 1 / ZOOM_STEP], ["+", "Zoom in", ZOOM_STEP], ["Fit", "Show all", 0]];
    const buttons = zooms.map(([sign, title, factor]) => button([sign], () => this.#zoom(factor), { title }));
    section.append(html("div", [this.trail, ...buttons], { class: "bar" }), this.frame);
    this.frame.addEventListener("keydown", (event) => this.#onKey(event));
    new ResizeObserver(() => this.#sheet && this.#frameAnew()).observe(section);
  }

  /** `selected` and `beside` are boxes, on any sheet. */
  show(number, selected, beside) {
    const isNew = this.#sheet !== this.sheets[number];
    if (isNew) this.#draw(number);
    const holding = (boxes) => this.#sheet.shapes.filter((shape) => shape.holds.some((box) => boxes.includes(box)));
    const [marked, near] = [holding(selected), holding(beside)];
    for (const shape of this.#sheet.shapes) {
      shape.element.classList.toggle("selected", marked.includes(shape));
      shape.element.classList.toggle("beside", near.includes(shape));
    }
    this.#marked = marked.length ? marked : near;
    if (marked.length) this.#point(marked[0]);
    if (isNew) this.#frameAnew();
    else if (this.#marked.length) this.viewport.reveal(this.#marked);
  }

  #draw(number) {
    const left = this.sheets.indexOf(this.#sheet);
    const { shapes, curves } = (this.#sheet = this.sheets[number]);
    for (const shape of shapes) shape.holds = this.#boxesOf(shape);
    const seconds = (shape) => sum(shape.holds.map((box) => box.timing?.seconds ?? 0));
    const most = Math.max(...shapes.map(seconds));
    const arrows = curves.map(([start, ...rest]) => svg("path", { class: "arrow", d: `M${start} C${rest}` }));
    this.content.replaceChildren(...arrows, ...shapes.map((shape) => this.#drawShape(shape, seconds(shape) / most)));
    this.#point(shapes.find((shape) => shape.sheet === left) ?? shapes[0]);
    this.trail.replaceChildren();
    for (let at = number; at !== null; at = this.sheets[at].parent) {
      this.trail.prepend(button([at ? this.sheets[at].title : this.title], () => this.open(at)));
    }
  }

  #boxesOf(shape) {
    if ("sheet" in shape) return this.sheets[shape.sheet].shapes.flatMap((inner) => this.#boxesOf(inner));
    return "box" in shape ? [this.boxes[shape.box]] : [];
  }

  #drawShape(shape, heat) {
    const { centre: [x, y], size: [width, height], holds } = shape;
    const isIdle = holds.every((box) => box.kind === "idle");
    const kind = "box" in shape ? holds[0].kind : "leads" in shape ? "port" : isIdle ? "group idle" : "group";
    const frame = svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: kind === "end" ? 14 : 3 });
    if (heat) frame.style.fill = `hsl(28 95% ${99 - 36 * heat}%)`;
    const lines = shape.lines.map((line, row) => svg("text", { x, y: y - height / 2 + 19 + 15 * row }, [line]));
    const name = "sheet" in shape ? "Open" : this.boxes[shape.box ?? shape.leads].name;
    shape.element = svg("g", { class: `shape ${kind}` }, [frame, ...lines, svg("title", {}, [name])]);
    shape.element.onclick = () => this.#activate(shape);
    return shape.element;
  }

  #frameAnew() {
    this.viewport.open(this.#sheet.size);
    if (this.#cursor) this.viewport.reveal(this.#marked.length ? this.#marked : [this.#cursor]);
  }

  #zoom(factor) {
    this.viewport.zoom(factor);
    if (this.#marked.length) this.viewport.reveal(this.#marked);
  }

  #activate(shape) {
    if ("sheet" in shape) this.open(shape.sheet);
    else this.select(this.boxes[shape.box ?? shape.leads]);
  }

  #point(shape) {
    this.#cursor?.element.classList.remove("cursor");
    (this.#cursor = shape)?.element.classList.add("cursor");
  }

  /** Up and down follow an arrow if there is one. Otherwise the nearest shape that way is next. */
  #move([right, down]) {
    const { shapes, arrows } = this.#sheet;
    const offset = (shape) => shape.centre.map((at, axis) => at - this.#cursor.centre[axis]);
    const pairs = arrows.map((pair) => pair.map((at) => shapes[at])).filter((pair) => down && pair.includes(this.#cursor));
    const ahead = (candidates) => candidates.filter((shape) => offset(shape)[0] * right + offset(shape)[1] * down > 1);
    const distance = (shape) => Math.hypot(offset(shape)[0], offset(shape)[1] * (down ? 1 : 20));
    const linked = ahead(pairs.flat());
    const [next] = (linked.length ? linked : ahead(shapes)).toSorted((a, b) => distance(a) - distance(b));
    if (!next) return;
    if ("box" in next) this.select(this.boxes[next.box], { replace: true });
    this.#point(next);
    this.viewport.reveal([next]);
  }

  #onKey(event) {
    const way = ARROWS[event.key];
    const leave = () => this.#sheet.parent !== null && this.open(this.#sheet.parent);
    const actions = {
      Enter: () => this.#activate(this.#cursor),
      Escape: leave,
      Backspace: leave,
      "+": () => this.#zoom(ZOOM_STEP),
      "=": () => this.#zoom(ZOOM_STEP),
      "-": () => this.#zoom(1 / ZOOM_STEP),
      0: () => this.#zoom(0),
    };
    const travel = () => (event.shiftKey ? this.viewport.pan(way.map((sign) => -80 * sign)) : this.#move(way));
    const action = way ? travel : actions[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return; // those are the browser's, such as Back
    event.preventDefault();
    action();
  }
}
