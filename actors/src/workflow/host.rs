//! Connects the work of a run's coordinator to the task service, so that every step takes the ordinary task path.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use melra_core::{
    evidence::{Item, Predicate},
    id::{ProcessId, TaskId},
    identity::Identity,
    operation::{Operation, SystemAction},
    refusal::Refusal,
    request::{Plan, Request},
    store::{StoreError, Version},
    task::{Task, approval::Answer, draft::Draft, machine::Event, step_attempt::StepAttempt},
    time::Timestamp,
};
use melra_workflows::{
    LiveProgress, MemoryUse, NewStep, NodeProgress, Reservation, StepAdmission, StepHost,
    coordinator::{ProposedStep, StepLineage, TaskGateway, steps},
    records::key,
};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::{followed_nodes::FollowedNodes, job::Job, memory::MemoryPools, progress::Progress};
use crate::{
    clock::now,
    task::Order,
    task_service::{SurveyedRequest, TaskOrigin, TaskService},
};

/// A timer does not count the time that the machine is suspended, so a long sleep reads the wall clock this often.
const MAX_SLEEP_SLICE: Duration = Duration::from_secs(10);

/// How a coordinator tells its [`KernelStepHost`] to start no more steps, or to cut a sleep short.
pub(super) struct AdvanceSignals {
    /// This is cancelled when the run is halted or the caller has gone.
    pub stopped: CancellationToken,
    /// This is cancelled with `stopped`, and also when a node fails or its outcome is unknown.
    pub woken: CancellationToken,
    /// The moment at which the run's budget is spent.
    pub deadline: Option<Instant>,
    /// Whether this process's previous coordinator of the run crashed, so that its steps may still be running.
    pub follows_own_crash: bool,
}

/// Gives the nodes of one advance their access to tasks, the store, the clock and memory.
pub(super) struct KernelStepHost {
    job: Arc<Job>,
    signals: AdvanceSignals,
    memory: MemoryPools,
    pub followed: FollowedNodes,
}

#[async_trait]
impl StepHost for KernelStepHost {
    fn now(&self) -> Timestamp {
        now()
    }

    /// Says whether another step may start. None may after a stop or a shutdown, or once the run's budget is spent.
    fn admission(&self) -> StepAdmission {
        if self.signals.stopped.is_cancelled() || self.service().context.closing.is_cancelled() {
            StepAdmission::Closed
        } else if self.signals.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            StepAdmission::OutOfTime
        } else {
            StepAdmission::Open
        }
    }

    /// Takes over the steps that earlier advances left open, and tries to learn their outcomes.
    async fn settle_steps(&self) -> Result<(), Refusal> {
        steps::settle(self).await
    }

    /// Cancels the steps that have not started, other than compensations.
    async fn withdraw_steps(&self) -> Result<(), Refusal> {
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
        Ok(Some(self.service().ledger().stored_task(task).await?.version))
    }

    async fn reserve(&self, purpose: MemoryUse) -> Box<dyn Reservation> {
        self.memory.reserve(purpose).await
    }

    async fn result(&self, task: TaskId) -> Result<Option<Value>, Refusal> {
        Ok(self.service().ledger().result(task).await?.map(|output| output.result))
    }

    /// Reads and decrypts the answer that a person gave to a node's question.
    async fn answer(&self, node: usize) -> Result<Option<String>, Refusal> {
        Ok(self.service().ledger().read_sealed(&key::answer(self.job.run, node)).await?)
    }

    /// Checks a predicate. Policy judges a remote check as a request of the task `about`, and any other as the run's.
    async fn check(&self, predicate: &Predicate, result: &Value, about: Option<TaskId>) -> Result<Item, Refusal> {
        let mut plan = match about {
            Some(task) if predicate.is_remote() => self.service().ledger().plan(task).await?,
            _ => self.plan_of_run_itself(),
        };
        plan.mode = self.service_with_current_policy().await.policy().rules.mode;
        Ok(self.service().context.check_predicate(&plan, predicate, result, &[]).await)
    }

    async fn sleep_until(&self, deadline: Timestamp) -> bool {
        self.sleep(deadline, &self.signals.woken, self.signals.deadline).await
    }

    async fn sleep_in_rollback(&self, deadline: Timestamp) -> bool {
        self.sleep(deadline, &self.signals.stopped, None).await
    }

    async fn read_items(&self, node: usize) -> Result<Option<Vec<Value>>, Refusal> {
        Ok(self.service().ledger().read_sealed(&key::items(self.job.run, node)).await?)
    }

    async fn save_items(&self, node: usize, json: Vec<u8>) -> Result<(), Refusal> {
        Ok(self.service().ledger().write_sealed(vec![(key::items(self.job.run, node), json)]).await?)
    }

    async fn read_progress(&self, node: usize) -> Result<Option<NodeProgress>, Refusal> {
        Ok(self.service().ledger().read_sealed(&key::progress(self.job.run, node)).await?)
    }

    async fn save_progress(&self, node: usize, progress: &NodeProgress) -> Result<(), Refusal> {
        Ok(self.followed.save(node, progress).await?)
    }

    fn follow_progress(&self, node: usize, id: &str, progress: LiveProgress) {
        self.followed.add(node, id, progress);
    }
}

