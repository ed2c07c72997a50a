//! The description of one agent app: where its configuration file is, how an entry in it looks, and how to tell that
//! the app is installed.
//!
//! An entry is the part of that file that tells the app how to start MELRA.

use std::path::{Path, PathBuf};

use super::{
    edit::Format,
    folders::{BaseFolders, is_on_path},
};

pub(crate) const CLAUDE_CODE_ID: &str = "claude-code";

/// An agent app that can start MELRA as an MCP server.
#[derive(Debug, Clone, Copy)]
pub(crate) struct App {
    /// The name that `--client` takes.
    pub id: &'static str,
    /// The name that people know the app by.
    pub name: &'static str,
    locate_config: Option<LocateConfig>,
    pub format: Format,
    /// The keys under which the file lists its MCP servers, outermost first.
    pub(super) parent_keys: &'static [&'static str],
    pub(super) dialect: EntryDialect,
    /// The entry's setting for how long the app waits for a tool, if it has one.
    pub(super) timeout: Option<TimeoutSetting>,
    /// The app's program on `PATH`, which shows that the app is installed.
    program: Option<&'static str>,
    /// The app's bundle in a macOS `Applications` folder, which shows the same.
    bundle: Option<&'static str>,
    /// What the person must do besides restarting the app.
    hint: Option<&'static str>,
}

/// A function that returns the path of an app's configuration file.
type LocateConfig = fn(&BaseFolders) -> PathBuf;

/// The fields that an app expects in an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum EntryDialect {
    /// The entry has `command`, `args` and `env`.
    Standard,
    /// The entry has the standard fields and `"type": "stdio"`.
    Typed,
    /// The entry has the standard fields, and an output limit for each tool whose replies can be long.
    Codex,
    /// The entry has the standard fields, `"type": "local"`, and a list of the tools that the app may use.
    Copilot,
    /// The entry has `"type": "local"`, and the program and its arguments in one list.
    Local,
    /// The entry is like [`Self::Local`], but OpenCode 2 keeps it under other keys.
    OpenCode,
    /// The entry has its own name in it, and `cmd` and `envs` in place of `command` and `env`.
    Goose,
    /// The entry is in a file of MELRA's own, which is replaced whole.
    Continue,
}

/// The key and the unit of an entry's timeout for tool calls.
#[derive(Debug, Clone, Copy)]
pub(super) struct TimeoutSetting {
    pub key: &'static str,
    pub units_per_second: u64,
}

impl App {
    /// The stand-in for any app that is not in the catalog. It has no file, so its entry is only printed.
    pub(crate) const GENERIC: Self = Self {
        id: "generic",
        name: "Any other app",
        locate_config: None,
        format: Format::Json,
        parent_keys: &["mcpServers"],
        dialect: EntryDialect::Standard,
        timeout: None,
        program: None,
        bundle: None,
        hint: None,
    };

    /// Describes an app with a standard entry in a JSON file. The methods that follow adjust that description.
    pub(super) const fn new(id: &'static str, name: &'static str, locate_config: LocateConfig) -> Self {
        Self { id, name, locate_config: Some(locate_config), ..Self::GENERIC }
    }

    pub(super) const fn entry(
        self,
        format: Format,
        parent_keys: &'static [&'static str],
        dialect: EntryDialect,
    ) -> Self {
        Self { format, parent_keys, dialect, ..self }
    }

    pub(super) const fn timeout_s(self, key: &'static str) -> Self {
        Self { timeout: Some(TimeoutSetting { key, units_per_second: 1 }), ..self }
    }

    pub(super) const fn timeout_ms(self, key: &'static str) -> Self {
        Self { timeout: Some(TimeoutSetting { key, units_per_second: 1000 }), ..self }
    }

    pub(super) const fn program(self, program: &'static str) -> Self {
        Self { program: Some(program), ..self }
    }

    pub(super) const fn bundle(self, bundle: &'static str) -> Self {
        Self { bundle: Some(bundle), ..self }
    }

    pub(super) const fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// Returns the absolute path of the app's configuration file, or `None` for the generic app.
    pub(crate) fn config_path(&self, folders: &BaseFolders) -> Option<PathBuf> {
        let locate_config = self.locate_config?;
        let path = locate_config(folders);
        Some(std::path::absolute(&path).unwrap_or(path))
    }

    /// Returns the sign by which the app seems to be installed, or `None` if there is none. This runs no program.
    pub(crate) fn detect_installation(&self, folders: &BaseFolders) -> Option<String> {
        let path = self.config_path(folders)?;
        if path.exists() {
            return Some("config file found".into());
        }
        // The workspace exists whether or not the app is installed, so it is no sign.
        if path.parent().is_some_and(|folder| folder.is_dir() && folder != folders.workspace) {
            return Some("config folder found".into());
        }
        if let Some(program) = self.program
            && is_on_path(program)
        {
            return Some(format!("'{program}' on PATH"));
        }
        if cfg!(target_os = "macos")
            && let Some(bundle) = self.bundle
            && [Path::new("/"), &folders.user_home].iter().any(|root| root.join("Applications").join(bundle).is_dir())
        {
            return Some(format!("{bundle} installed"));
        }
        None
    }

    /// Returns what the person must do once the entry is in the app's file.
    pub(crate) fn activation_advice(&self) -> String {
        if self.id == CLAUDE_CODE_ID {
            return "Run `claude` in the workspace, accept the `melra` server at its prompt, and confirm with \
                    `claude mcp list`."
                .into();
        }
        let restart = format!("Restart {}, then ask it for something through MELRA.", self.name);
        match self.hint {
            Some(hint) => format!("{restart} {hint}"),
            None => restart,
        }
    }
}
