//! What a node's drive does in the world. Every step takes the ordinary task path.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    evidence::{Item, Predicate},
    id::TaskId,
    identity::Identity,
    refusal::Refusal,
    request::{Plan, Request},
    store::{StoreError, Version},
    task::{
        Phase, Task,
        approval::Answer,
        machine::{Event, Look},
    },
    time::Timestamp,
};
use melra_workflows::{Gate, Host, MemoryUse, NewStep, Reservation, records::key};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Job, Progress, memory::MemoryPools, planning::run_itself};
use crate::{
    kernel::Lineage,
    now,
    task::{Execution, Order},
};

const AT_ONCE: usize = 32;
/// A timer does not count the time that the machine sleeps, so the wall clock is read at least this often.
const LONGEST_NAP: Duration = Duration::from_secs(10);

pub(super) struct RunHost {
    pub job: Arc<Job>,
    /// The run is halted, or the caller has gone.
    pub closed: CancellationToken,
    /// A child of `closed`, that trouble in the run also cancels.
    pub woken: CancellationToken,
    /// When the run's budget is spent.
    pub deadline: Option<Instant>,
    /// This process's earlier coordinator of the run crashed, and the steps that it started may still be running.
    pub follows_a_crash: bool,
    pub memory: MemoryPools,
}

impl RunHost {
    /// Adopts the run's orphaned steps, and waits for one round of reconciliation on those that are parked.
    pub(super) async fn settle_steps(&self) -> Result<(), Refusal> {
        let tasks = &self.job.kernel.tasks;
        self.each_open_step(|task| async move {
            let task = self.refreshed(task).await?;
            if let Phase::Parked { ask_again: true, .. } = task.phase {
                tasks.tell(task.id, Event::ReconcileAsked { by_caller: false }).await?;
                self.job.touched(&tasks.order(task.id, Order::Await).await?.task, None);
            }
            Ok(())
        })
        .await
    }

    /// Cancels the forward steps that have not started, so that none can happen behind a rollback.
    pub(super) async fn withdraw_steps(&self) -> Result<(), Refusal> {
        self.each_open_step(|task| async move {
            if matches!(task.phase, Phase::Planned | Phase::Held { .. })
                && task.step.is_some_and(|step| !step.compensates)
            {
                self.job.touched(&self.job.kernel.cancel(task.id).await?, None);
            }
            Ok(())
        })
        .await
    }

    async fn each_open_step<F: Future<Output = Result<(), Refusal>>>(
        &self,
        visit: impl Fn(Task) -> F,
    ) -> Result<(), Refusal> {
        let ledger = self.job.kernel.ledger();
        let steps = stream::iter(ledger.open_steps(self.job.run).await?).then(|id| ledger.task(id));
        steps.try_for_each_concurrent(AT_ONCE, visit).await
    }

    /// Adopts a task if its owner is dead, and waits for it if this run's own work on it is under way here.
    async fn refreshed(&self, task: Task) -> Result<Task, Refusal> {
        let (kernel, Some(owner)) = (&self.job.kernel, task.owner()) else { return Ok(task) };
        let task = kernel.tasks.tell(task.id, Event::Ticked).await?.task;
        let me = kernel.ledger().store.process();
        if task.owner() == Some(me) && (owner != me || self.follows_a_crash) {
            return Ok(kernel.tasks.order(task.id, Order::Await).await?.task);
        }
        Ok(task)
    }

    /// The keys that a step takes. `None` if its own is no longer as the drive found it.
    async fn lineage(&self, step: &NewStep, declared: Option<String>) -> Result<Option<Lineage>, Refusal> {
        let kernel = &self.job.kernel;
        let mut lineage = Lineage { step: Some(step.of), keys: vec![(step.key.clone(), None)], earlier_attempts: 0 };
        if step.replaces.is_some() {
            let Some((task, version)) = kernel.holder_of(&step.key).await?.filter(|it| Some(it.0.id) == step.replaces)
            else {
                return Ok(None);
            };
            (lineage.keys[0].1, lineage.earlier_attempts) = (Some(version), task.notes.attempt.unwrap_or(1));
        }
        // A key of the request's own still means once, across runs too.
        if let Some(key) = declared {
            match kernel.holder_of(&key).await? {
                Some((task, _))
                    if task.notes.idempotency_key.as_ref() == Some(&step.key) && Some(task.id) != step.replaces =>
                {
                    return Ok(None);
                }
                Some((task, _)) if Some(task.id) != step.replaces && !task.ended_undispatched() => {
                    return Err(Refusal::IdempotencyKeyConflict);
                }
                holder => lineage.keys.push((key, holder.map(|(_, version)| version))),
            }
        }
        Ok(Some(lineage))
    }

    fn ended(&self, task: Task) -> Task {
        self.job.touched(&task, None);
        if task.status().is_final() {
            self.job.tell(|| Progress::StepEnded);
        }
        task
    }
}

#[async_trait]
impl Host for RunHost {
    fn now(&self) -> Timestamp {
        now()
    }

    fn gate(&self) -> Gate {
        match self.deadline {
            _ if self.closed.is_cancelled() || self.job.kernel.context.closing.is_cancelled() => Gate::Closed,
            Some(deadline) if Instant::now() >= deadline => Gate::OutOfTime,
            _ => Gate::Open,
        }
    }

