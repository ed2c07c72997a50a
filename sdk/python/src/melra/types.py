"""The shapes of replies. They are the server's JSON, so keys are in camelCase and a newer server may add more."""

from typing import Any, Literal, NotRequired, TypedDict

TaskStatus = Literal[
    "planned",
    "awaiting_approval",
    "policy_blocked",
    "running",
    "verifying",
    "verified_success",
    "partial",
    "failed",
    "budget_exhausted",
    "cancelled",
    "waiting_user",
    "recovery_required",
]
Progress = Literal[
    "running", "awaiting_approval", "awaiting_input", "verified_complete", "failed", "cancelled", "recovery_required"
]
Effect = Literal["read", "mutate", "destructive"]
Mode = Literal["developer", "enforced"]
Verdict = Literal["yes", "no", "cannot_tell"]
ControlAction = Literal["pause", "resume", "suspend", "retry"]


class Approval(TypedDict):
    approvalId: str
    phrase: str


class Challenge(TypedDict):
    """In enforced mode it has no phrase, and only an operator approves."""

    approvalId: str
    taskId: str
    actionDigest: str
    expiresAt: str
    phrase: NotRequired[str]


class NodeInput(TypedDict):
    nodeId: str
    value: str


class Principal(TypedDict):
    kind: Literal["organization", "human", "harness", "agent", "session", "subagent", "service"]
    id: str


class Identity(TypedDict):
    principal: Principal
    onBehalfOf: NotRequired[list[Principal]]


class Decision(TypedDict):
    outcome: Literal["allow", "confirm", "deny"]
    effect: Effect
    risk: Literal["low", "medium", "high", "critical"]
    reason: str
    policyVersion: str
    policyDigest: str
    traits: list[str]


class Judgement(TypedDict):
    judgementId: str
    predicateIndex: int
    expiresAt: str
    judgedBy: NotRequired[dict[str, str]]


class AppCall(TypedDict):
    """The agent app that carries a task out with a tool of its own."""

    app: str
    subagent: NotRequired[str]
    askedInApp: NotRequired[bool]
    uncertain: NotRequired[bool]


class Task(TypedDict):
    id: str
    status: TaskStatus
    request: dict[str, Any]
    policyDecision: Decision
    receiptIds: list[str]
    mode: Mode
    createdAt: str
    updatedAt: str
    approval: NotRequired[Challenge]
    contract: NotRequired[dict[str, Any]]
    preview: NotRequired[str]
    undoable: NotRequired[bool]
    executable: NotRequired[str]
    output: NotRequired[dict[str, Any]]
    result: NotRequired[dict[str, Any]]
    error: NotRequired[str]
    warning: NotRequired[str]
    denial: NotRequired[dict[str, str]]
    judgements: NotRequired[list[Judgement]]
    certificateId: NotRequired[str]
    workflowId: NotRequired[str]
    session: NotRequired[str]
    turn: NotRequired[str]
    turnStartedAt: NotRequired[str]
    appCall: NotRequired[AppCall]
    next: NotRequired[str]


class Evidence(TypedDict):
    type: str
    passed: bool
    summary: str
    strength: Literal["execution", "state", "independent", "semantic"]
    source: NotRequired[str]
    digest: NotRequired[str]
    inconclusive: NotRequired[bool]
    unanswerable: NotRequired[bool]
    judgedBy: NotRequired[dict[str, str]]
    executedBy: NotRequired[str]


class ChangedFile(TypedDict):
    path: str
    change: Literal["added", "modified", "deleted"]


class Receipt(TypedDict):
    schemaVersion: str
    receiptId: str
    taskId: str
    capability: str
    principal: str
    effect: Effect
    executionGuarantee: Literal["read-only", "at-most-once", "reconciliation-required", "not-promised"]
    mode: Mode
    policyDecision: dict[str, Any]
    target: str
    inputDigest: str
    startedAt: str
    endedAt: str
    success: bool
    observedEffect: dict[str, Any]
    evidence: list[Evidence]
    redactions: list[str]
    kernelEvidence: NotRequired[list[Evidence]]
    sandbox: NotRequired[str]
    protectedFilesChanged: NotRequired[list[str]]
    changed: NotRequired[list[ChangedFile]]
    changedCount: NotRequired[int]
    notCovered: NotRequired[list[str]]
    notCoveredCount: NotRequired[int]
    gitChanged: NotRequired[bool]
    deniedPathsChanged: NotRequired[list[str]]
    ruleReason: NotRequired[str]
    dispatchedBy: NotRequired[Literal["app"]]
    error: NotRequired[str]


class Certificate(TypedDict):
    schemaVersion: str
    certificateId: str
    taskId: str
    goal: str
    result: str
    policyVersion: str
    policyDigest: str
    receiptIds: list[str]
    evidence: list[Evidence]
    createdAt: str
    mode: Mode
    digest: str
    kernelEvidence: NotRequired[list[Evidence]]
    approvalChannel: NotRequired[Literal["not_required", "bypassed", "in_band", "out_of_band"]]


class Report(TypedDict):
    task: Task
    output: NotRequired[dict[str, Any]]
    receipt: NotRequired[Receipt]
    certificate: NotRequired[Certificate]
    next: NotRequired[str]


class Receipts(TypedDict):
    receipts: list[Receipt]
    certificate: NotRequired[Certificate]


class ItemCounts(TypedDict):
    total: int
    succeeded: int
    failed: int
    running: int


class FailedItem(TypedDict):
    index: int
    error: str
    item: NotRequired[Any]
    taskId: NotRequired[str]


class Node(TypedDict):
    status: Progress | Literal["pending", "compensated", "skipped"]
    taskIds: list[str]
    approval: NotRequired[Challenge]
    iterations: NotRequired[int]
    prompt: NotRequired[str]
    input: NotRequired[str]
    until: NotRequired[str]
    error: NotRequired[str]
    progress: NotRequired[ItemCounts]
    retries: NotRequired[int]
    failedItems: NotRequired[list[FailedItem]]


class Run(TypedDict):
    schemaVersion: str
    id: str
    name: str
    definitionId: str
    definitionVersion: int
    status: Progress | Literal["draft", "planned", "paused", "suspended", "partially_complete"]
    stateVersion: int
    nodes: dict[str, Node]
    traceId: str
    createdAt: str
    updatedAt: str
    error: NotRequired[str]
    # Only the reply to a retry has these.
    reopened: NotRequired[list[str]]
    stale: NotRequired[list[str]]


class Advanced(TypedDict):
    run: Run
    tasks: list[Task]
    events: list[dict[str, Any]]
    next: NotRequired[str]
