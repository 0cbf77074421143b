// The heat map, the graph and the chart of a sweep.

const rectangle = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;
const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
const clamp = (x, low, high) => Math.max(low, Math.min(x, high));

/** Lets the pointer and the arrow keys pick a cell of `grid`, and gives the line that describes it. */
function explorer(picture, grid, start, summary, describe) {
  const cursor = svg("path", { class: "cursor" });
  const line = html("p", { class: "readout", "aria-live": "polite" }, summary);
  let [row, column] = start;
  const pick = (r, c) => {
    row = clamp(r, 0, grid.rows - 1);
    column = clamp(c, 0, grid.columns - 1);
    cursor.setAttribute("d", rectangle(grid.x + column * grid.width, grid.y + row * grid.height, grid.width, grid.height));
    fill(line, describe(row, column));
  };
  const leave = () => {
    cursor.removeAttribute("d");
    fill(line, summary);
  };
  make(picture, {
    tabindex: 0, role: "img", "aria-label": `${summary} The arrow keys move through it.`,
    focus: () => pick(row, column), blur: leave, pointerleave: leave,
    pointermove: (event) => {
      const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
      pick(Math.floor((at.y - grid.y) / grid.height), Math.floor((at.x - grid.x) / grid.width));
    },
    keydown: (event) => {
      const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
      if (!move) return;
      event.preventDefault();
      pick(row + move[0], column + move[1]);
    },
  }, [...picture.children, cursor]);
  return line;
}

// The cells of core/check/pictures.hpp.
const levels = new Map([
  [".", "≤ 1"], ["0", "≤ ¼"], ["1", "≤ ½"], ["2", "≤ 1"], ["3", "1 to 2"], ["4", "2 to 16"], ["5", "16 to 10³"],
  ["6", "10³ to 10⁶"], ["7", "over 10⁶"], ["8", "infinite"], ["9", "never written"],
]);
const isBeyond = (level) => level >= "3";

/** Cells beyond the bound are crossed, so that they show without colour. */
function paint(level, corners, width, height) {
  const arm = clamp(Math.min(width, height) / 5, 1.2, 3);
  const cross = ([x, y]) =>
    `M${x + width / 2 - arm} ${y + height / 2 - arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`;
  return [
    svg("path", {
      d: corners.map(([x, y]) => rectangle(x, y, width, height)).join(""), "data-level": level,
      fill: level === "." ? "var(--clean)" : `var(--h${level})`, "shape-rendering": "crispEdges",
    }),
    isBeyond(level) && svg("path", { class: "cross", d: corners.map(cross).join("") }),
  ];
}

