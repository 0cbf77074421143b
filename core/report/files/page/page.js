// The sections of the page, and its filters, which live in the address after the #.

const form = document.getElementById("filters");
const order = document.getElementById("order");
const filterNames = ["q", "name", "backend", "dtype", "tag", "status"];
const distinct = (values) => [...new Set(values)];
const backends = distinct([...head.backends.filter((b) => !b.unavailable).map((b) => b.name ?? ""), ...kinds.map((k) => k.backend)]);
const failing = (some) => some.filter((result) => isFailure(result.kind.status));
/** Those that shrinking picked to stand for all that are alike. */
const picked = (failures) => failures.filter((result) => result.kind.has.includes("alike"));
const groupsOf = (failures) =>
  [...groupedBy(failures, ({ name, kind }) => [name, kind.backend, kind.status, kind.op, kind.cause].join("\0")).values()];

function section(id, isShown, makeContent) {
  const element = document.getElementById(id);
  element.hidden = !isShown;
  fill(element.lastElementChild, isShown && makeContent());
}

function countsOf(some, text) {
  const counts = {};
  for (const { kind } of some) counts[kind.status] = (counts[kind.status] ?? 0) + 1;
  return statuses.filter((status) => counts[status]).map((status) => badge(status, text(integer(counts[status]), status)));
}
const inWords = (count, status) => `${count} ${status}`;

function showHead() {
  const failures = failing(results);
  const [index, shards] = head.shard ?? [1, 1];
  const [status, verdict] =
    failures.length > 0 ? ["fail", `${counted(failures.length, "failure")} in ${counted(picked(failures).length || groupsOf(failures).length, "group")}`]
    : head.ending === "failed" ? ["fail", "It failed"]
    : head.ending === "incomplete" ? ["known", "Incomplete: nothing failed in what ran"]
    : head.ending === "success" ? ["pass", "Nothing failed"]
    : ["inconclusive", kinds.some((k) => ["pass", "known", "partial"].includes(k.status)) ? "Not all that was named was judged" : "Nothing was judged"];
  fill(document.getElementById("verdict"), html("span", { class: status }, `${signs[status]} ${verdict}`));
  document.title = `opdiff: ${verdict}`;
  fill(document.getElementById("run"), [
    `opdiff ${head.version ?? ""}`, head.command, head.level && `level ${head.level}`, head.seed && `seed ${head.seed}`,
    counted(results.length, "result"), head.seconds >= 0 && `${size(head.seconds)} s`].filter(Boolean).join(" · "));
  fill(document.getElementById("notices"), [
    ...head.notices,
    shards > 1 && `This is only shard ${index} of ${shards}.`,
    head.verdict && head.verdict !== "derived" && `These verdicts are not derived. They rest on ${head.verdict}.`,
  ].map((notice) => notice && html("li", {}, notice)));
  section("backends", head.backends.length > 0, () => head.backends.map((backend) => [
    html("strong", {}, backend.name),
    facts([
      ["left out", backend.unavailable], ["version", backend.version], ["device", backend.device], ["ISA", backend.isa],
      ["contract", backend.contract],
      ["known issues", Object.entries(backend.known_needed ?? {}).map(([name, count]) => `${name} (${integer(count)})`).join(", ")],
      ["not needed", backend.known_unneeded?.join(", ")],
    ])]));
}

function offerChoices() {
  const choices = {
    name: distinct(results.map((result) => result.name)).sort(),
    backend: backends,
    dtype: distinct(results.map((result) => result.dtype)).sort(),
    tag: distinct(kinds.flatMap((kind) => kind.tags)).sort(),
    status: ["failed", ...statuses].filter((s) => kinds.some((k) => k.status === s || (s === "failed" && isFailure(k.status)))),
  };
  for (const [name, values] of Object.entries(choices)) {
    fill(form.elements[name], html("option", { value: "" }, "all"),
      values.map((value) => value && html("option", { value }, name === "status" && value === "failed" ? "any failure" : clipped(value, 60))));
  }
}

/** Whether the pieces of a word, which had * between them, come in `text` in their order. */
function hasInOrder(text, pieces) {
  let at = 0;
  return pieces.every((piece) => {
    const found = text.indexOf(piece, at);
    at = found + piece.length;
    return found >= 0;
  });
}

function selected() {
  const [q, name, backend, dtype, tag, status] = filterNames.map((key) => form.elements[key].value);
  const words = q.toLowerCase().split(/\s+/).filter(Boolean).map((word) => word.split("*"));
  return results.filter(({ id, kind, name: op, dtype: type }) =>
    (!name || op === name) && (!dtype || type === dtype) && (!backend || kind.backend === backend) &&
    (!tag || kind.tags.includes(tag)) && (!status || kind.status === status || (status === "failed" && isFailure(kind.status))) &&
    words.every((word) => hasInOrder(id.toLowerCase(), word) || hasInOrder(kind.words, word)));
}

