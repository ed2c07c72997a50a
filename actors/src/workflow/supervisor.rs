//! Gives each run one coordinator at a time, queues the run's other jobs, and restarts a coordinator that crashes.
//!
//! A job is either an advance, which executes steps, or a rebuild, which only brings the nodes up to date with their
//! tasks.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use melra_core::{id::RunId, refusal::Refusal};
use melra_supervision::Restarts;
use melra_workflows::{AdvanceInputs, WorkflowError};
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};
use tokio::sync::oneshot;

use super::{
    coordinator::{CoordinatorActor, JobResult},
    job::Job,
    runtime::ActorMessage,
};
use crate::task_service::TaskService;

/// Receives the result of a job that was submitted.
pub(crate) type JobReceiver = oneshot::Receiver<JobResult>;

/// The handle through which jobs reach the [`RunSupervisor`].
#[derive(Clone)]
pub(crate) struct RunSupervisorHandle(pub ActorRef<Message>);

impl RunSupervisorHandle {
    /// Queues a job behind the others on its run. The job goes ahead even if the receiver is dropped.
    pub(crate) fn submit(&self, job: Arc<Job>) -> Result<JobReceiver, Refusal> {
        let (reply, receiver) = oneshot::channel();
        self.0.send_message(Message::Submit(QueuedJob { job, reply })).map_err(|_| Refusal::ShuttingDown)?;
        Ok(receiver)
    }

    /// Has a run's nodes rebuilt from their tasks, unless the run is being worked on.
    pub(crate) fn rebuild(&self, service: &TaskService, run: RunId) -> Result<JobReceiver, Refusal> {
        let inputs = AdvanceInputs::empty(service.policy().rules.mode);
        self.submit(Arc::new(Job::new(service.clone(), run, inputs)))
    }

    /// Returns once no run is being worked on.
    pub(crate) async fn drain(&self) {
        let (reply, drained) = oneshot::channel();
        // A supervisor that has stopped drops the reply, and has no work left either.
        let _ = self.0.send_message(Message::Drain(reply));
        let _ = drained.await;
    }

    /// Makes the run's coordinator panic, if it has one.
    #[cfg(feature = "fault-injection")]
    pub(crate) fn panic_coordinator(&self, run: RunId) {
        let _ = self.0.send_message(Message::PanicCoordinator(run));
    }
}

/// A message in the supervisor's mailbox.
pub(crate) enum Message {
    Submit(QueuedJob),
    /// A run's coordinator has finished the run's current job.
    Finished(RunId, Box<JobResult>),
    /// The pause after the crash of a run's coordinator is over.
    Restart(RunId),
    /// Reply once no run is being worked on.
    Drain(oneshot::Sender<()>),
    #[cfg(feature = "fault-injection")]
    PanicCoordinator(RunId),
}

/// A job, with the channel that its result goes to.
pub(crate) struct QueuedJob {
    job: Arc<Job>,
    reply: oneshot::Sender<JobResult>,
}

/// The parent of all coordinator actors.
pub(crate) struct RunSupervisor;

/// The supervisor's state: the runs that have jobs, and the callers who wait for there to be none.
#[derive(Default)]
pub(crate) struct ActiveRuns {
    runs: HashMap<RunId, RunQueue>,
    drain_waiters: Vec<oneshot::Sender<()>>,
}

/// The jobs of one run, and the coordinator that works on the first of them.
#[derive(Default)]
struct RunQueue {
    jobs: VecDeque<QueuedJob>,
    /// This is `None` during the pause after a crash.
    coordinator: Option<ActorRef<ActorMessage>>,
    restarts: Restarts,
}

impl Actor for RunSupervisor {
    type Msg = Message;
    type State = ActiveRuns;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<ActiveRuns, ActorProcessingErr> {
        Ok(ActiveRuns::default())
    }

