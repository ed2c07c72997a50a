// The views of tasks: the list, one task in full, and what a person can do about one.
"use strict";

const TASKS_PER_PAGE = 50;
/** The most tasks that the server lists at once. */
const TASKS_PER_SCAN = 500;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

const OUTCOMES = [
  { name: "all", label: "All", statuses: [] },
  {
    name: "attention",
    label: "Attention",
    statuses: ["recovery_required", "awaiting_approval", "waiting_user", "partial"],
  },
  { name: "active", label: "Active", statuses: ["planned", "running", "verifying"] },
  { name: "verified", label: "Verified", statuses: ["verified_success"] },
  { name: "failed", label: "Failed", statuses: ["failed", "budget_exhausted"] },
  { name: "blocked", label: "Blocked", statuses: ["policy_blocked"] },
  { name: "cancelled", label: "Cancelled", statuses: ["cancelled"] },
];

const REASONS = new Map([
  ["read_only_operation", "It only reads."],
  ["explicit_approval_required", "A change needs a person's approval."],
  ["standing_approval", "It was approved in advance."],
  ["undoable_change", "It is confined, and can be undone."],
  ["left_to_app", "It is an agent app's own call, and no rule is about it."],
  ["local_change", "It stays within MELRA, or on a page of this machine."],
  ["rule", "A rule of the policy decided."],
  ["shell_disabled", "It is a script, and the policy has no shell."],
  ["unhinged_mode_no_guardrails", "Unsafe-local mode allows everything."],
  ["read_outside_workspace", "It reads outside the workspace."],
  ["network_read_unlisted_host", "It reads a host that the policy does not name."],
  ["command_not_allowlisted", "The program is not in allowedCommands, or is a shell."],
  ["destination_domain_not_allowed", "The address is outside allowedDomains."],
  ["mutation_requires_evidence", "A change must say what evidence will prove it."],
  ["mutations_disabled", "The policy denies all changes."],
  ["capability_not_granted", "No grant covers it."],
  ["trait_denied", "The policy denies work of this sort."],
  ["effect_forbidden_by_request", "The request forbids its own effect."],
  ["freeform_constraints_not_enforceable", "Constraints in prose cannot be enforced."],
]);

const STRENGTHS = {
  execution: "What the action itself reported",
  state: "What MELRA read for itself afterwards",
  independent: "What a second request found",
  semantic: "A judge's word",
};

const taskCount = (statuses = []) =>
  Object.entries(home.latest.counts).reduce(
    (sum, [status, count]) => sum + (!statuses.length || statuses.includes(status) ? count : 0),
    0,
  );

/**
 * Adds the `state` to show. A task's status is still `awaiting_approval` once it is approved, and for a while after it
 * expires, but a person needs to tell these apart.
 */
function withState(task, isApproved, expiresAt) {
  if (task.status !== "awaiting_approval") return { ...task, state: task.status };
  return { ...task, expiresAt, state: isApproved ? "approved" : isPast(expiresAt) ? "expired" : task.status };
}

function listedTasks({ tasks, approvalPendingIds }) {
  const isApproved = (task) => Boolean(task.approvedBy) && !approvalPendingIds.includes(task.id);
  return tasks.map((task) => withState(task, isApproved(task), task.approval?.expiresAt));
}

async function getTasks(statuses, limit, before) {
  const query = Object.entries({ limit, status: statuses.join(","), before }).filter(([, value]) => value);
  const reply = await get(`tasks?${new URLSearchParams(query)}`);
  return { tasks: listedTasks(reply), next: reply.next };
}

async function getTask(id) {
  const task = await get(`tasks/${encodeURIComponent(id)}`);
  const approvalState = task.status === "awaiting_approval" ? await get(`tasks/${task.id}/approval-state`) : {};
  return withState(task, Boolean(approvalState.decision), approvalState.expiresAt);
}

