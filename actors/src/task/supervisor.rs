//! Keeps one actor for each task in motion, and restarts one that crashes.

use std::{collections::HashMap, sync::Arc, time::Instant};

use melra_core::{id::TaskId, refusal::Refusal};
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use super::{
    Order, Reply,
    actor::{self, TaskActor},
};
use crate::{context::Context, restarts::Restarts};

pub(crate) enum Message {
    Deliver(TaskId, Order, Reply),
    /// An actor has nothing to do, after this many orders. If more were sent meanwhile, it stays.
    Idle(ActorId, u64),
    Restart(TaskId),
    Drain(oneshot::Sender<()>),
}

pub(crate) struct TaskSupervisor(pub Arc<Context>);

#[derive(Default)]
pub(crate) struct Children {
    tasks: HashMap<TaskId, Child>,
    by_actor: HashMap<ActorId, TaskId>,
    drains: Vec<oneshot::Sender<()>>,
}

struct Child {
    life: Life,
    /// All that its actors started, which outlives a crash.
    workers: TaskTracker,
    restarts: Restarts,
}

enum Life {
    Up {
        actor: ActorRef<actor::Message>,
        delivered: u64,
    },
    Restarting {
        backlog: Vec<(Order, Reply)>,
    },
    /// It keeps crashing, and is left alone for a while.
    Resting,
}

impl Actor for TaskSupervisor {
    type Msg = Message;
    type State = Children;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<Children, ActorProcessingErr> {
        Ok(Children::default())
    }

    async fn handle(
        &self,
        me: ActorRef<Message>,
        message: Message,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Deliver(id, order, reply) => {
                if !children.tasks.contains_key(&id) {
                    let workers = TaskTracker::new();
                    let life = self.spawn(&me, id, &workers, &mut children.by_actor)?;
                    children.tasks.insert(id, Child { life, workers, restarts: Restarts::default() });
                }
                children.tasks.entry(id).and_modify(|child| child.life.deliver(order, reply));
            }
            Message::Idle(actor_id, handled) => {
                if let Some(&id) = children.by_actor.get(&actor_id)
                    && let Some(Child { life: Life::Up { actor, delivered }, .. }) = children.tasks.get(&id)
                    && *delivered == handled
                {
                    actor.stop(None);
                    children.by_actor.remove(&actor_id);
                    children.tasks.remove(&id);
                }
            }
            Message::Restart(id) => {
                if let Some(child) = children.tasks.get_mut(&id) {
                    let fresh = self.spawn(&me, id, &child.workers, &mut children.by_actor)?;
                    let before = std::mem::replace(&mut child.life, fresh);
                    // Any order makes the new actor load the last commit and find that nobody works on it.
                    child.life.deliver(Order::Await, oneshot::channel().0);
                    if let Life::Restarting { backlog } = before {
                        backlog.into_iter().for_each(|(order, reply)| child.life.deliver(order, reply));
                    }
                }
            }
            Message::Drain(reply) => children.drains.push(reply),
        }
        children.answer_drains();
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<Message>,
        event: SupervisionEvent,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(actor, _) | SupervisionEvent::ActorTerminated(actor, ..) = event
            && let Some(id) = children.by_actor.remove(&actor.get_id())
            && let Some(child) = children.tasks.get_mut(&id)
        {
            let pause = child.restarts.after_crash(Instant::now());
            tracing::error!("the actor of task {id} crashed; restarting it from its last commit");
            child.life = if pause.spent { Life::Resting } else { Life::Restarting { backlog: Vec::new() } };
            // Its workers were told to stop as it fell. Until they are gone, an effect could still land.
            let workers = std::mem::take(&mut child.workers);
            workers.close();
            tokio::spawn(async move {
                tokio::join!(workers.wait(), tokio::time::sleep(pause.length));
                let _ = me.send_message(Message::Restart(id));
            });
            children.answer_drains();
        }
        Ok(())
    }
}

impl TaskSupervisor {
    fn spawn(
        &self,
        me: &ActorRef<Message>,
        id: TaskId,
        workers: &TaskTracker,
        by_actor: &mut HashMap<ActorId, TaskId>,
    ) -> Result<Life, ActorProcessingErr> {
        let task = TaskActor { id, context: self.0.clone(), workers: workers.clone(), supervisor: me.clone() };
        let (actor, _) = ActorRuntime::spawn_linked_instant(None, task, (), me.get_cell())?;
        by_actor.insert(actor.get_id(), id);
        Ok(Life::Up { actor, delivered: 0 })
    }
}

impl Life {
    fn deliver(&mut self, order: Order, reply: Reply) {
        match self {
            Self::Up { actor, delivered } => {
                *delivered += 1;
                // If it has just crashed, the dropped reply tells the caller so.
                let _ = actor.send_message(actor::Message::Order(order, reply));
            }
            Self::Restarting { backlog } => backlog.push((order, reply)),
            Self::Resting => {
                drop(reply.send(Err(Refusal::Internal("this task's actor keeps crashing; see the log".into()))))
            }
        }
    }
}

impl Children {
    fn answer_drains(&mut self) {
        if !self.drains.is_empty() && self.tasks.values().all(|child| matches!(child.life, Life::Resting)) {
            self.drains.drain(..).for_each(|reply| _ = reply.send(()));
        }
    }
}
