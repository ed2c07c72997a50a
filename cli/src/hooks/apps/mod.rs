//! Translates between each app's hook protocol and [`HookEvent`] and [`Answer`]. Nothing here decides about a call.
//!
//! This runs in a new process for every hook, so it compiles no regular expression and opens no file.
//!
//! | Module | Job |
//! |---|---|
//! | [`wire`] | What an app's module provides. The defaults are Claude Code's format, which most apps follow |
//! | [`sender`] | Tells which app sent a payload |
//! | [`fields`] | Reads a payload's JSON, with errors that quote none of it |
//! | [`tool_shapes`] | The kinds of tool that apps share under different names |
//! | [`patch`] | Finds the files that a patch names |
//! | The others | One app each |

mod claude_code;
mod codex;
mod copilot;
mod cursor;
mod error;
mod fields;
mod gemini;
mod opencode;
mod patch;
mod qwen;
mod sender;
#[cfg(test)]
mod tests;
mod tool_shapes;
mod vscode;
mod wire;

use std::{env, path::PathBuf};

pub(crate) use error::WireError;
use fields::Fields;
use wire::{EventType, Wire};

use super::{
    app::HookApp,
    event::{Answer, EventKind, HookEvent, ToolCall},
    tool::Tool,
};

/// Reads the payload of a hook that is installed for one app, which another app may have sent.
///
/// `event_name` is used only if the payload has none.
pub(crate) fn read_event(
    installed_for: HookApp,
    event_name: Option<&str>,
    input: &[u8],
) -> Result<HookEvent, WireError> {
    read_event_in_environment(installed_for, event_name, input, &|name| env::var(name).ok())
}

/// Returns what to print on stdout, with exit code 0, in the format of the app that sent `event`.
pub(crate) fn encode_answer(event: &HookEvent, answer: &Answer) -> Option<String> {
    let wire = wire_of(event.app);
    let encoded = match (answer, &event.kind) {
        (Answer::Pass, kind) => wire.encode_pass(kind)?,
        (Answer::Ask(question), EventKind::Before { can_ask: true, .. }) => wire.encode_ask(question),
        // An app that cannot ask would run the call.
        (Answer::Ask(reason) | Answer::Deny(reason), _) => wire.encode_denial(reason),
    };
    Some(encoded.to_string())
}

/// Translates a call that is not part of an event. `input` is the JSON that a hook would get as `tool_input`.
pub(crate) fn read_tool(app: HookApp, name: &str, input: &str) -> Result<Tool, WireError> {
    let input = fields::parse_object(input.as_bytes()).unwrap_or_default();
    wire_of(app).tool(name, Fields::new(&input))
}

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

fn read_event_in_environment(
    installed_for: HookApp,
    event_name: Option<&str>,
    input: &[u8],
    environment: Environment,
) -> Result<HookEvent, WireError> {
    let object = fields::parse_object(input)?;
    let payload = Fields::new(&object);
    let app = sender::identify(installed_for, payload);
    let wire = wire_of(app);
    let event_name = payload.first_text(&["hook_event_name", "hookEventName"]).or(event_name);
    let event_type = wire.event_type(event_name.ok_or(WireError::NoEventName)?);
    let session = wire.session(payload);
    let subagent = payload.first_text(&["agent_id", "agentId"]);
    let kind = match (event_type, session) {
        (EventType::Before, None) => return Err(WireError::NoSession),
        // An error would block a prompt or keep the agent from stopping, and there is no call to hold back.
        (_, None) => EventKind::Other,
        // A subagent's prompt is written by the main agent.
        (EventType::Prompt, _) if subagent.is_some() => EventKind::Other,
        // This would be taken for the stop of the main agent, whose calls may still be running.
        (EventType::SubagentStop, _) if subagent.is_none() => EventKind::Other,
        _ => read_kind(wire, event_type, payload, environment)?,
    };
    Ok(HookEvent {
        app,
        session: session.unwrap_or_default().to_owned(),
        subagent: subagent.map(str::to_owned),
        folder: payload.first_text(&["cwd"]).map(PathBuf::from),
        project_folder: wire.project_folder(payload, environment).map(PathBuf::from).filter(|path| path.is_absolute()),
        kind,
    })
}

fn read_kind(
    wire: &dyn Wire,
    event_type: EventType,
    payload: Fields,
    environment: Environment,
) -> Result<EventKind, WireError> {
    let id = wire.call_id(payload).map(str::to_owned);
    Ok(match event_type {
        EventType::SessionStart => EventKind::SessionStart,
        EventType::Prompt => {
            let id = payload.first_text(&["prompt_id", "turn_id", "generation_id"]).map(str::to_owned);
            wire.prompt(payload).map_or(EventKind::Other, |text| EventKind::Prompt { text: text.to_owned(), id })
        }
        EventType::Before => {
            let call = ToolCall { id, tool: wire.called_tool(payload)? };
            EventKind::Before { call, can_ask: wire.can_ask(payload, environment) }
        }
        EventType::After | EventType::Failure => {
            // The call is over, so refusing the event would protect nothing.
            let tool = wire.called_tool(payload).unwrap_or(Tool::Unknown);
            let report = match event_type {
                EventType::Failure => wire.failure_report(payload, &tool),
                _ => wire.report(payload, &tool),
            };
            EventKind::After { call: ToolCall { id, tool }, report }
        }
        EventType::Stop | EventType::SubagentStop => EventKind::Stop,
        EventType::SessionEnd => EventKind::SessionEnd,
        EventType::Other => EventKind::Other,
    })
}

fn wire_of(app: HookApp) -> &'static dyn Wire {
    match app {
        HookApp::ClaudeCode => &claude_code::ClaudeCode,
        HookApp::Codex => &codex::Codex,
        HookApp::OpenCode => &opencode::OpenCode,
        HookApp::Gemini => &gemini::Gemini,
        HookApp::Copilot => &copilot::Copilot,
        HookApp::Qwen => &qwen::Qwen,
        HookApp::Cursor => &cursor::Cursor,
        HookApp::VsCode => &vscode::VsCode,
    }
}
