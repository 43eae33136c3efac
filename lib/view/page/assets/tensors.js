// The tensors at the peak: a tree of modules, and a table of shapes.

const OPEN_MODULE_ROWS = 15;
const DEEPEST_INDENT = 12;

function moduleNode(fields) {
  return { children: [], repeats: 1, mapped: 0, ...fields, bytes: sumOf(fields.roles) };
}

// A row for whatever a module holds beyond its listed submodules, so that its rows add up.
function remainderOf({ roles, mapped, children }, name, detail) {
  const rest = moduleNode({
    name,
    detail,
    isRemainder: true,
    roles: roles.map((bytes, i) => bytes - sumOf(children.map((child) => child.roles[i]))),
    mapped: mapped - sumOf(children.map((child) => child.mapped)),
  });
  return rest.bytes || rest.mapped ? [rest] : [];
}

// A container that only passes on to one submodule shares its row, as in "model.layers.*".
function joinWithOnlyChild(node) {
  const [child, other] = node.children;
  if (node.depth && child && !other && !child.isRemainder) {
    Object.assign(node, child, { depth: node.depth, name: `${node.name}.${child.name}` });
  }
}

function largestFirst(a, b) {
  return b.bytes - a.bytes || b.mapped - a.mapped;
}

// The shape of a module's largest own tensors. Where the loss is computed, they can be most of the peak.
function largestOwnTensor({ model, path }, tensors) {
  const row = tensors.find((one) => one.path === path && [model, null, undefined].includes(one.model));
  return row && row.tensor;
}

function moduleTree({ modules, figures, tensors }) {
  const tensorRows = tensors && tensors.list ? tensors.list.map(tensorRow) : [];
  const top = moduleNode({ roles: figures.all_roles, mapped: figures.mapped_bytes });
  const parents = [top];
  const nodes = modules.list.map(([depth, name, detail, repeats, leftOut, own, mapped, roles]) => {
    const parent = parents[depth];
    const node = moduleNode({
      depth, repeats, leftOut, own, mapped, roles, detail,
      name: name === null ? "(no module)" : name,
      model: depth ? parent.model : name,
      path: depth ? flattenTruthy([parent.path, name]).join(".") : name && "",
    });
    if (name === null) node.detail = largestOwnTensor(node, tensorRows);
    parent.children.push(node);
    parents[depth + 1] = node;
    return node;
  });
  for (const node of nodes.reverse().filter(({ children, leftOut }) => children.length || leftOut)) {
    const parts = flattenTruthy([(node.own || !node.leftOut) && "itself",
      node.leftOut && showAmount(node.leftOut, "smaller submodule")]);
    node.children.push(...remainderOf(node, `(${parts.join(" and ")})`,
      !node.leftOut && largestOwnTensor(node, tensorRows)));
    node.children.sort(largestFirst);
    joinWithOnlyChild(node);
  }
  return [...top.children.sort(largestFirst),
    ...remainderOf(top, `(${showAmount(modules.models_left_out, "smaller model")})`)];
}

// Opens the largest modules first, for as long as the tree stays short.
function openLargest(models) {
  const closed = [...models];
  let rows = models.length;
  while (closed.length) {
    const node = closed.sort((a, b) => a.bytes - b.bytes).pop();
    const isFirst = rows === models.length && models.includes(node);
    if (!isFirst && rows + node.children.length > OPEN_MODULE_ROWS) continue;
    node.isOpen = true;
    rows += node.children.length;
    closed.push(...node.children);
  }
}

function roleBar(roles, peak) {
  return html("td", { class: "bar" }, html("div", { class: "split" }, ROLES.map(([label, colour], i) =>
    roles[i] && html("span", { class: colour, style: `width: ${(100 * roles[i]) / peak}%`,
      title: `${label}: ${showBytes(roles[i])}` }))));
}