/** The matrix is one stop for the Tab key, and the arrow keys move within it. */
function moveInMatrix(event) {
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const cell = event.target.closest("td");
  const next = move && cell &&
    cell.closest("table").rows[cell.parentNode.rowIndex + move[0]]?.cells[cell.cellIndex + move[1]]?.querySelector("button");
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

const mostRows = 1000;
const leftOut = (rows) => rows.length > mostRows && ` The filters reach ${counted(rows.length - mostRows, "more row")}.`;

function matrix(some) {
  const columns = backends.filter((backend) => some.some((result) => result.kind.backend === backend));
  const rows = [...groupedBy(some, (result) => result.name)]
    .map(([name, all]) => ({ name, failed: failing(all).length > 0, cells: groupedBy(all, (result) => result.kind.backend) }))
    .sort((a, b) => b.failed - a.failed || (a.name < b.name ? -1 : 1));
  const choose = (name, backend) => {
    const again = form.elements.name.value === name && form.elements.backend.value === backend;
    [form.elements.name.value, form.elements.backend.value] = again ? ["", ""] : [name, backend];
    update();
    document.querySelector("#matrix button")?.focus();
  };
  const cell = (name, backend, all = []) => html("td", { class: failing(all).length > 0 ? "has-failures" : "" },
    html("button", {
      tabindex: -1, click: () => choose(name, backend),
      title: countsOf(all, inWords).map((count) => count.textContent).join(", ") || "no results",
    }, all.length > 0 ? countsOf(all, (count, status) => (isFailure(status) ? inWords(count, status) : count)) : "·"));
  const table = html("table", { keydown: moveInMatrix },
    html("thead", {}, html("tr", {}, ["op", ...columns].map((text) => html("th", { scope: "col" }, text)))),
    html("tbody", {}, rows.slice(0, mostRows).map(({ name, cells }) =>
      html("tr", {}, html("th", { scope: "row" }, name), columns.map((backend) => cell(name, backend, cells.get(backend)))))));
  table.querySelector("button").tabIndex = 0;
  return [html("div", { class: "scroll" }, table),
    html("p", { class: "dim" }, "A cell narrows the page to its results, and then back.", leftOut(rows))];
}

function timesTable(timed) {
  const rows = [...groupedBy(timed, (result) => result.id)];
  const cell = (result) => html("td", {}, result ? timeText(detailsOf(result).time) : "·");
  return [html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, ["trial", ...backends].map((text) => html("th", { scope: "col" }, text)))),
    html("tbody", {}, rows.slice(0, mostRows).map(([id, all]) => html("tr", {}, html("th", { scope: "row" }, id),
      backends.map((backend) => cell(all.find((result) => result.kind.backend === backend)))))))),
  html("p", { class: "dim" }, "The median of one run, and half the distance between the quartiles.", leftOut(rows))];
}

function showResults(some) {
  const key = order.value;
  const listed = key ? [...some].sort((a, b) => b[key] - a[key])
    : [...failing(some), ...some.filter((result) => !isFailure(result.kind.status))];
  section("results", some.length > 0, () => paged(listed, 50, (result) => resultItem(result)));
}

function show() {
  const some = selected();
  const groups = groupsOf(failing(some));
  const firsts = picked(failing(some));
  const timed = some.filter((result) => result.kind.has.includes("time"));
  const sweeps = some.filter((result) => result.kind.has.includes("binades"));
  fill(document.getElementById("counts"), countsOf(some, inWords), some.length < results.length &&
    html("span", { class: "dim" }, `${integer(some.length)} of ${counted(results.length, "result")} match`));
  section("distinct", firsts.length > 0, () => paged(firsts, 25, (result, i) => groupItem([result], i === 0, detailsOf(result).alike)));
  section("failures", groups.length > 0, () => paged(groups, 25, (group, i) => groupItem(group, i === 0 && firsts.length === 0)));
  section("times", timed.length > 0, () => timesTable(timed));
  section("sweeps", sweeps.length > 0, () => paged(sweeps, 25, (result, i) => resultItem(result, i < 4 && !isFailure(result.kind.status))));
  section("matrix", some.length > 0, () => matrix(some));
  showResults(some);
}

function update() {
  const chosen = filterNames.map((name) => [name, form.elements[name].value]).filter(([, value]) => value);
  show();
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
}

function followAddress() {
  const chosen = new URLSearchParams(location.hash.slice(1));
  for (const name of filterNames) {
    const control = form.elements[name];
    control.value = chosen.get(name) ?? "";
    if (control.selectedIndex === -1) control.value = "";
  }
  show();
}

form.addEventListener("input", update);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => setTimeout(update));
order.addEventListener("input", () => showResults(selected()));
addEventListener("hashchange", followAddress);
showHead();
offerChoices();
followAddress();
