//! `melra resolve` records what an operator found out about a task whose outcome is unknown, or about each such step
//! of a run.

use melra_actors::{Report, now};
use melra_core::{
    id::{RunId, TaskId},
    refusal::Refusal,
    request::Plan,
    task::{
        Status, Task,
        approval_screen::field_rows,
        reconcile::{Applied, Resolution},
    },
};
use melra_workflows::WorkflowError;
use serde::Serialize;

use crate::{
    args::{Global, parse_note},
    environment::operator,
    exit_code,
    failure::{CommandResult, Failure},
    ids,
    session::{with_kernel, with_ledger},
    settings::{Settings, mode_flag},
    terminal::{
        notice, print_json, print_report_or_json, prompt,
        report::{relative_time, short_id},
    },
};

// The arguments of `melra resolve`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Resolve {
    /// The task's id, or at least its first 8 characters
    #[arg(required_unless_present = "run", conflicts_with = "run", requires = "outcome")]
    task_id: Option<String>,
    /// Go through this run's steps of unknown outcome, one at a time or with one --outcome for all
    #[arg(long, value_name = "RUN-ID")]
    run: Option<String>,
    /// applied or not-applied
    #[arg(long)]
    outcome: Option<Applied>,
    /// How you know, for the receipt
    #[arg(long, value_parser = parse_note)]
    note: Option<String>,
}

/// The JSON output of `melra resolve --run`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunOutput {
    workflow_id: RunId,
    resolved: Vec<ListedStep>,
    unresolved: Vec<ListedStep>,
    next: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedStep {
    task_id: TaskId,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_id: Option<String>,
    /// The index of the step's item or branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    goal: String,
    status: Status,
}

pub(crate) async fn resolve(settings: &Settings, arguments: Resolve, global: &Global) -> CommandResult {
    let Resolve { task_id, run, outcome, note } = arguments;
    let (Some(task_id), Some(outcome)) = (task_id, outcome) else {
        // Clap requires a run wherever there is no task with its outcome.
        return resolve_run(settings, &run.unwrap_or_default(), outcome, note, global).await;
    };
    let resolution = Resolution { outcome, note, operator: operator()? };
    let report = with_kernel(settings, async |kernel| {
        let id = ids::find_task_to_change(kernel.ledger(), &task_id).await?;
        Ok(kernel.resolve(id, resolution).await?)
    })
    .await?;
    let report_without_receipt = Report { receipt: None, ..report };
    print_json(&report_without_receipt.view(None))?;
    Ok(exit_code::SUCCESS)
}

async fn resolve_run(
    settings: &Settings,
    id_prefix: &str,
    outcome: Option<Applied>,
    note: Option<String>,
    global: &Global,
) -> CommandResult {
    let loaded = with_kernel(settings, async |kernel| {
        let id = ids::find_run_to_change(kernel.ledger(), id_prefix).await?;
        let (run, tasks) = kernel.unresolved_steps(id).await?;
        Ok((run, tasks, kernel.ledger().run_mode(id).await?))
    });
    let (run, tasks, mode) = loaded.await?;
    let describe = |task: &Task| {
        let attempt = task.step_attempt();
        let node = attempt.and_then(|attempt| run.nodes.get_index(attempt.node));
        let (node_id, index) = (node.map(|(id, _)| id.clone()), attempt.map(|attempt| attempt.lane));
        ListedStep { task_id: task.id, node_id, index, goal: task.goal().into(), status: task.status() }
    };

    let asks = outcome.is_none() && !global.json && prompt::is_interactive();
    let (mut resolved, mut unresolved) = (Vec::new(), Vec::new());
    for (number, task) in (1..).zip(&tasks) {
        let outcome =
            if asks { ask_outcome(settings, task, &describe(task), number, tasks.len()).await? } else { outcome };
        let Some(outcome) = outcome else {
            unresolved.push(describe(task));
            continue;
        };
        let resolution = Resolution { outcome, note: note.clone(), operator: operator()? };
        match with_kernel(settings, async |kernel| Ok(kernel.resolve(task.id, resolution).await?)).await {
            Ok(report) => resolved.push(describe(&report.task)),
            Err(Failure::Refused(Refusal::NotResolvable(status))) => {
                notice(&format!("Task {} was settled meanwhile, and is {status}.", short_id(task.id)));
            }
            Err(failure) => return Err(failure),
        }
    }

    let id = short_id(run.id);
    let next = match unresolved.len() {
        0 => format!("melra workflow run {id}{}", mode_flag(mode)),
        _ => format!("melra resolve --run {id} on a terminal, or with --outcome if all had the same one"),
    };
    let code = if unresolved.is_empty() { exit_code::SUCCESS } else { exit_code::NEEDS_APPROVAL };
    print_report_or_json(global, &RunOutput { workflow_id: run.id, resolved, unresolved, next }, |output| {
        format!("{} resolved, {} still unknown. Next: {}", output.resolved.len(), output.unresolved.len(), output.next)
    })?;
    Ok(code)
}

/// Shows what a step sent, and asks whether it took effect. Returns `None` if the person leaves that open.
async fn ask_outcome(
    settings: &Settings,
    task: &Task,
    step: &ListedStep,
    number: usize,
    count: usize,
) -> Result<Option<Applied>, Failure> {
    let plan: Option<Plan> = with_ledger(settings, async |ledger| Ok(ledger.plan(task.id).await?)).await?;
    let operation = serde_json::to_value(plan.ok_or(WorkflowError::NotFound)?.request.operation).unwrap_or_default();
    notice("");
    prompt::show_labelled("Task", &format!("{}, {number} of {count}", short_id(task.id)));
    if let (Some(node_id), Some(index)) = (&step.node_id, step.index) {
        prompt::show_labelled("Node", &format!("{node_id}, index {index}"));
    }
    prompt::show_labelled("Goal (unverified)", &step.goal);
    prompt::show_labelled_rows(field_rows(&operation));
    let error = task.notes.error.as_deref().unwrap_or_default();
    prompt::show_labelled("Outcome unknown", &format!("{error}, {}", relative_time(task.updated_at, now())));
    loop {
        let answer =
            prompt::read_line("Did it take effect? Answer applied or not-applied, or Enter to leave it: ").await?;
        match answer.filter(|answer| !answer.is_empty()).map(|answer| answer.parse()) {
            None => return Ok(None),
            Some(Ok(outcome)) => return Ok(Some(outcome)),
            Some(Err(_)) => notice("That is neither applied nor not-applied."),
        }
    }
}
