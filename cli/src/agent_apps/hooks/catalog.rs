//! Where each app keeps its hooks, which events it has, and how it spells a hook.

use std::path::PathBuf;

use crate::{agent_apps::folders::BaseFolders, hooks::app::HookApp};

/// How long an app is to wait for a hook. `melra hook` gives up well before, since most apps run the call on a timeout.
pub(super) const TIMEOUT_SECONDS: u64 = 120;

/// How one app's JSON file spells hooks. Each has a list for every event, under the key `hooks`.
pub(super) struct HookDialect {
    pub events: &'static [Event],
    /// Whether an event's list holds groups, each with a matcher and its own list of handlers.
    pub has_groups: bool,
    /// Whether the file needs `"version": 1`.
    pub has_version: bool,
    /// Whether a handler has `"type": "command"`.
    pub has_type: bool,
    /// Whether a handler has a name, which the app shows in place of the command.
    pub has_name: bool,
    /// Whether the payload lacks the event's name, so that the command must give it.
    pub needs_event_argument: bool,
    pub command_key: &'static str,
    pub timeout_key: &'static str,
    pub timeout_units_per_second: u64,
    pub fail_closed: Option<FailClosedSetting>,
}

/// A handler's setting that stops the call if the hook cannot start or times out.
#[derive(Clone, Copy)]
pub(super) enum FailClosedSetting {
    /// `"onFailure": "block"`
    OnFailure,
    /// `"failClosed": true`
    FailClosed,
}

/// An event for which MELRA registers a hook.
pub(super) struct Event {
    pub name: &'static str,
    pub timing: Timing,
    pub timeout_seconds: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timing {
    BeforeTool,
    AfterTool,
    /// The event is about a session or a turn, and not about a tool.
    Lifecycle,
}

const fn before(name: &'static str) -> Event {
    Event { name, timing: Timing::BeforeTool, timeout_seconds: TIMEOUT_SECONDS }
}

const fn after(name: &'static str) -> Event {
    Event { timing: Timing::AfterTool, ..before(name) }
}

const fn lifecycle(name: &'static str) -> Event {
    Event { timing: Timing::Lifecycle, ..before(name) }
}

/// What most apps have in common.
const GROUPED: HookDialect = HookDialect {
    events: &[],
    has_groups: true,
    has_version: false,
    has_type: true,
    has_name: false,
    needs_event_argument: false,
    command_key: "command",
    timeout_key: "timeout",
    timeout_units_per_second: 1,
    fail_closed: None,
};

const CLAUDE_CODE: HookDialect = HookDialect {
    events: &[
        before("PreToolUse"),
        after("PostToolUse"),
        after("PostToolUseFailure"),
        lifecycle("UserPromptSubmit"),
        lifecycle("Stop"),
        lifecycle("SubagentStop"),
        lifecycle("SessionStart"),
        Event { timeout_seconds: 60, ..lifecycle("SessionEnd") },
    ],
    fail_closed: Some(FailClosedSetting::OnFailure),
    ..GROUPED
};

const CODEX: HookDialect = HookDialect {
    events: &[
        before("PreToolUse"),
        after("PostToolUse"),
        lifecycle("UserPromptSubmit"),
        lifecycle("Stop"),
        lifecycle("SubagentStop"),
        lifecycle("SessionStart"),
        Event { timeout_seconds: 3, ..lifecycle("SessionEnd") },
    ],
    ..GROUPED
};

const GEMINI: HookDialect = HookDialect {
    events: &[
        before("BeforeTool"),
        after("AfterTool"),
        lifecycle("BeforeAgent"),
        lifecycle("AfterAgent"),
        lifecycle("SessionStart"),
        lifecycle("SessionEnd"),
    ],
    has_name: true,
    timeout_units_per_second: 1000,
    ..GROUPED
};

/// Qwen takes a timeout from 1,000 up as milliseconds. Its older releases take every timeout so.
const QWEN: HookDialect = HookDialect {
    events: &[
        before("PreToolUse"),
        after("PostToolUse"),
        after("PostToolUseFailure"),
        lifecycle("UserPromptSubmit"),
        lifecycle("Stop"),
        lifecycle("SubagentStop"),
        lifecycle("SessionStart"),
        lifecycle("SessionEnd"),
    ],
    ..GEMINI
};

const COPILOT: HookDialect = HookDialect {
    events: &[
        before("preToolUse"),
        after("postToolUse"),
        after("postToolUseFailure"),
        lifecycle("userPromptSubmitted"),
        lifecycle("agentStop"),
        lifecycle("subagentStop"),
        lifecycle("sessionStart"),
        lifecycle("sessionEnd"),
    ],
    has_groups: false,
    has_version: true,
    needs_event_argument: true,
    command_key: "bash",
    timeout_key: "timeoutSec",
    ..GROUPED
};

const CURSOR: HookDialect = HookDialect {
    events: &[
        before("preToolUse"),
        after("postToolUse"),
        after("postToolUseFailure"),
        lifecycle("beforeSubmitPrompt"),
        lifecycle("stop"),
        lifecycle("subagentStop"),
        lifecycle("sessionStart"),
        lifecycle("sessionEnd"),
    ],
    has_groups: false,
    has_version: true,
    has_type: false,
    fail_closed: Some(FailClosedSetting::FailClosed),
    ..GROUPED
};

const VS_CODE: HookDialect = HookDialect {
    events: &[
        before("PreToolUse"),
        after("PostToolUse"),
        lifecycle("UserPromptSubmit"),
        lifecycle("Stop"),
        lifecycle("SubagentStop"),
        lifecycle("SessionStart"),
    ],
    has_groups: false,
    ..GROUPED
};

/// Returns `None` for OpenCode, which takes a plugin.
pub(super) fn dialect_of(app: HookApp) -> Option<&'static HookDialect> {
    match app {
        HookApp::ClaudeCode => Some(&CLAUDE_CODE),
        HookApp::Codex => Some(&CODEX),
        HookApp::OpenCode => None,
        HookApp::Gemini => Some(&GEMINI),
        HookApp::Copilot => Some(&COPILOT),
        HookApp::Qwen => Some(&QWEN),
        HookApp::Cursor => Some(&CURSOR),
        HookApp::VsCode => Some(&VS_CODE),
    }
}

