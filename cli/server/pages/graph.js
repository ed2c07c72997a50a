// Draws a run as a graph. It grows downwards and a wide layer wraps, so it fits any screen and scrolls one way only.
// Of a large run only the rows in view are drawn.
"use strict";

const BOX = { width: 184, minWidth: 120, height: 48 };
const GAP = { x: 24, y: 36 };
const ROW_HEIGHT = BOX.height + GAP.y;
const MAX_NODES_DRAWN_WHOLE = 200;
/** The longest edge, in rows, that a large run draws. Longer edges only tangle, so only the selected node gets them. */
const MAX_EDGE_ROWS_IN_LARGE_RUN = 4;
/**
 * The most edges drawn out of one node, which is as many as a node can depend on. More would retrace the same lanes.
 */
const MAX_EDGES_PER_NODE = 100;

/** Joins the nodes up, and groups them by the longest path that leads to each. A compensation joins its target. */
function layersOf(definitions) {
  const nodes = new Map(
    definitions.map((node) => [node.id, { ...node, parents: [], children: [], compensations: [] }]),
  );
  for (const node of nodes.values()) {
    if (node.type === "compensation") {
      node.undoes = nodes.get(node.forNodeId);
      node.undoes.compensations.push(node);
    } else {
      node.parents = [...new Set(node.dependsOn)].map((id) => nodes.get(id));
      for (const parent of node.parents) parent.children.push(node);
    }
  }
  const unmet = new Map([...nodes.values()].map((node) => [node, node.parents.length]));
  const isLastMet = (node) => unmet.set(node, unmet.get(node) - 1).get(node) === 0;
  const layers = [];
  let layer = [...nodes.values()].filter((node) => !node.undoes && !node.parents.length);
  for (; layer.length; layer = layer.flatMap((node) => node.children.filter(isLastMet))) layers.push(layer);
  return { nodes, layers };
}

/** Gives each node a row and a column, as near below its parents as there is room. Returns the rows. */
function placeNodes(layers, maxColumns) {
  const widest = layers.reduce(
    (most, layer) =>
      Math.max(
        most,
        layer.reduce((sum, node) => sum + 1 + node.compensations.length, 0),
      ),
    1,
  );
  const columns = Math.min(widest, maxColumns);
  const rows = [];
  for (const layer of layers) {
    for (const node of layer) {
      const sum = node.parents.reduce((total, parent) => total + parent.column, 0);
      node.idealColumn = node.parents.length ? sum / node.parents.length : (columns - 1) / 2;
    }
    // A layer that wraps is easier to read in its own order.
    const ordered = (layer.length > columns ? layer : layer.toSorted((a, b) => a.idealColumn - b.idealColumn)).flatMap(
      (node) => [node, ...node.compensations],
    );
    for (let at = 0; at < ordered.length; at += columns) {
      const row = ordered.slice(at, at + columns);
      let free = 0;
      for (const [index, node] of row.entries()) {
        const siblings = row.filter((other) => other.idealColumn === node.idealColumn).length;
        const wantedColumn = node.undoes ? free : Math.floor(node.idealColumn - (siblings - 1) / 2);
        node.column = Math.min(Math.max(wantedColumn, free), columns - (row.length - index));
        node.row = rows.length;
        free = node.column + 1;
      }
      rows.push(row);
    }
  }
  return { rows, columns };
}

