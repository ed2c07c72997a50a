// The shapes of calls and replies. A newer server may add keys to a reply.

export type JsonObject = Record<string, unknown>;
export type Effect = "read" | "mutate" | "destructive";
export type Mode = "developer" | "enforced";
export type Verdict = "yes" | "no" | "cannot_tell";
export type ControlAction = "pause" | "resume" | "suspend" | "retry";

export type TaskStatus =
  | "planned"
  | "awaiting_approval"
  | "policy_blocked"
  | "running"
  | "verifying"
  | "verified_success"
  | "partial"
  | "failed"
  | "budget_exhausted"
  | "cancelled"
  | "waiting_user"
  | "recovery_required";

type Progress =
  | "running"
  | "awaiting_approval"
  | "awaiting_input"
  | "verified_complete"
  | "failed"
  | "cancelled"
  | "recovery_required";

export interface Principal {
  kind: "organization" | "human" | "harness" | "agent" | "session" | "subagent" | "service";
  id: string;
}

export interface Identity {
  principal: Principal;
  onBehalfOf?: readonly Principal[];
}

/** The server checks the fields of each kind, so a new kind needs no new SDK. */
export interface Operation extends JsonObject {
  kind: string;
  action: string;
}

export interface Predicate extends JsonObject {
  type: string;
}

export interface TaskRequest {
  goal: string;
  operation: Operation;
  requiredEvidence?: readonly Predicate[];
  reconciliation?: readonly Predicate[];
  forbiddenEffects?: readonly Effect[];
  constraints?: readonly string[];
  budget?: { maxDurationMs?: number; maxRetries?: number; maxSteps?: number };
  idempotencyKey?: string;
  identity?: Identity;
}

export interface WorkflowDefinition {
  schemaVersion: string;
  name: string;
  nodes: readonly ({ id: string; type: string; dependsOn?: readonly string[] } & JsonObject)[];
  id?: string;
  version?: number;
  description?: string;
  params?: Record<string, { default?: unknown; description?: string }>;
  budget?: TaskRequest["budget"];
}

export interface Approval {
  approvalId: string;
  phrase: string;
}

export interface Challenge {
  approvalId: string;
  taskId: string;
  actionDigest: string;
  expiresAt: string;
  /** Absent in enforced mode, where only an operator approves. */
  phrase?: string;
}

export interface NodeInput {
  nodeId: string;
  value: string;
}

export interface Opinion {
  taskId: string;
  judgementId: string;
  verdict: Verdict;
  identity: Identity;
  rationale?: string;
}

export interface Decision {
  outcome: "allow" | "confirm" | "deny";
  effect: Effect;
  risk: "low" | "medium" | "high" | "critical";
  reason: string;
  policyVersion: string;
  policyDigest: string;
  traits: string[];
}

export interface Judgement {
  judgementId: string;
  predicateIndex: number;
  expiresAt: string;
  judgedBy?: Record<string, string>;
}

export interface Task {
  id: string;
  status: TaskStatus;
  request: JsonObject;
  policyDecision: Decision;
  receiptIds: string[];
  mode: Mode;
  createdAt: string;
  updatedAt: string;
  approval?: Challenge;
  contract?: JsonObject;
  preview?: string;
  undoable?: boolean;
  executable?: string;
  output?: JsonObject;
  result?: JsonObject;
  error?: string;
  warning?: string;
  denial?: Record<string, string>;
  judgements?: Judgement[];
  certificateId?: string;
  workflowId?: string;
  session?: string;
  turn?: string;
  turnStartedAt?: string;
  /** Given if an agent app carries the task out with a tool of its own. */
  appCall?: { app: string; subagent?: string; askedInApp?: boolean; uncertain?: boolean };
  next?: string;
}

export interface Evidence {
  type: string;
  passed: boolean;
  summary: string;
  strength: "execution" | "state" | "independent" | "semantic";
  source?: string;
  digest?: string;
  inconclusive?: boolean;
  unanswerable?: boolean;
  judgedBy?: Record<string, string>;
  executedBy?: string;
}

export interface ChangedFile {
  path: string;
  change: "added" | "modified" | "deleted";
}

export interface Receipt {
  schemaVersion: string;
  receiptId: string;
  taskId: string;
  capability: string;
  principal: string;
  effect: Effect;
  executionGuarantee: "read-only" | "at-most-once" | "reconciliation-required" | "not-promised";
  mode: Mode;
  policyDecision: JsonObject;
  target: string;
  inputDigest: string;
  startedAt: string;
  endedAt: string;
  /** The adapter's word. The task's status is the verdict. */
  success: boolean;
  observedEffect: JsonObject;
  evidence: Evidence[];
  redactions: string[];
  kernelEvidence?: Evidence[];
  sandbox?: string;
  protectedFilesChanged?: string[];
  changed?: ChangedFile[];
  changedCount?: number;
  notCovered?: string[];
  notCoveredCount?: number;
  gitChanged?: boolean;
  deniedPathsChanged?: string[];
  ruleReason?: string;
  dispatchedBy?: "app";
  error?: string;
}

export interface Certificate {
  schemaVersion: string;
  certificateId: string;
  taskId: string;
  goal: string;
  result: string;
  policyVersion: string;
  policyDigest: string;
  receiptIds: string[];
  evidence: Evidence[];
  createdAt: string;
  mode: Mode;
  digest: string;
  kernelEvidence?: Evidence[];
  approvalChannel?: "not_required" | "bypassed" | "in_band" | "out_of_band";
}

export interface Report {
  task: Task;
  output?: JsonObject;
  receipt?: Receipt;
  certificate?: Certificate;
  next?: string;
}

export interface Receipts {
  receipts: Receipt[];
  certificate?: Certificate;
}

export interface NodeState {
  status: Progress | "pending" | "compensated" | "skipped";
  taskIds: string[];
  approval?: Challenge;
  iterations?: number;
  prompt?: string;
  input?: string;
  until?: string;
  error?: string;
  progress?: { total: number; succeeded: number; failed: number; running: number };
  retries?: number;
  failedItems?: { index: number; error: string; item?: unknown; taskId?: string }[];
}

export interface Run {
  schemaVersion: string;
  id: string;
  name: string;
  definitionId: string;
  definitionVersion: number;
  status: Progress | "draft" | "planned" | "paused" | "suspended" | "partially_complete";
  stateVersion: number;
  nodes: Record<string, NodeState>;
  traceId: string;
  createdAt: string;
  updatedAt: string;
  error?: string;
  /** Only the reply to a retry has these two. */
  reopened?: string[];
  stale?: string[];
}

export interface Advanced {
  run: Run;
  tasks: Task[];
  events: JsonObject[];
  next?: string;
}
