//! Runs the coordinator driver on one run. Its work is polled in a random order, and it may be paused or crash.

use std::{
    cell::RefCell,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures::{FutureExt, future::LocalBoxFuture};
use melra_core::{id::RunId, location::WorkspaceLocation, policy::Mode, store::StoreError, task::workflow_step::Halt};
use melra_workflows::{
    AdvanceInputs, Caller, Event, Run, RunLog, RunStatus, RunnerMode, StepHost, Until, Workflow,
    coordinator::{Coordinator, CoordinatorMessage, CoordinatorRuntime, Opening, RunStore, Work, control, open_run},
    records::{self, RunHead, key},
};
use uuid::Uuid;

use crate::{
    fake_host::{FakeHost, Rng},
    memory_store::MemoryStore,
};

pub(crate) const RUN_ID: RunId = RunId(Uuid::nil());
const WORKSPACE: &str = "/ws";

/// Whether an advance may be paused or crash at random.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Faults {
    None,
    Random,
}

/// One run, with the fake host and the store that it is advanced on.
pub(crate) struct Harness {
    pub workflow: Arc<Workflow>,
    pub host: Arc<FakeHost>,
    /// Whether the last advance crashed.
    pub has_crashed: bool,
    store: Rc<MemoryStore>,
    /// The run as its last writer had it in memory when it saved.
    saved_run: Rc<RefCell<Run>>,
}

/// A runtime that only queues work, for [`Harness::advance`] to poll.
struct QueueRuntime {
    store: Rc<MemoryStore>,
    saved_run: Rc<RefCell<Run>>,
    new_work: Rc<RefCell<Vec<Work>>>,
}

impl CoordinatorRuntime for QueueRuntime {
    type Store = MemoryStore;

    fn store(&self) -> &MemoryStore {
        &self.store
    }

    fn seal(&self, _: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        Ok(plain.into())
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }

    fn spawn(&mut self, work: Work) {
        self.new_work.borrow_mut().push(work);
    }

    // The harness saves at random moments instead.
    fn start_save_timer(&mut self, _: Duration) {}

    // The fake host's sleeps end at once.
    fn wake_sleepers(&mut self) {}

    fn yield_to_command(&mut self, _: Duration) -> impl Future<Output = ()> + Send {
        std::future::ready(())
    }

    fn on_saved(&mut self, run: &Run, _: Vec<Event>) {
        self.saved_run.replace(run.clone());
    }
}

/// Returns the output of a future that only uses the store, and so never waits.
fn run_now<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().unwrap()
}

impl Harness {
    /// Plans a run of `workflow`.
    pub(crate) fn new(workflow: Workflow, rng: Rng) -> Self {
        let workflow = Arc::new(workflow);
        let host = Arc::new(FakeHost::new(workflow.clone(), rng));
        let store = Rc::new(MemoryStore::new(host.clone()));

        let log = RunLog::create(RUN_ID, &workflow, "digest", None, host.now()).unwrap();
        let head = RunHead::new(WORKSPACE.into(), "digest".into(), log.run());
        let (commit, _) = records::commit(store.new_commit_id(), None, head, &log);
        run_now(store.commit(commit)).unwrap();
        Self { workflow, host, has_crashed: false, store, saved_run: Rc::new(RefCell::new(log.into_run())) }
    }

    /// Returns the run as its last writer had it in memory when it saved.
    pub(crate) fn saved_run(&self) -> Run {
        self.saved_run.borrow().clone()
    }

    pub(crate) fn status(&self) -> RunStatus {
        self.saved_run.borrow().status
    }

    pub(crate) fn stored_event_count(&self) -> usize {
        self.store.entries_under(&key::events(RUN_ID)).len()
    }

    pub(crate) fn stored_events(&self) -> Vec<Event> {
        let entries = self.store.entries_under(&key::events(RUN_ID));
        entries.iter().map(|(_, entry)| serde_json::from_slice(&entry.value).unwrap()).collect()
    }

