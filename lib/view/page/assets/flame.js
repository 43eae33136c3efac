// The flame graph of the memory in use at the peak. A caller is drawn above the calls that it made.

const FRAME_HEIGHT = 24;
const NARROWEST_FRAME = 0.002;
const CALL_KINDS = {
  user: ["your code", "orange"],
  op: ["operator", "green"],
  python: ["Python library", "sky"],
  native: ["C or C++ library", "grey"],
};

// The children of a call that is not wanted become children of its caller, and equal ones are merged.
function callTree(list, isWanted) {
  const nodes = [];
  for (const [parentIndex, bytes, isEstimated, kind, site] of list) {
    const parent = nodes[parentIndex];
    if (parent && !isWanted(kind)) {
      nodes.push(parent);
      continue;
    }
    const key = JSON.stringify(site);
    const node = (parent && parent.children.get(key)) ||
      { parent, kind, site: siteOf(site), bytes: 0, children: new Map() };
    node.bytes += bytes;
    node.isEstimated = node.isEstimated || isEstimated;
    if (parent) parent.children.set(key, node);
    nodes.push(node);
  }
  return nodes[0];
}

// Lays out the focused call at full width, with its callers above it and its calls below it.
// Positions and widths are fractions of the graph's width.
function placeFrames(focus) {
  const callers = [];
  for (let node = focus.parent; node; node = node.parent) callers.unshift(node);
  const placed = [{ node: focus, depth: callers.length, left: 0, width: 1 }];
  for (const { node, depth, left } of placed) {
    let next = left;
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      const width = child.bytes / focus.bytes;
      if (width >= NARROWEST_FRAME) placed.push({ node: child, depth: depth + 1, left: next, width });
      next += width;
    }
  }
  return [...callers.map((node, depth) => ({ node, depth, left: 0, width: 1, isAbove: true })), ...placed];
}

function frameButton({ node, depth, left, width, isAbove }, peak, focusOn) {
  const name = node.parent ? node.site.full : "the whole peak";
  const size = showBytes(node.bytes, node.isEstimated);
  const [, colour] = CALL_KINDS[node.kind] || CALL_KINDS.native;
  return html("button", {
    class: isAbove ? `${colour} above` : colour,
    style: `top: ${depth * FRAME_HEIGHT}px; left: ${100 * left}%; width: ${100 * width}%`,
    click: () => focusOn(node),
    pointermove: (event) => showTip(event, html("strong", {}, name),
      html("p", {}, `${size}, ${showShare(node.bytes, peak)} of the peak`),
      node.kind === "user" && note(node.site.file)),
    pointerleave: hideTip,
  }, `${name} \u00b7 ${size}`);
}

function drawFlame({ calls, figures }) {
  const title = "Which calls held the memory at the peak";
  if (!calls || calls.list.length < 2) {
    const noStacks = figures.peak_bytes
      ? "The trace has no call stacks for this memory. If it was recorded with MEMTRACE_STACKS=none, " +
        "run again without that."
      : "No memory was in use.";
    fill(byId("flame"), titleRow(title), note(!calls || calls.left_out ? NO_ROOM : noStacks));
    return;
  }
  const kinds = new Set(calls.list.map(([, , , kind]) => kind));
  const views = [
    ["Your code", (kind) => kind === "user" || kind === "op", kinds.has("user")],
    ["Python", (kind) => kind !== "native", kinds.has("python") && kinds.has("native")],
    ["All calls", () => true, true],
  ].filter(([, , isOffered]) => isOffered);
  const keys = legend();
  const frames = html("div", { class: "frames" });

  function focusOn(node) {
    const placed = placeFrames(node);
    frames.style.height = `${(placed[placed.length - 1].depth + 1) * FRAME_HEIGHT}px`;
    fill(frames, placed.map((frame) => frameButton(frame, figures.peak_bytes, focusOn)));
    hideTip();
  }

  function choose(index) {
    const [, isWanted] = views[index];
    fill(keys, Object.entries(CALL_KINDS).map(([kind, key]) =>
      kinds.has(kind) && isWanted(kind) && legendKey(...key)));
    focusOn(callTree(calls.list, isWanted));
  }

  choose(0);
  fill(byId("flame"),
    titleRow(title, views.length > 1 && tabs(views.map(([label]) => label), 0, choose)),
    keys,
    html("div", { class: "scroll" }, frames),
    note("Each box is a call, drawn below its caller. The wider it is, the more memory it held at the peak.",
      "Click one to zoom in.",
      calls.left_out &&
        `Not drawn: ${showAmount(calls.left_out, "small call")}, whose memory is counted in their callers.`,
      calls.list.some(([, , isEstimated]) => isEstimated) && SAMPLING_NOTE));
}
