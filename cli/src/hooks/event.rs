//! One event of an agent app, and MELRA's answer to it, in terms that are the same for every app.

use std::path::PathBuf;

use melra_core::task::app_call::AppReport;

use super::{app::HookApp, tool::Tool};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct HookEvent {
    /// The app that really sent the event. Some apps also run the hooks that are installed for another.
    pub app: HookApp,
    /// The app's id of the conversation.
    pub session: String,
    /// The app's id of the subagent that the event is about. The main agent has none.
    pub subagent: Option<String>,
    /// The folder that relative paths start from. It may follow the `cd` of the app's shell.
    pub folder: Option<PathBuf>,
    /// The folder in which the session began, if the app says.
    pub project_folder: Option<PathBuf>,
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum EventKind {
    SessionStart,
    /// The person has sent a prompt, to which the app may give an id.
    Prompt {
        text: String,
        id: Option<String>,
    },
    /// The app is about to make a call.
    Before {
        call: ToolCall,
        /// Whether [`Answer::Ask`] is known to stop this call until a person agrees.
        can_ask: bool,
    },
    /// A call is over.
    After {
        call: ToolCall,
        report: AppReport,
    },
    /// The agent, or a subagent, has finished its turn.
    Stop,
    SessionEnd,
    /// An event that MELRA has no use for.
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ToolCall {
    /// What pairs the events before and after the call. Without one, they are paired by `tool`.
    pub id: Option<String>,
    pub tool: Tool,
}

/// What MELRA says to an event. Only [`EventKind::Before`] gets anything but `Pass`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Answer {
    /// MELRA has no objection, so the app's own permission rules decide.
    Pass,
    /// The app must ask the person, who is shown this text.
    Ask(String),
    /// The call must not run, and the agent is given this text.
    Deny(String),
}
