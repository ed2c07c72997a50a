//! Runs the shipped coordinator driver in a simulated process, in the place of the coordinator actor.

use std::{
    future::{poll_fn, ready},
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use melra_core::{store::StoreError, time::Timestamp};
use melra_workflows::{
    AdvanceInputs, Event, Run, Until, WorkflowError,
    coordinator::{
        Coordinator, CoordinatorFlaw, CoordinatorMessage, CoordinatorRuntime, Opening, Work, control, open_run,
    },
};

use super::{host::SimulatedStepHost, simulated_run::SimulatedRun};
use crate::{flaws::PlantedFlaw, mailbox::Mailbox, observed::Advance, process::Process, promise::Promise};

/// A coordinator that is yielding to a command checks this often whether it may go on.
const POLL_INTERVAL_MS: u64 = 8;

impl Process {
    /// Advances a run, or with no `until` only rebuilds it from its tasks. Fails if this process already has a
    /// coordinator for the run.
    pub(crate) async fn coordinate_run(
        &self,
        run: SimulatedRun,
        until: Option<Until>,
        inputs: AdvanceInputs,
    ) -> Result<(), WorkflowError> {
        let is_busy = self.with_state(|state| std::mem::replace(&mut state.slots[self.slot].coordinating, true));
        if is_busy {
            return Err(WorkflowError::LeaseHeld);
        }

        let result = self.run_coordinator(run, until, inputs).await;
        self.with_state(|state| {
            state.slots[self.slot].coordinating = false;
            state.trace(|| format!("p{} ends its advance until {until:?}: {result:?}", self.slot));
            let is_history_valid = result != Err(WorkflowError::HistoryInvalid);
            state.require(Promise::LogReplays, is_history_valid, || {
                "an advance made an event that does not follow".into()
            });
        });
        result
    }

    async fn run_coordinator(
        &self,
        run: SimulatedRun,
        until: Option<Until>,
        inputs: AdvanceInputs,
    ) -> Result<(), WorkflowError> {
        let location = self.with_state(|state| state.variant).policy.location();
        let load_workflow = || ready(Ok(run.graph.workflow.clone()));
        let Opening::Ready(open) = open_run(self, run.id, until, &location, load_workflow).await? else {
            return Ok(());
        };
        self.with_state(|state| {
            if until.is_some() {
                let answers = inputs.inputs.clone();
                state.observed.advance = Some(Advance { began_at: state.now, answers, ended_tasks: Vec::new() });
            }
            let is_after_crash = open.abandoned_by().is_some();
            state
                .trace(|| format!("p{} begins an advance until {until:?}, after a crash: {is_after_crash}", self.slot));
        });

        let follows_own_crash = open.abandoned_by() == Some(self.id());
        let host = SimulatedStepHost::new(self.clone(), run.id, follows_own_crash);
        let mailbox = Mailbox::default();
        let mut coordinator = Coordinator::start(*open, Arc::new(inputs), SimulatedRuntime::new(host, mailbox.clone()));
        loop {
            let message = self.receive(&mailbox).await;
            if coordinator.handle(message).await?.is_some() {
                return Ok(());
            }
        }
    }
}

/// The driver's runtime on the simulated clock. Each piece of work is a job of the simulated process.
struct SimulatedRuntime {
    host: Arc<SimulatedStepHost>,
    mailbox: Mailbox<CoordinatorMessage>,
    began_at: Timestamp,
}

impl SimulatedRuntime {
    /// Creates the runtime, and starts to follow the run's control record.
    fn new(host: SimulatedStepHost, mailbox: Mailbox<CoordinatorMessage>) -> Self {
        let runtime = Self { began_at: host.process.now(), host: Arc::new(host), mailbox };
        let host = runtime.host.clone();
        runtime.spawn_abortable(async move {
            let report_yield_request = |is_requested| host.flags.is_yield_requested.store(is_requested, Relaxed);
            if control::wait_for_halt(&host.process, host.run, report_yield_request).await.is_ok() {
                host.flags.is_halted.store(true, Relaxed);
            }
        });
        runtime
    }

    /// Starts a job that is dropped, wherever it has got to, once this runtime has been dropped.
    fn spawn_abortable(&self, job: impl Future<Output = ()> + Send + 'static) {
        let host = self.host.clone();
        self.host.process.spawn(async move {
            let mut job = pin!(job);
            let job_until_aborted = poll_fn(|context| {
                if host.flags.is_aborted.load(Relaxed) {
                    return Poll::Ready(());
                }
                job.as_mut().poll(context)
            });
            job_until_aborted.await;
        });
    }

    /// Starts a job whose output goes to the coordinator's mailbox.
    fn spawn_with_reply(&self, job: impl Future<Output = CoordinatorMessage> + Send + 'static) {
        let mailbox = self.mailbox.clone();
        let process = self.host.process.clone();
        self.spawn_abortable(async move {
            let message = job.await;
            process.post(&mailbox, message);
        });
    }
}

impl Drop for SimulatedRuntime {
    fn drop(&mut self) {
        self.host.flags.is_aborted.store(true, Relaxed);
    }
}

impl CoordinatorRuntime for SimulatedRuntime {
    type Store = Process;

    fn store(&self) -> &Process {
        &self.host.process
    }

    /// Encrypts nothing, because the simulation has no secrets to keep.
    fn seal(&self, _: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(plain.into())
    }

    fn elapsed(&self) -> Duration {
        self.store().now().since(self.began_at)
    }

    fn spawn(&mut self, work: Work) {
        let process = self.store();
        process.with_state(|state| state.trace(|| format!("p{} run: {}", process.slot, describe(&work))));
        let host = self.host.clone();
        self.spawn_with_reply(async move { work.perform(&*host).await });
    }

    fn start_save_timer(&mut self, delay: Duration) {
        let process = self.store().clone();
        self.spawn_with_reply(async move {
            process.sleep_ms(delay.as_millis() as u64).await;
            CoordinatorMessage::SaveDue
        });
    }

    fn wake_sleepers(&mut self) {
        self.host.flags.is_woken.store(true, Relaxed);
    }

    /// Holds the next save back for up to `limit`, so that a command such as a pause can commit without a conflict.
    async fn yield_to_command(&mut self, limit: Duration) {
        let process = self.store();
        let is_requested = &self.host.flags.is_yield_requested;
        let deadline = process.now().plus_ms(limit.as_millis() as u64);
        while is_requested.load(Relaxed) && process.now() < deadline {
            process.sleep_ms(POLL_INTERVAL_MS).await;
        }
        // A command that died holds up only one save.
        is_requested.store(false, Relaxed);
    }

    fn on_saved(&mut self, run: &Run, _: Vec<Event>) {
        self.store().with_state(|state| state.check_saved_run(run));
    }

    fn on_version_conflict(&mut self) {
        self.store().with_state(|state| state.count(("races", "logs rebased")));
    }

    fn planted_flaw(&self) -> Option<CoordinatorFlaw> {
        match self.store().with_state(|state| state.options.flaw) {
            Some(PlantedFlaw::Coordinator(flaw)) => Some(flaw),
            _ => None,
        }
    }
}

/// Describes work for the trace.
fn describe(work: &Work) -> String {
    match work {
        Work::SettleSteps => "settle the open steps".into(),
        Work::RunNode(runner) => format!("{:?} node {}", runner.mode(), runner.node().id),
        Work::WithdrawSteps => "withdraw the unstarted steps".into(),
        Work::OrderTargets { targets, .. } => format!("order the targets {targets:?}"),
    }
}
