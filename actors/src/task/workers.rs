//! Carries out a task's commands outside its actor's handler. Each worker reports back in a message.
//!
//! A worker is a Tokio task. Everywhere else in this file, "task" means a MELRA task.
//! A claim is the commit that marks a task as running, and gives one process the right to dispatch it.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::FutureExt;
use melra_core::{
    adapter::{DispatchHandle, Fault, Output, Permit},
    id::TaskId,
    operation::Kind,
    request::Plan,
    store::StoreError,
    task::{
        driver::Workers,
        machine::{Command, Event, StopReason},
        records::key,
    },
    time::Timestamp,
};
use ractor::ActorRef;
use tokio::time::sleep;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tracing::{Instrument, Span};
use uuid::Uuid;

use super::messages::{ActorMessage, DriverMessage};
use crate::{clock::now, context::KernelContext, ledger::missing_record};

/// After running this long, a task watches for a cancel from another process, and an unclaimed read is claimed.
const QUICK_TASK_LIMIT: Duration = Duration::from_millis(50);
/// How long a shutdown waits for a reconciliation. The task is safely stored, and the next process checks it again.
const RECONCILE_SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
const WATCH_RETRY_DELAY: Duration = Duration::from_millis(500);

/// What all workers of one task actor have in common.
#[derive(Clone)]
pub(super) struct WorkerEnvironment {
    pub task_id: TaskId,
    pub context: Arc<KernelContext>,
    /// The actor that the workers report to.
    pub actor: ActorRef<ActorMessage>,
    /// Lets the supervisor wait until the workers of a crashed actor are gone.
    pub tracker: TaskTracker,
    /// The task's span, in which every worker runs.
    pub span: Span,
}

/// The workers of one attempt at a task. Dropping the group, in a panic too, tells all of them to stop.
pub(super) struct WorkerGroup {
    worker: Worker,
    _abandon_on_drop: DropGuard,
}

/// What one worker of a group needs. Each gets a clone.
#[derive(Clone)]
struct Worker {
    environment: WorkerEnvironment,
    /// Identifies the group, so that the driver can ignore the reports of an earlier one.
    generation: Uuid,
    /// Cancelled when the group is dropped.
    abandoned: CancellationToken,
    /// Tells the adapter to stop. It is a child of `abandoned`.
    stop_dispatch: CancellationToken,
    stop_reason: Arc<OnceLock<StopReason>>,
}

impl WorkerGroup {
    pub(super) fn new(environment: WorkerEnvironment) -> Self {
        let abandoned = CancellationToken::new();
        let worker = Worker {
            environment,
            generation: Uuid::new_v4(),
            stop_dispatch: abandoned.child_token(),
            abandoned: abandoned.clone(),
            stop_reason: Arc::default(),
        };
        Self { worker, _abandon_on_drop: abandoned.drop_guard() }
    }

    /// Spawns work that runs to its end even if the group is dropped.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let WorkerEnvironment { tracker, span, .. } = &self.worker.environment;
        tracker.spawn(work.instrument(span.clone()));
    }

    /// Spawns work that changes nothing, and so can be dropped at any point along with the group.
    fn spawn_abortable(&self, work: impl Future<Output = ()> + Send + 'static) {
        let abandoned = self.worker.abandoned.clone();
        let actor = self.worker.environment.actor.clone();
        self.spawn(async move {
            let finished = abandoned.run_until_cancelled(AssertUnwindSafe(work).catch_unwind()).await;
            if let Some(Err(_panic)) = finished {
                let _ = actor.send_message(ActorMessage::WorkerPanicked);
            }
        });
    }
}

impl Workers for WorkerGroup {
    fn generation(&self) -> Uuid {
        self.worker.generation
    }

    fn start(&self, command: Command, plan: &Arc<Plan>, is_claimed: bool, time_left: Option<Duration>) {
        let worker = self.worker.clone();
        match command {
            Command::StartBudget(budget) => {
                self.spawn_abortable(worker.watch_running_task(time_left.unwrap_or(budget), is_claimed));
            }
            // A dispatch is never aborted: whoever restarts the task waits for it to return.
            Command::Dispatch { permit, attempt, after } => {
                let deadline = time_left.map(|left| now().plus_ms(left.as_millis() as u64));
                self.spawn(worker.dispatch(permit, attempt, after, deadline));
            }
            Command::Stop(reason) => worker.stop(reason),
            Command::Verify(output) => self.spawn_abortable(worker.verify(plan.clone(), output)),
            Command::Reconcile => self.spawn_abortable(worker.reconcile(plan.clone())),
        }
    }

    fn stop(&self, reason: StopReason) {
        self.worker.stop(reason);
    }

    fn stop_reason(&self) -> Option<StopReason> {
        self.worker.stop_reason.get().copied()
    }
}

impl Worker {
    fn context(&self) -> &KernelContext {
        &self.environment.context
    }

    fn report(&self, event: Event) {
        self.send(DriverMessage::WorkerReported { generation: self.generation, event: Box::new(event) });
    }

    /// Tells the driver that no report will come, which leaves the task to recovery.
    fn give_up(&self) {
        self.send(DriverMessage::WorkerGaveUp { generation: self.generation });
    }

    fn send(&self, message: DriverMessage) {
        // An actor that has stopped or crashed has no use for the report.
        let _ = self.environment.actor.send_message(ActorMessage::Driver(message));
    }

    fn stop(&self, reason: StopReason) {
        // Only the first reason is kept.
        self.stop_reason.get_or_init(|| reason);
        self.stop_dispatch.cancel();
    }

