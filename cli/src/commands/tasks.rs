//! `melra tasks` lists the tasks that changed last, with a hint for each that needs a person.

use melra_actors::{Ledger, now};
use melra_core::{
    task::{
        Status, Task,
        view::{Disclosure, TaskView},
    },
    time::Timestamp,
};
use serde::Serialize;

use crate::{
    args::Global,
    exit_code,
    failure::{CommandResult, Failure},
    session::with_ledger,
    settings::{Settings, mode_flag},
    terminal::{
        notice, print, print_json,
        report::{Cell, Row, heading_row, relative_time, render_table, short_id, shorten, table_fits_terminal},
        wants_report,
    },
};

// The column that describes a task shrinks to fit the terminal, within these limits.
const MIN_DESCRIPTION_CHARS: usize = 8;
const MAX_DESCRIPTION_CHARS: usize = 100;

// The arguments of `melra tasks`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Tasks {
    /// How many, from 1 to 500
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=500))]
    limit: u16,
    /// Only those in this status
    #[arg(long)]
    status: Option<Status>,
}

/// The command's JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output<'a> {
    tasks: Vec<TaskView<'a>>,
    /// An invalid policy is reported here, and does not keep the tasks from being listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_error: Option<String>,
}

pub(crate) async fn tasks(settings: &Settings, arguments: Tasks, global: &Global) -> CommandResult {
    let policy_error = settings.policy_or_error()?.err();
    let statuses = arguments.status.as_ref().map_or(Status::ALL, std::slice::from_ref);
    let tasks = with_ledger(settings, async |ledger| load_latest(ledger, statuses, arguments.limit.into()).await);
    let tasks = tasks.await?.unwrap_or_default();

    if !wants_report(global) {
        let tasks = tasks.iter().map(|task| task.view(Disclosure::Nothing)).collect();
        print_json(&Output { tasks, policy_error })?;
        return Ok(exit_code::SUCCESS);
    }

    if let Some(error) = policy_error {
        notice(&format!("melra: {error}"));
    }
    if !tasks.is_empty() {
        print(&render_report(&tasks))?;
    } else if let Some(status) = arguments.status {
        print(&format!("No task is {status}."))?;
    } else {
        print("No tasks yet. Connect an agent to `melra serve`, or try `melra run --help`.")?;
    }
    Ok(exit_code::SUCCESS)
}

async fn load_latest(ledger: &Ledger, statuses: &[Status], limit: usize) -> Result<Vec<Task>, Failure> {
    let mut tasks = Vec::new();
    for listed in ledger.latest(statuses, limit).await? {
        tasks.push(ledger.task(listed.id).await?);
    }
    // A task may have changed its status since the index was read.
    tasks.retain(|task| statuses.contains(&task.status()));
    Ok(tasks)
}

fn render_report(tasks: &[Task]) -> String {
    let now = now();
    let mut rows = wide_rows(tasks, now);
    let summaries: Vec<_> = tasks.iter().map(Task::summary).collect();
    let mut description_chars = MAX_DESCRIPTION_CHARS;
    while description_chars >= MIN_DESCRIPTION_CHARS && !table_fits_terminal(&rows) {
        rows = narrow_rows(tasks, &summaries, description_chars, now);
        description_chars -= 1;
    }

    let hints: Vec<_> = tasks.iter().filter_map(|task| hint_for(task, now)).collect();
    format!("{}\n\n{}", render_table(&rows), hints.join("\n")).trim_end().into()
}

fn wide_rows(tasks: &[Task], now: Timestamp) -> Vec<Row> {
    let mut rows = vec![heading_row(&["ID", "STATUS", "OPERATION", "TARGET", "EFFECT", "UPDATED"])];
    for task in tasks {
        rows.push(vec![
            Cell::plain(short_id(task.id)),
            Cell::status(task.status()),
            Cell::plain(&task.capability),
            Cell::plain(shorten(&task.command_line().unwrap_or_else(|| task.target.clone()), MAX_DESCRIPTION_CHARS)),
            Cell::plain(format!("{}/{}", task.decision.effect, task.decision.risk)),
            Cell::plain(relative_time(task.updated_at, now)),
        ]);
    }
    rows
}

/// Leaves more of the width to what each task was asked to do.
fn narrow_rows(tasks: &[Task], summaries: &[String], description_chars: usize, now: Timestamp) -> Vec<Row> {
    let mut rows = vec![heading_row(&["ID", "STATUS", "TASK", "UPDATED"])];
    for (task, summary) in tasks.iter().zip(summaries) {
        rows.push(vec![
            Cell::plain(short_id(task.id)),
            Cell::status(task.status()),
            Cell::plain(shorten(summary, description_chars)),
            Cell::plain(relative_time(task.updated_at, now)),
        ]);
    }
    rows
}

/// Returns what a person should do about `task`, if it needs anything.
fn hint_for(task: &Task, now: Timestamp) -> Option<String> {
    let id = short_id(task.id);
    let flag = mode_flag(task.mode);
    if task.is_overdue(now) {
        return Some(match task.step {
            Some(_) => format!("{id} waited too long; advancing its run asks again"),
            None => format!("{id} waited too long for approval; it must be planned again"),
        });
    }
    match task.status() {
        Status::AwaitingApproval if task.notes.approved_by.is_some() => {
            Some(format!("{id} is approved: melra execute {id}{flag}"))
        }
        Status::AwaitingApproval => Some(format!("{id} waits for you: melra approve {id}{flag}")),
        Status::RecoveryRequired => {
            Some(format!("{id} may or may not have happened: melra resolve {id} --outcome <applied|not-applied>"))
        }
        _ => None,
    }
}
