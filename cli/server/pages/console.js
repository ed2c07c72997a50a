// The approval console: pairs with the process that opened it, lists what waits, and records a person's decisions.
"use strict";

const CLICK_DELAY_MS = 1000;
const POLL_INTERVAL_MS = 1000;
const MAX_LISTED = 200;
/** The server cuts the middle out of a summary field that is longer than this. */
const MAX_FIELD_LENGTH = 400;

const DENIAL_REASONS = {
  "": "No reason given",
  wrong_target: "Wrong target",
  too_broad: "Too broad",
  not_now: "Not now",
  never: "Never",
  other: "Other",
};

const REFUSALS = new Map([
  ["approval_render_mismatch", "The task has changed since it was shown. Choose it again to see it as it is now."],
  ["approval_needs_enforced_mode", "It was planned in enforced mode. Start the console with --mode enforced."],
  ["approval_expired", "It expired first. The agent can ask again."],
  ["task_not_cancellable", "It has already started or ended."],
  ["console_already_paired", "This console is already paired. If that was not you, stop it now."],
  ["pairing_code_invalid", "This link's pairing code is wrong."],
]);

/** Returns the sentence that tells the person about a failed request. */
const describeError = (error) =>
  error instanceof ApiError
    ? (REFUSALS.get(error.code.split(":")[0]) ?? error.message)
    : "The console did not answer. Its terminal lists each approval that it recorded.";

// The click delay

/** Keeps the decision buttons inert until the page has been still for a moment, so no click lands on them by surprise. */
const clickDelay = {
  hasPassed: false,
  timer: 0,
  /** Whether the press now in progress began while the buttons were inert. */
  wasPressedEarly: false,

  restart() {
    const hadPassed = clickDelay.hasPassed;
    clickDelay.hasPassed = false;
    clearTimeout(clickDelay.timer);
    clickDelay.timer = setTimeout(() => {
      clickDelay.hasPassed = true;
      redraw();
    }, CLICK_DELAY_MS);
    if (hadPassed) redraw();
  },

  button(selector, label, isDisabled, act) {
    const press = (event) => {
      clickDelay.wasPressedEarly = !clickDelay.hasPassed || Boolean(event.repeat);
    };
    const onclick = () => {
      const isMeant = clickDelay.hasPassed && !clickDelay.wasPressedEarly;
      clickDelay.wasPressedEarly = false;
      if (isMeant && !isDisabled) act();
    };
    // Not `disabled`, which would drop the focus at every scroll.
    const props = { key: label, type: "button", "aria-disabled": isDisabled || !clickDelay.hasPassed };
    return h(selector, { ...props, onpointerdown: press, onkeydown: press, onclick }, label);
  },
};

// Pairing

/**
 * The page's state. `ended` says why the page is unpaired. `panel` is the task in view, as it was when the person chose
 * it.
 */
const consoleState = { ended: null, isOffline: false, capabilities: null, queue: null, panel: null };

/** The pairing with the console's process. The session is held here alone: not in storage, a cookie or the address. */
const pairing = (() => {
  let session = null;
  return {
    isPaired: () => Boolean(session),
    call: (path, body) => request(path, session, body),
    async pair(code) {
      ({ session } = await request("/pair", null, { code }));
      if (consoleState.ended) pairing.end(consoleState.ended);
    },
    end(reason) {
      // If this does not arrive, the session is still gone: nothing else holds it.
      if (session) request("/unpair", session, {}).catch(() => {});
      session = null;
      Object.assign(consoleState, { ended: consoleState.ended ?? reason, isOffline: false, queue: null, panel: null });
      redraw();
    },
  };
})();