/** Fetches `{ diff, undoable }` for a change to files. The preview is fixed at planning, so callers ask once. */
async function getPreview(task) {
  if (!["file", "terminal"].includes(task.request.operation.kind) || task.policyDecision.effect === "read") return {};
  const reply = await get(`tasks/${task.id}/preview`);
  return { diff: diffView(reply), undoable: reply.undoable };
}

/**
 * Returns the flag that a command needs. An enforced task or server counts only what an operator does in enforced mode.
 */
const modeFlag = (...tasks) =>
  [home.capabilities.policy, ...tasks].some(({ mode }) => mode === "enforced") ? " --mode enforced" : "";

/** Shows why a task is where it is, and the commands that move it on. Returns null if nothing is asked of anyone. */
function taskAdvice(task) {
  const melra = (purpose, verb, rest = "") =>
    copyableCommand(purpose, `melra ${verb} ${task.id}${rest}${modeFlag(task)}`);
  const continueCommand = (purpose) =>
    task.workflowId
      ? copyableCommand(purpose, `melra workflow run ${task.workflowId}${modeFlag(task)}`)
      : melra(purpose, "execute");
  switch (task.state) {
    case "awaiting_approval":
      return [melra("Approve", "approve"), melra("Deny", "approve", " --deny")];
    case "approved":
      return [
        h("p", "It runs when the agent executes it."),
        continueCommand("Run it now"),
        melra("Withdraw", "approve", " --deny"),
      ];
    case "expired":
      return [h("p", "Nobody approved it in time, and nothing ran."), task.workflowId && continueCommand("Ask again")];
    case "recovery_required":
      return [
        h("p", "This may have happened, so MELRA will not send it again. Check for yourself, then say which."),
        task.request.reconciliation?.length > 0 && melra("Check again", "execute"),
        melra("It happened", "resolve", " --outcome applied"),
        melra("It did not", "resolve", " --outcome not-applied"),
      ];
    case "waiting_user":
      return task.judgements
        .filter((judgement) => !judgement.judgedBy)
        .map(({ judgementId, predicateIndex }) => [
          h("p", "It ran. The agent asks: ", h("q", task.request.requiredEvidence[predicateIndex].question)),
          Object.entries({ yes: "Yes", no: "No", cannot_tell: "Cannot tell" }).map(([verdict, purpose]) =>
            melra(purpose, "judge", ` --judgement ${judgementId} --verdict ${verdict}`),
          ),
        ]);
    case "partial":
      return [h("p", "It ran, but a check did not pass. Putting that right takes a new task.")];
    default:
      return null;
  }
}

const taskWarning = (task) => task.warning && notice("wait", task.warning);
const expiry = (task) =>
  task.state === "awaiting_approval" && task.expiresAt && ["expires ", timeLabel(task.expiresAt)];

function taskRows(tasks, key) {
  const row = (task) =>
    h(
      "li",
      { key: task.id, lingers: true },
      h(
        "a.row.task",
        { href: `#/tasks/${task.id}` },
        badge(task.state),
        h(
          "span.what",
          taskSummary(task, 200),
          h(
            "span.why",
            task.status === "policy_blocked" && [task.policyDecision.reason, " · "],
            h("bdi", clip(task.request.goal, 200)),
          ),
        ),
        h("code.id", shortId(task.id)),
        timeLabel(task.updatedAt),
      ),
    );
  return h("ul.rows", { key, onkeydown: stepThroughRows }, tasks.map(row));
}

const noTasksYet = () =>
  emptyState(
    "ring",
    "No tasks yet",
    h("p", "What agents do through MELRA appears here, live."),
    copyableCommand("Try it", "melra demo"),
    copyableCommand("Add an app", "melra setup"),
  );

