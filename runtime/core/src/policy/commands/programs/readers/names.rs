//! Guesses from a name that a call is outward, where the table does not know what the call runs.

use super::{prelude::*, tasks::action_of_task_name};
use crate::policy::commands::call::{OutwardAction, ProgramCall};

/// The options with which a program usually only says what it would do.
const TRIAL_OPTIONS: &str = "-h -n --check --dry-run --dryrun --help";
/// The most operands that are taken for subcommands, as in `pod trunk push`.
const MAX_SUBCOMMANDS: usize = 3;
/// What follows one of these is a name or a path, and not a subcommand.
const NAMING_VERBS: &str =
    "add build check create fmt format g generate help init install lint new scaffold startapp test";
/// The tasks with which Rails, Ecto and Laravel empty or remove a database.
const DATABASE_DROPPING_TASKS: &str = "db:drop db:drop:all db:purge db:reset db:truncate_all db:wipe ecto.drop \
    ecto.reset migrate:fresh migrate:refresh migrate:reset";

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
    if call.runs_code && operands().any(|task| list_contains(DATABASE_DROPPING_TASKS, task)) {
        return Some(OutwardAction::ServiceChange);
    }
    let script = match &call.code_source {
        Some(source) => source.file.as_ref(),
        None => command.text.contains('/').then_some(command),
    };
    match script {
        Some(script) if script.text.ends_with("setup.py") => operands().find_map(action_of_subcommand),
        Some(script) if script.text.ends_with("manage.py") => {
            operands().any(|task| list_contains("flush reset_db", task)).then_some(OutwardAction::ServiceChange)
        }
        Some(script) if script.text.starts_with("/etc/init.d/") => {
            operands().any(|verb| verb != "status").then_some(OutwardAction::SystemChange)
        }
        Some(script) => {
            let name = script.known_file_name()?.split('.').next()?;
            action_of_task_name(name).or_else(|| action_of_last_word(name))
        }
        None if is_unknown_tool => action_of_subcommands(operands()),
        None => None,
    }
}

/// Guesses at a subcommand that another package adds to the program, as in `cargo workspaces publish`.
pub(in super::super) fn guess_added_subcommand(arguments: &Arguments<'_>, description: &mut Description) {
    if arguments.subcommands.is_empty() && !arguments.has(TRIAL_OPTIONS) {
        description.call.guessed.outward =
            action_of_subcommands(arguments.operand_words().map(|word| word.text.as_str()));
    }
}

/// The action of a task whose name ends in it, as `docs:deploy` does, unless the task only prepares or tests it.
pub(super) fn action_of_last_word(name: &str) -> Option<OutwardAction> {
    let mut words = name.rsplit([':', '-', '_']);
    let action = words.next().filter(|last| list_contains("deploy publish", last)).and_then(action_of_subcommand);
    let only_prepares = list_contains("build check lint pre prepare test validate verify", words.next()?);
    action.filter(|_| !only_prepares)
}

fn action_of_subcommands<'a>(operands: impl Iterator<Item = &'a str>) -> Option<OutwardAction> {
    operands.take(MAX_SUBCOMMANDS).take_while(|word| !list_contains(NAMING_VERBS, word)).find_map(action_of_subcommand)
}

fn action_of_subcommand(word: &str) -> Option<OutwardAction> {
    // A task may have a namespace, as in `hex.publish`.
    match word.rsplit(['.', ':']).next()? {
        "push" | "land" => Some(OutwardAction::Push),
        "publish" | "unpublish" | "upload" => Some(OutwardAction::Publish),
        "deploy" | "undeploy" => Some(OutwardAction::Deploy),
        "submit" => Some(OutwardAction::Send),
        _ => None,
    }
}
