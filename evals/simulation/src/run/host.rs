//! Connects a simulated coordinator's work to the simulated task path. The shipped driver decides which calls to make.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use melra_core::{
    adapter::Output,
    evidence::{Item, Predicate},
    id::{ProcessId, RunId, TaskId},
    refusal::Refusal,
    request::{Plan, Request},
    store::{Commit, Version, Write},
    task::{
        Task, approval::Answer, draft::Draft, driver::Order, machine::Event, records::key, step_attempt::StepAttempt,
    },
    time::Timestamp,
    to_json,
};
use melra_workflows::{
    NewStep, NodeProgress, StepAdmission, StepHost,
    coordinator::{ProposedStep, RunStore, StepLineage, TaskGateway, steps},
    records::key as run_key,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{catalog::Intent, process::Process};

/// A sleeping node checks this often whether it has been woken.
const SLEEP_SLICE_MS: u64 = 20;

/// Gives the nodes of one simulated advance their access to tasks, the store and the clock.
pub(super) struct SimulatedStepHost {
    pub process: Process,
    pub run: RunId,
    pub flags: AdvanceFlags,
    follows_own_crash: bool,
}

/// What the coordinator and its jobs tell each other, in the place of cancellation tokens and channels.
#[derive(Default)]
pub(super) struct AdvanceFlags {
    /// This is set some time after a halt, so until then the commit that starts a step must see the halt itself.
    pub is_halted: AtomicBool,
    /// The scheduler has asked for every wait and delay to end.
    pub is_woken: AtomicBool,
    /// A command is asking the coordinator to hold back its next save.
    pub is_yield_requested: AtomicBool,
    /// The advance is over, so its jobs are to be dropped.
    pub is_aborted: AtomicBool,
}

impl SimulatedStepHost {
    pub(super) fn new(process: Process, run: RunId, follows_own_crash: bool) -> Self {
        Self { process, run, flags: AdvanceFlags::default(), follows_own_crash }
    }

    fn read_record<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.process.with_state(|state| state.store.read(key)).map(|stored| stored.value)
    }

    /// Stores a record of the run whatever its key holds now, in one commit that may be lost like any other.
    async fn write_record(&self, key: String, value: Vec<u8>) -> Result<(), Refusal> {
        let writes = vec![Write::Put { key, value }];
        self.process.try_commit(Commit { id: self.process.new_commit_id(), expects: Vec::new(), writes }).await?;
        Ok(())
    }

    /// Returns `true` at `deadline`, or `false` soon after the run is halted or `is_woken` holds.
    async fn sleep(&self, deadline: Timestamp, is_woken: impl Fn() -> bool) -> bool {
        while self.now() < deadline && self.admission() == StepAdmission::Open && !is_woken() {
            self.process.wait_until(deadline.min(self.now().plus_ms(SLEEP_SLICE_MS))).await;
        }
        self.now() >= deadline
    }
}

#[async_trait]
impl StepHost for SimulatedStepHost {
    fn now(&self) -> Timestamp {
        self.process.now()
    }

    /// Only a halt keeps further steps from starting: a simulated run has no budget, and its process never shuts down.
    fn admission(&self) -> StepAdmission {
        if self.flags.is_halted.load(Relaxed) { StepAdmission::Closed } else { StepAdmission::Open }
    }

    async fn settle_steps(&self) -> Result<(), Refusal> {
        steps::settle(self).await
    }

    async fn withdraw_steps(&self) -> Result<(), Refusal> {
        self.process.message_delay().await;
        steps::withdraw(self).await
    }

    async fn find_step(&self, key: &str) -> Result<Option<Task>, Refusal> {
        steps::find(self, key).await
    }

    async fn start_step(&self, step: NewStep) -> Result<Option<Task>, Refusal> {
        steps::start(self, step, None).await
    }

    async fn start_attempt(&self, step: NewStep, attempt: StepAttempt) -> Result<Option<Task>, Refusal> {
        steps::start(self, step, Some(attempt)).await
    }

    async fn cancel_step(&self, task: TaskId) -> Result<(), Refusal> {
        steps::cancel(self, task).await
    }

    async fn execute_step(&self, task: &Task, answer: Option<Answer>) -> Result<Task, Refusal> {
        steps::execute(self, task.id, answer).await
    }

    async fn version_of(&self, task: TaskId) -> Result<Option<Version>, Refusal> {
        Ok(self.process.with_state(|state| state.store.stored_task(task).map(|stored| stored.version)))
    }

    async fn result(&self, task: TaskId) -> Result<Option<Value>, Refusal> {
        Ok(self.read_record::<Output>(&key::result(task)).map(|output| output.result))
    }

    async fn answer(&self, node: usize) -> Result<Option<String>, Refusal> {
        Ok(self.read_record(&run_key::answer(self.run, node)))
    }

    async fn check(&self, predicate: &Predicate, result: &Value, _: Option<TaskId>) -> Result<Item, Refusal> {
        Ok(self.process.with_state(|state| state.check_predicate(predicate, result)))
    }

