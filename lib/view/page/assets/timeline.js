// A space's level (its bytes in use) over time. Each pixel shows the highest level within it, so
// that no spike is hidden.

const NARROWEST_VIEW_US = 10;
// The ways to colour the chart. `first` is where a level has the bytes of their parts, and `order`
// lists the parts from the bottom up. The rest of a level, which is drawn on top, is grey.
const BY_LIFETIME = { title: "Temporary or persistent", parts: LIFETIMES, first: 2, order: [1, 0] };
const BY_ROLE = { title: "By role", parts: ROLES, first: 5, order: [0, 2, 1, 3] };

class Timeline {
  constructor(process, space) {
    this.space = space;
    this.levels = levelsOf(space);
    this.steps = stepsOf(space);
    this.related = relatedSpaces(process, space);
    this.colourings = space.timeline.has_roles ? [BY_ROLE, BY_LIFETIME] : [BY_LIFETIME];
    [this.colouring] = this.colourings;
    this.legend = html("div");
    this.whole = this.extent();
    this.view = this.whole;
    this.remark = note();
    this.chart = newChart("Memory in use over time", {
      class: "chart zoomable",
      tabindex: 0,
      pointerdown: (event) => this.beginDrag(event),
      pointermove: (event) => this.follow(event),
      pointerup: (event) => this.endDrag(event),
      pointercancel: () => this.zoomTo(...this.view),
      pointerleave: () => this.leave(),
      dblclick: () => this.zoomTo(...this.whole),
      wheel: (event) => this.turnWheel(event),
      keydown: (event) => this.pressKey(event),
    });
  }

  // Importing a framework can take longer than the training, so an empty start is left out.
  extent() {
    const { begin_us: begin, end_us: end, blanks } = this.space.timeline;
    const firstUse = (levels) => (levels.find(([, bytes]) => bytes) || [begin])[0];
    const first = Math.min(firstUse(this.levels),
      ...this.shownRelated().map((other) => firstUse(other.levels)),
      ...[...blanks, ...this.failures()].map(([time]) => time),
      ...this.steps.map((step) => step.begin));
    const from = Math.max(begin, Math.floor(first - (end - first) / 30));
    return [from, Math.max(end, from + NARROWEST_VIEW_US)];
  }

  zoomTo(begin, end) {
    const [first, last] = this.whole;
    const span = Math.min(Math.max(end - begin, NARROWEST_VIEW_US), last - first);
    const from = Math.min(Math.max(begin, first), last - span);
    this.view = [from, from + span];
    this.dragFrom = null;
    this.draw();
  }

  zoomAround(time, factor) {
    this.zoomTo(...this.view.map((edge) => time + (edge - time) * factor));
  }

  pan(share) {
    this.zoomTo(...this.view.map((edge) => edge + share * (this.view[1] - this.view[0])));
  }

  beginDrag(event) {
    if (event.button) return;
    this.dragFrom = this.frame.pointerX(event);
    this.chart.setPointerCapture(event.pointerId);
  }

  dragged(event) {
    return [this.dragFrom, this.frame.pointerX(event)].sort((a, b) => a - b);
  }

  endDrag(event) {
    const [from, to] = this.dragged(event);
    if (this.dragFrom !== null && to - from > 4) this.zoomTo(...[from, to].map(this.frame.valueAt));
    this.dragFrom = null;
  }

