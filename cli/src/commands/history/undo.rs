//! `melra undo` shows what taking a selection back would restore, asks, and does it as one task.
//!
//! The store is closed while the person is asked, and opened again to execute or cancel the task.

use std::collections::BTreeSet;

use melra_actors::{Kernel, PlannedTask, Report};
use melra_adapters::{LogEntry, LogOptions, Selection, TaskSelector, WorkspaceHistory};
use melra_core::{
    operation::{FileOp, Operation, file::UndoSelection},
    request::Request,
    snapshot::summary::ChangeSummary,
    task::{Phase, Status, session::Session},
};

use super::{
    selection::{SELECTOR, SelectionArguments},
    undo_prompt, undo_report,
};
use crate::{
    args::Global,
    commands::{
        approval_request::{ApprovalRequest, Consent},
        run::{execute_until_signal, exit_code_of, print_outcome},
    },
    exit_code,
    failure::{CommandResult, Failure},
    ids,
    session::{history_of, with_kernel},
    settings::Settings,
    terminal::{notice, print, prompt, report::short_id, wants_report},
};

/// The longest budget that a task can have. Restoring a large workspace takes a while.
const BUDGET_MS: u64 = 900_000;

// The arguments of `melra undo`.
#[derive(Debug, Clone, clap::Args)]
#[command(mut_group(SELECTOR, |group| group.required(true)))]
pub(crate) struct UndoArguments {
    #[command(flatten)]
    selection: SelectionArguments,
    /// Undo without asking
    #[arg(long)]
    yes: bool,
    /// Leave the paths that somebody has changed since, and undo the rest
    #[arg(long)]
    skip_conflicts: bool,
    /// With --since, also take back what no task owns, such as your own edits and a background job's
    #[arg(long, requires = "since", conflicts_with_all = ["task_id", "session", "turn"])]
    everything: bool,
}

/// How far an undo got without a person.
enum UndoProgress {
    Done(Box<Report>),
    NeedsConsent(Box<ProposedUndo>),
}

/// An undo that has been planned and can run.
struct ProposedUndo {
    planned: PlannedTask,
    selection: UndoSelection,
    /// The selected tasks that changed something and have not been undone.
    live_tasks: Vec<LogEntry>,
}

pub(crate) async fn undo(settings: &Settings, arguments: UndoArguments, global: &Global) -> CommandResult {
    let progress = with_kernel(settings, async |kernel| {
        propose(&kernel.for_session(Session::of_operator()), settings, &arguments).await
    });
    let report = match progress.await? {
        UndoProgress::Done(report) => *report,
        UndoProgress::NeedsConsent(proposed) => {
            undo_prompt::show(&proposed.planned, &proposed.live_tasks, &arguments.selection, arguments.everything);
            if !prompt::is_interactive() {
                notice("Nothing was changed. Add --yes to undo this without being asked.");
                print_outcome(&proposed.planned.task.into(), &*settings.policy()?)?;
                return Ok(exit_code::NEEDS_APPROVAL);
            }
            if !prompt::confirm("Undo this?").await? {
                with_kernel(settings, async |kernel| Ok(kernel.cancel(proposed.planned.task.id).await?)).await?;
                notice("Nothing was changed.");
                return Ok(exit_code::FAILURE);
            }
            with_kernel(settings, async |kernel| {
                carry_out(kernel, &history_of(settings, kernel.ledger())?, *proposed).await
            })
            .await?
        }
    };

    if wants_report(global) {
        print(&undo_report::render(&report))?;
        return Ok(exit_code_of(&report.task));
    }
    print_outcome(&report, &*settings.policy()?)
}