/** Returns one page of the list. With search `words`, it reads on through history until it has a page of matches. */
function taskPage({ statuses }, words, before) {
  const page = { tasks: [], next: before, searched: 0, isSearching: words.length > 0, isClosed: false };
  const matches = (task) => {
    const text = [
      task.id,
      task.capability,
      task.target,
      describeTarget(task),
      task.policyDecision.reason,
      task.request.goal,
    ];
    const haystack = text.join(" ").toLowerCase();
    return words.every((word) => haystack.includes(word));
  };
  const isWanted = (task) => !statuses.length || statuses.includes(task.status);
  let scan = null;

  async function search() {
    // A whole id needs no scan, unless it turns out to be part of some other text.
    const named = UUID.test(words[0]) && (await getTask(words[0]).catch(() => null));
    if (named) page.tasks = [named].filter(isWanted).filter(matches);
    else await scanHistory();
    page.isSearching = false;
    redraw();
  }

  async function scanHistory() {
    while (!page.isClosed) {
      const { tasks, next } = await getTasks(statuses, page.searched ? TASKS_PER_SCAN : TASKS_PER_PAGE, page.next);
      page.tasks.push(...tasks.filter(matches));
      Object.assign(page, { next, searched: page.searched + tasks.length });
      if (!next || page.tasks.length >= TASKS_PER_PAGE) break;
      redraw();
    }
  }

  /** Keeps a scan's results current from the newest tasks and by id, because a scan is too costly to repeat. */
  async function refreshResults() {
    const newest = before ? [] : (await getTasks(statuses, TASKS_PER_PAGE)).tasks.filter(matches);
    const known = new Set(page.tasks.map(({ id }) => id));
    const open = page.tasks.filter((task) => !hasEnded(task)).slice(0, 10);
    const fresh = new Map(
      [...(await Promise.all(open.map(({ id }) => getTask(id)))), ...newest].map((task) => [task.id, task]),
    );
    const all = [...newest.filter(({ id }) => !known.has(id)), ...page.tasks.map((task) => fresh.get(task.id) ?? task)];
    page.tasks = all.filter(isWanted).slice(0, 2 * TASKS_PER_SCAN);
  }

  page.load = async () => {
    if (!words.length) Object.assign(page, await getTasks(statuses, TASKS_PER_PAGE, before));
    else if (!page.isSearching) await refreshResults();
    // A scan that breaks off is taken up by the next round, which also reports the trouble.
    else scan ??= search().catch(() => (scan = null));
    page.isLoaded = true;
  };
  return page;
}

function tasksView(params) {
  let outcome = OUTCOMES.find(({ name }) => name === params.get("outcome")) ?? OUTCOMES[0];
  let query = params.get("q") ?? "";
  /** Where each page began, from the second to the one in view. */
  let cursors = [];
  let page = null;
  let pagesOpened = 0;
  let typingTimer = null;

  function openPage() {
    if (page) page.isClosed = true;
    page = taskPage(outcome, query.toLowerCase().split(/\s+/).filter(Boolean), cursors.at(-1));
    pagesOpened++;
  }

  function goToPage(to) {
    cursors = to;
    openPage();
    const kept = Object.entries({ outcome: outcome !== OUTCOMES[0] && outcome.name, q: query }).filter(
      ([, value]) => value,
    );
    history.replaceState(null, "", `#/tasks${kept.length ? "?" : ""}${new URLSearchParams(kept)}`);
    redraw();
    refreshNow();
  }

  function oninput({ target }) {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => {
      query = target.value.trim();
      goToPage([]);
    }, 150);
  }

  function filter(choice) {
    const onclick = () => {
      outcome = choice;
      goToPage([]);
    };
    const count = h("span.figure", formatNumber(taskCount(choice.statuses)));
    return h("button.chip", { type: "button", "aria-pressed": choice === outcome, onclick }, choice.label, count);
  }

  function pager() {
    const step = (label, to) => {
      const onclick = () => {
        if (!to) return;
        goToPage(to);
        scrollTo(0, 0);
      };
      return h("button.button", { type: "button", "aria-disabled": !to, onclick }, label);
    };
    const total = formatNumber(taskCount(outcome.statuses));
    const found = page.isSearching
      ? `Searched ${formatNumber(page.searched)} of ${total}…`
      : `${formatNumber(page.tasks.length)} found`;
    return h(
      "div.pager",
      h(
        "span",
        query ? found : `${formatNumber(page.tasks.length)} of ${total}`,
        cursors.length > 0 && `, page ${cursors.length + 1}`,
      ),
      step("Newer", cursors.length > 0 && cursors.slice(0, -1)),
      step("Older", !page.isSearching && page.next && [...cursors, page.next]),
    );
  }

  function emptyList() {
    if (page.tasks.length || !page.isLoaded || page.isSearching) return null;
    return taskCount()
      ? emptyState("dash", "No task matches", h("p", "Try another outcome, or fewer words."))
      : noTasksYet();
  }

  openPage();
  const placeholder = "Search id, operation, target, reason";
  return {
    title: "Tasks",
    load: () => page.load(),
    close() {
      clearTimeout(typingTimer);
      page.isClosed = true;
    },
    draw: () => [
      h(
        "header.heading",
        h("h1", "Tasks"),
        h("input", { type: "search", "aria-label": placeholder, placeholder, value: params.get("q"), oninput }),
      ),
      h("div.chips", { role: "group", "aria-label": "Outcome" }, OUTCOMES.map(filter)),
      h("section.card", taskRows(page.tasks, pagesOpened), emptyList(), pager()),
    ],
  };
}

