//! The agent apps whose hooks MELRA understands.

/// An app that calls a hook before and after each of its tools.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum HookApp {
    #[value(alias = "claude")]
    ClaudeCode,
    Codex,
    #[value(name = "opencode")]
    OpenCode,
    Gemini,
    Copilot,
    Qwen,
    Cursor,
    #[value(name = "vscode")]
    VsCode,
}

impl HookApp {
    pub(crate) const ALL: [Self; 8] = [
        Self::ClaudeCode,
        Self::Codex,
        Self::OpenCode,
        Self::Gemini,
        Self::Copilot,
        Self::Qwen,
        Self::Cursor,
        Self::VsCode,
    ];

    /// The name that `melra hook` and `--client` take.
    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::OpenCode => "opencode",
            Self::Gemini => "gemini",
            Self::Copilot => "copilot",
            Self::Qwen => "qwen",
            Self::Cursor => "cursor",
            Self::VsCode => "vscode",
        }
    }

    pub(crate) fn from_id(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|app| app.id() == id)
    }

    /// Whether the event after a call gives the folder in which the call ended, and not the one in which it began.
    pub(crate) fn reports_folder_after_call(self) -> bool {
        self == Self::ClaudeCode
    }

    /// Whether no two calls have the same id. Other apps pass on whatever id any model gives.
    pub(crate) fn has_unique_call_ids(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Codex)
    }

    /// Whether the app leaves a slow command running, and reports it only if the model asks again.
    pub(crate) fn leaves_commands_running(self) -> bool {
        self == Self::Codex
    }

    /// The file in MELRA's home whose time of modification is when a hook of this app last fired.
    pub(crate) fn last_fired_file(self, home: &std::path::Path) -> std::path::PathBuf {
        home.join("hooks/fired").join(self.id())
    }
}
