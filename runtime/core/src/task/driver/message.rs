//! The messages that a task's driver handles: callers' orders, workers' reports and its own resend timer.
//!
//! A generation is the id of one group of [`Workers`](super::Workers). A claim is the record that one process, the
//! task's owner, has won the right to dispatch the task.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    request::Plan,
    task::{
        Task,
        approval::Answer,
        draft::Draft,
        machine::{Event, PreClaimObservation},
        records::Stored,
    },
};

/// One input of the driver. `Slot` and `Reply` are those of its [`TaskHost`](super::TaskHost).
pub enum Message<Slot, Reply> {
    Order(Order<Slot>, Reply),
    /// A worker of this generation has an event for the state machine.
    WorkerReported {
        generation: Uuid,
        event: Box<Event>,
    },
    /// A worker of this generation cannot finish, which leaves the task to recovery.
    WorkerGaveUp {
        generation: Uuid,
    },
    /// The time has come to send an unconfirmed commit again.
    Resend,
}

/// What a caller asks of a task.
///
/// Before any order, the driver adopts the task if its owner is dead, and expires it if its deadline has passed.
pub enum Order<Slot> {
    /// Claims and runs the task. The reply comes once the task is no longer active.
    Execute(Box<Execution<Slot>>),
    /// Checks whether the effect of a task that requires recovery happened. The reply comes once that is over.
    Reconcile,
    /// Applies one event. The reply comes once the event is committed, whatever work it starts.
    Apply(Box<Event>),
    /// Applies one event to a task that is not stored yet, so that the two need one commit.
    ApplyToDraft(Box<Draft>, Box<Event>),
    /// Changes nothing. The reply comes once the task is no longer active.
    Await,
}

/// The arguments of [`Order::Execute`].
pub struct Execution<Slot> {
    /// The caller's answer to the task's approval challenge.
    pub answer: Option<Answer>,
    /// The state of the world just before the claim.
    pub look: PreClaimObservation,
    /// The task's place among those that run at once, which it holds from its claim to its outcome.
    pub slot: Slot,
    /// What the caller already has of the task, so that the driver need not read it again.
    pub known: Option<KnownTask>,
}

/// A task that comes with the order to execute it.
#[expect(clippy::large_enum_variant, reason = "it is only ever part of a boxed order")]
pub enum KnownTask {
    /// The task is not stored yet. It is stored by its first commit, which for a read is the only one.
    Draft(Draft),
    /// The task as the caller read it from the store.
    Stored { task: Stored<Task>, plan: Arc<Plan> },
}