/// Plans the undo, and carries it out if nobody need be asked.
async fn propose(kernel: &Kernel, settings: &Settings, arguments: &UndoArguments) -> Result<UndoProgress, Failure> {
    // A command that a crash cut off is recorded by whoever takes it over.
    kernel.adopt_abandoned_tasks().await?;
    let history = history_of(settings, kernel.ledger())?;
    let (mut resolved, mut selection) = select(kernel, &history, arguments).await?;
    // An app that was killed leaves its call open. If that changed nothing, the latest turn is an earlier one.
    while kernel.close_app_calls_among(&selection.task_ids).await? {
        (resolved, selection) = select(kernel, &history, arguments).await?;
    }
    let planned = kernel.plan(request_for(&selection, arguments.selection.task_id.is_some())).await?;
    let task = &planned.task;
    if task.phase == Phase::Blocked {
        return Ok(UndoProgress::Done(Box::new(kernel.ledger().report(planned.task).await?)));
    }
    // Nobody is asked about an undo that is already known to fail.
    if let Some(report) = kernel.fail_if_obstructed(task).await? {
        return Ok(UndoProgress::Done(Box::new(report)));
    }

    // A script that names one task, in a workspace whose policy allows the undo, has always had it run.
    let is_allowed = task.challenge().is_none();
    let runs_unasked = is_allowed
        && (task.obstacle().is_some() || (arguments.selection.task_id.is_some() && !prompt::is_interactive()));
    let mut proposed = ProposedUndo { planned, selection, live_tasks: Vec::new() };
    if !arguments.yes && !runs_unasked {
        proposed.live_tasks = live_tasks(&history, resolved, &proposed.selection).await?;
        // An undo that changes something is undoable itself, or else discards what a live task or a job made.
        let is_undoable = proposed.planned.plan.preview.as_ref().is_some_and(|preview| preview.undoable);
        if is_undoable || !proposed.live_tasks.is_empty() || arguments.everything {
            return Ok(UndoProgress::NeedsConsent(Box::new(proposed)));
        }
    }
    Ok(UndoProgress::Done(Box::new(carry_out(kernel, &history, proposed).await?)))
}

async fn live_tasks(
    history: &WorkspaceHistory,
    resolved: Selection,
    selection: &UndoSelection,
) -> Result<Vec<LogEntry>, Failure> {
    let options = LogOptions { with_reads: false, counts_lines: false, limit: usize::MAX };
    let mut entries = history.log(resolved, options).await?.entries;
    let selected: BTreeSet<_> = selection.task_ids.iter().collect();
    entries.retain(|entry| {
        selected.contains(&entry.task_id) && entry.undone_by.is_none() && entry.changes != ChangeSummary::default()
    });
    Ok(entries)
}

async fn select(
    kernel: &Kernel,
    history: &WorkspaceHistory,
    arguments: &UndoArguments,
) -> Result<(Selection, UndoSelection), Failure> {
    if let Some(prefix) = &arguments.selection.task_id {
        let task = kernel.status(ids::find_task_to_change(kernel.ledger(), prefix).await?).await?;
        if !task.belongs_to(kernel.policy()) {
            return Err(task.workspace_mismatch().into());
        }
    }
    let resolved = arguments.selection.resolve(kernel.ledger(), &kernel.policy().workspace).await?;
    let everything_since = match resolved.tasks {
        TaskSelector::Since(since) if arguments.everything => Some(since),
        _ => None,
    };
    let mut selection = history.select_for_undo(resolved.clone()).await?;
    selection.skip_conflicts = arguments.skip_conflicts;
    selection.everything_since = everything_since;
    Ok((resolved, selection))
}

fn request_for(selection: &UndoSelection, is_named: bool) -> Request {
    let mut request = match selection.only_task() {
        Some(task_id) if is_named && *selection == UndoSelection::of_tasks(vec![task_id]) => Request::new(
            format!("Undo task {task_id}"),
            Operation::File(FileOp::Undo { task_id, expected_sha256: None }),
        ),
        _ => Request::new(
            format!("Undo {}", selection.describe()),
            Operation::File(FileOp::UndoSelection(selection.clone())),
        ),
    };
    request.budget.max_duration_ms = BUDGET_MS;
    request
}

/// Approves the undo as the operator, if it needs that, and executes it.
async fn carry_out(kernel: &Kernel, history: &WorkspaceHistory, proposed: ProposedUndo) -> Result<Report, Failure> {
    let task = proposed.planned.task;
    let id = task.id;
    if task.challenge().is_some() {
        ApprovalRequest::load(kernel.ledger(), task).await?.approve(kernel, Consent::ThisTaskOnly).await?;
    }
    let interrupted = history.interrupted_undos(proposed.selection).await?;
    let report = execute_until_signal(kernel, id, None).await?;

    // What they set out to do is done now, which reconciliation sees.
    if report.task.status() == Status::VerifiedSuccess {
        for earlier in interrupted {
            if let Err(refusal) = kernel.execute(earlier, None).await {
                notice(&format!("melra: the interrupted undo {} is left as it is: {refusal}", short_id(earlier)));
            }
        }
    }
    Ok(report)
}