/** Rows of a label and a value. A row with no value is left out. */
function factList(rows) {
  const row = ([label, value]) => value && h("div", h("dt", label), h("dd", value));
  return h("dl.facts", rows.map(row));
}

const pluralize = (number, noun) => `${formatNumber(number)} ${noun}${number === 1 ? "" : "s"}`;
const card = (title, ...body) => h("section.card", h("h2", title), body);
const json = (value) => JSON.stringify(value, null, 2);
const digest = (text) => text && h("code.digest", text);
const goalOf = (task) =>
  h(
    "blockquote.goal",
    task.request.goal.split(/\r?\n/).map((line) => h("bdi", line)),
  );

function evidenceStyle({ inconclusive, passed }) {
  if (inconclusive) return { tone: "wait", symbol: "question", word: "No answer" };
  if (passed) return { tone: "good", symbol: "check", word: "Passed" };
  return { tone: "bad", symbol: "cross", word: "Failed" };
}

function evidenceRow(item, isKernelCheck) {
  const { tone, symbol, word } = evidenceStyle(item);
  return h(
    "li",
    h("span.badge", { class: tone }, icon(symbol), word),
    h(
      "span.what",
      h("bdi", item.summary),
      h("span.why", item.type, item.source && [" · ", h("bdi", item.source)], isKernelCheck && " · MELRA's own check"),
    ),
    h("span.tag", { title: STRENGTHS[item.strength] }, item.strength),
  );
}

function evidenceCard(task, proof) {
  const asked = task.request.requiredEvidence ?? [];
  const found = [
    ...(proof?.evidence ?? []).map((item) => evidenceRow(item, false)),
    ...(proof?.kernelEvidence ?? []).map((item) => evidenceRow(item, true)),
  ];
  const pendingRow = ({ type, ...terms }) =>
    h("li", badge(hasEnded(task) ? "skipped" : "pending"), h("span.what", type, h("span.why", JSON.stringify(terms))));
  const rows = found.length ? found : asked.map(pendingRow);
  return rows.length > 0 && card("Evidence", h("ul.evidence", rows));
}