async function start() {
  const code = /^#pair=(.+)$/.exec(location.hash)?.[1];
  history.replaceState(null, "", "/");
  const onMove = () => pairing.end("Its address changed.");
  for (const name of ["hashchange", "popstate"]) addEventListener(name, onMove);
  window.navigation?.addEventListener("currententrychange", onMove);
  addEventListener("pagehide", () => pairing.end("You left the page."));
  if (!code) return pairing.end("A console pairs once, with the tab that it opens, and a reload ends that.");

  for (const name of ["focus", "pageshow", "resize"]) addEventListener(name, clickDelay.restart);
  document.addEventListener("visibilitychange", clickDelay.restart);
  document.addEventListener("scroll", clickDelay.restart, { capture: true });
  // A banner, a notice or the unfolded contract moves the buttons too.
  new ResizeObserver(clickDelay.restart).observe(document.getElementById("banners"));
  document.addEventListener("toggle", clickDelay.restart, { capture: true });

  redraw();
  await pairing.pair(code).catch((error) => pairing.end(describeError(error)));
  return poll(refresh, POLL_INTERVAL_MS);
}

// The queue of requests

async function refresh() {
  if (!pairing.isPaired()) return;
  try {
    consoleState.capabilities ??= await pairing.call("/api/capabilities");
    // All at once, since the console opens the store anew for each request that overlaps no other.
    const [listing] = await Promise.all([
      pairing.call(`/api/tasks?status=awaiting_approval&limit=${MAX_LISTED}`),
      consoleState.panel?.shown && refreshPanel(consoleState.panel),
    ]);
    if (pairing.isPaired()) Object.assign(consoleState, { isOffline: false, queue: queueOf(listing) });
  } catch (error) {
    if (error.status === 401) pairing.end("The console no longer knows this page.");
    else consoleState.isOffline = pairing.isPaired();
  }
  redraw();
}

function queueOf({ tasks, approvalPendingIds, counts }) {
  // Oldest first, so that a new request never lands under the pointer.
  const all = tasks.toSorted((a, b) => a.createdAt.localeCompare(b.createdAt));
  const isPending = (task) => approvalPendingIds.includes(task.id);
  return {
    waiting: all.filter((task) => isPending(task) && !isPast(task.approval?.expiresAt)),
    approved: all.filter((task) => !isPending(task) && task.approvedBy),
    unlisted: (counts.awaiting_approval ?? 0) - tasks.length,
  };
}

/** Reads the current status of the task in view. What was shown of the task, and its digest, stay as they were. */
async function refreshPanel(panel) {
  if (hasEnded(panel.task)) return;
  const { decisions } = panel;
  const path = `/api/tasks/${panel.task.id}`;
  const [task, approvalState] = await Promise.all([pairing.call(path), pairing.call(`${path}/approval-state`)]);
  // An answer from before a decision here would undo it on the screen.
  if (panel.decisions === decisions) Object.assign(panel, { task, approvalState });
}

function stateOf({ task, approvalState }) {
  if (task.status !== "awaiting_approval") return task.status;
  if (approvalState.decision) return "approved";
  return isPast(approvalState.expiresAt) ? "expired" : task.status;
}

/** Opens a task in the panel, and fetches what the person must see before deciding. */
async function openPanel(task) {
  const panel = { task, visit: (consoleState.panel?.visit ?? 0) + 1, decisions: 0 };
  consoleState.panel = panel;
  redraw();
  try {
    const shown = await pairing.call(`/api/tasks/${task.id}/approval`);
    Object.assign(panel, {
      shown,
      approvalState: shown,
      contract: foldedText("The whole contract", shown.contract),
      diff: diffView(shown),
    });
  } catch (error) {
    panel.problem = describeError(error);
  }
  if (consoleState.panel !== panel) return;
  clickDelay.restart();
  redraw();
  document.querySelector(".panel").focus();
}

/** Sends the person's decision on the panel's task. `verb` is "approve" or "deny". */
async function decide(panel, verb, body) {
  Object.assign(panel, { isBusy: true, problem: null });
  redraw();
  try {
    const { decision, task } = await pairing.call(`/api/tasks/${panel.shown.taskId}/${verb}`, body);
    Object.assign(panel, { task: { ...panel.task, ...task }, approvalState: { ...panel.approvalState, decision } });
    announce(decision ? "Approved" : "Denied");
  } catch (error) {
    panel.problem = describeError(error);
  }
  Object.assign(panel, { isBusy: false, decisions: panel.decisions + 1 });
  clickDelay.restart();
  redraw();
  if (consoleState.panel === panel) document.querySelector(".panel > :last-child").scrollIntoView({ block: "nearest" });
  await refresh();
}

