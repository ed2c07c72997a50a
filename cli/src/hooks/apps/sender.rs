//! Tells which app sent a payload.
//!
//! Cursor, VS Code and Copilot CLI also run the hooks in Claude Code's settings, VS Code runs Copilot's, and Codex and
//! Gemini can import Claude Code's. The answer must be in the sender's format, and a call that arrives through two hooks
//! must be seen as one.

use super::{fields::Fields, gemini};
use crate::hooks::app::HookApp;

pub(super) fn identify(installed_for: HookApp, payload: Fields) -> HookApp {
    if payload.has("cursor_version") {
        return HookApp::Cursor;
    }
    if !matches!(installed_for, HookApp::ClaudeCode | HookApp::Copilot | HookApp::VsCode) {
        // No other app reads the settings of the rest.
        return installed_for;
    }
    let Some(event_name) = payload.first_text(&["hook_event_name", "hookEventName"]) else {
        return if payload.has("sessionId") { HookApp::Copilot } else { installed_for };
    };
    if payload.has("turn_id") {
        HookApp::Codex
    } else if !payload.has("timestamp") {
        installed_for
    } else if gemini::own_event_type(event_name).is_some() {
        HookApp::Gemini
    } else if payload.has("permission_mode") {
        HookApp::Qwen
    } else if is_from_vscode(event_name, payload) {
        HookApp::VsCode
    } else {
        HookApp::Copilot
    }
}

/// Copilot CLI gives no id of a call, and names its transcript only when an agent stops.
fn is_from_vscode(event_name: &str, payload: Fields) -> bool {
    if payload.has("hookEventName") || payload.has("tool_use_id") {
        return true;
    }
    match event_name {
        "Stop" | "SubagentStop" => !payload.has("stop_reason"),
        _ => payload.has("transcript_path"),
    }
}
