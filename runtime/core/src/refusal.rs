//! The answers to calls that MELRA will not carry out.
//!
//! A refusal is neither a policy denial nor a failed operation. Those are outcomes of a task, and are stored with it.

use crate::{
    id::TaskId,
    input::Problems,
    operation::{Kind, browser, computer, mcp},
    store::StoreError,
    task::{Status, workflow_step::Halt},
};

/// Why MELRA refuses a call. Each prints as `code` or `code:detail`, and the codes are stable.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    // Refusals of a request at planning.
    #[error("invalid_arguments: {0}")]
    InvalidArguments(Problems),
    /// The operation lacks a field that its kind leaves optional but its action needs.
    #[error("{kind}_{action}_requires_{}", field.replace("Id", "_id"))]
    FieldRequired { kind: Kind, action: &'static str, field: &'static str },
    #[error("file_content_invalid_base64")]
    InvalidBase64,
    #[error("file_size_limit_exceeded: the content is over the policy's maxFileBytes of {0}")]
    FileTooLarge(u64),
    #[error("memory_put_requires_key_and_value")]
    MemoryIncomplete,
    #[error(transparent)]
    Browser(#[from] browser::BrowserRefusal),
    #[error(transparent)]
    Computer(#[from] computer::ComputerRefusal),
    #[error(transparent)]
    Mcp(#[from] mcp::McpRefusal),
    #[error("identity_chain_too_deep")]
    IdentityChainTooDeep,
    /// No adapter serves the kind with this name.
    #[error("operation_capability_unavailable:{0}")]
    KindUnavailable(String),
    /// No verifier has the name that a `custom` predicate gives.
    #[error("evidence_verifier_unavailable:{0}")]
    VerifierUnavailable(String),
    #[error("evidence_path_outside_workspace")]
    EvidenceOutsideWorkspace,
    /// A `reconciliation` predicate could never be checked, for this reason.
    #[error("reconciliation_unanswerable:{0}")]
    ReconciliationUnanswerable(String),
    #[error("too_many_pending_approvals: {0} tasks already await approval; execute or cancel some first")]
    TooManyPendingApprovals(u32),
    /// A different request already has the idempotency key.
    #[error("idempotency_key_conflict")]
    IdempotencyKeyConflict,
    /// This task was dispatched under the idempotency key, and has since been pruned.
    #[error("idempotency_key_spent:{0}")]
    IdempotencyKeySpent(TaskId),
    #[error("rate_limited: more than {per_minute} calls a minute; retry in {retry_ms} ms")]
    RateLimited { per_minute: u64, retry_ms: u64 },

    // Refusals of a call about a task.
    #[error("task_not_found")]
    TaskNotFound,
    /// Another authenticated client planned the task.
    #[error("task_belongs_to_another_client")]
    AnotherClients,
    #[error(
        "task_belongs_to_another_session: an agent can undo only its own session's commands; ask the user to run melra undo"
    )]
    AnotherSessions,
    #[error("enforced_mode_refuses_unsafe_local: this was planned in enforced mode, so run it with the guardrails on")]
    EnforcedRefusesUnsafe,
    #[error("receipt_not_found")]
    ReceiptNotFound,
    /// The task can run only in this other workspace.
    #[error("task_workspace_mismatch: it belongs to the workspace {0}")]
    WorkspaceMismatch(String),
    #[error("task_not_executable:{0}")]
    NotExecutable(Status),
    /// The task is a call of this agent app's own tools, which MELRA can neither run nor stop.
    #[error("task_run_by_app:{0}")]
    RunByApp(String),
    #[error("workflow_halted:{0}")]
    WorkflowHalted(Halt),
    /// The task is a workflow step with a `retry`, which waits for its target's circuit breaker until this time.
    #[error("circuit_open: its target kept not answering, so this step waits until {0}")]
    CircuitOpenUntil(crate::time::Timestamp),
    #[error("task_not_awaiting_approval:{0}")]
    NotAwaitingApproval(Status),
    /// Only a task that requires recovery can be resolved, and the task has this status.
    #[error("task_not_resolvable:{0}")]
    NotResolvable(Status),

    // Refusals about approvals.
    #[error("approval_required")]
    ApprovalRequired,
    #[error("approval_id_mismatch")]
    ApprovalIdMismatch,
    #[error("approval_phrase_mismatch")]
    ApprovalPhraseMismatch,
    #[error("approval_expired")]
    ApprovalExpired,
    /// What the operator was shown no longer describes the task.
    #[error("approval_render_mismatch")]
    ApprovalRenderMismatch,
    /// The agent sent the task's approval phrase, which approves nothing in enforced mode.
    #[error("approval_in_band_refused")]
    ApprovalInBandRefused,
    /// The task was planned in enforced mode, and no operator has approved it yet.
    #[error("approval_awaiting_operator")]
    ApprovalAwaitingOperator,
    /// The task was planned in enforced mode, and the operator's process is not in that mode.
    #[error("approval_needs_enforced_mode")]
    ApprovalNeedsEnforcedMode,
    /// The workspace has no standing approval with this id.
    #[error("standing_approval_not_found:{0}")]
    AllowanceNotFound(String),
    #[error("too_many_standing_approvals: a workspace has at most {0}; revoke some first")]
    TooManyAllowances(usize),

    // Refusals of a judge's answer.
    #[error("task_not_awaiting_judgement:{0}")]
    NotAwaitingJudgement(Status),
    #[error("judgement_not_found")]
    JudgementNotFound,
    #[error("judgement_already_answered")]
    JudgementAlreadyAnswered,
    #[error("judgement_expired")]
    JudgementExpired,
    /// In enforced mode, only an operator whose process is in that mode may judge.
    #[error("judgement_in_band_refused")]
    JudgementInBandRefused,
    /// The judge would be judging its own work.
    #[error("semantic_judge_is_actor")]
    JudgeIsActor,

    // Trouble in MELRA itself.
    #[error("shutting_down: this process is stopping and starts nothing new")]
    ShuttingDown,
    #[error("internal_error: {0}")]
    Internal(String),
    /// The store failed after the task was dispatched, so its outcome is not recorded yet.
    #[error("{0}. The task may have run, so do not repeat it; its outcome is recorded once the store works again")]
    Unrecorded(StoreError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The broad class of a [`Refusal`], from which a front end picks a status and a caller decides whether to try again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefusalCategory {
    /// The request itself is at fault, so planning it again would be refused the same way.
    InvalidRequest,
    /// The task, receipt, judgement or standing approval that the call names does not exist.
    NotFound,
    /// The call is well formed, but this caller may not make it, or not in the present state.
    NotAllowed,
    /// MELRA or its store failed.
    Internal,
}

impl Refusal {
    pub fn category(&self) -> RefusalCategory {
        use Refusal::*;
        match self {
            InvalidArguments(_)
            | FieldRequired { .. }
            | InvalidBase64
            | FileTooLarge(_)
            | MemoryIncomplete
            | Browser(_)
            | Computer(_)
            | Mcp(_)
            | IdentityChainTooDeep
            | KindUnavailable(_)
            | VerifierUnavailable(_)
            | EvidenceOutsideWorkspace
            | ReconciliationUnanswerable(_)
            | IdempotencyKeyConflict
            | IdempotencyKeySpent(_) => RefusalCategory::InvalidRequest,
            TaskNotFound | ReceiptNotFound | AllowanceNotFound(_) | JudgementNotFound => RefusalCategory::NotFound,
            Internal(_) | Unrecorded(_) | Store(_) => RefusalCategory::Internal,
            _ => RefusalCategory::NotAllowed,
        }
    }

    /// Whether planning the same request again would be refused the same way.
    pub fn is_about_the_request(&self) -> bool {
        self.category() == RefusalCategory::InvalidRequest
    }

    /// A sentence that tells the caller what to do, for a refusal whose own text does not.
    pub fn advice(&self) -> Option<String> {
        let advice = match self {
            Self::FieldRequired { field, .. } => return Some(format!("Add operation.{field} to the request.")),
            Self::InvalidBase64 => "Send valid base64, or set encoding to utf8.",
            Self::KindUnavailable(_) => {
                "This melra was built without that adapter; build it with the default features."
            }
            Self::VerifierUnavailable(_) => "Nothing here can check that evidence; use another type.",
            Self::EvidenceOutsideWorkspace => "Evidence can only name paths inside the workspace.",
            Self::ReconciliationUnanswerable(_) => {
                "Reconciliation has no result to look at. Use file_* or http_resource_matches, inserting only \
                 {{taskId}}, {{url}}, {{method}} or {{idempotencyKey}}."
            }
            Self::IdempotencyKeyConflict => "That key belongs to a different request; use a new key.",
            Self::IdempotencyKeySpent(_) => {
                "That task was dispatched under this key, and its records have since been pruned. Nothing was sent \
                 again. Use a new key only if you mean to do it again."
            }
            Self::WorkspaceMismatch(_) => "Run this there.",
            Self::NotExecutable(_) => "A task runs only once. Inspect it, or plan a new one.",
            Self::RunByApp(_) => {
                "Only that app can run or stop it. Once it is approved, the app makes the same call again."
            }
            Self::NotResolvable(_) => "Only a recovery_required task can be resolved.",
            Self::WorkflowHalted(Halt::Paused | Halt::Suspended) => "Resume the workflow first.",
            Self::ApprovalRequired => "Approve the task first, or give its phrase.",
            Self::ApprovalPhraseMismatch => "The phrase must be exactly the one in the task's approval.",
            Self::ApprovalExpired => "Plan the task again.",
            Self::ApprovalRenderMismatch => "Look at the task again, and approve the digest that it shows.",
            Self::ApprovalInBandRefused | Self::ApprovalAwaitingOperator => {
                "In enforced mode no phrase approves. Run `melra approve <task-id> --mode enforced`, then execute with no approval."
            }
            Self::ApprovalNeedsEnforcedMode | Self::JudgementInBandRefused => {
                "This was planned in enforced mode; run the command again with --mode enforced."
            }
            Self::AllowanceNotFound(_) => "`melra allow --list` shows this workspace's standing approvals.",
            Self::JudgementNotFound => "`melra inspect <task-id>` lists the task's judgements.",
            _ => return None,
        };
        Some(advice.into())
    }
}

impl From<Problems> for Refusal {
    fn from(problems: Problems) -> Self {
        Self::InvalidArguments(problems)
    }
}