  // A plain wheel scrolls the page. A pinch arrives as a wheel with Ctrl.
  turnWheel(event) {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey) {
      this.zoomAround(this.frame.valueAt(this.frame.pointerX(event)),
        Math.exp(Math.max(-50, Math.min(event.deltaY, 50)) / 100));
    } else if (isSideways) {
      this.pan(event.deltaX / this.frame.right);
    } else {
      return;
    }
    event.preventDefault();
  }

  pressKey(event) {
    const middle = (this.view[0] + this.view[1]) / 2;
    const action = {
      "+": () => this.zoomAround(middle, 0.5),
      "-": () => this.zoomAround(middle, 2),
      "0": () => this.zoomTo(...this.whole),
      ArrowLeft: () => this.pan(-0.2),
      ArrowRight: () => this.pan(0.2),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    action();
    event.preventDefault();
  }

  leave() {
    fill(this.overlay);
    hideTip();
  }

  follow(event) {
    const { frame } = this;
    const at = lastUpTo(this.columns, frame.pointerX(event));
    if (this.dragFrom !== null) {
      hideTip();
      fill(this.overlay, band(frame, "shade", ...this.dragged(event)));
    } else if (at < 0) {
      this.leave();
    } else {
      const [x, level] = this.columns[at];
      fill(this.overlay, svg("path", { class: "cursor", d: `M${x + 0.5} ${frame.top}V${frame.bottom}` }));
      showTip(event, this.describe(x, level));
    }
  }

  describe(x, level) {
    const [, bytes] = level;
    const sizes = level.slice(this.colouring.first);
    const time = this.frame.valueAt(x + 0.5);
    const step = this.steps[lastUpTo(this.steps, time, (one) => one.begin)];
    const within = step && time <= step.end
      ? `, ${stepName(step)}${step.first === step.last ? ` (${step.kind})` : ""}` : "";
    const isMissing = this.space.timeline.blanks.some(([from, to]) => from < time && time < to);
    return [
      html("h3", {}, showDuration(time) + within),
      isMissing ? "This part of the trace is missing." : facts(
        [this.space.figures.label, html("strong", {}, showBytes(bytes))],
        ...this.colouring.parts.map(([name, colour], i) => sizes[i] && [name, showBytes(sizes[i]), colour]),
        ...this.shownRelated().map(({ name, style, columns }) => {
          const column = columns[lastUpTo(columns, x)];
          return column && [name, showBytes(column[1][1]), style];
        })),
    ];
  }

  shownRelated() {
    return this.related.filter((other) => other.isShown);
  }

  draw() {
    const { figures, device } = this.space;
    const highest = Math.max(figures.peak_bytes, ...this.levels.map((level) => level[1]),
      ...this.shownRelated().map((other) => other.peak));
    // The capacity of a GPU that is far from full is not drawn, because it would flatten the chart.
    const capacity = device && device.capacity_bytes < 2 * highest ? device.capacity_bytes : 0;

    this.frame = drawFrame(this.chart, this.chart.clientWidth < 600 ? 240 : 330,
      timeAxis(...this.view), bytesAxis(1.06 * Math.max(highest, capacity, 1)));
    this.columns = highestByPixel(this.levels, this.frame);
    this.overlay = svg("g");
    fill(this.frame.back, this.stepMarks());
    fill(this.frame.front, this.areas(), this.relatedLines(), capacity && this.capacityLine(capacity),
      this.gaps(), this.peakMark(), this.failureMarks(), this.overlay);
    this.chart.dataset.view = this.view.join(" ");
    fill(this.remark, "Drag or Ctrl+scroll to zoom in, and double-click to see the whole run. ",
      this.resolutionNote());
  }

  isInView(time) {
    return this.view[0] <= time && time <= this.view[1];
  }

  // Shades every second step. Where steps are too narrow, one band stands for several.
  stepMarks() {
    const { frame, view } = this;
    const seen = this.steps.map((step, index) => ({ ...step, index }))
      .filter((step) => step.end > view[0] && step.begin < view[1]);
    if (!seen.length) return [];
    const pixels = Math.max(frame.x(seen[seen.length - 1].end) - frame.x(seen[0].begin), 1);
    const together = roundStep(Math.max((8 * seen.length) / pixels, 1));
    let freeFrom = 0;
    return seen.filter((step) => step.index % together === 0).map((step) => {
      const last = this.steps[Math.min(step.index + together, this.steps.length) - 1];
      const [from, to] = [frame.x(step.begin), frame.x(last.end)];
      const label = freeFrom ? String(step.first) : `step ${step.first}`;
      const hasRoom = from >= freeFrom && from + 7 * label.length < frame.right + MARGIN.right;
      if (hasRoom) freeFrom = from + 7 * label.length + 16;
      return [
        (step.index / together) % 2 === 0 && band(frame, "band", from, to),
        hasRoom && svg("text", { x: from + 1, y: frame.top - 7 }, label),
      ];
    });
  }

  areas() {
    const { frame, columns } = this;
    const { parts, first, order } = this.colouring;
    const upTo = (top) => (level) => sumOf(order.slice(0, top + 1).map((part) => level[first + part]));
    // Each area reaches down to the axis, and the next one covers its lower part.
    const stack = [...order.map((part, top) => [parts[part][1], upTo(top)]),
      ["grey", ([, bytes]) => bytes]].reverse();
    return columns.length && stack.map(([colour, heightOf]) => svg("path", {
      class: `area ${colour}`,
      d: `${stairs(columns.map(([x, level]) => [x, frame.y(heightOf(level))]), frame.right)}` +
        `V${frame.bottom}H${columns[0][0]}Z`,
    }));
  }

  relatedLines() {
    const { frame } = this;
    return this.shownRelated().map((other) => {
      other.columns = highestByPixel(other.levels, frame);
      return svg("path", { class: other.style,
        d: stairs(other.columns.map(([x, level]) => [x, frame.y(level[1])]), frame.right) });
    });
  }

  capacityLine(bytes) {
    const { left, right } = this.frame;
    const y = this.frame.y(bytes);
    return [svg("path", { class: "line dashed red", d: `M${left} ${y}H${right}` }),
      svg("text", { class: "label", x: left + 4, y: y + 14 }, `GPU capacity: ${showBytes(bytes)}`)];
  }

  gaps() {
    const { frame, view } = this;
    return this.space.timeline.blanks.filter(([from, to]) => to > view[0] && from < view[1])
      .map(([from, to]) => ["band", "shade"].map((style) => band(frame, style, frame.x(from), frame.x(to))));
  }

  peakMark() {
    const { peak_us: time, peak_bytes: bytes } = this.space.figures;
    const [x, y] = [this.frame.x(time), this.frame.y(bytes)];
    const isLate = x > this.frame.right - 120;
    return this.isInView(time) && [
      svg("path", { class: "area black", d: `M${x} ${y - 1}l-5 -9h10Z` }),
      svg("text", { class: "label", x: x + (isLate ? -9 : 9), y: y - 3,
        "text-anchor": isLate ? "end" : "start" }, `peak ${showBytes(bytes)}`),
    ];
  }

  failures() {
    return this.space.failures ? this.space.failures.list : [];
  }

  failureMarks() {
    const { frame } = this;
    return this.failures().filter(([time]) => this.isInView(time)).map(([time, bytes], i) => {
      const x = frame.x(time);
      const isLate = x > (frame.left + frame.right) / 2;
      return [
        svg("path", { class: "line red", d: `M${x} ${frame.top}V${i ? frame.top + 10 : frame.bottom}` }),
        !i && svg("text", { class: "label", x: x + (isLate ? -6 : 6), y: frame.bottom - 8,
          "text-anchor": isLate ? "end" : "start" }, `allocation of ${showBytes(bytes)} failed`),
      ];
    });
  }

  resolutionNote() {
    const [begin, end] = this.view;
    const close = detailsOf(this.space).find((step) => step.begin_us <= begin && end <= step.end_us);
    const { slice_us: slice } = close || this.space.timeline;
    const hint = this.steps.length && !close ? " Add --detail-step N to see step N in detail." : "";
    return slice &&
      `For every ${showDuration(slice)}, the chart has only the highest, lowest and last value.${hint}`;
  }

  controls() {
    const button = (label, begin, end) => html("button", { click: () => this.zoomTo(begin, end) }, label);
    const { peak_us: peak, peak_step: peakStep } = this.space.figures;
    const reach = (this.whole[1] - this.whole[0]) / 40;
    const step = peakStep !== null &&
      this.steps.find(({ first, last }) => first <= peakStep && peakStep <= last);
    return [
      button("Whole run", ...this.whole),
      this.steps.length > 1 &&
        button("All steps", this.steps[0].begin, this.steps[this.steps.length - 1].end),
      step ? button("Peak", step.begin, step.end)
        : this.isInView(peak) && button("Peak", peak - reach, peak + reach),
      detailsOf(this.space).map((close) =>
        button(`Step ${close.index} in detail`, close.begin_us, close.end_us)),
    ];
  }

  colourSwitch() {
    const choose = (index) => {
      this.colouring = this.colourings[index];
      fill(this.legend, this.keys());
      this.draw();
    };
    return this.colourings.length > 1 &&
      html("div", { class: "row switch" }, tabs(this.colourings.map(({ title }) => title), 0, choose));
  }

  keys() {
    const has = (test) => this.levels.some(test);
    const [marked, failed] = [this.failures().length, this.space.figures.failed_count];
    const toggle = (other) => (event) => {
      other.isShown = event.target.checked;
      this.draw();
    };
    const { parts, first } = this.colouring;
    return legend(
      parts.map(([name, colour], i) => has((level) => level[first + i]) && legendKey(name, colour)),
      this.colouring === BY_LIFETIME && has(([, bytes, a, b, c]) => bytes > a + b + c) &&
        legendKey("lifetime unknown (incomplete trace)", "grey"),
      this.space.timeline.blanks.length && legendKey("part of the trace is missing (full height)", "grey"),
      marked && legendKey(marked < failed ? `${marked} of ${showCount(failed)} failed allocations`
        : "failed allocation", "line red"),
      this.related.map((other) => html("label", {},
        html("input", { type: "checkbox", checked: other.isShown ? "" : undefined, change: toggle(other) }),
        legendKey(other.name, other.style))));
  }
}

// Returns a function that draws the charts, to be called whenever the page's width changes.
function drawTimeline(process, space) {
  const title = "Memory in use over time";
  if (!space.timeline) {
    fill(byId("timeline"), titleRow(title), note(NO_ROOM));
    return () => {};
  }
  const timeline = new Timeline(process, space);
  const byStep = newChart("Highest and lowest memory use in each step");
  const hasSteps = timeline.steps.length > 1;
  fill(timeline.legend, timeline.keys());
  fill(byId("timeline"), titleRow(title, timeline.controls()),
    html("div", { class: "row spread" }, timeline.legend, timeline.colourSwitch()),
    timeline.chart, timeline.remark,
    hasSteps && [
      legend(html("h3", {}, "By step"), legendKey("highest in the step", "sky"),
        legendKey("lowest in the step", "slate")),
      byStep,
      note("The lowest value is the memory kept through the step. If it keeps rising, look for a leak.",
        space.steps.together > 1 && `Each bar covers ${showCount(space.steps.together)} steps.`,
        "Click a bar to zoom to it."),
    ]);
  return () => {
    timeline.zoomTo(...timeline.view);
    if (hasSteps) drawSteps(byStep, timeline.steps, (step) => timeline.zoomTo(step.begin, step.end));
  };
}