function heatMap({ output = 0, shape = [], cell = [1, 1], rows = [] }, owner) {
  const elements = shape.reduce((a, b) => a * b, 1);
  const columns = shape.length > 1 ? shape.at(-1) : 1;
  // A single column is a vector, and is laid out in lines, as text is.
  const isVector = columns === 1;
  const lines = (isVector ? rows.join("").match(/.{1,64}/g) : rows) ?? [];
  const cells = lines.flatMap((line, r) => [...line].map((level, c) => ({ level, r, c })))
    .filter(({ level }) => levels.has(level));
  if (cells.length === 0) return null;

  const span = (first, last, side, end) => {
    const [low, high] = [first * side, Math.min((last + 1) * side, end) - 1];
    return low === high ? ` ${integer(low)}` : `s ${integer(low)} to ${integer(high)}`;
  };
  const place = (some) => {
    const ends = (of) => some.reduce(([low, high], x) => [Math.min(low, of(x)), Math.max(high, of(x))], [Infinity, 0]);
    if (isVector) return "element" + span(...ends(({ r, c }) => r * 64 + c), cell[0], elements);
    return `row${span(...ends(({ r }) => r), cell[0], elements / columns)}, column${span(...ends(({ c }) => c), cell[1], columns)}`;
  };
  const wrong = cells.filter(({ level }) => isBeyond(level));
  const summary = `${integer(wrong.length)} of ${counted(cells.length, "cell")} beyond the bound` +
    (wrong.length > 0 ? `, within ${place(wrong)}.` : ".");

  const lastRow = integer(isVector ? (lines.length - 1) * 64 * cell[0] : elements / columns - 1);
  const grid = { x: 7.3 * lastRow.length + 8, y: 16, rows: lines.length, columns: Math.max(lines[0].length, 1) };
  grid.width = Math.min((500 - grid.x) / grid.columns, 48);
  grid.height = clamp(140 / grid.rows, 4, 20);
  const bottom = grid.y + grid.rows * grid.height;
  const byLevel = [...groupedBy(cells, ({ level }) => level)].sort(([a], [b]) => (a < b ? -1 : 1));
  const picture = svg("svg", { viewBox: `0 0 502 ${bottom + 2}` },
    byLevel.map(([level, some]) =>
      paint(level, some.map(({ r, c }) => [grid.x + c * grid.width, grid.y + r * grid.height]), grid.width, grid.height)),
    svg("path", { class: "seam", d: lines.map((_, r) => `M${grid.x} ${grid.y + r * grid.height}H500`).join("") +
      [...lines[0]].map((_, c) => `M${grid.x + c * grid.width} ${grid.y}V${bottom}`).join("") }),
    label(grid.x, 11, "start", 0),
    grid.columns > 1 && label(grid.x + grid.columns * grid.width, 11, "end",
      integer((isVector ? Math.min(64 * cell[0], elements) : columns) - 1)),
    label(grid.x - 5, grid.y + 11, "end", 0),
    grid.rows > 1 && label(grid.x - 5, bottom - 2, "end", lastRow));
  const readout = explorer(picture, grid, wrong.length > 0 ? [wrong[0].r, wrong[0].c] : [0, 0], summary, (r, c) =>
    (levels.has(lines[r][c]) ? `In ${place([{ r, c }])}: ${levels.get(lines[r][c])}.` : "Past the end."));
  const block = isVector ? integer(cell[0]) : `${integer(cell[0])} × ${integer(cell[1])}`;
  return html("figure", { class: "map" },
    html("figcaption", {}, `Error over bound: output ${output}${owner ? ` of ${owner}` : ""}, [${shape.join("×")}].`,
      isVector && lines.length > 1 && " It reads in lines, as text does.",
      shape.length > 2 && !isVector && " Rows run over all axes but the last.",
      cell[0] * cell[1] > 1 && ` A cell is the worst of ${block} elements.`),
    picture,
    html("div", { class: "legend" }, byLevel.map(([level]) =>
      html("span", {}, svg("svg", { width: 12, height: 12 }, paint(level, [[0, 0]], 12, 12)), levels.get(level)))),
    readout);
}

function graphFigure({ boxes = [], omitted = 0 }) {
  const nodes = [];
  for (const { kind, name = "", type = "", note = "", from = [], node, output, wrong } of boxes) {
    const sources = from.map((index) => nodes[index]).filter(Boolean);
    const title = node ? `#${node}` : clipped(printable(name), 24);
    const operands = kind === "op" ? sources.map((source) => source.title).join(", ") : "…";
    const lines = [node ? `${wrong ? "✖ " : ""}${title} ${name}(${operands})` : title,
      type + (output ? " → output" : ""), note].filter(Boolean).map((line) => printable(line).replaceAll("\n", " "));
    const depth = sources.reduce((deepest, source) => Math.max(deepest, source.depth + 1), 0);
    nodes.push({ look: wrong ? "wrong" : kind === "op" ? "op" : "input", title, lines, sources, depth, users: [] });
    for (const source of sources) source.users.push(nodes.at(-1));
  }
  for (const node of nodes) {
    if (node.sources.length === 0 && node.users.length > 0) node.depth = Math.min(...node.users.map((u) => u.depth)) - 1;
    node.shown = node.lines.map((line) => clipped(line, 44));
    node.width = 7.3 * Math.max(...node.shown.map((line) => line.length), 1) + 16;
    node.height = 15 * node.lines.length + 8;
  }
  const layers = [...groupedBy(nodes, (node) => node.depth)].sort(([a], [b]) => a - b).map(([, layer]) => layer);
  const widthOf = (layer) => layer.reduce((sum, node) => sum + node.width + 10, -10);
  const width = Math.max(0, ...layers.map(widthOf)) + 4;
  let y = 2;
  for (const layer of layers) {
    let x = (width - widthOf(layer)) / 2;
    for (const node of layer) {
      Object.assign(node, { x, y });
      x += node.width + 10;
    }
    y += Math.max(...layer.map((node) => node.height)) + 22;
  }
  const edge = (from, to, i) => {
    const [x, top] = [from.x + from.width / 2, from.y + from.height];
    const end = to.x + (to.width * (i + 1)) / (to.sources.length + 1);
    return svg("path", { class: "edge", d: `M${x} ${top}C${x} ${top + 14} ${end} ${to.y - 16} ${end} ${to.y}m-3 -5l3 5l3 -5` });
  };
  const box = (node) => svg("g", { class: `box ${node.look}` },
    svg("title", {}, node.lines.join("\n")),
    svg("rect", { x: node.x, y: node.y, width: node.width, height: node.height, rx: 4 }),
    node.shown.map((line, i) => label(node.x + node.width / 2, node.y + 16 + 15 * i, "middle", line)));
  const frame = html("div", { class: "scroll" }, svg("svg", { width, height: Math.max(y - 20, 0) },
    nodes.map((node) => node.sources.map((source, i) => edge(source, node, i))), nodes.map(box)));
  const culprit = nodes.find((node) => node.look === "wrong");
  if (culprit) {
    queueMicrotask(() => frame.scrollTo(culprit.x + (culprit.width - frame.clientWidth) / 2, culprit.y - frame.clientHeight / 2));
  }
  return html("figure", { class: "graph" },
    html("figcaption", {}, "Graph", culprit && ", with the first wrong node", omitted > 0 && `; ${counted(omitted, "node")} left out`),
    frame);
}

