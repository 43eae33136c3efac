// Builds the document. Users' text only ever becomes text nodes and attribute values.

const NO_ROOM = "This part was left out to keep the page small. To see it, make the page again for " +
  "this process alone (--pid or --rank) and this kind of memory alone (--space).";
const SAMPLING_NOTE = "~ marks an estimate: only a sample of the heap allocations under 4 KiB is " +
  "traced to its line. For exact numbers, run the job with MEMTRACE_STACKS=all.";
const INFERRED_NOTE = "The roles are inferred from the pattern of allocations, and may be wrong.";

function flattenTruthy(children) {
  return children.flat(Infinity).filter((child) => child);
}

function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...flattenTruthy(children));
  return element;
}

// An attribute that is a function listens for the event of that name. Falsy children are dropped.
function html(tag, attributes = {}, ...children) {
  return populate(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes,
    children);
}

function byId(id) {
  return document.getElementById(id);
}

function fill(element, ...children) {
  element.replaceChildren(...flattenTruthy(children));
}

function note(...sentences) {
  return html("p", { class: "note" }, flattenTruthy(sentences).join(" "));
}

function titleRow(title, ...controls) {
  return html("div", { class: "row" }, html("h2", {}, title), controls);
}

function link(text, click) {
  return html("button", { class: "link", click }, text);
}

// A button that shows or hides the rows beneath its own.
function disclosure(label, isOpen, click) {
  return html("button", { class: "link disclosure", "aria-expanded": Boolean(isOpen), click }, label);
}

// A site's label, which leads to its source if the page has that.
function siteLink(site, source) {
  return source.has(site) ? link(site.label, () => source.show(site)) : site.label;
}

// A row of buttons of which exactly one is pressed. A click calls `choose` with the button's index.
function tabs(labels, chosen, choose) {
  const buttons = labels.map((label, index) => html("button", {
    "aria-pressed": index === chosen,
    click() {
      buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === index));
      choose(index);
    },
  }, label));
  return buttons;
}

function legendKey(label, style) {
  return html("span", {}, style && html("i", { class: `swatch ${style}` }), label);
}

function legend(...keys) {
  return html("div", { class: "row legend" }, keys);
}

// Each row is [label, value, the style of its swatch].
function facts(...rows) {
  return html("dl", { class: "facts" }, rows.filter((row) => row).map(([label, value, style]) =>
    [html("dt", {}, legendKey(label, style)), html("dd", {}, value)]));
}

function showTip(event, ...content) {
  const tip = byId("tip");
  const gap = 14;
  const beside = (at, size, room) => Math.max(0, at + gap + size < room ? at + gap : at - gap - size);
  fill(tip, content);
  tip.hidden = false;
  tip.style.left = "0";
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, document.documentElement.clientWidth)}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}

function bytesCell(bytes, isEstimated, whole) {
  return html("td", {
    class: whole ? "meter" : undefined,
    style: whole ? `--share: ${(100 * bytes) / whole}%` : undefined,
    title: showAmount(bytes, "byte"),
  }, showBytes(bytes, isEstimated));
}

function compare(a, b) {
  return typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b;
}

// A column has a title, perhaps a tooltip (`help`), and two functions of a row: `value`, which it
// is sorted by, and `cell`. A row's `beneath` has elements that stay below it in any order.
function sortableTable(columns, rows, sortedBy, lastRow) {
  const cellsOf = (row) => html("tr", {}, columns.map((column) => column.cell(row)));
  const lines = rows.map((row) => ({ row, element: cellsOf(row) }));
  const body = html("tbody");
  const heads = columns.map((column, index) =>
    html("th", { class: column.isText ? "text" : undefined, title: column.help },
      link(column.title, () => sort(index))));

  function sort(index) {
    const { value, isText } = columns[index];
    const before = heads[index].getAttribute("aria-sort");
    const rises = before ? before === "descending" : isText;
    const sorted = [...lines].sort((a, b) => (rises ? 1 : -1) * compare(value(a.row), value(b.row)));
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[index].setAttribute("aria-sort", rises ? "ascending" : "descending");
    fill(body, sorted.map((line) => [line.element, line.row.beneath]));
  }

  sort(sortedBy);
  return html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, heads)), body, lastRow && html("tfoot", {}, cellsOf(lastRow))));
}
