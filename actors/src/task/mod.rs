//! The tasks' branch of the tree, and the way to give a task an order.

mod actor;
mod checkpoint;
mod supervisor;
mod work;

use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{
        approval::Answer,
        machine::{Event, Look},
    },
};
use ractor::ActorRef;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::{Report, kernel::Draft};
pub(crate) use supervisor::TaskSupervisor;

/// Before any order, a task is brought up to date: adopted if its owner is dead, lapsed if its approval is overdue.
pub(crate) enum Order {
    /// Answered once the task is at rest again.
    Execute(Box<Execution>),
    /// Answered once the task is at rest again.
    Reconcile,
    /// Answered once the event is committed, whatever work it starts.
    Tell(Box<Event>),
    /// Answered once the task is at rest.
    Await,
    #[cfg(feature = "fault-injection")]
    Panic,
}

pub(crate) struct Execution {
    pub answer: Option<Answer>,
    pub look: Look,
    pub slot: OwnedSemaphorePermit,
    /// A task that is not stored yet. Its plan rides on its first commit, which for a read is its only one.
    pub draft: Option<Draft>,
}

type Reply = oneshot::Sender<Result<Report, Refusal>>;

#[derive(Clone)]
pub(crate) struct Tasks(pub ActorRef<supervisor::Message>);

impl Tasks {
    /// If the task's actor crashes meanwhile, a caller who waits for an outcome gets what its restart finds.
    pub(crate) async fn order(&self, id: TaskId, order: Order) -> Result<Report, Refusal> {
        let waits = !matches!(order, Order::Tell(_));
        let mut order = order;
        loop {
            let (reply, answer) = oneshot::channel();
            self.0.send_message(supervisor::Message::Deliver(id, order, reply)).map_err(|_| Refusal::ShuttingDown)?;
            match answer.await {
                Ok(answer) => return answer,
                Err(_) if waits => order = Order::Await,
                Err(_) => {
                    return Err(Refusal::Internal("the task's actor crashed; look at the task and try again".into()));
                }
            }
        }
    }

    pub(crate) async fn tell(&self, id: TaskId, event: Event) -> Result<Report, Refusal> {
        self.order(id, Order::Tell(Box::new(event))).await
    }

    /// Returns once no task is in motion.
    pub(crate) async fn drain(&self) {
        let (reply, drained) = oneshot::channel();
        let _ = self.0.send_message(supervisor::Message::Drain(reply));
        let _ = drained.await;
    }
}
