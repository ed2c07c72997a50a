//! Why a workflow call is refused, or a node fails. Each prints as `code` or `code:detail`; codes are stable.

use melra_core::{input::Problems, refusal::Refusal, store::StoreError};

use crate::{RunStatus, definition::SchemaVersion};

/// Why a call about a workflow was refused, or why a node failed.
///
/// Unless a variant says otherwise, its first string is the id of the node at fault, and its second is the id of the
/// dependency that the fault is about.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum WorkflowError {
    // Planning refuses a definition or its params with these.
    #[error("workflow_node_limit_exceeded: a workflow has at most 10000 nodes; for_each and parallel hold many steps")]
    NodeLimit,
    #[error("workflow_node_id_duplicate:{0}")]
    DuplicateId(String),
    #[error("workflow_dependency_cycle:{0}")]
    Cycle(String),
    #[error("workflow_node_self_dependency:{0}")]
    SelfDependency(String),
    #[error("workflow_dependency_missing:{0}:{1}")]
    DependencyMissing(String, String),
    #[error("workflow_dependency_on_compensation:{0}:{1}")]
    DependsOnCompensation(String, String),
    #[error("workflow_approval_target_missing:{0}")]
    ApprovalTargetMissing(String),
    /// An approval's target does not depend on the approval.
    #[error("workflow_approval_must_precede_target:{0}")]
    ApprovalMustPrecede(String),
    /// A node that comes after an approval is a dependency of the approval's target.
    #[error("workflow_approval_target_dependency_after_approval:{0}:{1}")]
    DependencyAfterApproval(String, String),
    #[error("workflow_compensation_target_missing:{0}")]
    CompensationTargetMissing(String),
    #[error("workflow_compensation_target_not_operation:{0}")]
    CompensationTargetNotOperation(String),
    #[error("workflow_condition_source_missing:{0}")]
    ConditionSourceMissing(String),
    #[error("workflow_condition_source_not_operation:{0}")]
    ConditionSourceNotOperation(String),
    /// A condition does not depend on the node whose result it tests.
    #[error("workflow_condition_source_must_precede:{0}")]
    ConditionSourceMustPrecede(String),
    #[error("workflow_policy_blocked:{node}: {reason}")]
    PolicyBlocked { node: String, reason: String },
    /// A node asks for evidence that only an outside judge can give, and a run cannot wait for a judge.
    #[error("workflow_semantic_evidence_unsupported:{0}")]
    SemanticEvidence(String),
    #[error("workflow_check_unlisted_host: a check of node {0} reads a host that allowedDomains does not name")]
    CheckUnlistedHost(String),
    /// The definition's id and version, which this holds, already stand for other content.
    #[error("workflow_definition_conflict:{0}@{1}: other content has this id and version; raise the version")]
    DefinitionConflict(String, u64),
    /// The param of this name has no value.
    #[error("workflow_param_missing:{0}")]
    ParamMissing(String),
    /// The definition declares no param of this name.
    #[error("workflow_param_unknown:{0}")]
    ParamUnknown(String),
    #[error("workflow_reference_not_ancestor:{node}: it refers to {source_node}, which it must depend on")]
    ReferenceNotAncestor { node: String, source_node: String },
    /// A reference in `node` cannot be used, and `why` gives the reason.
    #[error("workflow_reference_invalid:{node}: {why}")]
    ReferenceInvalid { node: String, why: String },
    /// The reference that starts with the text `written` cannot be used in `node`, and `why` gives the reason.
    #[error("workflow_reference_invalid:{node}: {written}: {why}")]
    ExpressionInvalid { node: String, written: String, why: String },
    /// No error could match the pattern `written`, which is in the `on` of a `retry`.
    #[error("workflow_retry_pattern_invalid:{node}: {written:?}: {why}")]
    RetryPatternInvalid { node: String, written: String, why: String },
    /// Planning a task would have refused one of `node`'s requests in this way.
    #[error("{refusal} (in node {node})")]
    InNode { node: String, refusal: Refusal },

    // A call about a stored run fails with these.
    #[error("workflow_not_found")]
    NotFound,
    /// The run was planned in another workspace, which this names.
    #[error("workflow_workspace_mismatch: the run belongs to the workspace {0}")]
    WorkspaceMismatch(String),
    /// Another authenticated client planned the run.
    #[error("workflow_belongs_to_another_client")]
    AnotherClients,
    /// An operator halted the run, and the caller is not trusted as an operator in the run's mode.
    #[error("workflow_resume_needs_operator")]
    ResumeNeedsOperator,
    /// Only an operator may answer the node, and the caller is not trusted as one in the run's mode.
    #[error("workflow_input_in_band_refused:{0}")]
    InputInBand(String),
    #[error("workflow_not_haltable")]
    NotHaltable,
    #[error("workflow_not_paused")]
    NotPaused,
    #[error("workflow_not_approvable: the run is over")]
    NotApprovable,
    /// Only a run that has failed, as a whole or in part, can be retried, and the run has this status.
    #[error("workflow_not_retryable:{0}")]
    NotRetryable(RunStatus),
    /// This compensation has begun, so the steps that it undoes no longer stand.
    #[error("workflow_rolled_back:{0}")]
    RolledBack(String),
    #[error("workflow_retry_needs_newer_schema: only a run of schemaVersion 1.2.0 can be retried")]
    RetryNeedsNewerSchema,
    #[error("workflow_input_too_long:{0}")]
    InputTooLong(String),
    #[error("workflow_input_not_a_choice:{0}")]
    InputNotAChoice(String),
    /// A node's check got no answer this time. The next advance checks again.
    #[error("workflow_check_inconclusive:{0}")]
    CheckInconclusive(String),
    /// A node's check can never get an answer.
    #[error("workflow_check_unresolvable:{0}")]
    CheckUnresolvable(String),
    /// Another coordinator is advancing the run.
    #[error("workflow_lease_held")]
    LeaseHeld,
    /// Another process took the run's lease during this advance.
    #[error("workflow_lease_lost")]
    LeaseLost,
    /// The run's stored events are damaged or do not follow from each other.
    #[error("workflow_event_history_invalid")]
    HistoryInvalid,
    /// The run's encrypted definition or params are missing or damaged.
    #[error("workflow_payload_not_found")]
    PayloadNotFound,

    // A node fails with these.
    /// A reference has no usable value. The string is that reference as it is written.
    #[error("workflow_reference_unresolved:{0}")]
    Unresolved(String),
    #[error("workflow_items_invalid:{0}: items must be a list of at most 10000")]
    ItemsInvalid(String),
    /// The same as `ItemsInvalid`, with the limit of a definition of schema 1.2.0.
    #[error("workflow_items_invalid:{0}: items must be a list of at most {1}, and of at most 64 MiB")]
    BatchItemsInvalid(String, usize),
    /// A filter of the expression in the first string was given the wrong kind of value, as the second says.
    #[error("workflow_filter_failed:{0}: {1}")]
    FilterFailed(String, String),
    /// A loop's `until` still did not hold after its last iteration.
    #[error("workflow_loop_exhausted:{0}")]
    LoopExhausted(String),
    /// A person's answer is not one that the run continues on.
    #[error("workflow_input_declined:{0}")]
    InputDeclined(String),
    #[error("workflow_delegation_unverified:{0}")]
    DelegationUnverified(String),
    /// Both branches of a condition have a task.
    #[error("workflow_condition_branch_conflict:{0}")]
    BranchConflict(String),
    /// The run has used up its active time.
    #[error("workflow_budget_exhausted")]
    BudgetExhausted,

    /// Planning or executing a task, or the store, refused for a reason that is not particular to workflows.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl From<StoreError> for WorkflowError {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.into())
    }
}