    async fn handle(
        &self,
        supervisor: ActorRef<Message>,
        message: Message,
        active: &mut ActiveRuns,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Submit(job) => active.enqueue(&supervisor, job)?,
            Message::Finished(run, result) => active.finish_job(&supervisor, run, *result)?,
            Message::Restart(run) => active.start_first_job(&supervisor, run)?,
            Message::Drain(reply) => active.drain_waiters.push(reply),
            #[cfg(feature = "fault-injection")]
            Message::PanicCoordinator(run) => {
                if let Some(RunQueue { coordinator: Some(coordinator), .. }) = active.runs.get(&run) {
                    let _ = coordinator.send_message(ActorMessage::WorkPanicked);
                }
            }
        }
        active.reply_if_drained();
        Ok(())
    }

    /// Restarts a crashed coordinator after a pause, or fails its job once it has used up its restarts.
    async fn handle_supervisor_evt(
        &self,
        supervisor: ActorRef<Message>,
        event: SupervisionEvent,
        active: &mut ActiveRuns,
    ) -> Result<(), ActorProcessingErr> {
        let SupervisionEvent::ActorFailed(actor, _) = event else { return Ok(()) };
        let crashed = active.runs.iter_mut().find(|(_, queue)| queue.coordinator_id() == Some(actor.get_id()));
        let Some((&run, queue)) = crashed else { return Ok(()) };
        tracing::error!("the coordinator of run {run} crashed; restarting it from its last commit");
        queue.coordinator = None;

        let pause = queue.restarts.after_crash(Instant::now());
        if pause.spent {
            let refusal = Refusal::Internal("this run's coordinator keeps crashing; see the log".into());
            active.finish_job(&supervisor, run, Err(refusal.into()))?;
            active.reply_if_drained();
        } else {
            supervisor.send_after(pause.length, move || Message::Restart(run));
        }
        Ok(())
    }
}

impl RunQueue {
    fn coordinator_id(&self) -> Option<ActorId> {
        self.coordinator.as_ref().map(|coordinator| coordinator.get_id())
    }
}

impl ActiveRuns {
    /// Starts a job if its run is idle. Otherwise an advance waits for its turn, and a rebuild is declined.
    fn enqueue(&mut self, supervisor: &ActorRef<Message>, queued: QueuedJob) -> Result<(), ActorProcessingErr> {
        let run = queued.job.run;
        let is_advance = queued.job.until.is_some();
        let jobs = &mut self.runs.entry(run).or_default().jobs;
        if jobs.is_empty() {
            jobs.push_back(queued);
            self.start_first_job(supervisor, run)?;
        } else if is_advance {
            jobs.push_back(queued);
        } else {
            // A caller that has gone needs no reply.
            let _ = queued.reply.send(Err(WorkflowError::LeaseHeld));
        }
        Ok(())
    }

    /// Spawns a coordinator for the run's first job, or forgets the run if it has no job left.
    fn start_first_job(&mut self, supervisor: &ActorRef<Message>, run: RunId) -> Result<(), ActorProcessingErr> {
        let Some(queue) = self.runs.get_mut(&run) else { return Ok(()) };
        let Some(first) = queue.jobs.front() else {
            self.runs.remove(&run);
            return Ok(());
        };

        let mailbox = supervisor.clone();
        let report_result = move |result| Ok(mailbox.send_message(Message::Finished(run, Box::new(result)))?);
        let actor = CoordinatorActor { job: first.job.clone(), report_result: Box::new(report_result) };
        let (coordinator, _) = ActorRuntime::spawn_linked_instant(None, actor, (), supervisor.get_cell())?;
        queue.coordinator = Some(coordinator);
        Ok(())
    }

    /// Stops the run's coordinator, gives `result` to the caller of its job, and starts the next job.
    fn finish_job(
        &mut self,
        supervisor: &ActorRef<Message>,
        run: RunId,
        result: JobResult,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(queue) = self.runs.get_mut(&run) {
            if let Some(coordinator) = queue.coordinator.take() {
                coordinator.stop(None);
            }
            if let Some(finished) = queue.jobs.pop_front() {
                // A caller that has gone needs no reply.
                let _ = finished.reply.send(result);
            }
        }
        self.start_first_job(supervisor, run)
    }

    fn reply_if_drained(&mut self) {
        if self.runs.is_empty() {
            for waiter in self.drain_waiters.drain(..) {
                let _ = waiter.send(());
            }
        }
    }
}
