//! Guesses from a name that a call is outward, where the table does not know what the call runs.

use super::{prelude::*, tasks::action_of_task_name};
use crate::policy::commands::call::{OutwardAction, ProgramCall};

/// The options with which a program usually only says what it would do.
const TRIAL_OPTIONS: &str = "-h -n --check --dry-run --dryrun --help";
/// The most operands that are taken for subcommands, as in `pod trunk push`.
const MAX_SUBCOMMANDS: usize = 2;

/// The action that the name of a script gives away, as `deploy.sh` does, or else the subcommand of an unknown tool.
pub(in super::super) fn guess_outward_action(
    call: &ProgramCall,
    command: &Word,
    is_unknown_tool: bool,
) -> Option<OutwardAction> {
    let operands = || call.operands.iter().map(|operand| operand.word.text.as_str());
    if call.flags.iter().map(String::as_str).chain(operands()).any(|word| list_contains(TRIAL_OPTIONS, word)) {
        return None;
    }
    let script = match &call.code_source {
        Some(source) => source.file.as_ref(),
        None => command.text.contains('/').then_some(command),
    };
    match script {
        Some(script) => action_of_task_name(script.known_file_name()?.split('.').next()?),
        None if is_unknown_tool => operands().take(MAX_SUBCOMMANDS).find_map(action_of_subcommand),
        None => None,
    }
}

fn action_of_subcommand(word: &str) -> Option<OutwardAction> {
    // A task may have a namespace, as in `hex.publish`.
    match word.rsplit(['.', ':']).next()? {
        "push" => Some(OutwardAction::Push),
        "publish" | "unpublish" | "upload" => Some(OutwardAction::Publish),
        "deploy" | "undeploy" => Some(OutwardAction::Deploy),
        _ => None,
    }
}