/** Returns the graph of a run's nodes. `select` is called with the id of each node that the person picks. */
function runGraph(definitions, select) {
  const { nodes, layers } = layersOf(definitions);
  let layout = null;
  const frame = () => document.querySelector(".graph");

  /** Lays the nodes out for a frame that is `room` pixels wide, unless that is already done. */
  function layOut(room) {
    if (layout?.room === room) return;
    const maxColumns = Math.max(1, Math.floor((room - GAP.x) / (BOX.minWidth + GAP.x)));
    const { rows, columns } = placeNodes(layers, maxColumns);
    const width = Math.min(BOX.width, (room - GAP.x) / columns - GAP.x);
    const margin = (room - columns * (width + GAP.x) + GAP.x) / 2;
    for (const node of nodes.values()) {
      Object.assign(node, { x: margin + node.column * (width + GAP.x), y: GAP.y + node.row * ROW_HEIGHT });
    }
    layout = { room, rows, width };
  }

  /**
   * Returns an edge's SVG path. An edge that passes other rows keeps to the lane between two columns, so it never runs
   * behind a node.
   */
  function edgePath(from, to) {
    const { width } = layout;
    const x1 = from.x + width / 2;
    const y1 = from.y + BOX.height;
    const x2 = to.x + width / 2;
    const y2 = to.y;
    if (to.row === from.row) return `M${to.x - GAP.x} ${to.y + BOX.height / 2}H${to.x}`;
    const bend = (xa, ya, xb) => `C${xa} ${ya + GAP.y * 0.7} ${xb} ${ya + GAP.y * 0.3} ${xb} ${ya + GAP.y}`;
    const head = `m-3.5 -5l3.5 4.5l3.5 -4.5`;
    if (to.row === from.row + 1) return `M${x1} ${y1}${bend(x1, y1, x2)}${head}`;
    const lane = from.column > to.column ? to.x + width + GAP.x / 2 : to.x - GAP.x / 2;
    return `M${x1} ${y1}${bend(x1, y1, lane)}V${y2 - GAP.y}${bend(lane, y2 - GAP.y, x2)}${head}`;
  }

  function edgesOf(shown, longest = Infinity) {
    const paths = new Set();
    const add = (from, to) => to.row - from.row <= longest && paths.add(edgePath(from, to));
    for (const node of shown) {
      for (const parent of node.parents) add(parent, node);
      for (const child of node.children.slice(0, MAX_EDGES_PER_NODE)) add(node, child);
    }
    return [...paths].join("");
  }

  function nodeBox(node, state, isSelected) {
    const { label, tone, symbol } = statusStyle(state.status);
    const tasks = state.taskIds.length > 1 ? pluralize(state.taskIds.length, "task") : node.type.replaceAll("_", " ");
    const maxLetters = Math.floor((layout.width - 42) / 6.9);
    const props = {
      key: node.id,
      class: `${tone} ${node.type}`,
      transform: `translate(${node.x} ${node.y})`,
      role: "button",
      tabindex: isSelected ? 0 : -1,
      "aria-pressed": isSelected,
      "aria-label": `${node.id}: ${label}`,
      onclick: () => select(node.id),
      onkeydown: (event) => moveSelection(event, node),
    };
    const detail = `${label} · ${tasks}`;
    return h(
      "g.node",
      props,
      h("title", `${node.id}: ${detail}`),
      h("rect", { width: layout.width, height: BOX.height, rx: 9 }),
      h("path.icon", { d: ICONS[symbol], transform: "translate(10 16)" }),
      h("text.name", { x: 34, y: 21 }, clip(node.id, maxLetters)),
      h("text.detail", { x: 34, y: 37 }, detail.length > maxLetters * 1.2 ? label : detail),
    );
  }

  /** Handles a key press on a node, moving the selection to a neighbour. */
  function moveSelection(event, { row, column }) {
    const { rows } = layout;
    const nearest = (others) =>
      others?.toSorted((a, b) => Math.abs(a.column - column) - Math.abs(b.column - column))[0];
    const moves = {
      ArrowUp: nearest(rows[row - 1]),
      ArrowDown: nearest(rows[row + 1]),
      ArrowLeft: rows[row].findLast((other) => other.column < column),
      ArrowRight: rows[row].find((other) => other.column > column),
      Home: rows[0][0],
      End: rows.at(-1).at(-1),
    };
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    if (!moves[event.key]) return;
    select(moves[event.key].id);
    reveal(moves[event.key].id);
    frame().querySelector("[aria-pressed=true]").focus();
  }

  /** Scrolls the graph, and never the page, until a node is in view. */
  function reveal(id) {
    const { y } = nodes.get(id);
    const element = frame();
    const isInView = y >= element.scrollTop && y + BOX.height <= element.scrollTop + element.clientHeight;
    if (!isInView) element.scrollTop = y - (element.clientHeight - BOX.height) / 2;
  }

  function inView(selected) {
    if (nodes.size <= MAX_NODES_DRAWN_WHOLE) return layout.rows.flat();
    const first = Math.floor(frame().scrollTop / ROW_HEIGHT);
    const rows = layout.rows.slice(Math.max(0, first - 4), first + Math.ceil(innerHeight / ROW_HEIGHT) + 4);
    // The selected node may hold the focus, so it is drawn wherever it is.
    return [...new Set([...rows.flat(), selected])];
  }

  function graphSvg(states, selected) {
    layOut(frame().clientWidth);
    const shown = inView(selected);
    const rollbacks = shown.filter((node) => node.undoes).map((node) => edgePath(node.undoes, node));
    return h(
      "svg",
      { width: layout.room, height: layout.rows.length * ROW_HEIGHT + GAP.y },
      h("path.edges", {
        d: edgesOf(shown, nodes.size > MAX_NODES_DRAWN_WHOLE ? MAX_EDGE_ROWS_IN_LARGE_RUN : Infinity),
      }),
      h("path.edges.rollback", { d: rollbacks.join("") }),
      h("path.edges.near", { d: edgesOf([selected]) }),
      shown.map((node) => nodeBox(node, states[node.id], node === selected)),
    );
  }

  /** The layout needs the frame's width, so the first drawing is the empty frame. */
  function drawGraph(states, selectedId) {
    const props = {
      role: "group",
      "aria-label": "Graph of the run. The arrow keys move between nodes.",
      onscroll: redrawSoon,
    };
    const isFirst = !layout;
    if (!frame()) redrawSoon();
    else if (isFirst) queueMicrotask(() => reveal(selectedId));
    return h("div.graph", props, frame() && graphSvg(states, nodes.get(selectedId)));
  }

  return { nodes, reveal, draw: drawGraph };
}