    async fn sleep_until(&self, deadline: Timestamp) -> bool {
        self.sleep(deadline, || self.flags.is_woken.load(Relaxed)).await
    }

    async fn sleep_in_rollback(&self, deadline: Timestamp) -> bool {
        self.sleep(deadline, || false).await
    }

    async fn read_items(&self, node: usize) -> Result<Option<Vec<Value>>, Refusal> {
        Ok(self.read_record(&run_key::items(self.run, node)))
    }

    async fn save_items(&self, node: usize, json: Vec<u8>) -> Result<(), Refusal> {
        self.write_record(run_key::items(self.run, node), json).await
    }

    async fn read_progress(&self, node: usize) -> Result<Option<NodeProgress>, Refusal> {
        Ok(self.read_record(&run_key::progress(self.run, node)))
    }

    /// As in the kernel, progress that the store has already is not written again.
    async fn save_progress(&self, node: usize, progress: &NodeProgress) -> Result<(), Refusal> {
        let key = run_key::progress(self.run, node);
        let json = to_json(progress);
        if self.process.with_state(|state| state.store.entry(&key).is_some_and(|entry| entry.value == json)) {
            return Ok(());
        }
        self.write_record(key, json).await
    }
}

impl TaskGateway for SimulatedStepHost {
    // A simulated process has no limit on concurrent tasks.
    type Slot = ();
    type Proposal = &'static Intent;

    fn process(&self) -> ProcessId {
        self.process.id()
    }

    fn follows_own_crash(&self) -> bool {
        self.follows_own_crash
    }

    async fn open_steps(&self) -> Result<Vec<TaskId>, Refusal> {
        Ok(self.process.with_state(|state| state.store.tasks_in_index(&key::open_steps(self.run))))
    }

    async fn read_task(&self, id: TaskId) -> Result<Task, Refusal> {
        self.process.with_state(|state| state.store.task(id).cloned()).ok_or(Refusal::TaskNotFound)
    }

    async fn read_plan(&self, id: TaskId) -> Result<Plan, Refusal> {
        self.read_record(&key::plan(id)).ok_or(Refusal::TaskNotFound)
    }

    async fn current_task(&self, id: TaskId) -> Result<Task, Refusal> {
        let task = self.read_task(id).await?;
        if task.is_overdue(self.now()) { self.send_event(id, Event::Ticked).await } else { Ok(task) }
    }

    async fn task_with_key(&self, key: &str) -> Result<Option<(Task, Version)>, Refusal> {
        self.process.message_delay().await;
        let Some((task, version)) = self.process.with_state(|state| state.store.find_key_holder(key)) else {
            return Ok(None);
        };
        Ok(Some((self.current_task(task.id).await?, version)))
    }

    async fn send_event(&self, id: TaskId, event: Event) -> Result<Task, Refusal> {
        self.process.send_order(id, Order::Apply(Box::new(event))).await
    }

    async fn wait_for_task(&self, id: TaskId) -> Result<Task, Refusal> {
        self.process.send_order(id, Order::Await).await
    }

    async fn cancel_task(&self, id: TaskId) -> Result<Task, Refusal> {
        self.send_event(id, Event::CancelAsked).await
    }

    async fn execute_task(&self, id: TaskId, answer: Option<Answer>) -> Result<Task, Refusal> {
        let task = self.read_task(id).await?;
        self.process.apply_and_await(id, self.process.execute_event(&task, answer)).await
    }

    /// A slot is always free, but getting it takes time, in which other jobs can get ahead.
    async fn acquire_slot(&self) -> Option<()> {
        self.process.message_delay().await;
        Some(())
    }

    /// Finds the request in the catalog, where it is already prepared. No simulated step declares a key of its own.
    async fn propose(&self, request: Request, _: &str) -> Result<ProposedStep<&'static Intent>, Refusal> {
        let intent = self.process.with_state(|state| state.catalog.intent_named(&request.goal));
        Ok(ProposedStep { proposal: intent, declared_key: None })
    }

    async fn draft(&self, intent: &&'static Intent, lineage: StepLineage) -> Result<Draft, Refusal> {
        // No simulated step declares a key, so its only key is the one that names its place in the run.
        let step_key = lineage.keys.into_iter().next().map(|(key, version)| {
            let newest_task = self.process.with_state(|state| state.store.find_key_holder(&key)).map(|(task, _)| task);
            (key, newest_task.zip(version))
        });
        let draft = self.process.draft_task(intent, step_key, Some(lineage.step))?;
        self.process.with_state(|state| state.check_step_draft(&draft.creation.task));
        Ok(draft)
    }

    async fn store_draft(&self, draft: Draft, _: &'static Intent, _: bool) -> Result<Option<Task>, Refusal> {
        self.process.store_draft(draft).await
    }

    async fn execute_draft(&self, draft: Draft, _: &'static Intent, (): ()) -> Result<Task, Refusal> {
        self.process.execute_draft(draft).await
    }

    fn on_step_executed(&self, task: &Task) {
        self.process.with_state(|state| state.observed.note_executed(task));
    }
}
