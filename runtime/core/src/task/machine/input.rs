//! What the task state machine is given: an event, and the context in which it is decided.
//!
//! A claim is the record that one process, the task's owner, has won the right to dispatch the task.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    adapter::{Confinement, Fault, Output, Survey},
    id::ProcessId,
    policy::{Policy, circuit::Circuit, grants::Usages, standing::Allowance},
    request::Plan,
    snapshot::summary::ChangeSummary,
    store::{Vault, Version},
    task::{
        Task,
        app_call::{AppCall, AppReport},
        approval::{Answer, DenialReason},
        judgement::Opinion,
        receipt::Proof,
        reconcile::{ReconciliationObservation, Resolution},
        session::Session,
        workflow_step::RunControl,
    },
    time::Timestamp,
};

/// All that a transition depends on, beyond the task and the event.
#[derive(Clone, Copy)]
pub struct TransitionContext<'a> {
    pub policy: &'a Policy,
    pub vault: &'a dyn Vault,
    /// The process that makes the transition.
    pub this_process: ProcessId,
    pub now: Timestamp,
    /// Gives a fresh id on each call.
    pub new_uuid: &'a dyn Fn() -> Uuid,
    /// The task's exact request.
    pub plan: &'a Arc<Plan>,
    pub shared: &'a SharedRecords,
}

/// The stored records that a task shares with other tasks, as they were just read.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SharedRecords {
    /// The usage of each metered grant that could cover the operation.
    pub usages: Usages,
    /// The circuit breaker's record of the task's target. A healthy target has none.
    pub circuit: Option<Circuit>,
    /// The control record of the task's run, if the task is a workflow step. Otherwise it is empty.
    pub control: RunControl,
    /// The standing approvals of the task's workspace, if the task is a change. Otherwise there are none.
    pub allowances: Vec<Allowance>,
}

/// Something that happened to a task, or that someone asks of it.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// A caller asks to run the task.
    ExecuteAsked {
        /// The caller's answer to the task's request for approval, if it sent one.
        answer: Option<Answer>,
        observation: PreClaimObservation,
    },
    /// Someone asks to find out the outcome of a task that requires recovery.
    ReconcileAsked {
        /// True if a caller executed the task, and false if background recovery asks.
        by_caller: bool,
    },
    CancelAsked,
    /// A caller asks to fail a task that could not have run when it was planned, so that nobody is asked to approve it.
    Obstructed,
    /// An operator approves the task.
    Approved {
        /// The digest of what the operator was shown, which must still describe the task.
        render_digest: String,
        approver: String,
    },
    /// An operator refuses to approve the task.
    Denied {
        reason: DenialReason,
        note: Option<String>,
        approver: String,
    },
    /// An operator states the outcome of a task that requires recovery.
    Resolved(Resolution),
    /// A judge answers one of the task's questions.
    Judged(Opinion),
    /// Time has passed, so an approval or a question may have expired.
    Ticked,
    /// A read whose claim was not stored has run for so long that other processes should see it running.
    ReadRanLong,
    /// The timer of [`Command::StartBudget`](super::Command::StartBudget) has fired.
    BudgetExpired,
    /// This process was told to exit.
    Interrupted,
    /// This process lost its session with a store that several machines share, so others may take it for dead.
    SessionLost,
    /// The adapter reports how a command was sandboxed. This comes just before `Returned`.
    Confined(Confinement),
    /// The workspace was recorded after a command that has no result. This comes just before `Returned` or
    /// `Restarted`.
    ChangesRecorded(Box<ChangeSummary>),
    /// The dispatch is over, and its worker is gone.
    Returned {
        outcome: Result<Arc<Output>, Fault>,
        /// Why the worker was told to stop, if it was.
        stopped: Option<StopReason>,
    },
    /// The evidence for `output` has been checked.
    Verified {
        output: Arc<Output>,
        proof: Proof,
    },
    /// A round of reconciliation has its answers.
    ReconciliationObserved(ReconciliationObservation),
    /// The claim's commit landed only after its caller had been given an error, and nothing was dispatched.
    ClaimWithdrawn {
        /// The task as it was before the claim, which is restored.
        before: Box<Task>,
    },
    /// An agent app is about to carry the task out itself.
    AppAsked(Box<AppStart>),
    /// The app says that its call is over. `changes` is what MELRA then found, if it had a snapshot.
    AppReported {
        report: Box<AppReport>,
        changes: Option<Box<ChangeSummary>>,
    },
    /// The app has moved on without reporting the call.
    AppMovedOn {
        changes: Option<Box<ChangeSummary>>,
    },
    /// The task's actor or process died, and all the work that it had started is gone.
    Restarted,
}

/// A call that an agent app is about to make.
#[derive(Debug, Clone, PartialEq)]
pub struct AppStart {
    /// What MELRA found when it inspected the call's targets, with its undo record.
    pub survey: Survey,
    pub call: AppCall,
    pub session: Session,
    /// The call's key and the version at which its record was read, unless the task has that key already.
    pub key: Option<(String, Option<Version>)>,
    /// Whether the app, if told to, is sure to ask a person before it goes on.
    pub can_ask: bool,
}

/// What was seen of the world just before a claim.
#[derive(Debug, Clone, PartialEq)]
pub struct PreClaimObservation {
    /// What the adapter found when it inspected the operation's targets.
    pub survey: Result<Survey, Fault>,
    /// The value for [`Claim::already_held`](crate::task::Claim::already_held).
    pub already_held: Vec<usize>,
}

/// Why a dispatch is told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    Cancelled,
    /// The task's time budget ran out.
    OutOfTime,
    /// The process is exiting, or has lost its session with the store.
    Interrupted,
}
