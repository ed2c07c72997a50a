//! Fills in and recognises the plugin through which OpenCode, which has no command hooks, calls `melra hook`.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{catalog::TIMEOUT_SECONDS, command::HookSettings};
use crate::hooks::app::HookApp;

const SOURCE: &str = include_str!("opencode-plugin.js");
/// The start of the plugin in every release.
const HEADING: &str = "// MELRA's plugin for OpenCode";
/// The start of the line that holds the settings.
const SETTINGS_PREFIX: &str = "const SETTINGS = ";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PluginSettings {
    /// The program and its arguments.
    command: Vec<String>,
    timeout_ms: u64,
    /// The plugin's own path, which its messages name.
    file: String,
}

pub(super) fn render(settings: &HookSettings, path: &Path) -> String {
    let settings = PluginSettings {
        command: settings.to_words(HookApp::OpenCode, None),
        timeout_ms: TIMEOUT_SECONDS * 1000,
        file: path.display().to_string(),
    };
    let json = melra_core::to_json(&settings);
    let settings_line = format!("{SETTINGS_PREFIX}{};\n", String::from_utf8_lossy(&json));
    let lines = SOURCE.split_inclusive('\n');
    lines.map(|line| if line.starts_with(SETTINGS_PREFIX) { &settings_line } else { line }).collect()
}

pub(super) fn is_plugin(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').starts_with(HEADING)
}

pub(super) fn find(text: &str) -> Option<HookSettings> {
    if !is_plugin(text) {
        return None;
    }
    let json = text.lines().find_map(|line| line.strip_prefix(SETTINGS_PREFIX))?.strip_suffix(';')?;
    HookSettings::from_words(&serde_json::from_str::<PluginSettings>(json).ok()?.command)
}
