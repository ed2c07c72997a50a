//! How the steps of a run are adopted, started, executed and withdrawn.
//!
//! A step is open until its task has ended, and orphaned if the process that owns its task is dead. A
//! [`crate::StepHost`] that runs real tasks forwards its methods about steps to these functions.

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    id::TaskId,
    refusal::Refusal,
    task::{Phase, Task, approval::Answer, machine::Event, step_attempt::StepAttempt, workflow_step::WorkflowStep},
};

use super::task_gateway::{ProposedStep, StepLineage, TaskGateway};
use crate::{NewStep, StepHost};

/// This many open steps are brought up to date, or cancelled, at a time.
const MAX_CONCURRENT_STEPS: usize = 32;

/// Adopts the run's orphaned steps, and waits for one round of reconciliation on those that require recovery.
pub async fn settle(tasks: &impl TaskGateway) -> Result<(), Refusal> {
    let settle_one = |task| async move {
        let task = adopt_if_orphaned(tasks, task).await?;
        if let Phase::Parked { ask_again: true, .. } = task.phase {
            tasks.send_event(task.id, Event::ReconcileAsked { by_caller: false }).await?;
            let reconciled = tasks.wait_for_task(task.id).await?;
            tasks.on_step_changed(&reconciled);
        }
        Ok(())
    };
    for_each_open_step(tasks, settle_one).await
}

/// Cancels the steps that have not started, except compensations, so that none can take effect behind a rollback.
pub async fn withdraw(tasks: &impl TaskGateway) -> Result<(), Refusal> {
    let withdraw_one = |task: Task| async move {
        let is_unstarted = matches!(task.phase, Phase::Planned | Phase::Held { .. });
        let is_not_compensation = task.step.is_some_and(|step| !step.compensates);
        if is_unstarted && is_not_compensation {
            cancel(tasks, task.id).await?;
        }
        Ok(())
    };
    for_each_open_step(tasks, withdraw_one).await
}

/// Cancels a step that has not started.
pub async fn cancel(tasks: &impl TaskGateway, id: TaskId) -> Result<(), Refusal> {
    tasks.on_step_changed(&tasks.cancel_task(id).await?);
    Ok(())
}

/// Returns the newest task under a step's key, brought up to date.
pub async fn find(tasks: &impl TaskGateway, key: &str) -> Result<Option<Task>, Refusal> {
    let Some((task, _)) = tasks.task_with_key(key).await? else { return Ok(None) };
    adopt_if_orphaned(tasks, task).await.map(Some)
}

/// Creates a step's task, and executes it if the step and policy both allow that.
///
/// Returns `None` if nothing was stored, or if the step must be looked up again to learn what was.
pub async fn start<T: TaskGateway + StepHost>(
    tasks: &T,
    step: NewStep,
    attempt: Option<StepAttempt>,
) -> Result<Option<Task>, Refusal> {
    let NewStep { key, request, membership, replaces, should_execute } = step;
    // The slot is taken first, so that however wide the run is, only so many drafts are in memory.
    let Some(slot) = tasks.acquire_slot().await else { return Ok(None) };
    if !tasks.admission().admits(membership) {
        return Ok(None);
    }

    let ProposedStep { proposal, declared_key } = tasks.propose(request, &key).await?;
    let Some(lineage) = read_lineage(tasks, membership, key, replaces, declared_key).await? else { return Ok(None) };
    let mut draft = tasks.draft(&proposal, lineage).await?;
    if let Some(halt) = draft.readings.shared.control.halt {
        return Err(Refusal::WorkflowHalted(halt));
    }
    if let Some(attempt) = attempt {
        draft.creation.task.set_step_attempt(&attempt);
        if let Some(previous) = replaces.filter(|_| attempt.retries > 0 && draft.creation.task.challenge().is_some()) {
            draft.carry_approval_from(&tasks.read_task(previous).await?, &tasks.read_plan(previous).await?);
        }
    }

    if !should_execute || draft.creation.task.phase != Phase::Planned {
        // A step that is only planned may be ahead of the steps that clear its way, so an obstacle does not fail it.
        let fail_if_obstructed = should_execute;
        let stored = tasks.store_draft(draft, proposal, fail_if_obstructed).await?;
        // Executing a stored task takes a slot of its own.
        drop(slot);
        return match stored {
            Some(task) if task.usable_approval(task.mode).is_some() => execute(tasks, task.id, None).await.map(Some),
            stored => Ok(stored),
        };
    }
    match tasks.execute_draft(draft, proposal, slot).await {
        Ok(task) => {
            tasks.on_step_executed(&task);
            Ok(Some(task))
        }
        // These refusals mean, in order, that another task took the key, that the task's actor crashed before its first
        // commit, or that somebody else has changed the task since that commit.
        Err(Refusal::IdempotencyKeyConflict | Refusal::TaskNotFound | Refusal::NotExecutable(_)) => Ok(None),
        Err(refusal) => Err(refusal),
    }
}

