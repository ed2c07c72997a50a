//! Sums a run's status up: as an exit code for scripts, and as a sentence with the next command for a person.

use melra_core::id::RunId;
use melra_workflows::{NodeStatus, Run, RunStatus};

use crate::{
    exit_code,
    failure::Failure,
    session::with_ledger,
    settings::{Settings, mode_flag},
    terminal::report::short_id,
};

/// A sentence names this many nodes.
const MAX_NAMED_NODES: usize = 10;

/// Lists the first few of some nodes' ids.
pub(super) fn list_names(ids: &[String]) -> String {
    match ids.split_at_checked(MAX_NAMED_NODES) {
        Some((named, rest)) if !rest.is_empty() => format!("{} and {} more", named.join(", "), rest.len()),
        _ => ids.join(", "),
    }
}

pub(super) fn exit_code_for(status: RunStatus) -> u8 {
    match status {
        RunStatus::AwaitingApproval => exit_code::NEEDS_APPROVAL,
        RunStatus::AwaitingInput => exit_code::NEEDS_INPUT,
        RunStatus::Failed | RunStatus::PartiallyComplete | RunStatus::Cancelled | RunStatus::RecoveryRequired => {
            exit_code::NOT_VERIFIED
        }
        _ => exit_code::SUCCESS,
    }
}

/// Returns the `--mode` flag, if any, that a suggested command needs in order to act on the run `id`.
pub(super) async fn load_mode_flag(settings: &Settings, id: RunId) -> Result<&'static str, Failure> {
    let mode = with_ledger(settings, async |ledger| Ok(ledger.run_mode(id).await?)).await?;
    Ok(mode_flag(mode.unwrap_or_default()))
}

/// Returns a sentence with the run's status, followed by the command that moves the run on, if there is one.
pub(super) fn describe_status(run: &Run, mode_flag: &str) -> String {
    let mut text = format!("The run is {}", run.status);
    if let Some(error) = &run.error {
        text += &format!(" ({error})");
    }
    text += ".";
    if let Some(advice) = next_action(run, mode_flag) {
        text += &format!(" Next: {advice}");
    }
    text
}

pub(super) fn next_action(run: &Run, mode_flag: &str) -> Option<String> {
    let id = short_id(run.id) + mode_flag;
    let first_node_in = |status| run.nodes.iter().find(|(_, state)| state.status == status).map(|(node_id, _)| node_id);
    match run.status {
        RunStatus::VerifiedComplete | RunStatus::Cancelled => None,
        RunStatus::PartiallyComplete => Some(format!("melra workflow retry {id}, to redo only what failed")),
        RunStatus::Paused | RunStatus::Suspended => Some(format!("melra workflow resume {id}")),
        RunStatus::RecoveryRequired if first_node_in(NodeStatus::RecoveryRequired).is_some() => Some(format!(
            "find out what happened and say so with `melra resolve --run {}`, then melra workflow run {id}",
            short_id(run.id)
        )),
        RunStatus::RecoveryRequired => Some(format!("finish the rollback by hand, then melra workflow cancel {id}")),
        // A failed run goes on only if a step of its rollback awaits approval.
        RunStatus::Failed if first_node_in(NodeStatus::AwaitingApproval).is_none() => None,
        RunStatus::AwaitingApproval => {
            Some(format!("melra workflow run {id} asks on a terminal; melra workflow approve {id} shows the whole run"))
        }
        RunStatus::AwaitingInput => {
            let node_id = first_node_in(NodeStatus::AwaitingInput)?;
            Some(format!("melra workflow run {id} --input {node_id}=<answer>"))
        }
        _ => Some(format!("melra workflow run {id}")),
    }
}
