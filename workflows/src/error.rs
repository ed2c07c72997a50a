//! Why a workflow call is refused, or a node fails. Each prints as `code` or `code:detail`; codes are stable.

use melra_core::{input::Problems, refusal::Refusal, store::StoreError};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum WorkflowError {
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
    #[error("workflow_approval_must_precede_target:{0}")]
    ApprovalMustPrecede(String),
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
    #[error("workflow_condition_source_must_precede:{0}")]
    ConditionSourceMustPrecede(String),
    #[error("workflow_policy_blocked:{node}: {reason}")]
    PolicyBlocked { node: String, reason: String },
    #[error("workflow_semantic_evidence_unsupported:{0}")]
    SemanticEvidence(String),
    #[error("workflow_check_unlisted_host: a check of node {0} reads a host that allowedDomains does not name")]
    CheckUnlistedHost(String),
    #[error("workflow_definition_conflict:{0}@{1}: other content has this id and version; raise the version")]
    DefinitionConflict(String, u64),
    #[error("workflow_param_missing:{0}")]
    ParamMissing(String),
    #[error("workflow_param_unknown:{0}")]
    ParamUnknown(String),
    #[error("workflow_reference_not_ancestor:{node}: it refers to {source_node}, which it must depend on")]
    ReferenceNotAncestor { node: String, source_node: String },
    #[error("workflow_reference_invalid:{node}: {why}")]
    ReferenceInvalid { node: String, why: String },
    /// What planning a task would have said to one of a node's requests.
    #[error("{refusal} (in node {node})")]
    InNode { node: String, refusal: Refusal },

    #[error("workflow_not_found")]
    NotFound,
    #[error("workflow_workspace_mismatch: the run belongs to the workspace {0}")]
    WorkspaceMismatch(String),
    #[error("workflow_belongs_to_another_client")]
    AnotherClients,
    #[error("workflow_resume_needs_operator")]
    ResumeNeedsOperator,
    #[error("workflow_input_in_band_refused:{0}")]
    InputInBand(String),
    #[error("workflow_not_haltable")]
    NotHaltable,
    #[error("workflow_not_paused")]
    NotPaused,
    #[error("workflow_not_approvable: the run is over")]
    NotApprovable,
    #[error("workflow_input_too_long:{0}")]
    InputTooLong(String),
    #[error("workflow_input_not_a_choice:{0}")]
    InputNotAChoice(String),
    #[error("workflow_check_inconclusive:{0}")]
    CheckInconclusive(String),
    #[error("workflow_check_unresolvable:{0}")]
    CheckUnresolvable(String),
    #[error("workflow_lease_held")]
    LeaseHeld,
    #[error("workflow_lease_lost")]
    LeaseLost,
    #[error("workflow_event_history_invalid")]
    HistoryInvalid,
    #[error("workflow_payload_not_found")]
    PayloadNotFound,

    #[error("workflow_reference_unresolved:{0}")]
    Unresolved(String),
    #[error("workflow_items_invalid:{0}: items must be a list of at most 10000")]
    ItemsInvalid(String),
    #[error("workflow_loop_exhausted:{0}")]
    LoopExhausted(String),
    #[error("workflow_input_declined:{0}")]
    InputDeclined(String),
    #[error("workflow_delegation_unverified:{0}")]
    DelegationUnverified(String),
    #[error("workflow_condition_branch_conflict:{0}")]
    BranchConflict(String),
    #[error("workflow_budget_exhausted")]
    BudgetExhausted,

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
    /// What to do about an error whose text is a bare code.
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
