//! Says in one line what a task was asked to do, from its redacted record.

use std::borrow::Cow;

use super::{state::Task, stored_request::StoredOperation};
use crate::{
    operation::{Kind, terminal::TerminalAction},
    policy::commands::{CommandAnalysis, program_name},
};

impl Task {
    /// The whole command line, or the action and its target. The text is the agent's, and may hold any character.
    pub fn summary(&self) -> String {
        let described = self.stored_request().and_then(|request| self.describe(&request.operation));
        described.unwrap_or_else(|| format!("{} {}", self.capability, self.target))
    }

    /// The script, or the program and its arguments, with the folder that it runs in if that is not the workspace's root.
    pub fn command_line(&self) -> Option<String> {
        command_line(&self.stored_request()?.operation)
    }

    /// Whether the task runs or starts the program `name`, directly or in its script.
    pub fn runs_program(&self, name: &str) -> bool {
        let Some(StoredOperation { command, script, .. }) = self.stored_request().map(|request| request.operation)
        else {
            return false;
        };
        let parts = script.and_then(|script| CommandAnalysis::of_script(script).ok()).unwrap_or_default().parts;
        command.is_some_and(|command| program_name(command) == name)
            || parts.iter().any(|part| part.call.program.as_deref() == Some(name))
    }

    fn describe(&self, operation: &StoredOperation<'_>) -> Option<String> {
        let (_, action) = self.capability.split_once('.')?;
        let target = &self.target;
        Some(match self.kind()? {
            Kind::Terminal if self.runs_job() => format!("{} &", command_line(operation)?),
            Kind::Terminal => command_line(operation)?,
            Kind::Http => format!("{} {target}", operation.method?),
            Kind::File if operation.files.len() > 1 => {
                format!("patch {}", operation.files.iter().map(|file| file.path).collect::<Vec<_>>().join(", "))
            }
            Kind::File => match (operation.task_id, operation.destination) {
                (Some(undone), _) if target.ends_with(undone) => format!("{action} {undone:.8}"),
                (Some(undone), _) => format!("{action} {undone:.8} ({target})"),
                (None, Some(destination)) => format!("{action} {target} to {destination}"),
                (None, None) => format!("{action} {target}"),
            },
            _ => return None,
        })
    }

    /// Whether the task runs a program or a script to its end.
    pub fn runs_command(&self) -> bool {
        self.is_action(Kind::Terminal, TerminalAction::Run) || self.is_action(Kind::Terminal, TerminalAction::Shell)
    }

    /// Whether the task starts a background job.
    pub fn runs_job(&self) -> bool {
        self.is_action(Kind::Terminal, TerminalAction::Start)
    }
}

fn command_line(operation: &StoredOperation<'_>) -> Option<String> {
    let line = match operation.script {
        Some(script) => script.to_owned(),
        None => {
            let words = [operation.command?].into_iter().chain(operation.args.iter().copied());
            words.map(shell_word).collect::<Vec<_>>().join(" ")
        }
    };
    Some(match operation.cwd {
        Some(folder) if folder != "." => format!("cd {} && {line}", shell_word(folder)),
        _ => line,
    })
}

/// Quotes `text`, if need be, so that a shell would read it as one word.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-+@:=,%".contains(letter);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else if text.contains('\n') {
        format!("$'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n")).into()
    } else if text.contains('\'') && !text.contains(['"', '$', '`', '\\', '!']) {
        format!("\"{text}\"").into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}
