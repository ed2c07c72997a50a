//! The actor of one active task. It passes its messages to the task's driver, and tells its supervisor when it is idle.
//!
//! The driver is the I/O-free logic in `melra-core` that decides what to commit and which work to start.

use std::sync::Arc;

use melra_core::{id::TaskId, task::driver::TaskDriver};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span};

use super::{
    host::ActorHost,
    messages::{ActorMessage, DriverMessage, Request, SupervisorMessage},
    workers::WorkerEnvironment,
};
use crate::context::KernelContext;

pub(super) struct TaskActor {
    pub id: TaskId,
    pub context: Arc<KernelContext>,
    /// Tracks the workers that this actor starts, so that the supervisor can wait for them after a crash.
    pub tracker: TaskTracker,
    pub supervisor: ActorRef<SupervisorMessage>,
}

pub(super) struct TaskActorState {
    driver: TaskDriver<ActorHost>,
    /// The supervisor compares this with its own count, to see whether more requests are on their way.
    requests_handled: u64,
    /// Names the task in whatever the actor and its workers log.
    span: Span,
}

impl Actor for TaskActor {
    type Msg = ActorMessage;
    type State = TaskActorState;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<ActorMessage>, (): ()) -> Result<TaskActorState, ActorProcessingErr> {
        let span = tracing::info_span!(parent: None, "task", id = %self.id);
        let host = ActorHost::new(WorkerEnvironment {
            task_id: self.id,
            context: self.context.clone(),
            actor: me,
            tracker: self.tracker.clone(),
            span: span.clone(),
        });
        Ok(TaskActorState { driver: TaskDriver::new(self.id, host), requests_handled: 0, span })
    }

    async fn handle(
        &self,
        me: ActorRef<ActorMessage>,
        message: ActorMessage,
        state: &mut TaskActorState,
    ) -> Result<(), ActorProcessingErr> {
        let message = match message {
            ActorMessage::Request(Request::Order(order), reply) => {
                state.requests_handled += 1;
                DriverMessage::Order(order, reply)
            }
            #[cfg(feature = "fault-injection")]
            ActorMessage::Request(Request::Panic, _) => {
                std::panic::resume_unwind(Box::new("a test asked for this panic"))
            }
            ActorMessage::Driver(message) => message,
            ActorMessage::WorkerPanicked => return Err("a worker panicked".into()),
        };

        // The driver's future is large, and ractor would copy it several times for each spawn and each message.
        Box::pin(state.driver.handle(message)).instrument(state.span.clone()).await;

        if state.driver.is_idle() {
            let idle = SupervisorMessage::Idle { actor: me.get_id(), requests_handled: state.requests_handled };
            self.supervisor.send_message(idle)?;
        }
        Ok(())
    }
}