/** The largest error of each binade, from the most negative inputs to the most positive. */
function sweepChart({ binades, ranges = [], ranges_cut }) {
  if (!binades?.length) return null;
  const rejected = ranges.map((range) => range.map(BigInt));
  const all = binades.map(([first, last, ulp, from]) => ({
    first, last, ulp, from, beyond: rejected.some(([low, high]) => low <= BigInt(last) && high >= BigInt(first)),
  }));
  const isNegative = (bar) => bar.from.startsWith("-");
  const bars = [...all.filter(isNegative).reverse(), ...all.filter((bar) => !isNegative(bar))];
  const worst = bars.reduce((a, b) => (b.ulp > a.ulp ? b : a));
  const largest = bars.reduce((most, { ulp }) => (ulp < 1e308 ? Math.max(most, ulp) : most), 1);

  // The scale is logarithmic from 0.1 ULP, and an infinite error stands above it.
  const decades = Math.ceil(Math.log10(largest)) + 1;
  const grid = { x: 62, y: 8, rows: 1, columns: bars.length, width: 730 / bars.length, height: 190 };
  const bottom = grid.y + grid.height;
  const heightOf = (ulp) => (ulp >= 1e308 ? grid.height : Math.max(((Math.log10(ulp) + 1) / decades) * (grid.height - 18), 1));
  const ticks = worst.ulp >= 1e308 ? [1e308] : [];
  for (let power = 0; power < decades; power += Math.ceil(decades / 6)) ticks.push(10 ** power);
  const path = (beyond, shape) => bars.map((bar, i) => (bar.beyond === beyond ? shape(grid.x + i * grid.width, bar) : "")).join("");
  const column = (x, { ulp }) => rectangle(x, bottom, grid.width, -heightOf(ulp));
  const marks = [...new Set([0, 1, 2, 3, 4, 5, 6, 7, 8].map((k) => Math.round((k * (bars.length - 1)) / 8)))];
  const short = (text) => (Number.isFinite(Number(text)) ? (text.startsWith("-") ? "-" : "") + size(Math.abs(text)) : clipped(text, 9));
  const picture = svg("svg", { viewBox: `0 0 824 ${bottom + 28}` },
    ticks.map((ulp) => [svg("path", { class: "grid", d: `M${grid.x} ${bottom - heightOf(ulp)}h730` }),
      label(grid.x - 6, bottom - heightOf(ulp) + 4, "end", size(ulp))]),
    svg("path", { class: "bars", d: path(false, column) }),
    svg("path", { class: "bars beyond", d: path(true, column) + path(true, (x) => rectangle(x, bottom + 3, Math.max(grid.width, 2), 5)) }),
    marks.map((i) => label(grid.x + (i + 0.5) * grid.width, bottom + 23, "middle", short(bars[i].from))));
  const describe = (bar) => `${size(bar.ulp)} ULP in the binade of ${bar.from}, patterns ${bar.first} to ${bar.last}` +
    (bar.beyond ? ", with inputs beyond the contract." : ".");
  const readout = explorer(picture, grid, [0, bars.indexOf(worst)], `Largest: ${describe(worst)}`, (_, i) => describe(bars[i]));
  return html("figure", { class: "chart" },
    html("figcaption", {}, "The largest ULP error in each binade of the (first) input.",
      bars.some((bar) => bar.beyond) &&
        ` Those with inputs beyond the contract are underlined${ranges_cut ? ", as far as the ranges are listed" : ""}.`),
    picture, readout);
}