// Drawing

function redraw() {
  const waiting = consoleState.queue?.waiting.length;
  const offline = "The console is not answering. If it has stopped, run melra console again.";
  document.title = `${waiting ? `(${waiting}) ` : ""}MELRA approvals`;
  draw(document.getElementById("standing"), connectionStatus());
  draw(
    document.getElementById("banners"),
    unsafeBanner(consoleState.capabilities),
    consoleState.isOffline && notice("wait", offline),
  );
  draw(document.getElementById("view"), mainView());
}

function connectionState() {
  if (consoleState.isOffline) return { tone: "bad", word: "Disconnected" };
  return consoleState.queue ? { tone: "good", word: "Paired" } : { tone: "quiet", word: "Pairing" };
}

function connectionStatus() {
  if (consoleState.ended) return h("span.pulse.quiet", "Not paired");
  const { tone, word } = connectionState();
  const unpair = h("button.button", { type: "button", onclick: () => pairing.end("You unpaired it.") }, "Unpair");
  return [modeTag(consoleState.capabilities), h("span.pulse", { class: tone }, word), pairing.isPaired() && unpair];
}

function mainView() {
  if (consoleState.ended) {
    const flag = consoleState.capabilities?.policy.mode === "enforced" ? " --mode enforced" : "";
    const again = copyableCommand("Start again", `melra console${flag}`);
    return emptyState(
      "ban",
      "This page is not paired",
      h("p", consoleState.ended, " Stop the console in its terminal with Ctrl-C."),
      again,
    );
  }
  if (!consoleState.queue) return h("p.loading", "Pairing…");
  return h(
    "div.desk",
    { class: consoleState.panel && "reviewing" },
    queueView(consoleState.queue),
    consoleState.panel ? panelView(consoleState.panel) : emptyPanel(),
  );
}

function emptyPanel() {
  return consoleState.queue.waiting.length
    ? emptyState("clock", "Choose a request", h("p", "You will see all that it would do before you decide."))
    : emptyState("check", "Nothing waits for you", h("p", "Leave this tab open. Requests appear as agents make them."));
}

function queueView({ waiting, approved, unlisted }) {
  const row = (task) =>
    h(
      "li",
      { key: task.id, lingers: true },
      h(
        "button.row",
        { type: "button", "aria-current": task.id === consoleState.panel?.task.id, onclick: () => openPanel(task) },
        taskSummary(task, 200),
        h("bdi.why", clip(task.request.goal, 200)),
        h("span.why", h("code", shortId(task.id)), " · ", riskLabel(task), " · ", timeLabel(task.createdAt)),
      ),
    );
  const group = (title, tasks) => [
    h("h2", title, h("span.aside", formatNumber(tasks.length))),
    h("ul.rows", { onkeydown: stepThroughRows }, tasks.map(row)),
  ];
  return h(
    "nav.queue",
    { "aria-label": "Requests" },
    h(
      "section.card",
      group("Waiting for you", waiting),
      unlisted > 0 && h("p.why", `${formatNumber(unlisted)} more follow these.`),
    ),
    approved.length > 0 && h("section.card", { lingers: true }, group("Approved, not yet run", approved)),
  );
}

const riskLabel = ({ policyDecision }) =>
  h(
    "span",
    { class: ["high", "critical"].includes(policyDecision.risk) ? "bad" : null },
    `${policyDecision.risk} risk`,
  );

function summaryView({ shown, approvalState, task }) {
  const expiry =
    task.status === "awaiting_approval" && approvalState.expiresAt
      ? timeLabel(approvalState.expiresAt)
      : "no longer applies";
  const row = (line) => {
    const [label, text] = line.split(/\t(.*)/s);
    const isCut = [...text].length >= MAX_FIELD_LENGTH && text.includes("…");
    const value = label === "Expires" ? expiry : text;
    const isAlarming = label === "WARNING" || (label === "Undoable" && text === "NO");
    return h(
      "div",
      { class: label.startsWith(" ") ? "field" : isAlarming ? "alarming" : null },
      h("dt", label.trim()),
      h("dd", h("bdi", value), isCut && h("strong.cut", "Shortened here. The contract above has all of it.")),
    );
  };
  const lines = shown.summary.split("\n").filter((line) => line.includes("\t"));
  return h(
    "dl.facts.summary",
    lines.map(row),
    h("div", h("dt", "Digest"), h("dd", h("code.digest", shown.renderDigest))),
  );
}