impl From<Problems> for WorkflowError {
    fn from(problems: Problems) -> Self {
        Self::Refused(problems.into())
    }
}

impl WorkflowError {
    pub(crate) fn invalid_reference(node: &str, reason: impl Into<String>) -> Self {
        Self::ReferenceInvalid { node: node.to_owned(), why: reason.into() }
    }

    pub(crate) fn invalid_items(node: &str, version: SchemaVersion, max_items: usize) -> Self {
        match version {
            SchemaVersion::Batch => Self::BatchItemsInvalid(node.to_owned(), max_items),
            _ => Self::ItemsInvalid(node.to_owned()),
        }
    }

    /// Returns the id of the node at fault, if planning refused a definition because of one, and the text in that node
    /// that is wrong, if that is known.
    pub fn faulty_node(&self) -> Option<(&str, Option<String>)> {
        use WorkflowError::*;
        Some(match self {
            ExpressionInvalid { node, written, .. } | RetryPatternInvalid { node, written, .. } => {
                (node, Some(written.clone()))
            }
            ReferenceNotAncestor { node, source_node } => (node, Some(format!("nodes.{source_node}."))),
            DependencyMissing(node, _) | DependsOnCompensation(node, _) | DependencyAfterApproval(node, _) => {
                (node, None)
            }
            PolicyBlocked { node, .. } | ReferenceInvalid { node, .. } | InNode { node, .. } => (node, None),
            Cycle(node) | SelfDependency(node) | SemanticEvidence(node) | CheckUnlistedHost(node) => (node, None),
            ApprovalTargetMissing(node) | ApprovalMustPrecede(node) => (node, None),
            CompensationTargetMissing(node) | CompensationTargetNotOperation(node) => (node, None),
            ConditionSourceMissing(node) | ConditionSourceNotOperation(node) | ConditionSourceMustPrecede(node) => {
                (node, None)
            }
            ItemsInvalid(node) | BatchItemsInvalid(node, _) => (node, None),
            _ => return None,
        })
    }

