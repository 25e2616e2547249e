// Pans and zooms a drawing by mouse, wheel and touch. The drawing cannot leave the view.

const MARGIN = 16;
const [LEGIBLE, LARGEST] = [0.7, 1.5];

class Viewport {
  #shift = [0, 0];
  #scale = 1;
  #size = [1, 1];
  #pointers = new Map();

  constructor(frame, content) {
    Object.assign(this, { frame, content });
    frame.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.#pointers.set(event.pointerId, this.#place(event)));
    frame.addEventListener("pointermove", (event) => this.#onMove(event));
    for (const ending of ["pointerup", "pointercancel", "pointerleave"]) {
      frame.addEventListener(ending, (event) => this.#pointers.delete(event.pointerId));
    }
  }

  get #room() {
    return [this.frame.clientWidth, this.frame.clientHeight];
  }

  #scaleToFit(size) {
    return this.#room.map((room, axis) => Math.max(room - 2 * MARGIN, 1) / size[axis]);
  }

  /** Begin on a new drawing: as wide as the view, if that leaves it legible. */
  open(size) {
    this.#size = size;
    this.#scale = clamp(this.#scaleToFit(size)[0], LEGIBLE, 1);
    this.#shift = [(this.#room[0] - size[0] * this.#scale) / 2, MARGIN];
    this.pan([0, 0]);
  }

  pan(distance) {
    this.#shift = this.#room.map((room, axis) => {
      const spare = room - this.#size[axis] * this.#scale - MARGIN;
      return clamp(this.#shift[axis] + distance[axis], Math.min(spare, MARGIN), Math.max(spare, MARGIN));
    });
    this.content.setAttribute("transform", `translate(${this.#shift}) scale(${this.#scale})`);
  }

  /** The `fixed` point of the view stays where it is. */
  zoom(factor, fixed = this.#room.map((room) => room / 2)) {
    const scale = clamp(this.#scale * factor, Math.min(...this.#scaleToFit(this.#size), LEGIBLE), LARGEST);
    const distance = fixed.map((at, axis) => (at - this.#shift[axis]) * (1 - scale / this.#scale));
    this.#scale = scale;
    this.pan(distance);
  }

  /** Bring all the shapes into view, or the first if they do not fit. Nothing moves if they are there already. */
  reveal(shapes) {
    const ends = (axis, side) => shapes.map(({ centre, size }) => centre[axis] + (side * size[axis]) / 2);
    const spans = [0, 1].map((axis) => [Math.min(...ends(axis, -1)), Math.max(...ends(axis, 1))]);
    const fits = spans.every(([low, high], axis) => (high - low) * this.#scale <= this.#room[axis]);
    if (!fits && shapes.length > 1) return this.reveal(shapes.slice(0, -1));
    const distance = spans.map((span, axis) => {
      const [low, high] = span.map((at) => at * this.#scale + this.#shift[axis]);
      return low >= 0 && high <= this.#room[axis] ? 0 : (this.#room[axis] - low - high) / 2;
    });
    this.pan(distance);
  }

  #place(event) {
    const { left, top } = this.frame.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #onWheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    // A pinch on a touchpad comes as small turns of the wheel with Ctrl held.
    this.zoom(2 ** (-clamp(pixels * (event.ctrlKey ? 5 : 1), -200, 200) / 400), this.#place(event));
    this.pan([-event.deltaX, 0]);
  }

  #onMove(event) {
    const [was, now] = [this.#pointers.get(event.pointerId), this.#place(event)];
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    if (!was || (!this.frame.hasPointerCapture(event.pointerId) && apart(was, now) < 4)) return;
    this.frame.setPointerCapture(event.pointerId); // from here on it is a drag, and no click on a shape
    this.#pointers.set(event.pointerId, now);
    const other = [...this.#pointers.values()].find((place) => place !== now);
    if (other) this.zoom(apart(now, other) / Math.max(apart(was, other), 1), other);
    else this.pan([now[0] - was[0], now[1] - was[1]]);
  }
}
