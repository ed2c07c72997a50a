//! `melra watch` prints a line whenever a task or a workflow run changes its status.
//!
//! It polls, and opens the store only for the moment of each poll, so a suspended watcher holds up no other process.

use std::{collections::HashMap, time::Duration};

use melra_actors::{Ledger, ListedRun, ListedTask, now};
use melra_core::{
    id::{RunId, TaskId},
    operation::{Effect, Risk},
    task::{Status, Task},
    time::Timestamp,
};
use melra_workflows::RunStatus;
use serde::Serialize;

use crate::{
    args::Global,
    exit_code,
    failure::{CommandResult, Failure},
    session::with_ledger,
    settings::Settings,
    signals,
    terminal::{
        escape_hidden, notice, print_unless_pipe_closed,
        report::{Style, local_time, short_id, shorten},
        wants_report,
    },
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A change gets its timestamp before it is committed, so each poll also covers this much time before the previous one.
const POLL_OVERLAP_MS: i64 = 15_000;
const MAX_SUMMARY_CHARS: usize = 200;
const TIME_FORMAT: &str = "%H:%M:%S";

/// A change of status, which is one line of the output. `previous` is absent for a task or run that is new.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StatusChange {
    Task {
        at: Timestamp,
        id: TaskId,
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        previous: Option<Status>,
        operation: String,
        target: String,
        /// A command's arguments and folder are in this.
        summary: String,
        effect: Effect,
        risk: Risk,
    },
    Workflow {
        at: Timestamp,
        id: RunId,
        status: RunStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        previous: Option<RunStatus>,
    },
}

/// Finds changes by comparing the store's indexes with the statuses that the last poll saw.
#[derive(Default)]
struct ChangeDetector {
    /// Every task that can still change, and those that ended recently.
    tasks: HashMap<TaskId, ListedTask>,
    runs: HashMap<RunId, RunStatus>,
    last_poll: Option<Timestamp>,
}

/// A task whose status differs from the one that the last poll saw.
struct ChangedTask {
    listed: ListedTask,
    previous: Option<Status>,
}

pub(crate) async fn watch(settings: &Settings, global: &Global) -> CommandResult {
    let mut detector = ChangeDetector::default();
    // The first poll only sets the baseline. If there is no store yet, everything from this moment on is a change.
    with_ledger(settings, async |ledger| detector.poll(ledger).await).await?;
    detector.last_poll.get_or_insert_with(now);
    // Until here a signal ends the process, because the first poll may have to wait for an upgrade of the store.
    let mut termination = std::pin::pin!(signals::listen_for_termination()?);
    notice(&format!("Watching {} for changes. Ctrl-C stops.", settings.home.display()));

    loop {
        tokio::select! {
            code = &mut termination => return Ok(code),
            () = tokio::time::sleep(POLL_INTERVAL) => {}
        }
        let changes = with_ledger(settings, async |ledger| detector.poll(ledger).await).await?;
        for change in changes.unwrap_or_default() {
            let line = if wants_report(global) {
                render_change(&change)
            } else {
                escape_hidden(&serde_json::to_string(&change).unwrap_or_default())
            };
            if !print_unless_pipe_closed(&line)? {
                return Ok(exit_code::SUCCESS);
            }
        }
    }
}

impl ChangeDetector {
    /// Returns the changes since the last poll. The result of the first poll is to be ignored.
    async fn poll(&mut self, ledger: &Ledger) -> Result<Vec<StatusChange>, Failure> {
        let is_first_poll = self.last_poll.is_none();
        let runs_since = Timestamp(self.last_poll.map_or(0, |last_poll| last_poll.0 - POLL_OVERLAP_MS));
        let runs = ledger.runs_changed_since(runs_since).await?;
        let changed_tasks = self.poll_tasks(ledger).await?;

        let mut changes = Vec::new();
        if !is_first_poll {
            for changed_task in changed_tasks {
                changes.push(describe_task_change(ledger, changed_task).await?);
            }
        }
        for ListedRun { id, status, updated_at } in runs {
            let previous = self.runs.insert(id, status);
            if previous != Some(status) {
                changes.push(StatusChange::Workflow { at: updated_at, id, status, previous });
            }
        }
        Ok(changes)
    }

    /// Returns the tasks whose status has changed since the last poll, oldest first.
    async fn poll_tasks(&mut self, ledger: &Ledger) -> Result<Vec<ChangedTask>, Failure> {
        let poll_start = now();
        let window_start = Timestamp(self.last_poll.unwrap_or(poll_start).0 - POLL_OVERLAP_MS);
        let mut updated_tasks = Vec::new();
        for &status in Status::ALL {
            // The first poll learns every unfinished task, however old, so that its next change has a previous status.
            let since = if self.last_poll.is_none() && !status.is_final() { Timestamp(0) } else { window_start };
            updated_tasks.extend(ledger.changed_since(status, since).await?);
        }
        updated_tasks.sort_unstable();
        self.last_poll = Some(poll_start);
        self.tasks.retain(|_, listed| !listed.status.is_final() || listed.updated_at >= window_start);

        let mut changed_tasks = Vec::new();
        for listed in updated_tasks {
            let previous = self.tasks.insert(listed.id, listed).map(|seen| seen.status);
            if previous != Some(listed.status) {
                changed_tasks.push(ChangedTask { listed, previous });
            }
        }
        Ok(changed_tasks)
    }
}

async fn describe_task_change(ledger: &Ledger, changed_task: ChangedTask) -> Result<StatusChange, Failure> {
    let ListedTask { updated_at, id, status } = changed_task.listed;
    let task = ledger.task(id).await?;
    let summary = task.summary();
    let Task { capability, target, decision, .. } = task;
    Ok(StatusChange::Task {
        at: updated_at,
        id,
        status,
        previous: changed_task.previous,
        operation: capability,
        target,
        summary,
        effect: decision.effect,
        risk: decision.risk,
    })
}

fn render_change(change: &StatusChange) -> String {
    let line = match change {
        StatusChange::Task { at, id, status, summary, .. } => {
            let status = Style::from(*status).paint(&format!("{:17}", status.name()));
            let subject = escape_hidden(&shorten(summary, MAX_SUMMARY_CHARS));
            format!("{}  task      {}  {status}  {subject}", local_time(*at, TIME_FORMAT), short_id(id))
        }
        StatusChange::Workflow { at, id, status, .. } => {
            let status = Style::from(*status).paint(&format!("{:17}", status.name()));
            format!("{}  workflow  {}  {status}", local_time(*at, TIME_FORMAT), short_id(id))
        }
    };
    line.trim_end().into()
}
