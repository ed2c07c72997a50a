//! Gives each run one coordinator at a time, queues the other calls on it, and restarts one that crashes.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use melra_core::{id::RunId, refusal::Refusal};
use melra_workflows::{Run, WorkflowError};
use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};
use tokio::sync::oneshot;

use super::{
    Job,
    coordinator::{self, Coordinator},
};
use crate::restarts::Restarts;

type Reply = oneshot::Sender<Result<Run, WorkflowError>>;
pub(crate) type Answer = oneshot::Receiver<Result<Run, WorkflowError>>;

#[expect(private_interfaces, reason = "only this module's siblings make a job")]
pub(crate) enum Message {
    Submit(Arc<Job>, Reply),
    Finished(RunId, Box<Result<Run, WorkflowError>>),
    Restart(RunId),
    Drain(oneshot::Sender<()>),
    #[cfg(feature = "fault-injection")]
    Panic(RunId),
}

pub(crate) struct RunSupervisor;

#[derive(Default)]
pub(crate) struct Children {
    runs: HashMap<RunId, Queue>,
    drains: Vec<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Queue {
    /// The first is the one in hand.
    jobs: VecDeque<(Arc<Job>, Reply)>,
    coordinator: Option<ActorRef<coordinator::Message>>,
    restarts: Restarts,
}

impl Actor for RunSupervisor {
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
            Message::Submit(job, reply) => {
                let run = job.run;
                let queue = children.runs.entry(job.run).or_default();
                match (job.until, queue.jobs.len()) {
                    (None, 1..) => drop(reply.send(Err(WorkflowError::LeaseHeld))),
                    (Some(_), 1..) => queue.jobs.push_back((job, reply)),
                    (_, 0) => {
                        queue.jobs.push_back((job, reply));
                        children.start(&me, run)?;
                    }
                }
            }
            Message::Finished(run, result) => children.finish(&me, run, *result)?,
            Message::Restart(run) => children.start(&me, run)?,
            Message::Drain(reply) => children.drains.push(reply),
            #[cfg(feature = "fault-injection")]
            Message::Panic(run) => {
                let coordinator = children.runs.get(&run).and_then(|queue| queue.coordinator.as_ref());
                coordinator.map(|coordinator| coordinator.send_message(coordinator::Message::Panicked));
            }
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
        let SupervisionEvent::ActorFailed(actor, _) = event else { return Ok(()) };
        let is_its = |queue: &Queue| queue.coordinator.as_ref().is_some_and(|it| it.get_id() == actor.get_id());
        let Some((&run, queue)) = children.runs.iter_mut().find(|(_, queue)| is_its(queue)) else { return Ok(()) };
        tracing::error!("the coordinator of run {run} crashed; restarting it from its last commit");
        queue.coordinator = None;
        match queue.restarts.after_crash(Instant::now()) {
            pause if !pause.spent => drop(me.send_after(pause.length, move || Message::Restart(run))),
            _ => {
                let gave_up = Refusal::Internal("this run's coordinator keeps crashing; see the log".into());
                children.finish(&me, run, Err(gave_up.into()))?;
                children.answer_drains();
            }
        }
        Ok(())
    }
}

impl Children {
    fn start(&mut self, me: &ActorRef<Message>, run: RunId) -> Result<(), ActorProcessingErr> {
        let Some(queue) = self.runs.get_mut(&run) else { return Ok(()) };
        let Some((job, _)) = queue.jobs.front() else {
            self.runs.remove(&run);
            return Ok(());
        };
        let coordinator = Coordinator { job: job.clone(), supervisor: me.clone() };
        queue.coordinator = Some(ActorRuntime::spawn_linked_instant(None, coordinator, (), me.get_cell())?.0);
        Ok(())
    }

    fn finish(
        &mut self,
        me: &ActorRef<Message>,
        run: RunId,
        result: Result<Run, WorkflowError>,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(queue) = self.runs.get_mut(&run) {
            queue.coordinator.take().inspect(|coordinator| coordinator.stop(None));
            if let Some((_, reply)) = queue.jobs.pop_front() {
                let _ = reply.send(result);
            }
        }
        self.start(me, run)
    }

    fn answer_drains(&mut self) {
        if self.runs.is_empty() {
            self.drains.drain(..).for_each(|reply| _ = reply.send(()));
        }
    }
}
