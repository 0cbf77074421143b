// The report's data, as html.cpp writes them, and what is shown of one result.

const data = (name) => document.getElementById(`data-${name}`).textContent;
const head = JSON.parse(data("head"));

/** What many results have in common: backend, status, tags, route, cause, op and known issues. */
const kinds = data("kinds").split("\n").filter(Boolean).map((line) => {
  const kind = { tags: [], known: [], has: [], ...JSON.parse(line) };
  kind.words = [kind.backend, kind.route, kind.cause, kind.op, ...kind.known].join(" ").toLowerCase();
  return kind;
});

const results = JSON.parse(data("rows")).map(([id, kind, details, ratio, ulp]) => {
  const [name, dtype = ""] = id.split("/", 2);
  return { id, name, dtype, kind: kinds[kind], details, ratio, ulp };
});

let detailLines;
function detailsOf(result) {
  detailLines ??= data("details").split("\n");
  return JSON.parse(detailLines[result.details]);
}

function outputsTable(outputs) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const spread = (errors) => errors?.max >= 0 && `${size(errors.median ?? 0)} / ${size(errors.max)}`;
  return html("div", { class: "scroll" }, html("table", {},
    row("th", ["output", "beyond the bound", "ULP: median / max", "absolute", "relative"]),
    outputs.map(({ rejected = 0, count = 0, ulp, absolute, relative }, i) =>
      row("td", [i, `${integer(rejected)} of ${integer(count)}`, spread(ulp), spread(absolute), spread(relative)]))));
}

function sweepFacts({ values, sample, max_ulp, max_ulp_at, max_ulp_input, rejected, excused, ranges, ranges_cut }) {
  return [
    ["inputs", values >= 0 && integer(values) + (sample ? ", a sample" : "")],
    ["largest error", max_ulp >= 0 && `${size(max_ulp)} ULP at ${max_ulp_at ?? ""} (${max_ulp_input ?? "?"})`],
    ["beyond the contract", rejected > 0 && integer(rejected)],
    ["excused", excused > 0 && integer(excused)],
    ["ranges", ranges?.length > 0 && ranges.map((range) => range.join(":")).join(", ") + (ranges_cut ? ", and more" : "")],
  ];
}

function duration(seconds = 0) {
  return seconds < 1e-3 ? `${size(seconds * 1e6)} µs` : `${size(seconds * 1e3)} ms`;
}
const timeText = ({ median, spread = 0 }) => `${duration(median)} ± ${Math.round(50 * spread)}%`;

function bodyOf(result) {
  const { kind } = result;
  const details = detailsOf(result);
  const others = results.filter((other) => other.id === result.id && other !== result).slice(0, 20);
  return [
    details.message && html("pre", {}, details.message),
    html("div", { class: "figures" },
      details.maps?.slice(0, 8).map((map) => heatMap(map, kind.op)),
      details.graph && graphFigure(details.graph),
      sweepChart(details)),
    details.trimmed && html("p", { class: "dim" },
      "To keep this page small, this result's pictures are only in the JSON report. The first of its group have theirs."),
    facts([
      ...sweepFacts(details),
      ["elsewhere", others.length > 0 && others.map((other) => [badge(other.kind.status), ` on ${other.kind.backend}\u2003`])],
      ["error over bound", result.ratio > 0 && size(result.ratio)],
      ["time", details.time ? `${timeText(details.time)}, from ${duration(details.time.min)} to ${duration(details.time.max)}, ` +
        `on the ${details.time.clock}'s clock` : details.untimed && `not measured: ${details.untimed}`],
      ["ran on", details.libraries?.join(", ")],
      ["ISA", details.isa],
      ["route", kind.route !== "native" && kind.route],
      ["tags", kind.tags.join(", ")],
      ["nodes left out", details.skipped?.slice(0, 100).map(({ node, reason }) => html("div", {}, node, ": ", reason))],
      ["crossed", details.crossed],
      ["known issues", kind.known.join(", ")],
      ["saved", details.replay && [html("code", {}, details.replay), details.nodes >= 0 && `, with ${counted(details.nodes, "node")}`]],
      ["again", details.again && html("code", {}, details.again)],
    ]),
    details.outputs && outputsTable(details.outputs),
  ];
}

function resultItem(result, open = false) {
  const { status, backend } = result.kind;
  const measures = status === "skip" ? [] : [
    result.ratio >= 0 && `${size(result.ratio)} × bound`, result.ulp >= 0 && `${size(result.ulp)} ULP`];
  return disclosure([badge(status), html("code", {}, result.id), html("span", {}, backend),
    html("span", { class: "end" }, measures.filter(Boolean).join(" · "))], () => bodyOf(result), open);
}

/** Failures with one backend, name and cause. It shows one at a time. `count` may include more. */
function groupItem(group, open, count = group.length) {
  const [{ name, kind }] = group;
  const makeBody = () => {
    const [id, place, shown] = [html("code"), html("span", { class: "dim" }), html("div")];
    let at = 0;
    const move = (step) => {
      at = (at + step + group.length) % group.length;
      fill(id, group[at].id);
      fill(place, `${integer(at + 1)} of ${integer(group.length)}`);
      fill(shown, bodyOf(group[at]));
    };
    move(0);
    return [html("div", { class: "stepper" }, id, group.length > 1 && [place,
      html("button", { click: () => move(-1) }, "Previous"), html("button", { click: () => move(1) }, "Next")]), shown];
  };
  return disclosure([badge(kind.status), html("strong", {}, name, kind.op && kind.op !== name && ` at ${kind.op}`),
    html("span", {}, `on ${kind.backend}`, kind.cause && `: ${kind.cause}`),
    html("span", { class: "end" }, counted(count, "result"))], makeBody, open);
}
