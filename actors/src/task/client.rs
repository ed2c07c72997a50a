//! Sends orders to tasks' actors, and waits for the replies.
//!
//! An order is what a caller asks of a task: to execute, reconcile or await it, or to apply one event to it.

use futures::{StreamExt, stream};
use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{machine::Event, report::Report},
};
use ractor::ActorRef;
use tokio::sync::oneshot;

use super::messages::{Order, Request, SupervisorMessage};

/// How many tasks [`TaskClient::apply_events`] works on at once.
const MAX_CONCURRENT_EVENTS: usize = 32;

/// A handle on the task supervisor, through which any task can be given an order.
#[derive(Clone)]
pub(crate) struct TaskClient {
    supervisor: ActorRef<SupervisorMessage>,
}

impl TaskClient {
    pub(crate) fn new(supervisor: ActorRef<SupervisorMessage>) -> Self {
        Self { supervisor }
    }

    /// Gives a task an order. If its actor crashes, a caller who waits for an outcome gets what the restart finds.
    pub(crate) async fn send_order(&self, id: TaskId, order: Order) -> Result<Report, Refusal> {
        self.send(id, Request::Order(order)).await
    }

    /// Applies one event to a task, and returns once it is committed.
    pub(crate) async fn apply_event(&self, id: TaskId, event: Event) -> Result<Report, Refusal> {
        self.send_order(id, Order::Apply(Box::new(event))).await
    }

    /// Sends one event to a task, and does not wait to learn what becomes of it.
    pub(crate) fn post_event(&self, id: TaskId, event: Event) {
        let (unread_reply, _) = oneshot::channel();
        let request = Request::Order(Order::Apply(Box::new(event)));
        // A supervisor that has stopped has no active task.
        let _ = self.supervisor.send_message(SupervisorMessage::Deliver(id, request, unread_reply));
    }

    /// Applies an event to each of several tasks, and returns the errors. One damaged task holds up no other.
    pub(crate) async fn apply_events(&self, events: Vec<(TaskId, Event)>) -> Vec<String> {
        let attempts = stream::iter(events).map(|(id, event)| async move {
            let refusal = self.apply_event(id, event).await.err()?;
            Some(format!("task {id}: {refusal}"))
        });
        attempts.buffer_unordered(MAX_CONCURRENT_EVENTS).filter_map(std::future::ready).collect().await
    }

    /// Makes a task's actor panic, and returns the report that the restarted actor gives.
    #[cfg(feature = "fault-injection")]
    pub(crate) async fn panic(&self, id: TaskId) -> Result<Report, Refusal> {
        self.send(id, Request::Panic).await
    }

    /// Returns once no task is active.
    pub(crate) async fn drain(&self) {
        let (reply, drained) = oneshot::channel();
        // A supervisor that has stopped drops the reply, and has no active task.
        let _ = self.supervisor.send_message(SupervisorMessage::Drain(reply));
        let _ = drained.await;
    }

    /// Sends a request and waits for its reply. If the actor crashes, asks the next actor for the outcome instead.
    async fn send(&self, id: TaskId, mut request: Request) -> Result<Report, Refusal> {
        let waits_for_outcome = !matches!(request, Request::Order(Order::Apply(_) | Order::ApplyToDraft(..)));
        loop {
            let (reply, receiver) = oneshot::channel();
            let message = SupervisorMessage::Deliver(id, request, reply);
            self.supervisor.send_message(message).map_err(|_| Refusal::ShuttingDown)?;
            if let Ok(result) = receiver.await {
                return result;
            }

            // The actor crashed. The request may have taken effect, so it is never sent again.
            if !waits_for_outcome {
                return Err(Refusal::Internal("the task's actor crashed; look at the task and try again".into()));
            }
            request = Request::Order(Order::Await);
        }
    }
}
