//! The messages of the task supervisor and of a task's actor.

use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{driver, report::Report},
};
use ractor::ActorId;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

/// What a caller asks of a task. An order to execute brings one of the kernel's dispatch slots with it.
pub(crate) type Order = driver::Order<OwnedSemaphorePermit>;

/// Where the reply to an order goes. An actor that crashes drops it, which tells the caller so.
pub(super) type Reply = oneshot::Sender<Result<Report, Refusal>>;

pub(super) type DriverMessage = driver::Message<OwnedSemaphorePermit, Reply>;

/// What a caller sends to a task's actor, by way of the supervisor.
pub(crate) enum Request {
    Order(Order),
    /// Makes the actor panic.
    #[cfg(feature = "fault-injection")]
    Panic,
}

pub(crate) enum SupervisorMessage {
    /// Passes a request to the task's actor, and starts that actor if there is none.
    Deliver(TaskId, Request, Reply),
    /// An actor has nothing left to do. It is stopped, unless more requests are on their way to it.
    Idle { actor: ActorId, requests_handled: u64 },
    /// The workers of a crashed actor are gone and its pause is over, so a new actor can start.
    Restart(TaskId),
    /// Asks for a reply once no task is active.
    Drain(oneshot::Sender<()>),
}

pub(super) enum ActorMessage {
    Request(Request, Reply),
    /// A worker's report, or the timer for resending an unconfirmed commit. Either goes to the driver as it is.
    Driver(DriverMessage),
    /// A worker panicked. The actor then fails too, so that the task restarts from its last commit.
    WorkerPanicked,
}
