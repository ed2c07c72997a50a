//! The coordinator driver's runtime on tokio: its work is spawned, and the results go to the actor's mailbox.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use melra_core::store::StoreError;
use melra_workflows::{
    Event, Run, RunnerMode, StepHost, WorkResult, Workflow,
    coordinator::{CoordinatorMessage, CoordinatorRuntime, OpenRun, Work, control},
};
use ractor::ActorRef;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    host::{AdvanceSignals, KernelStepHost},
    job::Job,
    progress::Progress,
};
use crate::ledger::Ledger;

/// A message in a coordinator actor's mailbox.
pub(super) enum ActorMessage {
    /// Open the run. The actor sends this to itself as it starts.
    Open,
    ForDriver(CoordinatorMessage),
    /// Some of the coordinator's work panicked, so the actor must crash too.
    WorkPanicked,
}

/// The tokio tasks and timers of one coordinator actor.
pub(super) struct TokioRuntime {
    actor: ActorRef<ActorMessage>,
    job: Arc<Job>,
    host: Arc<KernelStepHost>,
    began_at: Instant,
    /// Cancelling this ends the waits and delays of the run's nodes.
    woken: CancellationToken,
    /// Whether a command, such as a pause, is asking the coordinator to hold back its next save.
    yield_requested: watch::Receiver<bool>,
    /// Dropping this aborts all the work. The MELRA tasks that the work started go on to their receipts.
    workers: JoinSet<()>,
}

impl TokioRuntime {
    /// Creates the runtime for a run that was just opened, and starts to follow the run's control record.
    pub(super) fn new(actor: ActorRef<ActorMessage>, job: Arc<Job>, run: &OpenRun) -> Self {
        let began_at = Instant::now();
        let stopped = job.stop.child_token();
        let woken = stopped.child_token();
        let signals = AdvanceSignals {
            stopped: stopped.clone(),
            woken: woken.clone(),
            deadline: run.remaining_budget().map(|budget| began_at + budget),
            follows_own_crash: run.abandoned_by() == Some(job.service.ledger().store.process()),
        };
        let host = Arc::new(KernelStepHost::new(job.clone(), signals));

        let (yield_sender, yield_requested) = watch::channel(false);
        let mut workers = JoinSet::new();
        workers.spawn(stop_on_halt(job.clone(), stopped, yield_sender).instrument(job.span.clone()));
        let follower = host.clone();
        workers.spawn(async move { follower.followed.report_for_ever().await }.instrument(job.span.clone()));
        Self { actor, job, host, began_at, woken, yield_requested, workers }
    }
}

impl CoordinatorRuntime for TokioRuntime {
    type Store = Ledger;

    fn store(&self) -> &Ledger {
        self.job.service.ledger()
    }

    /// Encrypts a record's value with the home's key.
    fn seal(&self, key: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        self.store().vault.seal(key, plain)
    }

    fn elapsed(&self) -> Duration {
        self.began_at.elapsed()
    }

    fn spawn(&mut self, work: Work) {
        // A finished worker stays in the set until it is joined.
        while self.workers.try_join_next().is_some() {}

        let actor = self.actor.clone();
        let job = self.job.clone();
        let host = self.host.clone();
        let worker = async move {
            let performed = AssertUnwindSafe(perform_with_progress(work, &*host, &job)).catch_unwind().await;
            let message = match performed {
                Ok(message) => ActorMessage::ForDriver(message),
                Err(_) => ActorMessage::WorkPanicked,
            };
            // An actor that has stopped needs no result.
            let _ = actor.send_message(message);
        };
        self.workers.spawn(worker.instrument(self.job.span.clone()));
    }

    fn start_save_timer(&mut self, delay: Duration) {
        self.actor.send_after(delay, || ActorMessage::ForDriver(CoordinatorMessage::SaveDue));
    }

    fn wake_sleepers(&mut self) {
        self.woken.cancel();
    }

    /// Holds the next save back for up to `limit`, so that a command such as a pause can commit without a conflict.
    async fn yield_to_command(&mut self, limit: Duration) {
        // Waiting marks the request as seen, so a command that died holds up only one save.
        let is_new_request = *self.yield_requested.borrow() && self.yield_requested.has_changed().unwrap_or(false);
        if is_new_request {
            let withdrawn = self.yield_requested.wait_for(|is_requested| !is_requested);
            let _ = tokio::time::timeout(limit, withdrawn).await;
        }
    }

    fn on_scheduling_began(&mut self, workflow: &Workflow, run: &Run) {
        self.job.send_progress(|| Progress::at_start(workflow, run));
    }

    fn on_saved(&mut self, _run: &Run, events: Vec<Event>) {
        self.job.report_events(events);
    }
}

/// Performs `work`. If the work executes a node, the job's caller is told when the node starts and stops.
async fn perform_with_progress(work: Work, host: &dyn StepHost, job: &Job) -> CoordinatorMessage {
    let mut reported_node = None;
    if let Work::RunNode(runner) = &work
        && runner.mode() == RunnerMode::Execute
        && job.progress.is_some()
    {
        let id = runner.node().id.clone();
        job.send_progress(|| Progress::NodeStarted(id.clone()));
        reported_node = Some(id);
    }

    let message = work.perform(host).await;
    if let Some(id) = reported_node
        && let CoordinatorMessage::WorkFinished(Ok(WorkResult::NodeStopped(_, outcome))) = &message
    {
        job.send_progress(|| Progress::NodeRested(id, outcome.state.status));
    }
    message
}

/// Cancels `stopped` when the run is halted, and meanwhile passes on each request to yield.
async fn stop_on_halt(job: Arc<Job>, stopped: CancellationToken, yield_requested: watch::Sender<bool>) {
    let report_yield_request = |is_requested| {
        yield_requested.send_replace(is_requested);
    };
    // An error needs no handling: if the store fails, so will the next step. And the commit that starts a step checks
    // for a halt itself.
    if control::wait_for_halt(job.service.ledger(), job.run, report_yield_request).await.is_ok() {
        stopped.cancel();
    }
}
