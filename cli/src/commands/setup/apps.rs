//! The agent apps: where each keeps its MCP servers, and how to tell that it is installed.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

use super::{
    edit::Format,
    entry::{Shape, Timeout},
    error::SetupError,
};
use crate::settings::path_variable;

#[derive(Debug, Clone, Copy)]
pub(crate) struct App {
    /// What `--client` takes.
    pub id: &'static str,
    pub name: &'static str,
    file: Option<Locate>,
    pub format: Format,
    /// The keys above `melra`.
    pub parents: &'static [&'static str],
    pub shape: Shape,
    /// The entry's key for how long the app waits for a tool, if it has one.
    pub timeout: Option<Timeout>,
    program: Option<&'static str>,
    bundle: Option<&'static str>,
    /// What to do besides restarting it.
    hint: Option<&'static str>,
}

type Locate = fn(&Places) -> PathBuf;

/// The folders that apps' files are found from.
pub(crate) struct Places {
    user: PathBuf,
    workspace: PathBuf,
}

pub(super) const CLAUDE_CODE: &str = "claude-code";

pub(super) const GENERIC: App = App {
    id: "generic",
    name: "Any other app",
    file: None,
    format: Format::Json,
    parents: &["mcpServers"],
    shape: Shape::Standard,
    timeout: None,
    program: None,
    bundle: None,
    hint: None,
};

const CODEX_APPROVALS: &str = "`codex mcp get melra` shows the entry. Codex itself asks before each of MELRA's calls \
    that may change something, and `codex exec` refuses them. To leave approval to MELRA, add \
    `default_tools_approval_mode = \"approve\"` under [mcp_servers.melra].";

const COPILOT_REPLIES: &str = "Copilot gives its model only the start of a reply over about 20 KB: start it with \
    COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES=40000, or change MELRA_MAX_REPLY_CHARS to 20000 in the entry.";

const QWEN_REPLIES: &str = "Qwen gives its model only the start of a reply over 28,000 characters: change \
    MELRA_MAX_REPLY_CHARS to 25000 in the entry.";

const GEMINI_TRUST: &str = "Gemini starts MCP servers only in a trusted folder: trust the workspace when it asks, or \
    with /permissions. Without a terminal, set GEMINI_CLI_TRUST_WORKSPACE=true.";

