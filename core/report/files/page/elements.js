// Elements and words. Text from the report only ever becomes a text node.

/** Control characters, and those that turn the direction of writing, are spelt out. */
function printable(text) {
  return String(text).replace(/[\0-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (letter) => {
    const code = letter.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** Children may be nodes, text or lists of them. Those that are absent or false are left out. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child instanceof Node ? child : printable(child));
  }
  return element;
}

function make(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

const html = (tag, attributes = {}, ...children) => make(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  make(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const integer = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${integer(count)} ${noun}${count === 1 ? "" : "s"}`;
const clipped = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);

function size(x) {
  if (x >= 1e308) return "∞";
  if (x >= 1e6 || (x > 0 && x < 1e-3)) return x.toExponential(1).replace("+", "");
  return x >= 100 ? integer(Math.round(x)) : String(Number(x.toPrecision(3)));
}

const signs = { crash: "✖", timeout: "✖", fail: "✖", known: "△", inconclusive: "?", partial: "◐", pass: "✓", skip: "–" };
const statuses = Object.keys(signs);
const isFailure = (status) => signs[status] === signs.fail;
const badge = (status, text = status) => html("span", { class: `count ${status}` }, `${signs[status]} ${text}`);

/** Pairs of a term and its text, without those that have none. */
function facts(pairs) {
  return html("dl", {}, pairs.map(([term, text]) => text && [html("dt", {}, term), html("dd", {}, text)]));
}

/** Its body is made when it is first opened. */
function disclosure(summary, makeBody, open = false) {
  const details = html("details", {}, html("summary", {}, summary));
  const complete = () => {
    if (details.children.length === 1) details.append(html("div", { class: "body" }, makeBody()));
  };
  details.addEventListener("toggle", complete);
  if (open) complete();
  details.open = open;
  return details;
}

/** Shows `step` items at first, and more on request. */
function paged(items, step, makeItem) {
  const list = html("div");
  const more = html("button", { class: "more", click: () => extend().querySelector("summary").focus() });
  function extend() {
    const first = list.children.length;
    list.append(...items.slice(first, first + step).map((item, i) => makeItem(item, first + i)));
    const left = items.length - list.children.length;
    fill(more, `Show ${Math.min(left, step)} more of ${integer(left)}`).hidden = left === 0;
    return list.children[first];
  }
  extend();
  return [list, more];
}

function groupedBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
