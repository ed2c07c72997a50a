//! The actor that keeps one child running: it starts the child, and pauses after each exit before the next start.

use std::{
    pin::Pin,
    sync::{Arc, atomic::Ordering},
};

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, Message, SpawnErr, SupervisionEvent};
use tokio::time::Instant;

use crate::{
    restarts::{Backoff, Restarts},
    status::{Exit, Phase, SharedState},
};

/// How one child is supervised.
#[derive(Debug, Clone)]
pub struct ChildSpec {
    /// What the log calls the child, such as "the browser".
    pub name: String,
    pub start: StartMode,
    pub backoff: Backoff,
}

/// When a child that is not running is started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartMode {
    /// As soon as its supervisor starts, and as soon as each pause is over.
    Always,
    /// When a caller has a message for it.
    OnDemand,
}

type Spawning<M> = Pin<Box<dyn Future<Output = Result<ActorRef<M>, SpawnErr>> + Send>>;

/// Starts a new child under the given supervisor.
pub(crate) type SpawnChild<M> = Arc<dyn Fn(ActorCell) -> Spawning<M> + Send + Sync>;

/// Supervises one child that takes messages of type `M`.
pub(crate) struct Supervisor<M> {
    pub spec: ChildSpec,
    pub spawn_child: SpawnChild<M>,
    pub shared: Arc<SharedState<M>>,
}

pub(crate) enum SupervisorMessage {
    /// Starts the child, if it is idle.
    StartChild,
    PauseEnded,
}

pub(crate) struct SupervisorState<M> {
    restarts: Restarts,
    shared: Arc<SharedState<M>>,
}

/// A supervisor that is killed runs no `post_stop`, so this is where callers learn that it has ended.
impl<M> Drop for SupervisorState<M> {
    fn drop(&mut self) {
        self.shared.set_phase(Phase::Closed);
    }
}

impl<M: Message> Actor for Supervisor<M> {
    type Msg = SupervisorMessage;
    type State = SupervisorState<M>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Self::Msg>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        if self.spec.start == StartMode::Always {
            myself.send_message(SupervisorMessage::StartChild)?;
        }
        Ok(SupervisorState { restarts: Restarts::new(self.spec.backoff), shared: self.shared.clone() })
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        message: SupervisorMessage,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            SupervisorMessage::StartChild => self.start_child_if_idle(&myself, state).await,
            SupervisorMessage::PauseEnded => {
                self.shared.set_phase(Phase::Idle);
                if self.spec.start == StartMode::Always {
                    self.start_child_if_idle(&myself, state).await;
                }
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Self::Msg>,
        event: SupervisionEvent,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let (child, exit) = match event {
            SupervisionEvent::ActorFailed(child, error) => (child, Exit::Failed(error.to_string())),
            SupervisionEvent::ActorTerminated(child, _, reason) => (child, Exit::Stopped(reason.unwrap_or_default())),
            _ => return Ok(()),
        };
        let is_current_child = self.shared.status.borrow().is_running(child.get_id());
        if is_current_child {
            self.pause_after(exit, &myself, state);
        }
        Ok(())
    }
}

impl<M: Message> Supervisor<M> {
    async fn start_child_if_idle(&self, myself: &ActorRef<SupervisorMessage>, state: &mut SupervisorState<M>) {
        let is_idle = matches!(self.shared.status.borrow().phase, Phase::Idle);
        if !is_idle {
            return;
        }
        match (self.spawn_child)(myself.get_cell()).await {
            Ok(child) => self.shared.set_phase(Phase::Running(child)),
            Err(error) => self.pause_after(Exit::Failed(error.to_string()), myself, state),
        }
    }

    /// Publishes the child's exit, and sets the timer that ends the pause.
    fn pause_after(&self, exit: Exit, myself: &ActorRef<SupervisorMessage>, state: &mut SupervisorState<M>) {
        if self.shared.proved_healthy.swap(false, Ordering::Relaxed) {
            state.restarts.reset();
        }
        let now = Instant::now();
        let pause = state.restarts.after_crash(now.into_std());

        let name = &self.spec.name;
        match self.spec.start {
            // A panic's text may quote a request, so it stays out of the log.
            StartMode::Always => tracing::error!("{name} crashed; replacing it in {:?}", pause.length),
            StartMode::OnDemand => tracing::debug!("{name} has ended; it may start again in {:?}", pause.length),
        }

        self.shared.status.send_modify(|status| status.last_exit = Some(exit));
        self.shared.set_phase(Phase::Paused { until: now + pause.length });
        myself.send_after(pause.length, || SupervisorMessage::PauseEnded);
    }
}
