//! `melra undo` shows what taking a selection back would restore, asks, and does it as one task.
//!
//! The store is closed while the person is asked, and opened again to execute or cancel the task.

use melra_actors::{Kernel, PlannedTask, Report};
use melra_adapters::TaskSelector;
use melra_core::{
    operation::{FileOp, Operation, file::UndoSelection},
    request::Request,
    task::{Phase, Status, Task, session::Session},
};

use super::{
    selection::{SELECTOR, SelectionArguments},
    undo_report,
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
const MAX_TASKS_SHOWN: usize = 20;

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
enum Progress {
    Done(Box<Report>),
    NeedsConsent(Box<ProposedUndo>),
}

/// An undo that has been planned and can run.
struct ProposedUndo {
    planned: PlannedTask,
    selection: UndoSelection,
    /// The latest of the selected tasks.
    shown_tasks: Vec<Task>,
}

pub(crate) async fn undo(settings: &Settings, arguments: UndoArguments, global: &Global) -> CommandResult {
    let progress = with_kernel(settings, async |kernel| {
        propose(&kernel.for_session(Session::of_operator()), settings, &arguments).await
    });
    let report = match progress.await? {
        Progress::Done(report) => *report,
        Progress::NeedsConsent(proposed) => {
            show(&proposed);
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
            with_kernel(settings, async |kernel| carry_out(kernel, settings, *proposed).await).await?
        }
    };

    if wants_report(global) {
        print(&undo_report::render(&report))?;
        return Ok(exit_code_of(&report.task));
    }
    print_outcome(&report, &*settings.policy()?)
}

/// Plans the undo, and carries it out if nobody need be asked.
async fn propose(kernel: &Kernel, settings: &Settings, arguments: &UndoArguments) -> Result<Progress, Failure> {
    // A command that a crash cut off is recorded by whoever takes it over.
    kernel.adopt_abandoned_tasks().await?;
    let selection = select(kernel, settings, arguments).await?;
    let planned = kernel.plan(request_for(&selection)).await?;
    let task = &planned.task;
    if task.phase == Phase::Blocked {
        return Ok(Progress::Done(Box::new(kernel.ledger().report(planned.task).await?)));
    }
    // Nobody is asked about an undo that is already known to fail.
    if let Some(report) = kernel.fail_if_obstructed(task).await? {
        return Ok(Progress::Done(Box::new(report)));
    }

    // A script that names one task, in a workspace whose policy allows the undo, has always had it run.
    let is_allowed = task.challenge().is_none();
    let runs_unasked = is_allowed
        && (task.obstacle().is_some() || (arguments.selection.task_id.is_some() && !prompt::is_interactive()));
    let mut proposed = ProposedUndo { planned, selection, shown_tasks: Vec::new() };
    if arguments.yes || runs_unasked {
        return Ok(Progress::Done(Box::new(carry_out(kernel, settings, proposed).await?)));
    }
    let ids = &proposed.selection.task_ids;
    for id in &ids[ids.len().saturating_sub(MAX_TASKS_SHOWN)..] {
        proposed.shown_tasks.push(kernel.task(*id).await?);
    }
    Ok(Progress::NeedsConsent(Box::new(proposed)))
}

async fn select(kernel: &Kernel, settings: &Settings, arguments: &UndoArguments) -> Result<UndoSelection, Failure> {
    if let Some(prefix) = &arguments.selection.task_id {
        let task = kernel.status(ids::find_task_to_change(kernel.ledger(), prefix).await?).await?;
        if !task.belongs_to(kernel.policy()) {
            return Err(task.workspace_mismatch().into());
        }
    }
    let selection = arguments.selection.resolve(kernel.ledger(), &kernel.policy().workspace).await?;
    let everything_since = match selection.tasks {
        TaskSelector::Since(since) if arguments.everything => Some(since),
        _ => None,
    };
    let mut selection = history_of(settings, kernel.ledger())?.select_for_undo(selection).await?;
    selection.skip_conflicts = arguments.skip_conflicts;
    selection.everything_since = everything_since;
    Ok(selection)
}

fn request_for(selection: &UndoSelection) -> Request {
    let mut request = match selection.only_task() {
        Some(task_id) if *selection == UndoSelection::of_tasks(vec![task_id]) => Request::new(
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

fn show(proposed: &ProposedUndo) {
    let earlier = proposed.selection.task_ids.len() - proposed.shown_tasks.len();
    if earlier > 0 {
        prompt::show_labelled("Takes back", &format!("{earlier} earlier tasks, and"));
    }
    for (index, task) in proposed.shown_tasks.iter().enumerate() {
        let label = if index == 0 && earlier == 0 { "Takes back" } else { "" };
        prompt::show_labelled(label, &format!("{} {}", short_id(task.id), task.summary()));
    }
    if proposed.selection.everything_since.is_some() {
        prompt::show_labelled("Takes back", "every other change of that time, your own included");
    }
    if let Some(warning) = &proposed.planned.task.notes.warning {
        prompt::show_labelled("WARNING", warning);
    }
    if let Some(preview) = &proposed.planned.plan.preview {
        notice("");
        prompt::show_diff_lines(&preview.diff);
    }
}

/// Approves the undo as the operator, if it needs that, and executes it.
async fn carry_out(kernel: &Kernel, settings: &Settings, proposed: ProposedUndo) -> Result<Report, Failure> {
    let task = proposed.planned.task;
    let id = task.id;
    if task.challenge().is_some() {
        ApprovalRequest::load(kernel.ledger(), task).await?.approve(kernel, Consent::ThisTaskOnly).await?;
    }
    let interrupted = history_of(settings, kernel.ledger())?.interrupted_undos(proposed.selection).await?;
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
