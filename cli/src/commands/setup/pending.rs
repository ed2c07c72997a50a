//! Works out the new text of an app's files. Nothing is written until that has succeeded for all of them.

use std::path::{Path, PathBuf};

use melra_adapters::resolve_links;
use serde_json::Value;

use super::output::WriteResult;
use crate::{
    agent_apps::{
        app::App,
        config_file,
        entry::OriginalConfig,
        hooks::{HookFile, command::HookSettings},
        launch::LaunchSettings,
    },
    setup_error::{ConfigFileError, SetupError},
};

/// The changes to an app's files that are worked out but not yet written.
pub(super) struct PendingWrites {
    app_id: &'static str,
    entry_file: FileChange,
    /// The change to the file of the hooks, if they are wanted and have a file of their own.
    hook_file: Option<FileChange>,
    /// The part of the document that was merged into the entry's file.
    pub entry_patch: Value,
    /// The notes that tell the person what became of the earlier settings.
    pub notes: Vec<String>,
}

struct FileChange {
    path: PathBuf,
    /// The file's text, or `None` if there is no such file.
    old_text: Option<String>,
    new_text: String,
}

impl PendingWrites {
    /// Works out the entry's file at `path` and the `hooks`. `launch` takes over the earlier settings that are kept.
    pub(super) fn prepare(
        app: &App,
        path: &Path,
        hooks: Option<&HookFile>,
        launch: &mut LaunchSettings,
    ) -> Result<Self, SetupError> {
        let entry_error = |problem| SetupError::ConfigFileRefused { client: app.id, file: path.into(), problem };
        let original =
            config_file::read(path).and_then(|text| OriginalConfig::parse(app, text)).map_err(entry_error)?;
        let mut notes = launch.inherit_from(&original.entry);

        let mut old_hook_text = None;
        if let Some(hooks) = hooks {
            old_hook_text = config_file::read(&hooks.path).map_err(hook_error(hooks))?;
            if let Some(old) = hooks.find(old_hook_text.as_deref().unwrap_or_default()).map_err(hook_error(hooks))? {
                notes.extend(launch.inherit_from_hooks(&old.settings, &original.entry));
                notes.extend(note_on_moved_hooks(&old.settings, &HookSettings::matching(launch)?));
            }
        }

        let merged = original.merge_entry(app, launch).map_err(entry_error)?;
        if merged.has_short_timeout {
            notes.push("The entry keeps its timeout, which ends before MELRA's longest call of 900 seconds.".into());
        }
        let mut entry_file = FileChange { path: path.into(), old_text: original.text, new_text: merged.text };

        let mut hook_file = None;
        if let Some(hooks) = hooks {
            let settings = HookSettings::matching(launch)?;
            let add_hooks = |text: &str| hooks.add(text, &settings).map_err(hook_error(hooks));
            if resolve_links(&hooks.path) == resolve_links(path) {
                entry_file.new_text = add_hooks(&entry_file.new_text)?;
            } else {
                let new_text = add_hooks(old_hook_text.as_deref().unwrap_or_default())?;
                hook_file = Some(FileChange { path: hooks.path.clone(), old_text: old_hook_text, new_text });
            }
        }
        Ok(Self { app_id: app.id, entry_file, hook_file, entry_patch: merged.patch, notes })
    }

    /// Writes the files. Returns what became of the entry's, and of that of the hooks, which may be the same file.
    pub(super) fn save(&self) -> Result<(WriteResult, WriteResult), SetupError> {
        let client = self.app_id;
        let entry_error =
            |problem| SetupError::ConfigFileRefused { client, file: self.entry_file.path.clone(), problem };
        let mut entry_result = self.entry_file.save().map_err(entry_error)?;
        let Some(hook_file) = &self.hook_file else { return Ok((entry_result.clone(), entry_result)) };

        let hook_error = |problem| SetupError::HookFileRefused { client, file: hook_file.path.clone(), problem };
        let hook_result = hook_file.save().map_err(hook_error)?;
        entry_result.unchanged &= hook_result.unchanged;
        Ok((entry_result, hook_result))
    }
}

impl FileChange {
    fn save(&self) -> Result<WriteResult, ConfigFileError> {
        if self.old_text.as_ref() == Some(&self.new_text) {
            return Ok(WriteResult { written: false, backup: None, unchanged: true });
        }
        let backup = config_file::replace(&self.path, self.old_text.as_deref(), &self.new_text)?;
        Ok(WriteResult { written: true, backup: backup.map(|path| path.display().to_string()), unchanged: false })
    }
}

pub(super) fn hook_error(hooks: &HookFile) -> impl Fn(ConfigFileError) -> SetupError {
    |problem| SetupError::HookFileRefused { client: hooks.app.id(), file: hooks.path.clone(), problem }
}

fn note_on_moved_hooks(old: &HookSettings, new: &HookSettings) -> Option<String> {
    let (old_home, new_home) = (old.describe_home(), new.describe_home());
    (old_home != new_home).then(|| format!("The hooks were for the {old_home}, and are now for the {new_home}."))
}
