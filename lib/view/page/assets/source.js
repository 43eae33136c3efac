// The user's source files, with memory beside each line.

const SOURCE_COLUMNS = [
  ["Line"],
  ["Increment", "The most that this line's blocks held at once"],
  ["At the peak", "This line's part of the space's peak"],
  ["Level", "The most that the space held just after this line allocated"],
  ["Blocks", "How many it made"],
];

function figureCells([, level, increment, isEstimated, shareData], peak) {
  const share = shareOf(shareData);
  return [
    bytesCell(increment, isEstimated, peak),
    [
      share.atPeak ? bytesCell(share.atPeak, share.peakIsEstimated) : html("td"),
      level ? bytesCell(level) : html("td"),
      html("td", {}, showCount(share.blocks, share.totalsAreEstimated)),
    ].map((cell) => populate(cell, { class: "extra" }, [])),
  ];
}

function listingRows(file, peak) {
  const texts = new Map(file.text);
  const figures = new Map(file.lines.map((line) => [line[0], line]));
  const numbers = [...new Set([...texts.keys(), ...figures.keys()])].sort((a, b) => a - b);
  return numbers.map((number, i) => [
    number > (numbers[i - 1] || 0) + 1 && html("tr", {}, html("td", { class: "quiet" }, "\u22ee")),
    html("tr", { "data-line": number },
      html("td", { class: "quiet" }, String(number)),
      figures.has(number) ? figureCells(figures.get(number), peak)
        : [html("td"), html("td", { class: "extra", colspan: 3 })],
      html("td", { class: "text" }, html("code", {}, texts.get(number)))),
  ]);
}

function listingOf(file, peak, isFull) {
  return [
    html("p", { class: "quiet" }, html("code", {}, file.path)),
    file.changed && html("p", { class: "alarm" },
      "This file has changed since the run, so the figures may stand beside the wrong lines."),
    file.problem && html("p", { class: "alarm" }, `Its text cannot be read: ${file.problem}.`),
    html("div", { class: "scroll" }, html("table", { class: "listing" },
      html("thead", {}, html("tr", {},
        SOURCE_COLUMNS.map(([label, title]) => html("th", { title }, label)), html("th"))),
      html("tbody", {}, listingRows(file, peak)))),
    note("A line includes all that it calls. Its increment is the most that its blocks held at once.",
      file.unverified && "Nothing tells whether this is the text that ran.",
      file.text.length < file.line_count && (isFull
        ? `Of ${showCount(file.line_count)} lines, only the largest and their neighbours are here.`
        : "Only lines that allocated memory are here. Add --full-source to see the whole file."),
      file.left_out && `--lines FILE has ${showAmount(file.left_out, "more line")} with figures.`),
  ];
}

// Returns an object whose has(site) tells whether that site's file is on the page, and whose
// show(site) opens the file at that line.
function drawSource({ source, figures, tables }) {
  const files = source ? source.files : [];
  const sites = tables && tables.line ? tables.line.rows.map(([, site]) => siteOf(site)) : [];
  const indexOf = (site) => files.findIndex((file) => file.path === site.file);

  function open(index, line) {
    const file = files[index];
    const largest = sites.find((site) => site.file === file.path) || { line: file.lines[0][0] };
    fill(byId("source"),
      titleRow("Source", files.length > 1 && tabs(files.map(({ path }) => fileName(path)), index, open)),
      listingOf(file, figures.peak_bytes, source.full),
      source.left_out && note(`${showAmount(source.left_out, "more file")} made blocks; see --lines FILE.`));
    const row = byId("source").querySelector(`[data-line="${line || largest.line}"]`);
    if (!row) return;
    row.classList.toggle("marked", Boolean(line));
    row.closest(".scroll").scrollTop = row.offsetTop - 240;
  }

  if (files.length) {
    open(0);
  } else {
    fill(byId("source"), titleRow("Source"), note(!source || source.left_out ? NO_ROOM
      : "No stack of this space names a file of yours. That needs Python, or a build with -g."));
  }
  return {
    has: (site) => indexOf(site) >= 0,
    show(site) {
      open(indexOf(site), site.line);
      byId("source").scrollIntoView();
    },
  };
}