/** Returns notices of what else bears on the decision, as of when the task was chosen. */
function cautions({ task, shown }) {
  const run = shown.workflowId && `run ${shortId(shown.workflowId)}`;
  const step = shown.compensation
    ? `This rolls back a step of ${run}. Denying it leaves the rollback unfinished.`
    : `This is a step of ${run}. Denying it fails the run and starts its rollback.`;
  return [
    needsEnforced(task) && notice("wait", REFUSALS.get("approval_needs_enforced_mode")),
    shown.unusable && notice("wait", "An earlier approval of this cannot be used, so it asks again."),
    shown.step && notice("quiet", step),
    shown.named === false && notice("wait", "Its run does not list this task at present."),
    ["paused", "suspended", "cancelled"].includes(shown.workflowStatus) &&
      notice("wait", `Its run is ${shown.workflowStatus}.`),
  ];
}

const needsEnforced = (task) => task.mode === "enforced" && consoleState.capabilities.policy.mode !== "enforced";

function decisionView(panel) {
  const { shown, task, isBusy } = panel;
  const state = stateOf(panel);
  const isOpen = ["awaiting_approval", "approved"].includes(state);
  const approve = () => decide(panel, "approve", { taskId: shown.taskId, renderDigest: shown.renderDigest });
  const deny = () => {
    const typed = ["reason", "note"].map((name) => [name, document.getElementById(name).value.trim()]);
    return decide(panel, "deny", Object.fromEntries(typed.filter(([, value]) => value)));
  };
  const reasons = Object.entries(DENIAL_REASONS).map(([value, label]) => h("option", { value }, label));
  return h(
    "div.decision",
    h("select", { id: "reason", "aria-label": "Reason, if you say no" }, reasons),
    h("input", {
      id: "note",
      maxlength: 2000,
      autocomplete: "off",
      placeholder: "If you deny: a note for the agent",
      "aria-label": "Note, if you say no",
    }),
    clickDelay.button("button.button.deny", "Deny", isBusy || !isOpen, deny),
    clickDelay.button(
      "button.button.approve",
      "Approve",
      isBusy || state !== "awaiting_approval" || needsEnforced(task),
      approve,
    ),
  );
}

function outcomeView(panel) {
  const state = stateOf(panel);
  if (state === "awaiting_approval") return null;
  const words = {
    approved: "It runs when the agent executes it. Until then, Deny withdraws the approval.",
    expired: "Nothing ran. The agent can ask again.",
    cancelled: panel.task.denial && "You said no, and nothing ran.",
  };
  const next = consoleState.queue.waiting.find(({ id }) => id !== panel.task.id);
  return h(
    "div.outcome",
    badge(state),
    h("span", words[state] || "It no longer waits for you."),
    next && h("button.button", { type: "button", onclick: () => openPanel(next) }, "Next request"),
  );
}

function panelView(panel) {
  const close = () => {
    consoleState.panel = null;
    redraw();
    document.querySelector(".row")?.focus();
  };
  // Whatever comes or goes later is below the buttons, so they stay where they were drawn.
  return h(
    "section.card.panel",
    { key: panel.visit, tabindex: -1, "aria-label": "Request" },
    h("header", h("h2", taskSummary(panel.task, 200)), h("button.button", { type: "button", onclick: close }, "Close")),
    panel.shown && [
      panel.contract,
      panel.diff,
      cautions(panel),
      summaryView(panel),
      decisionView(panel),
      outcomeView(panel),
    ],
    panel.problem && h("div", { role: "alert" }, notice("bad", panel.problem)),
  );
}

start();
