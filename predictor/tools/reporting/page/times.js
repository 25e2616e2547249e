// The table of steps. A column has what it sorts by, what it shows, and the classes that size and hide it.

function drawTimes(timed, select) {
  const total = sum(timed.map((box) => box.timing.seconds));
  const most = timed.reduce((longest, box) => Math.max(longest, box.timing.seconds), 0);
  const figure = (key, text, room = "") => ({ key: (box) => -key(box.timing), cell: (box) => [text(key(box.timing))], kind: `figure ${room}` });
  const columns = {
    time: figure((step) => step.seconds, milliseconds),
    share: figure((step) => step.seconds / total, (share) => `${(100 * share).toFixed(1)}%`, "roomy"),
    op: { key: (box) => box.heading, cell: (box) => [link(box.heading, () => select(box)), html("small", [box.timing.device])] },
    result: { key: (box) => box.name, cell: (box) => [html("span", [box.label], { title: box.name }), html("small", [box.timing.output])] },
    "of limit": figure((step) => step.limit_seconds / step.seconds, percent, "roomy"),
    FLOPs: figure((step) => step.flops, (flops) => scaled(flops, ""), "wide"),
    bytes: figure((step) => step.bytes, (bytes) => scaled(bytes, "B"), "wide"),
    step: { key: (box) => box.step, cell: (box) => [String(box.step)], kind: "figure roomy" },
  };
  const row = (box) =>
    Object.entries(columns).map(([name, { cell, kind = "" }]) =>
      html("td", cell(box), { class: kind, style: name === "time" ? bar(box.timing.seconds / most) : "" }),
    );
  const sortBy = (name) => {
    const { key } = columns[name];
    const sorted = timed.toSorted((a, b) => (key(a) > key(b)) - (key(a) < key(b)));
    find("#times tbody").replaceWith(html("tbody", sorted.map((box) => html("tr", row(box)))));
    for (const heading of headings) heading.ariaSort = heading.textContent === name ? "other" : null;
  };
  const headings = Object.entries(columns).map(([name, { kind = "" }]) => html("th", [button([name], () => sortBy(name))], { class: kind }));
  find("#times thead").append(html("tr", headings));
  sortBy("time");
}