pub(super) fn locate_file(app: HookApp, folders: &BaseFolders) -> PathBuf {
    match app {
        HookApp::ClaudeCode => folders.variable_or("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"),
        HookApp::Codex => folders.variable_or("CODEX_HOME", ".codex").join("hooks.json"),
        HookApp::OpenCode => folders.xdg_config().join("opencode/plugins/melra.js"),
        HookApp::Gemini => folders.variable_or("GEMINI_CLI_HOME", "").join(".gemini/settings.json"),
        HookApp::Copilot => folders.variable_or("COPILOT_HOME", ".copilot").join("hooks/melra.json"),
        HookApp::Qwen => folders.variable_or("QWEN_HOME", ".qwen").join("settings.json"),
        HookApp::Cursor => folders.user_home.join(".cursor/hooks.json"),
        HookApp::VsCode => folders.user_home.join(".copilot/hooks/melra-vscode.json"),
    }
}

pub(super) fn activation_advice(app: HookApp) -> &'static str {
    match app {
        HookApp::ClaudeCode => {
            "Claude Code runs hooks once you trust the folder, and not with --bare or --safe-mode. /hooks lists them."
        }
        HookApp::Codex => {
            "Codex skips a new or changed hook until you have reviewed it, and `codex exec` does so silently. Start \
             `codex`, open /hooks and trust each of MELRA's."
        }
        HookApp::OpenCode => {
            "Restart OpenCode to load the plugin; --pure leaves it out. OpenCode 2 is not supported, as it does not \
             run this kind of plugin."
        }
        HookApp::Gemini => "Restart Gemini CLI in a folder that you trust. /hooks lists the hooks.",
        HookApp::Copilot => "Restart Copilot CLI to load the hooks.",
        HookApp::Qwen => "Restart Qwen Code to load the hooks. /hooks lists them.",
        HookApp::Cursor => "Cursor reloads its hooks by itself; restart it if they do not fire.",
        HookApp::VsCode => {
            "Reload VS Code's window. Its agent hooks are a preview, which your organisation may have turned off."
        }
    }
}
