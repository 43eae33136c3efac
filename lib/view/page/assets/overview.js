// The heading, the findings and a space's main figures.

// In the data's order.
const LIFETIMES = [["temporary", "orange"], ["persistent", "blue"], ["undecided", "grey"]];
const ROLES = [["parameters", "blue"], ["gradients", "sky"], ["optimizer", "green"],
  ["activations", "orange"], ["other", "grey"]];
const GPU_PARTS = [["in use by the pool", "blue"], ["reserved, not in use", "sky"],
  ["outside the pool", "orange"], ["not mapped", "grey"]];
const RAM_PARTS = [["live blocks", "blue"], ["mappings", "sky"],
  ["freed, but kept", "orange"], ["copied since fork", "red"], ["inherited", "yellow"],
  ["files and code", "green"], ["shared memory", "purple"], ["other", "grey"],
  ["CPU tensors", "blue"], ["pinned", "black"], ["of unknown kind", "grey"]];
const OPEN_FINDINGS = 4;
const LINKS_IN_A_FINDING = 8;

function drawHeading({ run, warnings, processes: [lead] }) {
  const { command, pid, steps, duration_us: duration, median_step_us: median } = lead.about;
  const outline = flattenTruthy([
    steps,
    median && `${showDuration(median)} a step`,
    `${showDuration(duration)} in all`,
    run.process_count > 1 && `pid ${pid}, one of ${showCount(run.process_count)} processes`,
    run.rank_count > 1 && showAmount(run.rank_count, "rank"),
  ]);
  const unlisted = warnings.count - warnings.list.length;
  document.title = `${run.name} \u00b7 memtrace`;
  fill(byId("heading"),
    html("h1", {}, run.name),
    html("p", { class: "quiet" }, html("code", {}, command)),
    html("p", {}, outline.join(" \u00b7 ")),
    run.verdict.map((text) =>
      html("p", { class: text.startsWith("! ") ? "alarm" : "quiet" }, text.replace(/^! /, ""))),
    warnings.count && html("details", {},
      html("summary", {}, showAmount(warnings.count, "warning")),
      warnings.list.map((text) => note(text)),
      unlisted && note(`--json has ${showCount(unlisted)} more.`)));
  fill(byId("footer"), `Made by memtrace ${run.version}. This page holds masked commands and source lines.`);
}

// Groups the findings that differ only in their process. A space's trailing number is ignored,
// because each rank has its own GPU.
function alikeFindings(findings) {
  const groups = new Map();
  for (const finding of findings) {
    const key = JSON.stringify([finding.kind, finding.space.replace(/\d+$/, ""), finding.site]);
    groups.set(key, [...(groups.get(key) || []), finding]);
  }
  return [...groups.values()].sort((a, b) => b[0].is_failure - a[0].is_failure);
}

function findingPanel(data, alike, go) {
  const [finding] = alike;
  const site = finding.site && siteOf(finding.site);
  const placeOf = ({ process, space }) =>
    (data.processes.length > 1 ? `${space} in ${processName(data.processes[process])}` : space);
  const places = alike.slice(0, LINKS_IN_A_FINDING).map((one) =>
    link(placeOf(one), () => go(one.process, one.space)));
  return html("article", { class: `finding ${finding.is_failure ? "red" : "orange"}` },
    html("p", {}, html("strong", {}, `${finding.what}.`)),
    site && html("p", {}, `${capitalised(finding.blame)} `,
      link(site.label, () => go(finding.process, finding.space, site)), " ",
      html("code", { class: "quiet" }, site.detail)),
    html("p", {}, `Try ${finding.next}.`),
    html("div", { class: "row legend" }, places,
      alike.length > places.length && `and ${showCount(alike.length - places.length)} more`));
}

function drawFindings(data, go) {
  const { count, list } = data.findings;
  const panels = alikeFindings(list).map((alike) => findingPanel(data, alike, go));
  const folded = panels.splice(OPEN_FINDINGS);
  fill(byId("findings"),
    count ? html("h2", {}, "Findings") : html("p", { class: "finding green" }, "No findings."),
    panels,
    folded.length && html("details", {},
      html("summary", {}, showAmount(folded.length, "more finding")), folded),
    count > list.length && note(`--json has ${showAmount(count - list.length, "more finding")}.`));
}

function split(kinds, sizes, isEstimated) {
  const whole = sizes.reduce((sum, bytes) => sum + bytes, 0);
  const parts = kinds.map(([label, colour], i) => ({ label, colour, bytes: sizes[i] }))
    .filter((part) => part.bytes);
  return whole && [
    html("div", { class: "split" }, parts.map(({ colour, bytes }) =>
      html("span", { class: colour, style: `flex: ${(100 * bytes) / whole}` }))),
    facts(...parts.map(({ label, colour, bytes }) =>
      [label, [showBytes(bytes, isEstimated), html("small", {}, showShare(bytes, whole))], colour])),
  ];
}

function tile(id, title, ...content) {
  return html("div", { id, class: "panel" }, html("h3", {}, title), content);
}

function bigFigure(bytes, isEstimated) {
  return html("div", { class: "figure", title: showAmount(bytes, "byte") },
    showBytes(bytes, isEstimated));
}

function peakTile({ figures }) {
  const when = figures.peak_step === null
    ? `at ${showDuration(figures.peak_us)}` : `in step ${figures.peak_step}`;
  return tile("peak", `Peak of ${figures.name}, ${when}`,
    bigFigure(figures.peak_bytes, figures.estimated),
    figures.classes ? split(LIFETIMES, figures.classes) : note("Its split by class is no longer known."));
}

function totalsTile({ figures }) {
  return tile("totals", "Allocated in all", bigFigure(figures.allocations.bytes, figures.estimated),
    facts(["blocks", showCount(figures.allocations.count)],
      ["live at the end", showBytes(figures.live_at_end.bytes)],
      figures.failed_count && ["requests refused", showCount(figures.failed_count)]));
}

function gpuTile({ figures, device }) {
  const moment = figures.is_pool ? "the pool's peak" : "its peak";
  return tile("gpu", `${device.name} at ${moment}`, split(GPU_PARTS, device.breakdown, device.estimated),
    note(device.capacity_bytes && `The card has ${showBytes(device.capacity_bytes)}.`,
      device.peak_is_gone && "That peak's events are gone, so this is the highest level kept."));
}

function ramTile({ peak_rss_bytes: peak, work_rss_bytes: work, parts }) {
  const roseInExit = work < 0.98 * peak;
  return tile("resident", `Real memory: RSS peaked at ${showBytes(roseInExit ? work : peak)}`,
    split(RAM_PARTS, parts),
    note(parts.some((bytes) => bytes) && "The parts of its highest sample.",
      roseInExit && `After the work, it rose to ${showBytes(peak)} as the program exited.`));
}

function drawOverview(process, space) {
  const { resident } = process;
  fill(byId("overview"),
    html("div", { class: "grid" },
      space && [
        peakTile(space),
        space.figures.roles && tile("roles", "What the peak is for", split(ROLES, space.figures.roles)),
        space.device && space.device.breakdown && gpuTile(space),
        totalsTile(space),
      ],
      resident && resident.peak_rss_bytes && !(space && space.device && space.device.breakdown) &&
        ramTile(resident)),
    note(space ? space.figures.note : "This process made no block.",
      process.about.space_count > process.spaces.length &&
      `The page has ${process.spaces.length} of this process's ` +
      `${showCount(process.about.space_count)} spaces; choose others with --space.`));
}