    /// Says what to do about an error whose text is a bare code.
    pub fn advice(&self) -> Option<String> {
        let advice = match self {
            Self::Refused(refusal) | Self::InNode { refusal, .. } => return refusal.advice(),
            Self::ParamMissing(name) => {
                return Some(format!(
                    "Pass `--param {name}=<value>`, or params.{name} over MCP. The definition must declare it under params."
                ));
            }
            Self::ParamUnknown(_) => "The definition declares no such param; check its spelling.",
            Self::Cycle(_) => "That node depends on itself through others; remove one of the dependsOn entries.",
            Self::DependencyMissing(..) => "dependsOn names a node that the definition does not have.",
            Self::DependsOnCompensation(..) => "A compensation runs only in a rollback, so nothing can wait for it.",
            Self::ApprovalMustPrecede(_) => "Add the approval node to its target's dependsOn.",
            Self::DependencyAfterApproval(..) => "Only the target itself may stand between an approval and its effect.",
            Self::ConditionSourceMustPrecede(_) => "Add the source to the condition's dependsOn.",
            Self::LeaseHeld | Self::LeaseLost => "Another process is advancing this run; try again once it is done.",
            Self::CompensationTargetNotOperation(_) => {
                "A compensation is for an operation or, with schemaVersion 1.2.0, for a for_each."
            }
            Self::NotRetryable(RunStatus::RecoveryRequired) => {
                "Settle its unknown outcomes with `melra resolve --run <id>`, and advance it."
            }
            Self::NotRetryable(_) => "Only a run that is failed or partially_complete can be retried.",
            Self::RolledBack(_) => "Its rollback has begun, so plan a new run.",
            Self::NotHaltable => "Only a run that has not ended can be paused.",
            Self::NotFound => "`melra workflow list` shows the runs in this MELRA_HOME.",
            Self::ResumeNeedsOperator | Self::InputInBand(_) => {
                "The run is enforced; run the command again with --mode enforced."
            }
            _ => return None,
        };
        Some(advice.into())
    }
}

/// What the error in a node's state is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorScope {
    /// The error is one of the workflow's own codes.
    Workflow,
    /// The error comes from one of the node's tasks, or from a refusal to plan or execute one.
    Task,
}

impl ErrorScope {
    /// Parses a node's error. That is stored as text, in which only the prefix of the code shows its scope.
    pub(crate) fn of_stored(error: &str) -> Self {
        if error.starts_with("workflow_") { Self::Workflow } else { Self::Task }
    }
}
