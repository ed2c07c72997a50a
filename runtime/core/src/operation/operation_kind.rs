//! The trait that holds everything that is particular to one kind of operation.
//!
//! Two steps of a task are named below. The **survey** is an adapter's inspection of what the operation would touch.
//! The **claim** is the commit that marks the task as running, just before the operation is performed.

use std::path::Path;

use serde_json::{Value, json};

use super::{classification::Classification, description::KindDescription, http::Spend, terminal::Invocation};
use crate::{
    evidence::{KernelCheck, Predicate},
    id::TaskId,
    policy::{Policy, Rules},
    redact::Redactor,
    refusal::Refusal,
};

/// What planning, policy, evidence and redaction need to know about an operation. Each kind implements it once.
///
/// Only [`Self::describe`] and [`Self::classify`] are required. The defaults suit a kind that names no path, URL,
/// command or payment. Policy cannot check a path, URL, command or payment that the kind fails to report, so a new kind
/// must consider every method.
#[doc(hidden)]
pub trait OperationKind {
    /// Lists the kind's actions and their fields, and gives an example.
    fn describe() -> KindDescription
    where
        Self: Sized;

    /// Names the operation's capability, target, effect and risk.
    fn classify(&self, policy: &Policy) -> Classification;

    // Planning

    /// Refuses an operation that could never run under `rules`, so that nobody is asked to approve it.
    fn check_at_planning(&self, _rules: &Rules) -> Result<(), Refusal> {
        Ok(())
    }

    /// The file paths among the operation's fields. One that only a shell would understand, like `~/notes`, is refused.
    fn path_fields(&self) -> Vec<PathField<'_>> {
        Vec::new()
    }

    /// Whether an approval is bound to what the survey saw, so that a failed survey leaves nothing to approve.
    ///
    /// The survey's error is then the refusal. The error is never reported as a warning, because even a caller whom
    /// policy denies sees warnings.
    fn requires_survey(&self) -> bool {
        false
    }

    /// Whether the operation has the same effect from any of the machines that share a store, as an HTTP request does.
    /// If so, the digest by which a repeat of the operation is recognised leaves the machine out.
    fn is_same_on_every_machine(&self) -> bool {
        false
    }

    /// The operation's own time limit, if the task's default budget must stretch to cover it.
    fn run_timeout_ms(&self) -> Option<u64> {
        None
    }

    // Policy

    /// The program that the operation starts, which the policy's `allowedCommands` must list.
    fn invocation(&self) -> Option<&Invocation> {
        None
    }

    /// The URL that the policy's `allowedDomains` must admit at planning.
    fn destination_url(&self) -> Option<&str> {
        None
    }

    /// The URL that the operation sends a request to. In enforced mode, even a read of an unlisted host needs approval.
    fn fetched_url(&self) -> Option<&str> {
        self.destination_url()
    }

    /// A URL whose origin (scheme, host and port) MELRA may contact to check the operation's evidence. Such a check
    /// needs no grant or approval beyond those of the operation.
    fn own_origin_url(&self) -> Option<&str> {
        None
    }

    /// Whether enforced mode needs the operation to name the page that it acts on, and it does not.
    fn lacks_page_url(&self) -> bool {
        false
    }

    /// A target that a grant must cover besides the classified one, such as the destination of a move.
    fn extra_target(&self, _workspace: &Path) -> Option<String> {
        None
    }

    /// The money that the operation declares that it moves, which a metered grant is charged.
    fn spend(&self) -> Option<&Spend> {
        None
    }

    /// An approval prompt can offer a standing approval, which covers similar operations from then on. This says which
    /// operations are similar, given the task's `target`. With `None`, the prompt offers no standing approval.
    fn offered_approval_scope(&self, target: &str) -> Option<ApprovalScope> {
        Some(ApprovalScope::for_target(target))
    }

    // Running

    /// Whether the survey describes files. The claim then records their state, and an obstacle that the survey found
    /// is shown only to a caller who may read them.
    fn touches_files(&self) -> bool {
        false
    }

    /// Whether the operation leaves a job running, so that it must be claimed even if it is a read.
    fn starts_job(&self) -> bool {
        false
    }

    /// Whether `result` says that the operation ran into its own time limit.
    fn has_timed_out(&self, _result: &Value) -> bool {
        false
    }

    // Evidence

    /// The evidence of a change whose request names none. If this is empty, policy denies such a request.
    fn default_evidence(&self) -> Vec<Predicate> {
        vec![Predicate::result_is_true("success")]
    }

    /// The checks that MELRA makes of the change, whatever evidence the request asks for.
    fn kernel_checks(&self) -> Vec<KernelCheck> {
        Vec::new()
    }

    /// [`Self::kernel_checks`] in the form that a readable record may hold.
    fn redacted_kernel_checks(&self) -> Vec<KernelCheck> {
        self.kernel_checks().into_iter().map(KernelCheck::into_redacted).collect()
    }

    /// Further checks, which can be stated only once the adapter has said what it did.
    fn kernel_checks_of_result(&self, _result: &Value) -> Vec<KernelCheck> {
        Vec::new()
    }

    /// The values that stand in for a result that never came. The request's `reconciliation` predicates, which tell
    /// whether the change happened, can refer to them.
    fn reconciliation_facts(&self, task: TaskId) -> Value {
        json!({"taskId": task})
    }

    // Redaction

    /// The copy of `result` that readable records may hold. The default masks by key name and by the form of a text.
    fn redact_result(&self, result: &Value, redactor: &mut Redactor) -> Value {
        redactor.redact_value(result)
    }
}

/// A file path in a request, with the field that holds it.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PathField<'a> {
    /// The field as an error names it, such as `operation.path`.
    pub field: &'static str,
    pub path: &'a str,
}

/// The operations, within one capability, that a standing approval covers.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApprovalScope {
    /// The pattern that the target must match.
    pub target: String,
    /// The arguments that a command must begin with.
    pub args_prefix: Vec<String>,
}

impl ApprovalScope {
    pub(super) fn for_target(target: impl Into<String>) -> Self {
        Self { target: target.into(), args_prefix: Vec::new() }
    }
}