    /// Watches for everything that can end a running task early: its budget, a cancel, and a lost store session.
    ///
    /// The worker stops the dispatch itself before it reports, because the actor may be waiting for a commit.
    async fn watch_running_task(self, budget: Duration, is_claimed: bool) {
        let watch_budget = async {
            sleep(budget).await;
            self.stop(StopReason::OutOfTime);
            self.report(Event::BudgetExpired);
        };
        let watch_cancel = async {
            let interrupted = &self.context().interrupted;
            if interrupted.run_until_cancelled(self.wait_for_cancel_mark(is_claimed)).await.is_some() {
                self.stop(StopReason::Cancelled);
                self.report(Event::CancelAsked);
            } else {
                self.stop(StopReason::Interrupted);
                self.report(Event::Interrupted);
            }
        };
        let watch_session = async {
            self.context().ledger.store.lost().await;
            self.report(Event::SessionLost);
        };
        tokio::join!(watch_budget, watch_cancel, watch_session);
    }

    /// Returns once another process has stored a request to cancel the task.
    ///
    /// Others can ask that only of a task that they see running. So this first reports an unclaimed read as slow, which
    /// makes the driver claim it.
    async fn wait_for_cancel_mark(&self, is_claimed: bool) {
        sleep(QUICK_TASK_LIMIT).await;
        if !is_claimed {
            self.report(Event::ReadRanLong);
        }

        let key = key::cancel(self.environment.task_id);
        while self.context().ledger.store.watch(&key, None).await.is_err() {
            sleep(WATCH_RETRY_DELAY).await;
        }
    }

    /// Sends the operation to its adapter after `delay`, and reports the outcome.
    ///
    /// There is a `deadline` only in a fleet, where several machines share the store. Nothing is sent after it.
    async fn dispatch(self, permit: Permit, attempt: u32, delay: Duration, deadline: Option<Timestamp>) {
        let mut may_send = true;
        if !delay.is_zero() {
            let slept = self.stop_dispatch.run_until_cancelled(sleep(delay)).await;
            may_send = slept.is_some();
        }
        if let Some(deadline) = deadline
            && let Some(event) = self.reason_not_to_send(deadline)
        {
            may_send = false;
            self.report(event);
        }

        let live_handles = TaskTracker::new();
        let handle = DispatchHandle::new(self.stop_dispatch.clone(), live_handles.token());
        // An adapter that uses a sandbox records here how it confined the operation.
        let confinement = handle.recorded();
        let has_snapshot = permit.undo_record().is_some() && permit.operation().kind() == Kind::Terminal;
        let mut outcome = if may_send {
            self.context().adapters.dispatch(permit, handle).await
        } else {
            drop(handle);
            Err(Fault::Stopped)
        };

        // The effect can still land while any clone of the handle lives, and must not be looked for until then.
        live_handles.close();
        live_handles.wait().await;

        if let Some(confinement) = confinement.get() {
            self.report(Event::Confined(confinement.clone()));
        }
        if has_snapshot {
            Box::pin(self.record_changes(&mut outcome)).await;
        }
        let outcome = outcome.map(|output| Arc::new(output.of_attempt(attempt)));
        self.report(Event::Returned { outcome, stopped: None });
    }

    /// Has the workspace recorded after a command that may have run, and adds what changed to its result.
    async fn record_changes(&self, outcome: &mut Result<Output, Fault>) {
        if !matches!(outcome, Ok(_) | Err(Fault::Unknown(_))) {
            return;
        }
        let Some(changes) = self.context().snapshot_after(self.environment.task_id).await else { return };
        match outcome {
            Ok(output) => changes.add_to(&mut output.result),
            Err(_) => self.report(Event::ChangesRecorded(Box::new(changes))),
        }
    }

    /// Why a process of a fleet may send nothing any more, if there is a reason.
    ///
    /// The deadline counts too, because a process that was suspended may not know yet that it has lost its session.
    fn reason_not_to_send(&self, deadline: Timestamp) -> Option<Event> {
        if self.context().ledger.store.lost().now_or_never().is_some() {
            Some(Event::Interrupted)
        } else if now() >= deadline {
            Some(Event::BudgetExpired)
        } else {
            None
        }
    }

    /// Checks the task's evidence against `output`, or against the stored result if there is none.
    async fn verify(self, plan: Arc<Plan>, output: Option<Arc<Output>>) {
        let Some(output) = output else { return self.resume_verification(&plan).await };
        let proof = self.context().verify(&plan, &output.result).await;
        self.report(Event::Verified { output, proof });
    }

    /// Checks the evidence of a task that was adopted, against its stored result.
    async fn resume_verification(&self, plan: &Plan) {
        let output = match self.read_stored_result().await {
            Ok(output) => Arc::new(output),
            Err(error) => {
                tracing::warn!("task {} cannot be verified yet: {error}", self.environment.task_id);
                return self.give_up();
            }
        };

        let context = self.context();
        match context.brief_recovery.run_check(&plan.request, context.verify(plan, &output.result)).await {
            Some(proof) => self.report(Event::Verified { output, proof }),
            None => self.give_up(),
        }
    }

    async fn read_stored_result(&self) -> Result<Output, StoreError> {
        let id = self.environment.task_id;
        self.context().ledger.result(id).await?.ok_or_else(|| missing_record(&key::result(id)))
    }

    /// Looks for the effect of a task whose outcome is unknown.
    async fn reconcile(self, plan: Arc<Plan>) {
        let shutdown_grace_over = async {
            self.context().closing.cancelled().await;
            sleep(RECONCILE_SHUTDOWN_GRACE).await;
        };
        let observation = self.context().look_for_effect(self.environment.task_id, &plan);
        tokio::select! {
            observed = self.context().brief_recovery.run_check(&plan.request, observation) => match observed {
                Some(observed) => self.report(Event::ReconciliationObserved(observed)),
                None => self.give_up(),
            },
            () = shutdown_grace_over => self.give_up(),
        }
    }
}