/// In the wizard's order.
pub(crate) static APPS: &[App] = &[
    app(CLAUDE_CODE, "Claude Code", |at| at.workspace.join(".mcp.json")).timeout_ms("timeout").program("claude"),
    app("claude-desktop", "Claude Desktop", |at| at.support().join("Claude/claude_desktop_config.json"))
        .bundle("Claude.app"),
    app("cursor", "Cursor", |at| at.user.join(".cursor/mcp.json")).program("cursor").bundle("Cursor.app"),
    app("windsurf", "Windsurf", |at| at.user.join(".codeium/windsurf/mcp_config.json"))
        .program("windsurf")
        .bundle("Windsurf.app"),
    app("gemini", "Gemini CLI", |at| at.moved("GEMINI_CLI_HOME", "").join(".gemini/settings.json"))
        .timeout_ms("timeout")
        .program("gemini")
        .hint(GEMINI_TRUST),
    app("kiro", "Kiro", |at| at.user.join(".kiro/settings/mcp.json"))
        .timeout_ms("timeout")
        .program("kiro")
        .bundle("Kiro.app"),
    app("cline", "Cline", Places::cline).timeout_s("timeout"),
    app("vscode", "VS Code", |at| at.workspace.join(".vscode/mcp.json"))
        .entry(Format::Json, &["servers"], Shape::Typed)
        .program("code")
        .bundle("Visual Studio Code.app"),
    app("zed", "Zed", |at| at.xdg().join("zed/settings.json"))
        .entry(Format::Json, &["context_servers"], Shape::Standard)
        .timeout_s("timeout")
        .program("zed")
        .bundle("Zed.app"),
    app("opencode", "OpenCode", |at| at.xdg().join("opencode/opencode.json"))
        .entry(Format::Json, &["mcp"], Shape::OpenCode)
        .timeout_ms("timeout")
        .program("opencode")
        .hint("`opencode mcp list` confirms the entry."),
    app("codex", "Codex", |at| at.moved("CODEX_HOME", ".codex").join("config.toml"))
        .entry(Format::Toml, &["mcp_servers"], Shape::Codex)
        .timeout_s("tool_timeout_sec")
        .program("codex")
        .hint(CODEX_APPROVALS),
    app("goose", "Goose", Places::goose)
        .entry(Format::Yaml, &["extensions"], Shape::Goose)
        .timeout_s("timeout")
        .program("goose"),
    app("continue", "Continue", |at| at.workspace.join(".continue/mcpServers/melra.yaml")).entry(
        Format::Yaml,
        &["mcpServers"],
        Shape::Continue,
    ),
    app("amp", "Amp", Places::amp).entry(Format::Json, &["amp.mcpServers"], Shape::Standard).program("amp"),
    app("openclaw", "OpenClaw", Places::openclaw)
        .entry(Format::Json5, &["mcp", "servers"], Shape::Standard)
        .timeout_ms("requestTimeoutMs")
        .program("openclaw")
        .hint("`openclaw mcp doctor melra --probe` confirms the entry."),
    app("hermes", "Hermes Agent", |at| at.moved("HERMES_HOME", ".hermes").join("config.yaml"))
        .entry(Format::Yaml, &["mcp_servers"], Shape::Standard)
        .timeout_s("timeout")
        .program("hermes")
        .hint("`hermes mcp test melra` confirms the entry."),
    app("copilot", "GitHub Copilot CLI", |at| at.moved("COPILOT_HOME", ".copilot").join("mcp-config.json"))
        .entry(Format::Json, &["mcpServers"], Shape::Copilot)
        .timeout_ms("timeout")
        .program("copilot")
        .hint(COPILOT_REPLIES),
    app("qwen", "Qwen Code", |at| at.moved("QWEN_HOME", ".qwen").join("settings.json"))
        .timeout_ms("timeout")
        .program("qwen")
        .hint(QWEN_REPLIES),
    app("auggie", "Auggie (Augment CLI)", |at| at.user.join(".augment/settings.json"))
        .timeout_ms("timeoutMs")
        .program("auggie"),
    app("warp", "Warp", |at| at.user.join(".warp/.mcp.json"))
        .bundle("Warp.app")
        .hint("Accept the changed file if Warp asks."),
    app("junie", "JetBrains Junie", |at| at.user.join(".junie/mcp/mcp.json")).program("junie"),
    app("droid", "Factory Droid", |at| at.moved("FACTORY_HOME_OVERRIDE", "").join(".factory/mcp.json"))
        .entry(Format::Json, &["mcpServers"], Shape::Typed)
        .timeout_ms("timeout")
        .program("droid"),
    app("kimi", "Kimi Code CLI", |at| at.moved("KIMI_CODE_HOME", ".kimi-code").join("mcp.json"))
        .timeout_ms("toolTimeoutMs")
        .program("kimi"),
    app("kilo", "Kilo Code", |at| at.either_in_xdg("kilo/kilo.jsonc", "kilo/kilo.json"))
        .entry(Format::Json, &["mcp"], Shape::Local)
        .timeout_ms("timeout")
        .program("kilo"),
    app("lmstudio", "LM Studio", Places::lm_studio).program("lms").bundle("LM Studio.app"),
    GENERIC,
];

const fn app(id: &'static str, name: &'static str, file: Locate) -> App {
    App { id, name, file: Some(file), ..GENERIC }
}

impl App {
    const fn entry(self, format: Format, parents: &'static [&'static str], shape: Shape) -> Self {
        Self { format, parents, shape, ..self }
    }

    const fn timeout_s(self, key: &'static str) -> Self {
        Self { timeout: Some(Timeout { key, units_per_second: 1 }), ..self }
    }

    const fn timeout_ms(self, key: &'static str) -> Self {
        Self { timeout: Some(Timeout { key, units_per_second: 1000 }), ..self }
    }

    const fn program(self, program: &'static str) -> Self {
        Self { program: Some(program), ..self }
    }

    const fn bundle(self, bundle: &'static str) -> Self {
        Self { bundle: Some(bundle), ..self }
    }

    const fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub(super) fn named(id: &str) -> Option<Self> {
        let id = if id == "claude" { CLAUDE_CODE } else { id };
        APPS.iter().find(|app| app.id == id).copied()
    }

    pub(crate) fn file(&self, places: &Places) -> Option<PathBuf> {
        self.file.map(|locate| locate(places)).map(|file| std::path::absolute(&file).unwrap_or(file))
    }

    /// Why it seems to be installed. This runs no program.
    pub(super) fn detected(&self, places: &Places) -> Option<String> {
        let file = self.file(places)?;
        if file.exists() {
            return Some("config file found".into());
        }
        if file.parent().is_some_and(|folder| folder.is_dir() && folder != places.workspace) {
            return Some("config folder found".into());
        }
        let is_installed = |bundle: &&str| {
            [Path::new("/"), &places.user].iter().any(|root| root.join("Applications").join(bundle).is_dir())
        };
        let on_path = self.program.filter(|program| is_on_path(program)).map(|program| format!("'{program}' on PATH"));
        let bundle = || self.bundle.filter(|_| cfg!(target_os = "macos")).filter(is_installed);
        on_path.or_else(|| bundle().map(|bundle| format!("{bundle} installed")))
    }

    /// What to do once the entry is in its file.
    pub(super) fn next_step(&self) -> String {
        if self.id == CLAUDE_CODE {
            return "Run `claude` in the workspace, accept the `melra` server at its prompt, and confirm with \
                    `claude mcp list`."
                .into();
        }
        let restart = format!("Restart {}, then ask it for something through MELRA.", self.name);
        self.hint.map_or(restart.clone(), |hint| format!("{restart} {hint}"))
    }
}

