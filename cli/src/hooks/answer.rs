//! Words the answer to a call, from the task that the kernel made of it.

use std::{env, path::Path};

use melra_adapters::resolve_links;
use melra_core::{
    display::escape_hidden,
    task::{Phase, Task, Warning},
};

use super::event::Answer;
use crate::{
    settings::mode_flag,
    terminal::report::{shell_quote, short_id},
};

const NO_WAY_AROUND: &str =
    "Do not look for a way around this; do without it, or tell the person what you need and why.";

/// `home` is MELRA's home, which the commands that the answer names must use too.
pub(super) fn answer_for(task: &Task, home: &Path) -> Answer {
    let in_home = home_assignment(home);
    let to_stop_asking = match task.explanation().and_then(|explanation| explanation.command_to_stop_asking()) {
        Some(command) if in_home.is_empty() => format!(" To stop asking: `{command}`."),
        Some(command) => format!(" To stop asking: `export {in_home}&& {command}`."),
        None => String::new(),
    };
    let why = reasons(task);
    match &task.phase {
        Phase::Running(_) if task.was_asked_in_app() => {
            Answer::Ask(escape_hidden(&format!("MELRA: {why}{to_stop_asking}")))
        }
        Phase::Running(_) => Answer::Pass,
        // The event has been delivered once more, after its call.
        _ if task.has_run() => Answer::Pass,
        Phase::Held { .. } => Answer::Deny(escape_hidden(&format!(
            "MELRA needs the person's approval for this call. {why} Stop and ask the person to run \
             `{in_home}melra approve {}{}` in a terminal of their own; you cannot run that. Once they have, make \
             exactly the same call again.{to_stop_asking}",
            short_id(task.id),
            mode_flag(task.mode),
        ))),
        _ => {
            let code = task.notes.error.as_ref().unwrap_or(&task.decision.reason);
            Answer::Deny(escape_hidden(&format!("MELRA denied this call ({code}). {why} {NO_WAY_AROUND}")))
        }
    }
}

/// The sentences that say why policy asks or denies.
fn reasons(task: &Task) -> String {
    let why = match (task.typed_warning(), task.explanation()) {
        (Some(Warning::SameEffectUnresolved(earlier)), _) => format!(
            "The outcome of the same call as task {:.8} is unknown, so this may repeat it; `melra resolve` settles \
             that task.",
            earlier
        ),
        (Some(Warning::NotUndoable(cause)), Some(explanation)) => format!("{} The cause is {cause}", explanation.why),
        (_, Some(explanation)) => explanation.why,
        (_, None) => "The policy does not allow it.".into(),
    };
    // A rule's own reason often has no full stop.
    if why.ends_with(['.', '!', '?', ')']) { why } else { why + "." }
}

/// What must stand before a `melra` command so that it uses `home`.
fn home_assignment(home: &Path) -> String {
    let is_default = env::home_dir().is_some_and(|user_home| resolve_links(&user_home.join(".melra")) == home);
    if is_default { String::new() } else { format!("MELRA_HOME={} ", shell_quote(home)) }
}
