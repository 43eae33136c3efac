// Memory by site, function, library, operator and range; and the job's processes.

const GROUPINGS = {
  line: ["Lines", "line"],
  function: ["Functions", "function"],
  op: ["Operators", "operator"],
  library: ["Libraries", "library"],
  range: ["Ranges", "range"],
};

function groupRow(by, [name, siteData, share]) {
  const site = siteOf(siteData);
  const isSite = by === "line" || by === "function";
  const hasSite = site.name || site.file;
  return {
    ...shareOf(share),
    site: isSite && site,
    label: isSite ? site.label : name || `(no ${GROUPINGS[by][1]})`,
    detail: isSite ? site.detail : hasSite && `mostly from ${site.label}`,
  };
}

function groupColumns(by, peak, source) {
  const total = (title, key) =>
    ({ title, value: (row) => row[key], cell: (row) => bytesCell(row[key], row.totalsAreEstimated) });
  const nameCell = ({ label, detail, site, toggle }) =>
    html("td", { class: "text wide", title: flattenTruthy([label, detail, site && site.file]).join("\n") },
      toggle, site ? siteLink(site, source) : label,
      detail && html("code", {}, detail));
  return [
    { title: capitalised(GROUPINGS[by][1]), isText: true, value: (row) => row.label, cell: nameCell },
    { title: "At the peak", value: (row) => row.atPeak,
      cell: (row) => bytesCell(row.atPeak, row.peakIsEstimated, peak) },
    total("Allocated", "allocated"),
    { title: "Allocations", value: (row) => row.count,
      cell: (row) => html("td", {}, showCount(row.count, row.totalsAreEstimated)) },
    total("Temporary", "temporary"),
    total("Persistent", "persistent"),
  ];
}

// Puts the lines in libraries beneath the user's line that led to them. They start out shown if that
// line holds most of the peak, as trainer.train() does.
function addInnerRows(row, inner, columns, peak) {
  const rows = inner.map(([site, share]) => groupRow("line", [null, site, share]));
  const elements = rows.map((one) => html("tr", { class: "inner" }, columns.map(({ cell }) => cell(one))));
  const show = (isOpen) => {
    row.toggle.setAttribute("aria-expanded", isOpen);
    elements.forEach((element) => { element.hidden = !isOpen; });
  };
  row.toggle = disclosure("", false, () => show(elements[0].hidden));
  row.toggle.setAttribute("aria-label", `Lines in libraries beneath ${row.label}`);
  row.beneath = elements;
  show(row.atPeak > peak / 2);
}

function drawTables(process, { tables, figures }, source) {
  const title = "Where the memory was allocated";
  const offered = Object.keys(GROUPINGS).filter((by) => tables && tables[by]);
  const body = html("div");

  function choose(index) {
    const by = offered[index];
    const { rows: data, rest, left_out: leftOut, inner = [] } = tables[by];
    const rows = data.map((row) => groupRow(by, row));
    const columns = groupColumns(by, figures.peak_bytes, source);
    for (const [site, lines] of inner) {
      const row = rows.find((_, i) => JSON.stringify(data[i][1]) === JSON.stringify(site));
      if (row) addInnerRows(row, lines, columns, figures.peak_bytes);
    }
    fill(body,
      sortableTable(columns, rows, 1,
        rest && { ...shareOf(rest), label: `${showCount(leftOut)} more` }),
      note("\"Allocated\" is all that a row allocated, even if it was freed again.",
        process.about.lifetime_note, "Both are parts of what was allocated.",
        inner.length && "The arrow before a line lists the largest lines in libraries that it led to.",
        rest && "The largest rows of each column are listed, and the last row adds up the others.",
        rows.some((row) => row.peakIsEstimated || row.totalsAreEstimated) && SAMPLING_NOTE));
  }

  if (offered.length) choose(0);
  fill(byId("tables"),
    titleRow(title, tabs(offered.map((by) => GROUPINGS[by][0]), 0, choose)),
    tables ? body : note(NO_ROOM));
}

function processColumns(processes, go) {
  const text = (title, value) =>
    ({ title, isText: true, value, cell: (row) => html("td", { class: "text" }, value(row)) });
  const number = (title, value, show, help) => ({ title, help, value: (row) => value(row) || 0,
    cell: (row) => html("td", {}, value(row) && show(value(row))) });
  const nameCell = (row) => html("td", { class: "text wide", title: row.about.command },
    link(processName(row), () => go(processes.indexOf(row))),
    row.about.killed && html("span", { class: "alarm" }, " killed"), html("code", {}, row.about.command));
  const main = (row) => (row.spaces.length ? row.spaces[0].figures : null);
  return flattenTruthy([
    { title: "Process", isText: true, value: processName, cell: nameCell },
    number("Peak", (row) => main(row) && main(row).peak_bytes, showBytes),
    text("Kind of memory", (row) => (main(row) ? spaceTitle(main(row)) : "")),
    number("Peak RAM", (row) => row.resident && row.resident.peak_rss_bytes, showBytes,
      "RSS, as top shows it. Processes share some of their RAM, so do not add this column up."),
    number("Steps", (row) => row.about.step_count, showCount),
    number("Step time", (row) => row.about.median_step_us, showDuration),
    processes.some((row) => row.about.host !== processes[0].about.host) &&
      text("Machine", (row) => row.about.host),
  ]);
}

function drawProcesses({ run, processes }, go) {
  if (run.process_count < 2) return;
  const peaks = flattenTruthy([
    run.peaks.map(([name, label, bytes]) => `${spaceTitle({ label, name })} ${showBytes(bytes)}`),
    run.space_count > run.peaks.length &&
      `${showAmount(run.space_count - run.peaks.length, "more kind")} of memory`,
    run.peak_pss_bytes && `RAM ${showBytes(run.peak_pss_bytes)}`,
  ]);
  fill(byId("processes"), titleRow("Processes"),
    html("p", {}, `The whole job's peaks, ${run.peaks_are_at_one_instant
      ? "of all processes at the same time" : "added up over its machines"}: ${peaks.join(" \u00b7 ")}`),
    sortableTable(processColumns(processes, go), processes, 1),
    run.process_count > processes.length && note(
      `The page shows ${processes.length} of ${showCount(run.process_count)} processes: those with`,
      "failed allocations or findings, and then the largest. Choose others with --pid or --rank."));
}
