// The views of workflow runs: the list, and one run that is followed live through its event stream.
"use strict";

const EVENTS_KEPT = 50;
const TASKS_PER_NODE_PAGE = 8;
/** Statuses of a node, the most pressing first. */
const NODE_URGENCY = [
  "recovery_required",
  "awaiting_approval",
  "awaiting_input",
  "failed",
  "running",
  "pending",
  "cancelled",
  "compensated",
  "verified_complete",
  "skipped",
];
const STUCK_TASKS = [
  "recovery_required",
  "awaiting_approval",
  "failed",
  "partial",
  "budget_exhausted",
  "policy_blocked",
];

/** The ids of a run's nodes by status, the most pressing status first. */
function nodesByStatus(run) {
  const groups = new Map(NODE_URGENCY.map((status) => [status, []]));
  for (const [id, { status }] of Object.entries(run.nodes)) {
    if (!groups.has(status)) groups.set(status, []);
    groups.get(status).push(id);
  }
  return new Map([...groups].filter(([, ids]) => ids.length));
}

/** Draws a run's progress bar. `counts` maps a status to its number of nodes. */
function progressBar(counts) {
  const order = ["good", "busy", "wait", "doubt", "bad", "quiet"];
  const parts = Object.entries(counts).map(([status, count]) => [
    status === "skipped" ? "good" : statusStyle(status).tone,
    count,
  ]);
  const size = (tone) => parts.reduce((sum, [partTone, count]) => sum + (partTone === tone ? count : 0), 0);
  const total = parts.reduce((sum, [, count]) => sum + count, 0);
  let x = 0;
  // One failure in ten thousand must still be seen.
  const segments = order.filter(size).map((tone) => {
    const width = Math.max(size(tone), total / 100);
    x += width;
    return h("rect", { class: tone, x: x - width, width, height: 1 });
  });
  return h(
    "span.progress",
    h("svg", { viewBox: `0 0 ${x} 1`, preserveAspectRatio: "none", "aria-hidden": true }, segments),
    h("span", `${formatNumber(size("good"))} of ${formatNumber(total)}`),
  );
}

function runRows(runs) {
  const row = (run) =>
    h(
      "li",
      { key: run.id, lingers: true },
      h(
        "a.row.run",
        { href: `#/workflows/${run.id}` },
        badge(run.status),
        h("bdi.name", run.name),
        progressBar(run.nodeCounts),
        h("code.id", shortId(run.id)),
        timeLabel(run.updatedAt),
      ),
    );
  return h("ul.rows", { onkeydown: stepThroughRows }, runs.map(row));
}

function runsView() {
  let runs = [];
  const isWaiting = ({ status }) => ["wait", "doubt"].includes(statusStyle(status).tone);
  const none = () =>
    emptyState(
      "ring",
      "No runs yet",
      h("p", "A workflow is a graph of steps that survives restarts."),
      copyableCommand("Try one", "melra demo"),
    );
  return {
    title: "Workflows",
    async load() {
      runs = (await get("workflows")).workflows.toSorted((a, b) => isWaiting(b) - isWaiting(a));
    },
    draw: () => [h("header.heading", h("h1", "Workflows")), h("section.card", runRows(runs), !runs.length && none())],
  };
}

/** Returns a list of at most one of a run's task ids. Only a task tells the run's mode, which its commands need. */
const sampleTaskIds = (run) =>
  Object.values(run.nodes)
    .find((node) => node.taskIds.length)
    ?.taskIds.slice(0, 1) ?? [];

/** What a run waits for, and the commands that move it on. `tasks` are those of its steps that are known. */
function runAdvice(run, tasks, hasRollbackLeft = false) {
  const melra = (purpose, verb, rest = "") =>
    copyableCommand(purpose, `melra workflow ${verb} ${run.id}${rest}${modeFlag(...tasks)}`);
  const continueCommands = [melra("Run on", "run"), melra("One wave", "advance")];
  switch (run.status) {
    case "verified_complete":
    case "cancelled":
      return null;
    case "partially_complete":
      return [h("p", "It has ended, and some nodes failed. A retry redoes only those."), melra("Retry", "retry")];
    case "paused":
    case "suspended":
      return [h("p", "No step starts until it is resumed."), melra("Resume", "resume")];
    case "awaiting_input": {
      const [id, { prompt } = {}] = Object.entries(run.nodes).find(([, node]) => node.status === run.status) ?? [];
      const asked = id && [h("p", h("code", id), " asks: ", h("q", prompt)), melra("Answer", "run")];
      return asked ? [asked, melra("In a script", "advance", ` --input ${id}=<answer>`)] : continueCommands;
    }
    case "awaiting_approval":
      return [
        h("p", "A step waits for approval. On a terminal, running on shows it and asks."),
        continueCommands,
        melra("Approve all", "approve"),
      ];
    case "recovery_required":
      return Object.values(run.nodes).some((node) => node.status === run.status)
        ? [h("p", "A step's outcome is unknown. Settle its task, then run on."), continueCommands]
        : [h("p", "The rollback stopped. Finish it by hand, then cancel the run."), melra("Cancel", "cancel")];
    case "failed":
      return hasRollbackLeft ? [h("p", "Its rollback is not finished."), continueCommands] : null;
    default:
      return [h("p", "A run moves only while an agent or a command advances it."), continueCommands];
  }
}

