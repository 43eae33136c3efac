// Axes and frames for charts. An axis maps a value to a fraction of its length, and lists its ticks.

const MARGIN = { left: 62, right: 14, top: 22, bottom: 24 };
const TICK_SPACING = { x: 95, y: 48 };

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
}

// `units` are [size, name], smallest first. Ticks use the largest that suits the range.
function linearAxis(low, high, units) {
  const span = high - low || 1;
  const [size, name] = units.filter(([unit], i) => !i || 2 * unit <= high).pop();
  return {
    share: (value) => (value - low) / span,
    value: (share) => low + share * span,
    ticks(most) {
      const step = roundStep(Math.max(span / most, 1) / size);
      const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
      const ticks = [];
      for (let i = Math.ceil(low / size / step); i * step * size <= high; i++) {
        const number = digits ? (i * step).toFixed(digits) : showCount(i * step);
        ticks.push([i * step * size, i ? number + name : "0"]);
      }
      return ticks;
    },
  };
}

function bytesAxis(high) {
  return linearAxis(0, high, BYTE_UNITS.map((name, power) => [1024 ** power, ` ${name}`]));
}

function timeAxis(low, high) {
  const coarse = [[60e6, " min"], [3600e6, " h"]].filter(([size]) => high - low > 3 * size);
  return linearAxis(low, high, [[1, " \u00b5s"], [1e3, " ms"], [1e6, " s"], ...coarse]);
}

function logAxis(low, high, base, show) {
  const log = (value) => Math.log2(Math.max(value, 1)) / Math.log2(base);
  const first = Math.ceil(log(low)) - 1;
  const last = Math.floor(log(high)) + 1;
  return {
    share: (value) => (log(value) - first) / (last - first),
    value: (share) => base ** (first + share * (last - first)),
    ticks(most) {
      const step = Math.ceil((last - first) / (1.3 * most));
      const ticks = [];
      for (let power = Math.ceil(Math.max(first, 0) / step) * step; power < last; power += step) {
        ticks.push([base ** power, show(base ** power).replace(/\.0+ /, " ")]);
      }
      return ticks;
    },
  };
}

function newChart(label, attributes = {}) {
  return svg("svg", { class: "chart", role: "img", "aria-label": label, pointerleave: hideTip,
    ...attributes });
}

// Empties a chart that is in the document, and draws its axes. Marks go into `back` and `front`.
function drawFrame(chart, height, xAxis, yAxis) {
  const width = Math.max(chart.clientWidth, 2 * MARGIN.left);
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const frame = {
    left, right, top, bottom,
    back: svg("g"),
    front: svg("g"),
    x: (value) => left + Math.min(Math.max(xAxis.share(value), 0), 1) * (right - left),
    y: (value) => bottom - yAxis.share(value) * (bottom - top),
    valueAt: (x) => xAxis.value(Math.min(Math.max((x - left) / (right - left), 0), 1)),
    pointerX: (event) => event.clientX - chart.getBoundingClientRect().left,
  };
  const rows = yAxis.ticks((bottom - top) / TICK_SPACING.y + 1).map(([value, text]) => [
    svg("path", { class: "rule", d: `M${left} ${Math.round(frame.y(value)) + 0.5}H${right}` }),
    svg("text", { x: left - 8, y: frame.y(value) + 4, "text-anchor": "end" }, text),
  ]);
  const columns = xAxis.ticks(Math.max((right - left) / TICK_SPACING.x, 3)).map(([value, text]) => [
    svg("path", { class: "rule", d: `M${frame.x(value)} ${bottom}v5` }),
    svg("text", { x: frame.x(value), y: bottom + 18, "text-anchor": anchorAt(frame, frame.x(value), 12) },
      text),
  ]);
  chart.setAttribute("height", height);
  fill(chart, frame.back, rows, columns, frame.front);
  return frame;
}

// Chooses the text anchor that keeps a label inside the frame. `reach` is half the label's width.
function anchorAt(frame, x, reach) {
  if (x > frame.right - reach) return "end";
  return x < frame.left + reach - MARGIN.left / 2 ? "start" : "middle";
}

// An SVG path in which each [x, y] keeps its height until the next point, and the last until `end`.
function stairs(points, end) {
  if (!points.length) return "";
  const rises = points.filter(([, y], i) => i && y !== points[i - 1][1]);
  return `M${points[0].join(" ")}${rises.map(([x, y]) => `H${x}V${y.toFixed(1)}`).join("")}H${end}`;
}

function band(frame, style, from, to) {
  return svg("rect", { class: style, x: from, width: Math.max(to - from, 1), y: frame.top,
    height: frame.bottom - frame.top });
}

// The index of the last item whose key is at most this value, or -1.
function lastUpTo(items, value, keyOf = (item) => item[0]) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (keyOf(items[middle]) <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