    pub(crate) fn one_in(&self, odds: usize) -> bool {
        self.host.world().rng.one_in(odds)
    }

    /// Pauses the run as another process would. A run that has ended refuses that.
    fn pause(&self) {
        if let Ok(run) = run_now(control::halt(&*self.store, RUN_ID, Halt::Paused, Caller::Agent)) {
            self.saved_run.replace(run);
            self.host.world().is_paused = true;
        }
    }

    pub(crate) fn resume_if_paused(&self) {
        if self.status() == RunStatus::Paused {
            let run = run_now(control::resume(&*self.store, RUN_ID, Caller::Agent, Mode::default())).unwrap();
            self.saved_run.replace(run);
            self.host.world().is_paused = false;
        }
    }

    /// Advances the run, or with no `until` rebuilds it. Returns when that is over or has crashed.
    pub(crate) fn advance(&mut self, until: Option<Until>, inputs: AdvanceInputs, faults: Faults) {
        self.has_crashed = false;
        let new_work = Rc::default();
        let Some(mut coordinator) = self.start_coordinator(until, inputs, &new_work) else { return };

        let mut running_work = Vec::new();
        // The fake host has nothing to settle, so that work is done at once.
        let settling = new_work.borrow_mut().remove(0);
        let mut message = Some(run_now(settling.perform(&*self.host)));
        loop {
            if let Some(message) = message.take()
                && run_now(coordinator.handle(message)).unwrap().is_some()
            {
                assert!(running_work.is_empty() && new_work.borrow().is_empty(), "finished with work in hand");
                return;
            }
            for work in new_work.take() {
                running_work.push(self.start_work(work, coordinator.run()));
            }

            if self.one_in(10) {
                run_now(coordinator.handle(CoordinatorMessage::SaveDue)).unwrap();
            }
            if faults == Faults::Random && self.one_in(80) {
                self.pause();
            }
            if faults == Faults::Random && self.one_in(40) {
                self.host.world().lose_all_outcomes();
                self.has_crashed = true;
                return;
            }

            let chosen = self.host.world().rng.below(running_work.len());
            if let Poll::Ready(result) = running_work[chosen].poll_unpin(&mut Context::from_waker(Waker::noop())) {
                drop(running_work.swap_remove(chosen));
                message = Some(result);
            }
        }
    }

    /// Opens the run and starts a coordinator whose work goes into `new_work`. Returns `None` if the run has ended.
    fn start_coordinator(
        &self,
        until: Option<Until>,
        inputs: AdvanceInputs,
        new_work: &Rc<RefCell<Vec<Work>>>,
    ) -> Option<Coordinator<QueueRuntime>> {
        let place = WorkspaceLocation { host: None, workspace: WORKSPACE.into() };
        let load_workflow = || std::future::ready(Ok(self.workflow.clone()));
        let Opening::Ready(run) = run_now(open_run(&*self.store, RUN_ID, until, &place, load_workflow)).unwrap() else {
            return None;
        };
        let runtime =
            QueueRuntime { store: self.store.clone(), saved_run: self.saved_run.clone(), new_work: new_work.clone() };
        Some(Coordinator::start(*run, Arc::new(inputs), runtime))
    }

    /// Returns the future of `work`, after checking that a node is executed only once its dependencies are done.
    fn start_work(&self, work: Work, run: &Run) -> LocalBoxFuture<'static, CoordinatorMessage> {
        if let Work::RunNode(runner) = &work {
            let node = runner.node();
            let is_ready = node.depends_on.iter().all(|id| run.nodes[id].status.is_done());
            assert!(
                is_ready || runner.mode() == RunnerMode::Inspect,
                "{} was started before its dependencies",
                node.id
            );
        }
        let host = self.host.clone();
        async move { work.perform(&*host).await }.boxed_local()
    }
}