function eventRow({ sequence, type, data, occurredAt }) {
  const status = data.state?.status ?? data.to;
  const by = data.answeredBy ?? data.actor;
  const name = type.replace("workflow.", "").replace("status_changed", "the run").replaceAll("_", " ");
  const what = data.nodeId ? `: ${name}` : name;
  return h(
    "li",
    { key: sequence, lingers: true, title: type },
    h("code.id", String(sequence)),
    h("span.what", data.nodeId && h("code", data.nodeId), !data.state && what, by && ` by ${by}`),
    h("span", status && badge(status)),
    h("time", { datetime: occurredAt }, new Date(occurredAt).toTimeString().slice(0, 8)),
  );
}

function runView(id) {
  let run;
  let graph;
  /** The result of `nodesByStatus`, which is cleared whenever the run changes. */
  let groups;
  let selected;
  let stream;
  let events = [];
  let tasks = new Map();
  let stuck = [];
  let firstTask = 0;
  let isClosed = false;
  let findResult = "";

  /** Adds an event to the list, and applies it to the run if the run does not reflect it yet. */
  function applyEvent(event) {
    if (event.sequence <= (events[0]?.sequence ?? 0)) return;
    events = [event, ...events.slice(0, EVENTS_KEPT - 1)];
    const { sequence, data, occurredAt } = event;
    if (sequence > run.stateVersion) {
      if (data.nodeId) run.nodes[data.nodeId] = data.state;
      if (data.to) Object.assign(run, { status: data.to, error: data.error });
      Object.assign(run, { stateVersion: sequence, updatedAt: occurredAt });
      groups = null;
    }
    redrawSoon();
  }

  /** Opens the run's event stream, unless it is open already or the view is not visible. */
  function openStream() {
    if (isClosed || document.hidden || (stream && stream.readyState !== EventSource.CLOSED)) return;
    const after = events[0]?.sequence ?? Math.max(0, run.stateVersion - EVENTS_KEPT);
    stream = new EventSource(`/api/workflows/${run.id}/stream?${new URLSearchParams({ after, token: TOKEN })}`);
    stream.addEventListener("message", ({ data }) => applyEvent(JSON.parse(data)));
    stream.addEventListener("error", ({ target }) => target.close());
  }

  // A browser allows a server six connections, which tabs in the background must not use up.
  const closeStream = () => stream?.close();
  document.addEventListener("visibilitychange", closeStream);

  /** The selected node's tasks, with those that hold it up first. */
  function taskIds() {
    const all = new Set(run.nodes[selected].taskIds);
    return [...new Set([...stuck.map((task) => task.id).filter((candidate) => all.has(candidate)), ...all])];
  }

  const idsInView = () => taskIds().slice(firstTask, firstTask + TASKS_PER_NODE_PAGE);

  async function load() {
    if (!run) {
      const path = `workflows/${encodeURIComponent(id)}`;
      const [fresh, { nodes }] = await Promise.all([get(path), get(`${path}/graph`)]);
      // Rounds can overlap, and the first to finish may already be folding events in.
      if (run) return;
      graph = runGraph(nodes, select);
      run = fresh;
      [[selected]] = nodesByStatus(run).values();
    }
    openStream();
    const { status, taskIds: ids } = run.nodes[selected];
    const needsStuckSearch = ids.length > TASKS_PER_NODE_PAGE && statusStyle(status).tone !== "good";
    stuck = needsStuckSearch ? (await getTasks(STUCK_TASKS, 2 * TASKS_PER_PAGE)).tasks : [];

    const current = (taskId) =>
      tasks.has(taskId) && hasEnded(tasks.get(taskId)) ? tasks.get(taskId) : getTask(taskId);
    const found = await Promise.all([...new Set([...idsInView(), ...sampleTaskIds(run)])].map(current));
    tasks = new Map(found.map((task) => [task.id, task]));
  }

  function select(nodeId, first = 0) {
    selected = nodeId;
    firstTask = first;
    redraw();
    refreshNow();
  }

  /** Selects the next of `ids`, going round. */
  function selectNext(ids) {
    if (!ids.length) return;
    select(ids[(ids.indexOf(selected) + 1) % ids.length]);
    graph.reveal(selected);
  }

  function find({ target }, isNext) {
    const text = target.value.trim().toLowerCase();
    const ids = text ? [...graph.nodes.keys()].filter((candidate) => candidate.toLowerCase().includes(text)) : [];
    findResult = text && `${formatNumber(ids.length)} found`;
    selectNext(isNext ? ids : [ids.find((candidate) => candidate.length === text.length) ?? ids[0]].filter(Boolean));
    redraw();
  }

  function toolbar() {
    const legend = ([status, ids]) => {
      const { label, tone, symbol } = statusStyle(status);
      const props = {
        key: status,
        lingers: true,
        type: "button",
        title: "Go to the next one",
        onclick: () => selectNext(ids),
      };
      return h(
        "button.chip",
        props,
        h("span", { class: tone }, icon(symbol)),
        label,
        h("span.figure", formatNumber(ids.length)),
      );
    };
    const search = {
      type: "search",
      placeholder: "Find a node",
      "aria-label": "Find a node",
      oninput: (event) => find(event, false),
      onkeydown(event) {
        if (event.key === "Enter") find(event, true);
      },
    };
    return h(
      "div.toolbar",
      h("div.chips", [...groups].map(legend)),
      h("span.aside", { role: "status" }, findResult),
      h("input", search),
    );
  }

  function nodeTasks() {
    const total = run.nodes[selected].taskIds.length;
    const shown = idsInView()
      .map((taskId) => tasks.get(taskId))
      .filter(Boolean);
    const step = (label, first) => {
      const isDisabled = first < 0 || first >= total;
      return h(
        "button.button",
        { type: "button", "aria-disabled": isDisabled, onclick: () => isDisabled || select(selected, first) },
        label,
      );
    };
    const range = `${formatNumber(firstTask + 1)}–${formatNumber(Math.min(total, firstTask + TASKS_PER_NODE_PAGE))} of ${formatNumber(total)}`;
    const waiting = shown.find((task) => ["awaiting_approval", "recovery_required"].includes(task.state));
    return [
      taskRows(shown, `${selected} ${firstTask}`),
      total > TASKS_PER_NODE_PAGE &&
        h(
          "div.pager",
          h("span", range),
          step("Previous", firstTask - TASKS_PER_NODE_PAGE),
          step("Next", firstTask + TASKS_PER_NODE_PAGE),
        ),
      waiting && h("div.advice", { key: waiting.id, lingers: true }, taskAdvice(waiting)),
    ];
  }

  function nodeCard() {
    const node = graph.nodes.get(selected);
    const state = run.nodes[selected];
    return h(
      "section.card.inspector",
      { key: selected, "aria-label": "Selected node" },
      h("h2", h("code", selected), badge(state.status)),
      factList([
        ["Type", node.type.replaceAll("_", " ")],
        [
          "After",
          tags(
            node.parents.map((parent) => parent.id),
            null,
          ),
        ],
        [node.undoes ? "Rolls back" : "For", node.forNodeId && tags([node.forNodeId])],
        ["Asks", state.prompt],
        ["Answer", state.input],
        ["Iterations", state.iterations > 0 && formatNumber(state.iterations)],
        ["Until", state.until && timeLabel(state.until)],
        ["Error", state.error && h("code.bad", state.error)],
      ]),
      nodeTasks(),
    );
  }

  function drawRun() {
    groups ??= nodesByStatus(run);
    const isLeft = (node) => node.undoes && !["compensated", "skipped"].includes(run.nodes[node.id].status);
    const steps = runAdvice(
      run,
      [...tasks.values()],
      run.status === "failed" && [...graph.nodes.values()].some(isLeft),
    );
    return [
      h("nav.crumbs", { "aria-label": "Path" }, h("a", { href: "#/workflows" }, "Workflows"), h("code", run.id)),
      h("header.heading", h("h1", run.name)),
      h(
        "p.byline",
        badge(run.status),
        progressBar(Object.fromEntries([...groups].map(([status, ids]) => [status, ids.length]))),
        h("span", "changed ", timeLabel(run.updatedAt)),
      ),
      h(
        "div.columns",
        h(
          "div.stack",
          run.error && notice(statusStyle(run.status).tone, h("code", run.error)),
          steps &&
            h(
              "section.card.call",
              { lingers: true, class: statusStyle(run.status).tone, "aria-label": "What to do" },
              h("div.advice", steps),
            ),
          h("section.card", toolbar(), graph.draw(run.nodes, selected)),
        ),
        h(
          "div.stack",
          nodeCard(),
          card("Events", h("ol.events", { tabindex: 0, "aria-label": "Events, newest first" }, events.map(eventRow))),
        ),
      ),
    ];
  }

  function close() {
    isClosed = true;
    closeStream();
    document.removeEventListener("visibilitychange", closeStream);
  }

  return { title: `Run ${shortId(id)}`, load, draw: drawRun, close };
}
