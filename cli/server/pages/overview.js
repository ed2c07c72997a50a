// The overview, which shows what needs a person, then what happened, then the rules in force.
"use strict";

/** How many cards each status gets, the most pressing first. A failed check never goes away, so it gets fewest. */
const MAX_CARDS_BY_STATUS = { recovery_required: 3, awaiting_approval: 4, waiting_user: 3, partial: 2 };
const MAX_RUN_CARDS = 3;
const MAX_TAGS = 40;

function overviewView() {
  let attentionTasks = [];
  let runs = [];
  let runsAwaitingInput = [];
  let previews = new Map();

  async function loadAttentionTasks([status, limit]) {
    if (!taskCount([status])) return [];
    // Some of those that await approval have it already, or have expired.
    const { tasks } = await getTasks([status], status === "awaiting_approval" ? TASKS_PER_PAGE : limit);
    return tasks.filter((task) => task.state === status).slice(0, limit);
  }

  async function load() {
    const [{ workflows }, ...groups] = await Promise.all([
      get("workflows"),
      ...Object.entries(MAX_CARDS_BY_STATUS).map(loadAttentionTasks),
    ]);
    const awaitingApproval = groups.flat().filter((task) => task.state === "awaiting_approval");
    const withPreview = async (task) => [task.id, previews.get(task.id) ?? (await getPreview(task))];
    previews = new Map(await Promise.all(awaitingApproval.map(withPreview)));
    const withSample = async (run) => ({ run, tasks: await Promise.all(sampleTaskIds(run).map(getTask)) });
    runsAwaitingInput = await Promise.all(
      workflows
        .filter(({ status }) => status === "awaiting_input")
        .slice(0, MAX_RUN_CARDS)
        .map(withSample),
    );
    attentionTasks = groups.flat();
    runs = workflows;
  }

  function attention() {
    const more = home.latest.attentionCount - attentionTasks.length;
    return h(
      "section.attention",
      { "aria-label": "Needs attention" },
      h(
        "ul.stack",
        attentionTasks.map((task) => taskCard(task, previews.get(task.id)?.diff)),
        runsAwaitingInput.map(runCard),
      ),
      more > 0 && h("a.button", { href: "#/tasks?outcome=attention" }, `${formatNumber(more)} more`),
    );
  }

  function drawOverview() {
    const { policy } = home.capabilities;

    const ended = ["verified_complete", "partially_complete", "cancelled", "failed"];
    const open = runs.filter(({ status }) => !ended.includes(status));
    return [
      h("header.heading", h("div", h("h1", headline(runs)), h("p.workspace", policy.workspaceRoot)), totals()),
      h(
        "div.columns",
        h(
          "div.stack",
          attention(),
          card(
            ["Recent activity", h("a", { href: "#/tasks" }, "All tasks")],
            taskRows(listedTasks(home.latest)),
            !taskCount() && noTasksYet(),
          ),
        ),
        h(
          "div.stack",
          open.length > 0 &&
            card(["Open runs", h("a", { href: "#/workflows" }, "All runs")], runRows(open.slice(0, 4))),
          guardrails(policy),
          adapters(home.capabilities),
        ),
      ),
    ];
  }

  return { title: "Overview", load, draw: drawOverview };
}

function headline(runs) {
  const runsAwaitingInput = runs.filter(({ status }) => status === "awaiting_input");
  const tasks = home.latest.attentionCount;
  const parts = [
    tasks > 0 && pluralize(tasks, "task"),
    runsAwaitingInput.length > 0 && pluralize(runsAwaitingInput.length, "run"),
  ].filter(Boolean);
  return parts.length
    ? `${parts.join(" and ")} ${tasks + runsAwaitingInput.length === 1 ? "needs" : "need"} you`
    : "Nothing needs you";
}

function totals() {
  const total = (label, count, outcome, tone) =>
    h(
      "a",
      { href: `#/tasks?outcome=${outcome}` },
      h("strong", { class: count ? tone : null }, formatNumber(count)),
      " ",
      label,
    );
  return h(
    "div.totals",
    total("Needing attention", home.latest.attentionCount, "attention", "wait"),
    total("Verified", taskCount(["verified_success"]), "verified", "good"),
    total("Blocked", taskCount(["policy_blocked"]), "blocked", "bad"),
    total("Recorded", taskCount(), "all"),
  );
}

function taskCard(task, diff) {
  return h(
    "li.card.call",
    { key: task.id, lingers: true, class: statusStyle(task.state).tone },
    h(
      "header",
      badge(task.state),
      h("a", { href: `#/tasks/${task.id}` }, taskSummary(task, 200)),
      h("span.aside", expiry(task) || timeLabel(task.updatedAt)),
    ),
    h("p.why", "Goal: ", h("q", clip(task.request.goal, 240))),
    taskWarning(task),
    diff,
    h("div.advice", taskAdvice(task)),
  );
}

function runCard({ run, tasks }) {
  return h(
    "li.card.call.wait",
    { key: run.id, lingers: true },
    h(
      "header",
      badge(run.status),
      h("a", { href: `#/workflows/${run.id}` }, run.name),
      h("span.aside", timeLabel(run.updatedAt)),
    ),
    h("div.advice", runAdvice(run, tasks)),
  );
}

/** Shows names as tags, or returns `otherwise` if there are none. */
function tags(names, otherwise) {
  const rest = names.length - MAX_TAGS;
  if (!names.length) return otherwise;
  return h(
    "span.tags",
    names.slice(0, MAX_TAGS).map((name) => h("code.tag", name)),
    rest > 0 && `and ${formatNumber(rest)} more`,
  );
}

function guardrails(policy) {
  const { capabilityGrants: grants, meteredGrants: metered, sandbox, circuitBreaker: breaker } = policy;
  const credentials = ["Credentials", tags(policy.credentials, "None")];
  if (policy.unhinged) {
    return card("Guardrails", factList([["Mode", h("strong.bad", "Unsafe-local: all are off")], credentials]));
  }
  const domains = policy.allowedDomains.includes("*") ? "Any public host" : tags(policy.allowedDomains, "None");
  return card(
    "Guardrails",
    factList([
      ["Mode", policy.mode === "enforced" ? "Enforced: only you approve" : "Developer: agents can approve too"],
      ["Changes", policy.mutations === "deny" ? "Denied" : "Need approval"],
      ["Pre-approved", tags(policy.autoApprove, null)],
      ["Commands", tags(policy.allowedCommands, "None")],
      ["Domains", domains],
      ["Localhost", policy.allowLocalhost ? "Open" : "Closed"],
      ["Denied traits", tags(policy.deniedTraits, null)],
      [
        "Sandbox",
        sandbox.use === "off"
          ? "Off"
          : `${sandbox.use === "auto" ? "Where available" : "Required"}, network ${sandbox.network}`,
      ],
      credentials,
      [
        "Grants",
        grants ? `${formatNumber(grants)}, of which ${formatNumber(metered)} metered` : "None, so nothing is narrowed",
      ],
      ["Breaker", breaker.threshold ? `After ${pluralize(breaker.threshold, "failure")} in a row` : "Off"],
    ]),
  );
}

function adapters({ operations, version }) {
  const rows = Object.entries(operations).map(([kind, actions]) => [kind, actions.join(", ")]);
  return card(["Adapters", h("span.aside", `MELRA ${version}`)], factList(rows));
}