function drawModules(space) {
  const { figures, modules } = space;
  const title = "Which modules held the memory at the peak";
  if (!figures.has_modules || !modules) {
    fill(byId("modules"), figures.has_modules && [titleRow(title), note(NO_ROOM)]);
    return;
  }
  const models = moduleTree(space);
  const roles = [...ROLES.keys()].filter((i) => figures.all_roles[i]);
  const body = html("tbody");
  const extraCell = (bytes) => populate(bytes ? bytesCell(bytes) : html("td"), { class: "extra" }, []);

  function rowOf(node, depth) {
    const isFolded = node.name.split(".").includes("*") && node.repeats > 1;
    const name = [node.name, isFolded && ` \u00d7${showCount(node.repeats)}`];
    const toggle = () => {
      node.isOpen = !node.isOpen;
      drawRows();
      node.row.querySelector("button").focus({ preventScroll: true });
    };
    node.row = html("tr", { class: node.isRemainder ? "quiet" : undefined },
      html("td", { class: "text wide", style: `--depth: ${Math.min(depth, DEEPEST_INDENT)}`,
        title: flattenTruthy([node.name, node.detail]).join("\n") },
      node.children.length ? disclosure(name, node.isOpen, toggle) : html("span", { class: "leaf" }, name),
      node.detail && html("code", { class: "extra" }, node.detail)),
      bytesCell(node.bytes),
      html("td", { class: "extra quiet" }, showShare(node.bytes, figures.peak_bytes)),
      roleBar(node.roles, figures.peak_bytes),
      roles.map((i) => extraCell(node.roles[i])),
      figures.mapped_bytes && extraCell(node.mapped));
    return [node.row, node.isOpen && node.children.map((child) => rowOf(child, depth + 1))];
  }

  function drawRows() {
    fill(body, models.map((model) => rowOf(model, 0)));
  }

  openLargest(models);
  drawRows();
  fill(byId("modules"), titleRow(title),
    html("div", { class: "row legend narrow" }, roles.map((i) => legendKey(...ROLES[i]))),
    html("div", { class: "scroll" }, html("table", { class: "tree" },
      html("thead", {}, html("tr", {},
        html("th", { class: "text" }, "Module"), html("th", {}, "At the peak"),
        html("th", { class: "extra" }), html("th"),
        roles.map((i) => html("th", { class: "extra" }, legendKey(capitalised(ROLES[i][0]), ROLES[i][1]))),
        figures.mapped_bytes && html("th", { class: "extra" }, "Mapped"))),
      body)),
    note("A row includes its submodules, and \"(itself)\" is the rest, with its largest shape.",
      modules.list.some(([, name]) => name === "*") && "* stands for repeated blocks, which are added up.",
      "A parameter, its gradient and its optimizer state count for the module that owns it. Any other",
      "tensor counts for the module whose forward or backward pass allocated it.",
      figures.mapped_bytes && "Parameters in a memory-mapped file are not part of the peak.",
      figures.roles_are_inferred && INFERRED_NOTE));
}

function tensorRow([dtype, shape, count, bytes, role, use, model, path, op, outer, inner]) {
  const row = {
    count, bytes, use, model, path, op,
    tensor: shape === null ? "(shape unknown)" : `${dtype}[${shape.replaceAll(",", ", ")}]`,
    colour: ROLES[role][1],
    module: flattenTruthy([model, path]).join(": ") || "(no module)",
    outer: siteOf(outer),
    site: siteOf(inner),
  };
  return { ...row, words: [row.tensor, use, row.module, row.site.label, op].join("\n").toLowerCase() };
}

function tensorColumns(peak, source) {
  const siteCell = ({ site, outer, op }) => html("td", { class: "text wide",
    title: site && flattenTruthy([site.file, site.detail, op,
      outer.label !== site.label && `called from ${outer.label}`]).join("\n") },
  site && [siteLink(site, source), op && html("code", {}, op)]);
  const text = (title, key, contentOf) => ({ title, isText: true, value: (row) => row[key],
    cell: (row) => html("td", { class: `text ${key}`, title: row[key] }, row[key] && contentOf(row)) });
  return [
    text("Tensor", "tensor", (row) => html("code", {
      "data-more": row.use &&
        flattenTruthy([`${showCount(row.count)} \u00d7 ${row.use}`, row.module, row.op]).join(", "),
    }, row.tensor)),
    { title: "At the peak", value: (row) => row.bytes, cell: (row) => bytesCell(row.bytes, false, peak) },
    { title: "Count", value: (row) => row.count,
      cell: (row) => html("td", {}, row.count && showCount(row.count)) },
    text("Role", "use", (row) => legendKey(row.use, row.colour)),
    text("Module", "module", (row) => html("bdi", {}, row.module)),
    { title: "Allocated at", isText: true, value: (row) => row.site.label, cell: siteCell },
  ];
}

function drawTensors({ tensors, figures }, source) {
  const title = "Which tensors were in use at the peak";
  if (!figures.has_shapes || !tensors) {
    fill(byId("tensors"), figures.has_shapes && [titleRow(title), note(NO_ROOM)]);
    return;
  }
  const rows = tensors.list.map(tensorRow);
  const [restCount, restBytes] = tensors.rest;
  const body = html("div");

  function search(text) {
    const found = rows.filter((row) => row.words.includes(text.trim().toLowerCase()));
    const lastRow = text.trim()
      ? { tensor: found.length ? "all that match" : "nothing matches",
        count: sumOf(found.map((row) => row.count)), bytes: sumOf(found.map((row) => row.bytes)) }
      : restBytes && { tensor: "smaller tensors", count: restCount, bytes: restBytes };
    fill(body, sortableTable(tensorColumns(figures.peak_bytes, source), found, 1, lastRow));
  }

  search("");
  fill(byId("tensors"),
    titleRow(title, html("input", { type: "search", placeholder: "Shape, role, module or line",
      "aria-label": "Search the tensors", input: (event) => search(event.target.value) })),
    body,
    note("A row adds up the tensors that are alike in shape, role, module, line and operator.",
      restBytes && `The search leaves out the smallest tensors, which held ${showBytes(restBytes)}.`,
      figures.roles_are_inferred && INFERRED_NOTE));
}
