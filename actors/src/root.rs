//! The top of the tree.
//!
//! Recovery holds nothing that matters, so it is simply restarted. If a supervisor falls, or recovery
//! keeps falling, the whole tree stops: the process should then end, so that another can adopt its work.

use std::{sync::Arc, time::Instant};

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

use crate::{
    Kernel,
    adapters::AdapterSupervisor,
    context::Context,
    recovery::{Recovery, Sweep},
    restarts::Restarts,
    task::{TaskSupervisor, Tasks},
    workflow::{RunSupervisor, Runs},
};

pub(crate) struct Root(pub Arc<Context>);

pub(crate) enum Message {
    StartRecovery(Kernel),
    /// Answered once the sweep in hand, or the first one, is over.
    StopRecovery(oneshot::Sender<()>),
}

pub(crate) struct Children {
    recovery: Option<(ActorRef<Sweep>, Kernel)>,
    restarts: Restarts,
    retired: Option<(ractor::ActorId, oneshot::Sender<()>)>,
    context: Arc<Context>,
    _stopped: DropGuard,
}

impl Drop for Children {
    fn drop(&mut self) {
        self.context.adapters.shut();
    }
}

impl Actor for Root {
    type Msg = Message;
    type State = Children;
    /// Where to send the ways to the tasks and the runs, and what to drop when the tree stops.
    type Arguments = (oneshot::Sender<(Tasks, Runs)>, DropGuard);

    async fn pre_start(
        &self,
        me: ActorRef<Message>,
        (started, _stopped): Self::Arguments,
    ) -> Result<Children, ActorProcessingErr> {
        Actor::spawn_linked(None, AdapterSupervisor(self.0.adapters.clone()), (), me.get_cell()).await?;
        let tasks = Tasks(Actor::spawn_linked(None, TaskSupervisor(self.0.clone()), (), me.get_cell()).await?.0);
        let runs = Runs(Actor::spawn_linked(None, RunSupervisor, (), me.get_cell()).await?.0);
        let _ = started.send((tasks, runs));
        Ok(Children { recovery: None, restarts: Restarts::default(), retired: None, context: self.0.clone(), _stopped })
    }

    async fn handle(
        &self,
        me: ActorRef<Message>,
        message: Message,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::StartRecovery(_) if children.recovery.is_some() || children.retired.is_some() => {}
            Message::StartRecovery(kernel) => {
                let (recovery, _) = Actor::spawn_linked(None, Recovery(kernel.clone()), (), me.get_cell()).await?;
                children.recovery = Some((recovery, kernel));
            }
            Message::StopRecovery(reply) => {
                if let Some((recovery, _)) = children.recovery.take() {
                    children.retired = Some((recovery.get_id(), reply));
                    recovery.drain()?;
                }
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<Message>,
        event: SupervisionEvent,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        let (SupervisionEvent::ActorFailed(child, _) | SupervisionEvent::ActorTerminated(child, ..)) = event else {
            return Ok(());
        };
        if children.retired.take_if(|(retired, _)| *retired == child.get_id()).is_some() {
            return Ok(());
        }
        let recovery = children.recovery.take_if(|(recovery, _)| recovery.get_id() == child.get_id());
        match recovery.map(|(_, kernel)| (kernel, children.restarts.after_crash(Instant::now()))) {
            Some((kernel, pause)) if !pause.spent => {
                drop(me.send_after(pause.length, || Message::StartRecovery(kernel)))
            }
            _ => {
                tracing::error!("a supervisor crashed, or recovery keeps crashing; stopping");
                me.stop(None);
            }
        }
        Ok(())
    }
}
