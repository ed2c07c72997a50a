//! The top of the supervision tree.
//!
//! Recovery holds no state that matters, so it is simply restarted. If a supervisor crashes, or recovery keeps
//! crashing, the whole tree stops. The process should then end, so that another can adopt its work.

use std::{sync::Arc, time::Instant};

use melra_supervision::Restarts;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

use crate::{
    adapters::AdapterSupervisor,
    context::KernelContext,
    recovery::{Recovery, Sweep},
    task::{TaskClient, TaskSupervisor},
    workflow::{RunSupervisor, RunSupervisorHandle},
};

/// The parent of the adapter, task and run supervisors, and of recovery.
pub(crate) struct Root {
    pub context: Arc<KernelContext>,
}

pub(crate) struct RootArguments {
    /// Where the root sends the handles on its branches once they have started.
    pub started: oneshot::Sender<Branches>,
    /// The root drops this when the tree stops, for whatever reason.
    pub signal_stopped: DropGuard,
}

/// The handles on the branches that a kernel sends work to.
pub(crate) struct Branches {
    pub tasks: TaskClient,
    pub runs: RunSupervisorHandle,
}

pub(crate) enum RootMessage {
    /// Starts this recovery actor, unless one is running or being stopped.
    StartRecovery(Recovery),
    /// Stops recovery. The sender is dropped once the current sweep, or the first one, is over.
    StopRecovery(oneshot::Sender<()>),
}

pub(crate) struct RootState {
    recovery: Option<RunningRecovery>,
    recovery_restarts: Restarts,
    stopping_recovery: Option<StoppingRecovery>,
    context: Arc<KernelContext>,
    _signal_stopped: DropGuard,
}

struct RunningRecovery {
    actor: ActorRef<Sweep>,
    /// A copy of the actor's configuration, from which it is restarted after a crash.
    configuration: Recovery,
}

/// A recovery actor that has been told to stop, and is finishing its last sweep.
struct StoppingRecovery {
    actor_id: ActorId,
    _notify_on_drop: oneshot::Sender<()>,
}

impl Drop for RootState {
    /// Makes later calls to adapters fail at once, since the tree has stopped and nothing will restart them.
    fn drop(&mut self) {
        self.context.adapters.refuse_calls();
    }
}

impl Actor for Root {
    type Msg = RootMessage;
    type State = RootState;
    type Arguments = RootArguments;

    async fn pre_start(
        &self,
        me: ActorRef<RootMessage>,
        arguments: RootArguments,
    ) -> Result<RootState, ActorProcessingErr> {
        let context = &self.context;
        Actor::spawn_linked(None, AdapterSupervisor(context.adapters.clone()), (), me.get_cell()).await?;
        let (tasks, _) =
            Actor::spawn_linked(None, TaskSupervisor { context: context.clone() }, (), me.get_cell()).await?;
        let (runs, _) = Actor::spawn_linked(None, RunSupervisor, (), me.get_cell()).await?;
        let branches = Branches { tasks: TaskClient::new(tasks), runs: RunSupervisorHandle(runs) };
        // A caller that has stopped waiting for the start needs no handles.
        let _ = arguments.started.send(branches);

        Ok(RootState {
            recovery: None,
            recovery_restarts: Restarts::default(),
            stopping_recovery: None,
            context: context.clone(),
            _signal_stopped: arguments.signal_stopped,
        })
    }

    async fn handle(
        &self,
        me: ActorRef<RootMessage>,
        message: RootMessage,
        state: &mut RootState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RootMessage::StartRecovery(configuration) => {
                if state.recovery.is_none() && state.stopping_recovery.is_none() {
                    let (actor, _) = Actor::spawn_linked(None, configuration.clone(), (), me.get_cell()).await?;
                    state.recovery = Some(RunningRecovery { actor, configuration });
                }
            }
            RootMessage::StopRecovery(reply) => {
                if let Some(RunningRecovery { actor, .. }) = state.recovery.take() {
                    state.stopping_recovery =
                        Some(StoppingRecovery { actor_id: actor.get_id(), _notify_on_drop: reply });
                    // Unlike a stop, this lets the actor handle a `Sweep` that is already in its mailbox.
                    actor.drain()?;
                }
            }
        }
        Ok(())
    }

    /// Restarts recovery after a crash, while it has restarts left. Any other unasked exit of a child stops the tree.
    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<RootMessage>,
        event: SupervisionEvent,
        state: &mut RootState,
    ) -> Result<(), ActorProcessingErr> {
        let (SupervisionEvent::ActorFailed(child, _) | SupervisionEvent::ActorTerminated(child, ..)) = event else {
            return Ok(());
        };
        let child_id = child.get_id();

        if state.stopping_recovery.as_ref().is_some_and(|stopping| stopping.actor_id == child_id) {
            state.stopping_recovery = None;
            return Ok(());
        }

        if let Some(crashed) = state.recovery.take_if(|recovery| recovery.actor.get_id() == child_id) {
            let pause = state.recovery_restarts.after_crash(Instant::now());
            if !pause.spent {
                me.send_after(pause.length, || RootMessage::StartRecovery(crashed.configuration));
                return Ok(());
            }
        }

        tracing::error!("a supervisor crashed, or recovery keeps crashing; stopping");
        me.stop(None);
        Ok(())
    }
}
