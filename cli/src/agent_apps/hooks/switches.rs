//! Finds a setting with which an app skips MELRA's hooks although they are installed.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::HookFile;
use crate::{
    agent_apps::{config_file, edit::Format, folders::BaseFolders},
    environment::is_on,
    hooks::app::HookApp,
};

/// A setting that has turned the hooks off.
pub(crate) struct HooksOff {
    pub setting: String,
    /// The file that has the setting, or `None` for a variable of this shell.
    pub file: Option<PathBuf>,
}

impl fmt::Display for HooksOff {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(formatter, "{} in {} turns the hooks off", self.setting, file.display()),
            None => write!(formatter, "the variable {} turns the hooks off", self.setting),
        }
    }
}

/// A setting that can turn the hooks off.
struct Switch {
    keys: &'static [&'static str],
    is_off: fn(&Value) -> bool,
    /// The files that may have the setting. The first that has it decides.
    files: Vec<PathBuf>,
}

/// Returns the setting that turns the hooks of `hook_file` off in the workspace, if there is one.
pub(crate) fn find_hooks_off(hook_file: &HookFile, folders: &BaseFolders) -> Option<HooksOff> {
    if hook_file.app == HookApp::OpenCode && is_on("OPENCODE_PURE") {
        return Some(HooksOff { setting: "OPENCODE_PURE".into(), file: None });
    }
    switches_of(hook_file, folders).into_iter().find_map(|switch| {
        let (file, value) = switch.files.iter().find_map(|file| Some((file, read_setting(file, switch.keys)?)))?;
        (switch.is_off)(&value).then(|| HooksOff { setting: switch.keys.join("."), file: Some(file.clone()) })
    })
}

fn switches_of(hook_file: &HookFile, folders: &BaseFolders) -> Vec<Switch> {
    let is_true = |value: &Value| *value == true;
    let is_false = |value: &Value| *value == false;
    let lists_melra = |value: &Value| value.as_array().is_some_and(|names| names.iter().any(|name| name == "melra"));
    let in_project = |path: &str| folders.workspace.join(path);
    let own_file = hook_file.path.clone();

    match hook_file.app {
        HookApp::ClaudeCode => {
            let folder =
                if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
            let managed = Path::new(folder).join("managed-settings.json");
            let local = in_project(".claude/settings.local.json");
            let files = vec![managed.clone(), local, in_project(".claude/settings.json"), own_file];
            vec![
                Switch { keys: &["allowManagedHooksOnly"], is_off: is_true, files: vec![managed] },
                Switch { keys: &["disableAllHooks"], is_off: is_true, files },
            ]
        }
        HookApp::Codex => {
            let files = vec![in_project(".codex/config.toml"), own_file.with_file_name("config.toml")];
            vec![Switch { keys: &["features", "hooks"], is_off: is_false, files }]
        }
        HookApp::Gemini => {
            let files = vec![in_project(".gemini/settings.json"), own_file];
            vec![
                Switch { keys: &["hooksConfig", "enabled"], is_off: is_false, files: files.clone() },
                Switch { keys: &["hooksConfig", "disabled"], is_off: lists_melra, files },
            ]
        }
        HookApp::Qwen => {
            let files = vec![in_project(".qwen/settings.json"), own_file];
            vec![Switch { keys: &["disableAllHooks"], is_off: is_true, files }]
        }
        // Copilot 1.0.102 still runs these hooks if only its settings files have this key.
        HookApp::Copilot => vec![Switch { keys: &["disableAllHooks"], is_off: is_true, files: vec![own_file] }],
        HookApp::VsCode => {
            let user_settings = folders.application_support().join("Code/User/settings.json");
            let files = vec![in_project(".vscode/settings.json"), user_settings];
            vec![Switch { keys: &["chat.useHooks"], is_off: is_false, files }]
        }
        HookApp::OpenCode | HookApp::Cursor => Vec::new(),
    }
}

/// Returns `None` if the file lacks the setting or cannot be read.
fn read_setting(file: &Path, keys: &[&str]) -> Option<Value> {
    let format =
        if file.extension().is_some_and(|extension| extension == "toml") { Format::Toml } else { Format::Json };
    let document = format.parse(&config_file::read(file).ok()??).ok()?;
    keys.iter().try_fold(&document, |value, key| value.get(key)).cloned()
}