pub(crate) fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

pub(crate) fn is_on_path(program: &str) -> bool {
    env::var_os("PATH").is_some_and(|path| env::split_paths(&path).any(|folder| is_program(&folder.join(program))))
}

impl Places {
    pub(crate) fn of(workspace: &Path) -> Result<Self, SetupError> {
        Ok(Self { user: env::home_dir().ok_or(SetupError::UserHomeUnknown)?, workspace: workspace.into() })
    }

    /// The folder that `variable` names, or else `usual` in the user's home.
    fn moved(&self, variable: &str, usual: &str) -> PathBuf {
        path_variable(variable).unwrap_or_else(|| self.user.join(usual))
    }

    fn either_in_xdg(&self, usual: &str, other: &str) -> PathBuf {
        unless_only(self.xdg().join(usual), self.xdg().join(other))
    }

    fn xdg(&self) -> PathBuf {
        self.moved("XDG_CONFIG_HOME", ".config")
    }

    fn support(&self) -> PathBuf {
        if cfg!(target_os = "macos") { self.user.join("Library/Application Support") } else { self.xdg() }
    }

    fn amp(&self) -> PathBuf {
        path_variable("AMP_SETTINGS_FILE")
            .unwrap_or_else(|| self.either_in_xdg("amp/settings.json", "amp/settings.jsonc"))
    }

    fn cline(&self) -> PathBuf {
        const SETTINGS: &str = "settings/cline_mcp_settings.json";
        let data = path_variable("CLINE_DATA_DIR").unwrap_or_else(|| self.moved("CLINE_DIR", ".cline").join("data"));
        let shared = path_variable("CLINE_MCP_SETTINGS_PATH").unwrap_or_else(|| data.join(SETTINGS));
        unless_only(shared, self.support().join("Code/User/globalStorage/saoudrizwan.claude-dev").join(SETTINGS))
    }

    fn goose(&self) -> PathBuf {
        let root = path_variable("GOOSE_PATH_ROOT").filter(|root| root.is_absolute());
        root.map_or_else(|| self.xdg().join("goose"), |root| root.join("config")).join("config.yaml")
    }

    fn openclaw(&self) -> PathBuf {
        let state = path_variable("OPENCLAW_STATE_DIR");
        let state = state.unwrap_or_else(|| self.moved("OPENCLAW_HOME", "").join(".openclaw"));
        path_variable("OPENCLAW_CONFIG_PATH").unwrap_or_else(|| state.join("openclaw.json"))
    }

    fn lm_studio(&self) -> PathBuf {
        let pointer = Some(self.user.join(".lmstudio-home-pointer")).filter(|pointer| pointer.is_file());
        let pointed = pointer.and_then(|pointer| fs::read_to_string(pointer).ok()).unwrap_or_default();
        let pointed = Some(PathBuf::from(pointed.trim_start_matches('\u{feff}').trim())).filter(|it| it.is_absolute());
        let cached = Some(self.user.join(".cache/lm-studio")).filter(|folder| folder.exists());
        pointed.or(cached).unwrap_or_else(|| self.user.join(".lmstudio")).join("mcp.json")
    }
}

/// `usual`, unless only `other` exists.
fn unless_only(usual: PathBuf, other: PathBuf) -> PathBuf {
    if !usual.exists() && other.exists() { other } else { usual }
}