impl KernelStepHost {
    /// Returns `true` at `deadline`, or `false` as soon as `woken` is cancelled, the budget ends or the kernel closes.
    async fn sleep(&self, deadline: Timestamp, woken: &CancellationToken, budget_ends_at: Option<Instant>) -> bool {
        let closing = &self.service().context.closing;
        let began_at = Instant::now();
        let duration = deadline.since(now());
        loop {
            // The monotonic clock ends the sleep if the wall clock steps back during it.
            let remaining = deadline.since(now()).min(duration.saturating_sub(began_at.elapsed()));
            if remaining.is_zero() {
                return true;
            }
            let budget_left = budget_ends_at.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
            if woken.is_cancelled() || closing.is_cancelled() || budget_left.is_zero() {
                return false;
            }
            let slice = remaining.min(MAX_SLEEP_SLICE).min(budget_left);
            closing.run_until_cancelled(woken.run_until_cancelled(tokio::time::sleep(slice))).await;
        }
    }

    pub(super) fn new(job: Arc<Job>, signals: AdvanceSignals) -> Self {
        Self { followed: FollowedNodes::new(job.clone()), job, signals, memory: MemoryPools::new() }
    }

    fn service(&self) -> &TaskService {
        &self.job.service
    }

    /// An advance may last for hours, so each step and each check looks for an edit of the policy first.
    async fn service_with_current_policy(&self) -> TaskService {
        let mut service = self.service().clone();
        service.reload_policy().await;
        service
    }

    /// Returns the plan that stands for the run when a check is made on no step's behalf.
    fn plan_of_run_itself(&self) -> Plan {
        // The operation is a placeholder, and is never dispatched.
        let mut request = Request::new("a workflow's check", Operation::System { action: SystemAction::Info });
        request.identity =
            self.service().client.clone().map(|principal| Identity { principal, on_behalf_of: Vec::new() });
        request.into()
    }
}

impl TaskGateway for KernelStepHost {
    type Slot = OwnedSemaphorePermit;
    type Proposal = SurveyedRequest;

    fn process(&self) -> ProcessId {
        self.service().ledger().store.process()
    }

    fn follows_own_crash(&self) -> bool {
        self.signals.follows_own_crash
    }

    async fn open_steps(&self) -> Result<Vec<TaskId>, Refusal> {
        Ok(self.service().ledger().open_steps(self.job.run).await?)
    }

    async fn read_task(&self, id: TaskId) -> Result<Task, Refusal> {
        self.service().ledger().task(id).await
    }

    async fn read_plan(&self, id: TaskId) -> Result<Plan, Refusal> {
        Ok(self.service().ledger().plan(id).await?)
    }

    async fn current_task(&self, id: TaskId) -> Result<Task, Refusal> {
        self.service().status(id).await
    }

    async fn task_with_key(&self, key: &str) -> Result<Option<(Task, Version)>, Refusal> {
        self.service().find_key_holder(key).await
    }

    async fn send_event(&self, id: TaskId, event: Event) -> Result<Task, Refusal> {
        Ok(self.service().tasks.apply_event(id, event).await?.task)
    }

    async fn wait_for_task(&self, id: TaskId) -> Result<Task, Refusal> {
        Ok(self.service().tasks.send_order(id, Order::Await).await?.task)
    }

    async fn cancel_task(&self, id: TaskId) -> Result<Task, Refusal> {
        self.service().cancel(id).await
    }

    async fn execute_task(&self, id: TaskId, answer: Option<Answer>) -> Result<Task, Refusal> {
        Ok(self.service().execute(id, answer).await?.task)
    }

    async fn acquire_slot(&self) -> Option<OwnedSemaphorePermit> {
        let slot = self.service().context.dispatch_slots.clone().acquire_owned();
        self.signals.stopped.run_until_cancelled(slot).await?.ok()
    }

    /// Surveys what a step's request would touch. The step's key replaces the request's own idempotency key.
    async fn propose(&self, request: Request, step_key: &str) -> Result<ProposedStep<SurveyedRequest>, Refusal> {
        let mut proposal = self.service_with_current_policy().await.survey_for_task(request).await?;
        let declared_key = proposal.digests.idempotency_key.replace(step_key.to_owned());
        Ok(ProposedStep { proposal, declared_key })
    }

    async fn draft(&self, proposal: &SurveyedRequest, lineage: StepLineage) -> Result<Draft, Refusal> {
        let StepLineage { step, keys, earlier_attempts } = lineage;
        let service = self.service().with_last_loaded_policy();
        service.draft_task(proposal, TaskOrigin { step: Some(step), keys, earlier_attempts }).await
    }

    /// Stores a step's task and adds it to the job's report. Returns `None` if a record that it relied on has changed.
    async fn store_draft(
        &self,
        draft: Draft,
        proposal: SurveyedRequest,
        fail_if_obstructed: bool,
    ) -> Result<Option<Task>, Refusal> {
        let service = self.service().with_last_loaded_policy();
        match service.store_draft(&draft.creation, &draft.readings).await {
            Ok(()) => {}
            Err(StoreError::Conflict { .. }) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        if fail_if_obstructed && let Some(failed) = service.fail_if_obstructed(&draft.creation.task).await? {
            self.on_step_executed(&failed.task);
            return Ok(Some(failed.task));
        }

        let planned = service.to_planned_task(draft.creation.task, &draft.plan, &proposal.survey);
        self.job.report_step(&planned.task, Some(&planned));
        Ok(Some(planned.task))
    }

    async fn execute_draft(&self, draft: Draft, proposal: SurveyedRequest, slot: Self::Slot) -> Result<Task, Refusal> {
        Ok(self.service().execute_draft(draft, proposal.survey, slot).await?.task)
    }

    fn on_step_changed(&self, task: &Task) {
        self.job.report_step(task, None);
    }

    fn on_step_executed(&self, task: &Task) {
        self.job.report_step(task, None);
        if task.status().is_final() {
            self.job.send_progress(|| Progress::StepEnded);
        }
    }
}