/// Executes a step that is planned or awaits approval. A step that cannot run yet is returned as it stands.
pub async fn execute(tasks: &impl TaskGateway, id: TaskId, answer: Option<Answer>) -> Result<Task, Refusal> {
    let task = match tasks.execute_task(id, answer).await {
        Ok(task) => task,
        Err(
            Refusal::ApprovalRequired
            | Refusal::ApprovalAwaitingOperator
            | Refusal::ApprovalExpired
            | Refusal::NotExecutable(_),
        ) => tasks.current_task(id).await?,
        Err(refusal) => return Err(refusal),
    };
    tasks.on_step_executed(&task);
    Ok(task)
}

async fn for_each_open_step<Visit: Future<Output = Result<(), Refusal>>>(
    tasks: &impl TaskGateway,
    visit: impl Fn(Task) -> Visit,
) -> Result<(), Refusal> {
    let ids = tasks.open_steps().await?;
    let open_steps = stream::iter(ids).then(|id| tasks.read_task(id));
    open_steps.try_for_each_concurrent(MAX_CONCURRENT_STEPS, visit).await
}

/// Adopts a task whose owner is dead. Also waits for the task if this process works on it for the run's sake, which is
/// so if this process has just adopted the task, or started it in an advance that was cut short.
async fn adopt_if_orphaned(tasks: &impl TaskGateway, task: Task) -> Result<Task, Refusal> {
    let Some(previous_owner) = task.owner() else { return Ok(task) };
    // A tick asks for nothing. Delivering it is what makes this process take over a task whose owner is dead.
    let task = tasks.send_event(task.id, Event::Ticked).await?;

    let this_process = tasks.process();
    let is_owned_here = task.owner() == Some(this_process);
    if is_owned_here && (previous_owner != this_process || tasks.follows_own_crash()) {
        return tasks.wait_for_task(task.id).await;
    }
    Ok(task)
}

/// Reads the idempotency keys that a step's new task takes. Returns `None` if the step's newest task is no longer
/// `replaces`.
async fn read_lineage(
    tasks: &impl TaskGateway,
    step: WorkflowStep,
    step_key: String,
    replaces: Option<TaskId>,
    declared_key: Option<String>,
) -> Result<Option<StepLineage>, Refusal> {
    let mut step_key_version = None;
    let mut earlier_attempts = 0;
    if let Some(replaced) = replaces {
        match tasks.task_with_key(&step_key).await? {
            Some((task, version)) if task.id == replaced => {
                step_key_version = Some(version);
                // A task that records no attempt number is the step's first.
                earlier_attempts = task.notes.attempt.unwrap_or(1);
            }
            _ => return Ok(None),
        }
    }

    // A key that the request itself declares still means "at most once", across runs too.
    let mut declared = None;
    if let Some(key) = declared_key {
        let newest = tasks.task_with_key(&key).await?;
        if let Some((task, _)) = &newest
            && Some(task.id) != replaces
        {
            // If the key's task is this very step's, it was created meanwhile and the caller must look it up.
            let is_same_step = task.notes.idempotency_key.as_ref() == Some(&step_key);
            if is_same_step {
                return Ok(None);
            }
            if !task.ended_undispatched() {
                return Err(Refusal::IdempotencyKeyConflict);
            }
        }
        declared = Some((key, newest.map(|(_, version)| version)));
    }

    let mut keys = vec![(step_key, step_key_version)];
    keys.extend(declared);
    Ok(Some(StepLineage { step, keys, earlier_attempts }))
}