    async fn find(&self, key: &str) -> Result<Option<Task>, Refusal> {
        let Some((task, _)) = self.job.kernel.holder_of(key).await? else { return Ok(None) };
        self.refreshed(task).await.map(Some)
    }

    async fn version_of(&self, task: TaskId) -> Result<Option<Version>, Refusal> {
        Ok(Some(self.job.kernel.ledger().stored_task(task).await?.version))
    }

    async fn reserve(&self, purpose: MemoryUse) -> Box<dyn Reservation> {
        self.memory.reserve(purpose).await
    }

    async fn start(&self, mut step: NewStep) -> Result<Option<Task>, Refusal> {
        let kernel = &self.job.kernel;
        let context = &self.job.kernel.context;
        // Taken first, so that however wide the run is, only so many drafts are in memory.
        let Some(Ok(slot)) = self.closed.run_until_cancelled(context.slots.clone().acquire_owned()).await else {
            return Ok(None);
        };
        if self.gate() == Gate::Closed || self.gate() == Gate::OutOfTime && !step.of.compensates {
            return Ok(None);
        }
        let mut proposal = kernel.propose(std::mem::replace(&mut step.request, run_itself())).await?;
        let declared = proposal.digests.idempotency_key.replace(step.key.clone());
        let Some(lineage) = self.lineage(&step, declared).await? else { return Ok(None) };
        let draft = kernel.draft(&proposal, lineage).await?;
        if let Some(halt) = draft.readings.meters.control.halt {
            return Err(Refusal::WorkflowHalted(halt));
        }
        if !step.runs || draft.step.task.phase != Phase::Planned {
            return match kernel.record(&draft.step, &draft.readings).await {
                Ok(()) => {
                    // A step that is only planned may be ahead of the steps that clear its way.
                    if step.runs
                        && let Some(failed) = kernel.fail_if_obstructed(&draft.step.task).await?
                    {
                        return Ok(Some(self.ended(failed.task)));
                    }
                    let planned = kernel.planned(draft.step.task, &draft.plan, &proposal.survey);
                    self.job.touched(&planned.task, Some(&planned));
                    Ok(Some(planned.task))
                }
                Err(StoreError::Conflict { .. }) => Ok(None),
                Err(error) => Err(error.into()),
            };
        }
        let look = match draft.step.task.is_change() {
            true => context.look(&draft.plan, true).await,
            false => Look { survey: proposal.survey, already_held: Vec::new() },
        };
        let id = draft.step.task.id;
        let execution = Execution { answer: None, look, slot, draft: Some(draft) };
        match kernel.tasks.order(id, Order::Execute(Box::new(execution))).await {
            Ok(report) => Ok(Some(self.ended(report.task))),
            // Forestalled; or its actor crashed before the first commit; or others have had a hand in it since.
            Err(Refusal::IdempotencyKeyConflict | Refusal::TaskNotFound | Refusal::NotExecutable(_)) => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }

    async fn execute(&self, task: &Task, answer: Option<Answer>) -> Result<Task, Refusal> {
        let kernel = &self.job.kernel;
        Ok(self.ended(match kernel.execute(task.id, answer).await {
            Ok(report) => report.task,
            Err(
                Refusal::ApprovalRequired
                | Refusal::ApprovalAwaitingOperator
                | Refusal::ApprovalExpired
                | Refusal::NotExecutable(_),
            ) => kernel.status(task.id).await?,
            Err(refusal) => return Err(refusal),
        }))
    }

    async fn result(&self, task: TaskId) -> Result<Option<Value>, Refusal> {
        Ok(self.job.kernel.ledger().result(task).await?.map(|output| output.result))
    }

    async fn answer(&self, node: usize) -> Result<Option<String>, Refusal> {
        Ok(self.job.kernel.ledger().unseal(&key::answer(self.job.run, node)).await?)
    }

    async fn check(&self, predicate: &Predicate, result: &Value, about: Option<TaskId>) -> Result<Item, Refusal> {
        let context = &self.job.kernel.context;
        let kernel = &self.job.kernel;
        let identity = kernel.client.clone().map(|principal| Identity { principal, on_behalf_of: Vec::new() });
        let plan = match about.filter(|_| predicate.is_remote()) {
            Some(task) => context.ledger.plan(task).await?,
            None => Request { identity, ..run_itself() }.into(),
        };
        Ok(context.check(&Plan { mode: kernel.policy().rules.mode, ..plan }, predicate, result).await)
    }

    async fn sleep_until(&self, deadline: Timestamp) -> bool {
        // The timer ends the sleep if the wall clock steps back during it.
        let began = Instant::now();
        let duration = deadline.since(now());
        loop {
            let left = deadline.since(now()).min(duration.saturating_sub(began.elapsed()));
            if left.is_zero() || self.gate() != Gate::Open || self.woken.is_cancelled() {
                return left.is_zero();
            }
            let budget = self.deadline.map_or(LONGEST_NAP, |spent| spent.saturating_duration_since(Instant::now()));
            let nap = self.woken.run_until_cancelled(tokio::time::sleep(left.min(budget).min(LONGEST_NAP)));
            self.job.kernel.context.closing.run_until_cancelled(nap).await;
        }
    }
}
