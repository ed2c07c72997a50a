//! Reads, adds and removes MELRA's hooks in the user-level settings of an agent app.
//!
//! | Module | Job |
//! |---|---|
//! | `catalog` | Each app's file, events and dialect |
//! | [`command`] | The shell command that a hook runs |
//! | `handlers` | The hooks in a JSON file, beside the user's own |
//! | `plugin` | The plugin that stands in for hooks in OpenCode |
//! | [`switches`] | The settings with which an app turns hooks off |

mod catalog;
pub(crate) mod command;
mod handlers;
mod plugin;
pub(crate) mod switches;

use std::path::PathBuf;

use serde_json::Value;

use self::{catalog::HookDialect, command::HookSettings};
use super::{app::App, edit::Format, folders::BaseFolders};
use crate::{hooks::app::HookApp, setup_error::ConfigFileError};

/// The file in which an app finds MELRA's hooks, whichever project it works in.
pub(crate) struct HookFile {
    pub app: HookApp,
    pub path: PathBuf,
    /// How the file spells a hook, or `None` if the file is a plugin.
    dialect: Option<&'static HookDialect>,
}

/// MELRA's hooks, as a file has them.
pub(crate) struct InstalledHooks {
    pub settings: HookSettings,
    /// The events for which setup would add a hook.
    pub missing_events: Vec<&'static str>,
}

impl HookFile {
    pub(crate) fn new(app: HookApp, folders: &BaseFolders) -> Self {
        let path = catalog::locate_file(app, folders);
        Self { app, path: std::path::absolute(&path).unwrap_or(path), dialect: catalog::dialect_of(app) }
    }

    /// Returns `None` for an app that has no hooks.
    pub(crate) fn of(app: &App, folders: &BaseFolders) -> Option<Self> {
        Some(Self::new(HookApp::from_id(app.id)?, folders))
    }

    /// Returns what the person must do before the app runs the hooks.
    pub(crate) fn activation_advice(&self) -> &'static str {
        catalog::activation_advice(self.app)
    }

    /// Finds MELRA's hooks in the file's `text`.
    pub(crate) fn find(&self, text: &str) -> Result<Option<InstalledHooks>, ConfigFileError> {
        match self.dialect {
            Some(dialect) => handlers::find(dialect, text),
            None => Ok(plugin::find(text).map(|settings| InstalledHooks { settings, missing_events: Vec::new() })),
        }
    }

    /// Returns `text` with hooks that run as `settings` say, in place of any earlier ones of MELRA's.
    pub(crate) fn add(&self, text: &str, settings: &HookSettings) -> Result<String, ConfigFileError> {
        match self.dialect {
            Some(dialect) => handlers::add(self, dialect, text, settings),
            None if text.trim().is_empty() || plugin::is_plugin(text) => Ok(plugin::render(settings, &self.path)),
            None => Err(ConfigFileError::ForeignPlugin),
        }
    }

    /// Returns `text` without MELRA's hooks, or `None` if it has none.
    pub(super) fn remove(&self, text: &str) -> Result<Option<String>, ConfigFileError> {
        match self.dialect {
            Some(_) => handlers::remove(text),
            None => Ok(plugin::is_plugin(text).then(String::new)),
        }
    }

    /// Returns a file that holds only the hooks: an object for JSON, and the text itself for a plugin.
    pub(crate) fn standalone_document(&self, settings: &HookSettings) -> Result<Value, ConfigFileError> {
        let text = self.add("", settings)?;
        if self.dialect.is_some() { Format::Json.parse(&text) } else { Ok(text.into()) }
    }
}