function policyCard({ policyDecision: decision, approvedBy, denial, mode, why }) {
  const tone = { allow: "good", confirm: "wait", deny: "bad" }[decision.outcome];
  const explanation = why ?? REASONS.get(decision.reason.split(":")[0]);
  return card(
    "Policy decision",
    factList([
      ["Outcome", [h("strong", { class: tone }, decision.outcome), explanation && ` · ${explanation}`]],
      ["Reason", h("code", decision.reason)],
      ["Effect", `${decision.effect}, ${decision.risk} risk`],
      ["Traits", decision.traits.join(", ")],
      ["Mode", mode],
      ["Policy", `version ${decision.policyVersion}`],
      ["Approved by", approvedBy && [approvedBy.approver, ", ", timeLabel(approvedBy.decidedAt)]],
      ["Denied by", denial && [denial.approver, ", ", timeLabel(denial.decidedAt), `: ${denial.reason}`]],
      ["Note", denial?.note],
    ]),
  );
}

function certificateCard(certificate) {
  return card(
    "Certificate",
    factList([
      ["Result", h("code", certificate.result)],
      ["Approval", certificate.approvalChannel?.replaceAll("_", " ")],
      ["Issued", timeLabel(certificate.createdAt)],
      ["Digest", digest(certificate.digest)],
    ]),
    foldedText("The whole certificate", json(certificate)),
  );
}

function receiptCard(receipt) {
  const changed = receipt.protectedFilesChanged?.join(", ");
  return card(
    ["Receipt ", h("code.id", shortId(receipt.receiptId))],
    factList([
      ["Asked by", receipt.principal],
      [
        "Ran",
        [
          timeLabel(receipt.startedAt),
          `, for ${formatNumber(Date.parse(receipt.endedAt) - Date.parse(receipt.startedAt))} ms`,
        ],
      ],
      ["Guarantee", receipt.executionGuarantee],
      ["Sandbox", receipt.sandbox],
      ["Protected files", changed && h("strong.bad", `changed: ${changed}`)],
      ["Error", receipt.error],
    ]),
    foldedText("The whole receipt", json(receipt)),
  );
}

/** The record as stored, less the challenge and what this page added. */
const recordOf = (task) => json({ ...task, approval: undefined, state: undefined, expiresAt: undefined });

function taskView(id) {
  let task;
  let preview;
  let record;
  let proofs;

  async function load() {
    if (task && hasEnded(task)) return;
    const fresh = await getTask(id);
    [proofs, preview] = await Promise.all([get(`tasks/${fresh.id}/receipts`), preview ?? getPreview(fresh)]);
    task = fresh;
    record = foldedText("The redacted record", recordOf(fresh));
  }

  function nextStep() {
    const canUndo = preview.undoable && ["verified_success", "partial"].includes(task.status);
    const steps = [taskAdvice(task), canUndo && copyableCommand("Undo", `melra undo ${task.id}${modeFlag(task)}`)];
    const props = { key: task.state, lingers: true, class: statusStyle(task.state).tone, "aria-label": "What to do" };
    return steps.some(Boolean) && h("section.card.call", props, h("div.advice", steps));
  }

  const drawTask = () => [
    h(
      "nav.crumbs",
      { "aria-label": "Path" },
      h("a", { href: "#/tasks" }, "Tasks"),
      task.workflowId && h("a", { href: `#/workflows/${task.workflowId}` }, `Run ${shortId(task.workflowId)}`),
      h("code", task.id),
    ),
    h("header.heading", h("h1", taskSummary(task, 400))),
    h(
      "p.byline",
      badge(task.state),
      h("span", "planned ", timeLabel(task.createdAt)),
      expiry(task) && h("span", expiry(task)),
    ),
    h(
      "div.columns",
      h(
        "div.stack",
        taskWarning(task),
        task.error && notice(statusStyle(task.state).tone, h("code", task.error)),
        nextStep(),
        card("The agent's goal, unverified", goalOf(task)),
        preview.diff,
        evidenceCard(task, proofs.certificate ?? proofs.receipts.at(-1)),
        h("section.card", record),
      ),
      h(
        "div.stack",
        policyCard(task),
        proofs.certificate && certificateCard(proofs.certificate),
        proofs.receipts.map(receiptCard),
      ),
    ),
  ];

  return { title: `Task ${shortId(id)}`, load, draw: drawTask };
}
