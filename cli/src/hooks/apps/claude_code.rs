//! Claude Code.

use melra_core::{
    snapshot::summary::ChangeKind,
    task::app_call::{AppOutcome, AppReport},
};

use super::{
    Environment, WireError,
    fields::Fields,
    tool_shapes::{self, EditFields},
    wire::{Wire, failure_outcome, plain_report},
};
use crate::hooks::tool::Tool;

pub(super) const EDIT: EditFields =
    EditFields { path: "file_path", old: "old_string", new: "new_string", all: "replace_all" };

pub(super) struct ClaudeCode;

impl Wire for ClaudeCode {
    fn project_folder(&self, _payload: Fields, environment: Environment) -> Option<String> {
        environment("CLAUDE_PROJECT_DIR")
    }

    /// The app reports the end of a background task to the agent as a prompt.
    fn prompt<'a>(&self, payload: Fields<'a>) -> Option<&'a str> {
        payload.text("prompt").ok().filter(|text| !text.starts_with("<task-notification>"))
    }

    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "Bash" | "PowerShell" => tool_shapes::shell(input, None, input.is_true("run_in_background")),
            "Monitor" if input.has("ws") && !input.has("command") => tool_shapes::fetch(input.nested("ws")),
            "Monitor" => tool_shapes::shell(input, None, true),
            "Read" => tool_shapes::read(input, "file_path"),
            "LS" => tool_shapes::list(input, "path"),
            "Glob" => tool_shapes::glob(input, "path"),
            "Grep" => tool_shapes::search(input, "path", "glob"),
            "Write" => tool_shapes::write(input, "file_path", "content"),
            "Edit" => EDIT.edit(input),
            "MultiEdit" => EDIT.multi_edit(input),
            "NotebookEdit" => {
                Ok(tool_shapes::other_change(input, [input.name("notebook_path")?], ChangeKind::Modified))
            }
            "WebFetch" => tool_shapes::fetch(input),
            _ => Ok(tool_shapes::mcp_or_unknown(name, input)),
        }
    }

    /// On its own terminal the app shows the prompt in every mode. With `-p` it refuses the call and asks nobody. A program
    /// that embeds the app shows the prompts itself, and is trusted to do so only in the modes that have prompts.
    fn can_ask(&self, payload: Fields, environment: Environment) -> bool {
        let attended = environment("CLAUDE_CODE_SESSION_ATTENDED");
        let entry_point = environment("CLAUDE_CODE_ENTRYPOINT");
        let mode = payload.first_text(&["permission_mode"]).unwrap_or_default();
        let has_prompts = matches!(mode, "default" | "acceptEdits" | "plan");
        match (attended.as_deref(), entry_point.as_deref()) {
            (Some("0"), _) => false,
            (Some("1"), Some("cli")) => has_prompts || matches!(mode, "auto" | "dontAsk" | "bypassPermissions"),
            (None, Some(entry_point)) if entry_point.starts_with("sdk-") => false,
            _ => has_prompts,
        }
    }

    /// The app counts some other exit codes than 0 as success, such as 1 from `grep`, and does not give the number.
    fn report(&self, payload: Fields, _tool: &Tool) -> AppReport {
        let response = payload.nested("tool_response");
        let outcome = if response.is_true("interrupted") {
            AppOutcome::Interrupted
        } else if response.has("timedOutAfterMs") {
            // The app has moved the command to the background, where it is still running.
            AppOutcome::StillRunning
        } else {
            AppOutcome::Succeeded
        };
        let stderr = response.first_text(&["stderr"]).unwrap_or_default().to_owned();
        AppReport { stderr, ..plain_report(outcome, response.first_text(&["stdout"])) }
    }

    fn failure_report(&self, payload: Fields, tool: &Tool) -> AppReport {
        let error = payload.first_text(&["error"]).unwrap_or_default();
        let (first_line, rest) = error.split_once('\n').unwrap_or((error, ""));
        let exit_code = match tool {
            Tool::Shell { .. } => first_line.strip_prefix("Exit code ").and_then(|number| number.parse().ok()),
            _ => None,
        };
        let output = if exit_code.is_some() { rest } else { error };
        AppReport { exit_code, ..plain_report(failure_outcome(payload), Some(output)) }
    }
}
