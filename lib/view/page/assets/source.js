// The user's source files, with memory beside each line.

const SOURCE_COLUMNS = [
  ["Line"],
  ["Line's max", "The most that this line's own allocations held at the same time"],
  ["At the peak", "What this line held at the peak"],
  ["Total use", "The most memory that was in use, by any code, just after this line allocated"],
  ["Allocations", "How many allocations this line made"],
];

function figureCells([, level, increment, isEstimated, shareData], peak) {
  const share = shareOf(shareData);
  return [
    bytesCell(increment, isEstimated, peak),
    [
      share.atPeak ? bytesCell(share.atPeak, share.peakIsEstimated) : html("td"),
      level ? bytesCell(level) : html("td"),
      html("td", {}, showCount(share.count, share.totalsAreEstimated)),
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
      "This file has changed since the run, so the numbers may be beside the wrong lines."),
    file.problem && html("p", { class: "alarm" }, `This file cannot be read: ${file.problem}.`),
    html("div", { class: "scroll" }, html("table", { class: "listing" },
      html("thead", {}, html("tr", {},
        SOURCE_COLUMNS.map(([label, title]) => html("th", { title }, label)), html("th"))),
      html("tbody", {}, listingRows(file, peak)))),
    note("A line's max is the most that its own allocations held at the same time. Total use is the most",
      "memory that was in use, by any code, just after the line allocated. Each line includes the",
      "functions that it calls, so do not add the rows up.",
      file.unverified && "memtrace cannot check whether the file has changed since it ran.",
      file.text.length < file.line_count && (isFull
        ? `The file has ${showCount(file.line_count)} lines, so only those that allocated most are shown, ` +
          "with a few around them."
        : "Only lines that allocated memory are shown. Add --full-source to see the whole file."),
      file.left_out &&
        `${showAmount(file.left_out, "more line")} allocated memory. Use --lines FILE to see them all.`),
  ];
}

// Returns an object whose has(site) tells whether that site's file is on the page, and whose
// show(site) opens the file at that line.
function drawSource({ source, figures, tables }) {
  const title = "Your code, line by line";
  const files = source ? source.files : [];
  const sites = tables && tables.line ? tables.line.rows.map(([, site]) => siteOf(site)) : [];
  const indexOf = (site) => files.findIndex((file) => file.path === site.file);

  function open(index, line) {
    const file = files[index];
    const largest = sites.find((site) => site.file === file.path) || { line: file.lines[0][0] };
    fill(byId("source"),
      titleRow(title, files.length > 1 && tabs(files.map(({ path }) => fileName(path)), index, open)),
      listingOf(file, figures.peak_bytes, source.full),
      source.left_out &&
        note(`${showAmount(source.left_out, "more file")} allocated memory. Use --lines FILE to see one.`));
    const row = byId("source").querySelector(`[data-line="${line || largest.line}"]`);
    if (!row) return;
    row.classList.toggle("marked", Boolean(line));
    row.closest(".scroll").scrollTop = row.offsetTop - 240;
  }

  if (files.length) {
    open(0);
  } else {
    fill(byId("source"), titleRow(title), note(!source || source.left_out ? NO_ROOM
      : "None of this memory could be traced to a file of yours. Build C or C++ code with -g."));
  }
  return {
    has: (site) => indexOf(site) >= 0,
    show(site) {
      open(indexOf(site), site.line);
      byId("source").scrollIntoView();
    },
  };
}
