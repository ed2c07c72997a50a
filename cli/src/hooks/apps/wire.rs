//! What the module of each app provides. The defaults are Claude Code's format, which most other apps follow.

use melra_core::task::app_call::{AppOutcome, AppReport};
use serde_json::{Value, json};

use super::{Environment, WireError, fields::Fields};
use crate::hooks::{event::EventKind, tool::Tool};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum EventType {
    SessionStart,
    Prompt,
    Before,
    After,
    /// The event that some apps send in place of `After` when a call has failed.
    Failure,
    Stop,
    SubagentStop,
    SessionEnd,
    Other,
}

impl EventType {
    /// Reads Claude Code's name of an event. Copilot and Cursor start the same names with a small letter.
    pub(super) fn from_common_name(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "sessionstart" => Self::SessionStart,
            "userpromptsubmit" => Self::Prompt,
            "pretooluse" => Self::Before,
            "posttooluse" => Self::After,
            "posttoolusefailure" => Self::Failure,
            "stop" => Self::Stop,
            "subagentstop" => Self::SubagentStop,
            "sessionend" => Self::SessionEnd,
            _ => Self::Other,
        }
    }
}

pub(super) trait Wire {
    fn event_type(&self, name: &str) -> EventType {
        EventType::from_common_name(name)
    }

    /// Returns the id of the conversation, which for a subagent is that of the main agent.
    fn session<'a>(&self, payload: Fields<'a>) -> Option<&'a str> {
        payload.first_text(&["session_id", "sessionId"])
    }

    /// Returns the folder in which the session began, if the app says.
    fn project_folder(&self, _payload: Fields, _environment: Environment) -> Option<String> {
        None
    }

    /// Returns the text of a prompt event, if the person wrote it.
    fn prompt<'a>(&self, payload: Fields<'a>) -> Option<&'a str> {
        payload.text("prompt").ok()
    }

    fn call_id<'a>(&self, payload: Fields<'a>) -> Option<&'a str> {
        payload.first_text(&["tool_use_id"])
    }

    /// Translates a call of the tool that the app knows as `name`.
    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError>;

    /// Translates the call that an event is about.
    fn called_tool(&self, payload: Fields) -> Result<Tool, WireError> {
        self.tool(payload.text("tool_name")?, payload.nested("tool_input"))
    }

    /// Whether asking is known to hold this call until a person agrees.
    fn can_ask(&self, _payload: Fields, _environment: Environment) -> bool {
        false
    }

    /// Reads the result in an [`EventType::After`] event.
    fn report(&self, payload: Fields, tool: &Tool) -> AppReport;

    /// Reads the result in an [`EventType::Failure`] event.
    fn failure_report(&self, payload: Fields, _tool: &Tool) -> AppReport {
        plain_report(failure_outcome(payload), payload.first_text(&["error"]))
    }

    /// The default is silence, because `allow` would lift the app's own prompt.
    fn encode_pass(&self, _event: &EventKind) -> Option<Value> {
        None
    }

    fn encode_ask(&self, question: &str) -> Value {
        permission_decision("ask", question)
    }

    fn encode_denial(&self, reason: &str) -> Value {
        permission_decision("deny", reason)
    }
}

/// Codex runs the call if this object has any other key.
fn permission_decision(decision: &str, reason: &str) -> Value {
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    }})
}

pub(super) fn failure_outcome(payload: Fields) -> AppOutcome {
    if payload.is_true("is_interrupt") { AppOutcome::Interrupted } else { AppOutcome::Failed }
}

/// Builds the report of a call that has no exit code.
pub(super) fn plain_report(outcome: AppOutcome, output: Option<&str>) -> AppReport {
    AppReport { outcome, exit_code: None, stdout: output.unwrap_or_default().to_owned(), stderr: String::new() }
}

/// Builds the report of a command, whose outcome is known only if its exit code is.
pub(super) fn command_report(exit_code: Option<i32>, output: Option<&str>) -> AppReport {
    let outcome = match exit_code {
        Some(0) => AppOutcome::Succeeded,
        Some(_) => AppOutcome::Failed,
        None => AppOutcome::NotGiven,
    };
    AppReport { exit_code, ..plain_report(outcome, output) }
}
