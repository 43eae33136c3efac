// The highest and lowest memory use in each step, and the distributions of sizes and lifetimes.

// In the data's order.
const CURVES = [["all", "line black"], ["temporary", "line dashed orange"],
  ["persistent", "line dotted blue"]];

function drawSteps(chart, steps, choose) {
  const frame = drawFrame(chart, 140,
    linearAxis(steps[0].first - 0.5, steps[steps.length - 1].last + 0.5, [[1, ""]]),
    bytesAxis(Math.max(1, ...steps.map((step) => step.peak))));
  const gap = (frame.right - frame.left) / steps.length > 6 ? 1 : 0;
  const bars = (colour, key) => svg("path", {
    class: `area ${colour}`,
    d: steps.map((step) => {
      const from = Math.floor(frame.x(step.first - 0.5));
      const to = Math.max(Math.floor(frame.x(step.last + 0.5)) - gap, from + 1);
      return `M${from} ${frame.bottom}V${frame.y(step[key])}H${to}V${frame.bottom}Z`;
    }).join(""),
  });
  // Where several steps share a pixel, the pointer selects the highest, which is the one seen.
  const stepAt = (event) => {
    const [first, last] = [0, 1].map((offset) => Math.max(0,
      lastUpTo(steps, frame.valueAt(frame.pointerX(event) + offset) + 0.5, (step) => step.first)));
    return steps.slice(first, last + 1).reduce((a, b) => (b.peak > a.peak ? b : a));
  };
  fill(frame.front, bars("sky", "peak"), bars("slate", "lowest"));
  chart.onclick = (event) => choose(stepAt(event));
  chart.onpointermove = (event) => {
    const step = stepAt(event);
    showTip(event, html("h3", {}, stepName(step)), facts(
      [`highest${step.first === step.last ? "" : `, in step ${step.peakStep}`}`, showBytes(step.peak), "sky"],
      ["lowest", showBytes(step.lowest), "slate"], ["duration", showDuration(step.end - step.begin)]));
  };
}

// Each curve is a list of [size, the amount up to that size].
function drawDistribution(chart, { curves, base, showSize, showAmountOf }) {
  const [all] = curves;
  const total = (points) => points[points.length - 1][1] || 1;
  const drawn = curves.map((points, i) => ({ points, name: CURVES[i][0], style: CURVES[i][1] }))
    .filter(({ points }) => points.length);
  const frame = drawFrame(chart, 220, logAxis(all[0][0], all[all.length - 1][0], base, showSize),
    linearAxis(0, 100, [[1, "%"]]));

  fill(frame.front, drawn.map(({ points, style }) => svg("path", {
    class: style,
    d: stairs([[frame.left, frame.bottom], ...points.map(([size, amount]) =>
      [frame.x(size), frame.y((100 * amount) / total(points))])], frame.right),
  })));
  chart.onpointermove = (event) => {
    const [size] = all[Math.max(0, lastUpTo(all, frame.valueAt(frame.pointerX(event))))];
    const rows = drawn.map(({ points, name, style }) => {
      const [, amount] = points[lastUpTo(points, size)] || [0, 0];
      return [name, [showAmountOf(amount), html("small", {}, showShare(amount, total(points)))], style];
    });
    showTip(event, html("h3", {}, `up to ${showSize(size)}`), facts(...rows));
  };
}

// Returns a function that draws the charts, to be called whenever the page's width changes.
function drawCurves({ curves: data }) {
  const title = titleRow("How large allocations were, and how long they were kept");
  if (!data) {
    fill(byId("curves"), title, note(NO_ROOM));
    return () => {};
  }
  const sizes = { base: 4, showSize: showBytes };
  const kinds = [
    { label: "Share of allocations up to each size", curves: data.by_count, ...sizes,
      showAmountOf: showCount },
    { label: "Share of bytes in allocations up to each size", curves: data.by_bytes, ...sizes,
      showAmountOf: showBytes },
    { label: "Share of freed allocations kept up to each time", curves: data.lifetimes, base: 10,
      showSize: showDuration, showAmountOf: showCount },
  ].filter(({ curves }) => curves && curves[0].length);
  const charts = kinds.map(({ label }) => newChart(label));

  fill(byId("curves"), kinds.length && [
    title,
    legend(CURVES.map(([name, style], i) => data.by_count[i].length && legendKey(name, style))),
    html("div", { class: "grid" },
      kinds.map(({ label }, i) => html("div", {}, html("h3", {}, label), charts[i]))),
    data.thinned_to && note("Some points were left out to keep the page small, so a line may be " +
      `too low by ${showShare(1, data.thinned_to)} of its height.`),
  ]);
  return () => kinds.forEach((kind, i) => drawDistribution(charts[i], kind));
}
