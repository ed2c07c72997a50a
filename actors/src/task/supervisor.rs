//! Keeps one actor for each active task, and restarts one that crashes.

use std::{collections::HashMap, sync::Arc, time::Instant};

use melra_core::{id::TaskId, refusal::Refusal};
use melra_supervision::Restarts;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use super::{
    actor::TaskActor,
    messages::{ActorMessage, Order, Reply, Request, SupervisorMessage},
};
use crate::context::KernelContext;

/// The parent of all task actors. Every order passes through it, so a task never has two actors in one process.
pub(crate) struct TaskSupervisor {
    pub context: Arc<KernelContext>,
}

#[derive(Default)]
pub(crate) struct TaskSupervisorState {
    children: HashMap<TaskId, Child>,
    /// The task of each running actor.
    task_of_actor: HashMap<ActorId, TaskId>,
    /// The callers who wait until no task is active.
    drain_waiters: Vec<oneshot::Sender<()>>,
}

/// What the supervisor keeps about one task, across crashes of its actor.
struct Child {
    status: ChildStatus,
    /// Tracks the workers of the task's current actor, which outlive that actor if it crashes.
    workers: TaskTracker,
    restarts: Restarts,
}

enum ChildStatus {
    Running {
        actor: ActorRef<ActorMessage>,
        requests_delivered: u64,
    },
    /// The actor has crashed. Requests wait in `backlog` for the next one.
    Restarting {
        backlog: Vec<(Request, Reply)>,
    },
    /// The actor keeps crashing, so requests are refused for a while.
    CoolingDown,
}

impl Actor for TaskSupervisor {
    type Msg = SupervisorMessage;
    type State = TaskSupervisorState;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<SupervisorMessage>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        Ok(TaskSupervisorState::default())
    }

    async fn handle(
        &self,
        me: ActorRef<SupervisorMessage>,
        message: SupervisorMessage,
        state: &mut TaskSupervisorState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            SupervisorMessage::Deliver(id, request, reply) => {
                if let Some(child) = state.children.get_mut(&id) {
                    child.status.deliver(request, reply);
                } else {
                    let workers = TaskTracker::new();
                    let mut status = self.spawn_actor(&me, id, &workers, &mut state.task_of_actor)?;
                    status.deliver(request, reply);
                    state.children.insert(id, Child { status, workers, restarts: Restarts::default() });
                }
            }
            SupervisorMessage::Idle { actor, requests_handled } => state.stop_if_still_idle(actor, requests_handled),
            SupervisorMessage::Restart(id) => self.restart(&me, id, state)?,
            SupervisorMessage::Drain(reply) => state.drain_waiters.push(reply),
        }
        state.reply_if_drained();
        Ok(())
    }

    /// Schedules the restart of a task's actor that has crashed.
    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<SupervisorMessage>,
        event: SupervisionEvent,
        state: &mut TaskSupervisorState,
    ) -> Result<(), ActorProcessingErr> {
        let (SupervisionEvent::ActorFailed(actor, _) | SupervisionEvent::ActorTerminated(actor, ..)) = event else {
            return Ok(());
        };
        // An actor that the supervisor stopped on purpose has been forgotten already.
        let Some(id) = state.task_of_actor.remove(&actor.get_id()) else { return Ok(()) };
        let Some(child) = state.children.get_mut(&id) else { return Ok(()) };

        let pause = child.restarts.after_crash(Instant::now());
        tracing::error!("the actor of task {id} crashed; restarting it from its last commit");
        child.status =
            if pause.spent { ChildStatus::CoolingDown } else { ChildStatus::Restarting { backlog: Vec::new() } };

        // The crash told the actor's workers to stop. Until they are gone, an effect could still land.
        let workers = std::mem::take(&mut child.workers);
        workers.close();
        tokio::spawn(async move {
            tokio::join!(workers.wait(), tokio::time::sleep(pause.length));
            let _ = me.send_message(SupervisorMessage::Restart(id));
        });

        state.reply_if_drained();
        Ok(())
    }
}

impl TaskSupervisor {
    fn spawn_actor(
        &self,
        me: &ActorRef<SupervisorMessage>,
        id: TaskId,
        workers: &TaskTracker,
        task_of_actor: &mut HashMap<ActorId, TaskId>,
    ) -> Result<ChildStatus, ActorProcessingErr> {
        let task_actor =
            TaskActor { id, context: self.context.clone(), tracker: workers.clone(), supervisor: me.clone() };
        let (actor, _) = ActorRuntime::spawn_linked_instant(None, task_actor, (), me.get_cell())?;
        task_of_actor.insert(actor.get_id(), id);
        Ok(ChildStatus::Running { actor, requests_delivered: 0 })
    }

    /// Replaces a task's crashed actor, and hands the new one the requests that have waited.
    fn restart(
        &self,
        me: &ActorRef<SupervisorMessage>,
        id: TaskId,
        state: &mut TaskSupervisorState,
    ) -> Result<(), ActorProcessingErr> {
        let Some(child) = state.children.get_mut(&id) else { return Ok(()) };
        let running = self.spawn_actor(me, id, &child.workers, &mut state.task_of_actor)?;
        let previous = std::mem::replace(&mut child.status, running);

        // Any order makes the new actor load the last commit, and take over what the old actor had started.
        let (unread_reply, _) = oneshot::channel();
        child.status.deliver(Request::Order(Order::Await), unread_reply);

        if let ChildStatus::Restarting { backlog } = previous {
            for (request, reply) in backlog {
                child.status.deliver(request, reply);
            }
        }
        Ok(())
    }
}

impl ChildStatus {
    fn deliver(&mut self, request: Request, reply: Reply) {
        match self {
            Self::Running { actor, requests_delivered } => {
                *requests_delivered += 1;
                // If the actor has just crashed, the dropped reply tells the caller so.
                let _ = actor.send_message(ActorMessage::Request(request, reply));
            }
            Self::Restarting { backlog } => backlog.push((request, reply)),
            Self::CoolingDown => {
                let _ = reply.send(Err(Refusal::Internal("this task's actor keeps crashing; see the log".into())));
            }
        }
    }
}

impl TaskSupervisorState {
    /// Stops an actor that has reported itself idle, unless it has been sent more requests since.
    fn stop_if_still_idle(&mut self, actor_id: ActorId, requests_handled: u64) {
        let Some(&id) = self.task_of_actor.get(&actor_id) else { return };
        let Some(child) = self.children.get(&id) else { return };
        if let ChildStatus::Running { actor, requests_delivered } = &child.status
            && *requests_delivered == requests_handled
        {
            actor.stop(None);
            self.task_of_actor.remove(&actor_id);
            self.children.remove(&id);
        }
    }

    /// Replies to the drain waiters if no task is active. A task that is cooling down does not hold them up.
    fn reply_if_drained(&mut self) {
        if self.drain_waiters.is_empty() {
            return;
        }
        if self.children.values().all(|child| matches!(child.status, ChildStatus::CoolingDown)) {
            for waiter in self.drain_waiters.drain(..) {
                let _ = waiter.send(());
            }
        }
    }
}
