//! Takes MELRA's entry and hooks out of an app's files.
//!
//! Cutting them out does not always give the text from before setup: an empty section may have been the user's, and
//! setup may have made the file or added a key that the app requires. So where a backup shows that the user has changed
//! nothing since, its text is put back. This reads nothing of MELRA's own, so it works with a broken home.

use std::path::{Path, PathBuf};

use melra_adapters::resolve_links;

use super::{
    app::App,
    config_file,
    entry::{OriginalConfig, remove_entry},
    folders::BaseFolders,
    hooks::{HookFile, command::HookSettings},
    launch::LaunchSettings,
};
use crate::setup_error::ConfigFileError;

/// A file of an app, and what setup may have put in it.
pub(crate) struct ManagedFile {
    pub path: PathBuf,
    /// The app, if this is the file for its entry.
    entry_of: Option<App>,
    hook_file: Option<HookFile>,
}

/// What was taken out of a file.
#[derive(Default, serde::Serialize)]
pub(crate) struct Removed {
    pub entry: bool,
    pub hooks: bool,
    /// Whether the file held nothing else, and is gone.
    pub deleted: bool,
}

impl Removed {
    pub(crate) fn is_anything(&self) -> bool {
        self.entry || self.hooks
    }
}

impl ManagedFile {
    /// Returns the files that setup writes for `app`, with that of the hooks first.
    pub(crate) fn all_of(app: &App, folders: &BaseFolders) -> Vec<Self> {
        let Some(path) = app.config_path(folders) else { return Vec::new() };
        let entry_file = Self { path, entry_of: Some(*app), hook_file: None };
        match HookFile::of(app, folders) {
            None => vec![entry_file],
            Some(hooks) if resolve_links(&hooks.path) == resolve_links(&entry_file.path) => {
                vec![Self { hook_file: Some(hooks), ..entry_file }]
            }
            Some(hooks) => vec![Self { path: hooks.path.clone(), entry_of: None, hook_file: Some(hooks) }, entry_file],
        }
    }

    /// Takes out what is MELRA's. This makes no backup.
    pub(crate) fn remove_melra(&self) -> Result<Removed, ConfigFileError> {
        let Some(old_text) = config_file::read(&self.path)? else { return Ok(Removed::default()) };
        let (text, mut removed) = self.cut_out(&old_text)?;
        if !removed.is_anything() {
            return Ok(removed);
        }

        let normal_form = self.normal_form(&text);
        let is_equivalent = |other: &str| normal_form.is_some() && self.normal_form(other) == normal_form;
        match self.read_backup_from_before_setup() {
            Some(backup) if is_equivalent(&backup) => {
                config_file::replace_without_backup(&self.path, &old_text, &backup)?
            }
            // Setup never makes a link, so a link is the user's.
            _ if is_equivalent("") && !self.path.is_symlink() => {
                config_file::delete(&self.path, &old_text)?;
                removed.deleted = true;
            }
            _ => config_file::replace_without_backup(&self.path, &old_text, &text)?,
        }
        Ok(removed)
    }

    fn cut_out(&self, text: &str) -> Result<(String, Removed), ConfigFileError> {
        let mut text = text.to_owned();
        let mut removed = Removed::default();
        if let Some(hook_file) = &self.hook_file
            && let Some(edited) = hook_file.remove(&text)?
        {
            text = edited;
            removed.hooks = true;
        }
        if let Some(app) = &self.entry_of
            && let Some(edited) = remove_entry(app, &text)?
        {
            text = edited;
            removed.entry = true;
        }
        Ok((text, removed))
    }

    /// Returns what setting up and cutting out again make of `text`. Two texts have the same normal form if they differ
    /// only in what cutting out cannot restore.
    fn normal_form(&self, text: &str) -> Option<String> {
        // The first round drops empty sections, and the second settles the layout of what is left.
        self.set_up_and_cut_out(&self.set_up_and_cut_out(text)?)
    }

    fn set_up_and_cut_out(&self, text: &str) -> Option<String> {
        let mut text = text.to_owned();
        if let Some(app) = &self.entry_of {
            let original = OriginalConfig::parse(app, Some(text)).ok()?;
            text = original.merge_entry(app, &LaunchSettings::default()).ok()?.text;
        }
        if let Some(hook_file) = &self.hook_file {
            text = hook_file.add(&text, &HookSettings::default()).ok()?;
        }
        Some(self.cut_out(&text).ok()?.0)
    }

    /// Returns the text of the newest backup that has nothing of MELRA's.
    fn read_backup_from_before_setup(&self) -> Option<String> {
        let read = |backup: &Path| config_file::read(backup).ok().flatten();
        let backups = config_file::find_backups(&self.path);
        let mut texts = backups.iter().rev().filter_map(|backup| read(backup));
        texts.find(|text| self.cut_out(text).is_ok_and(|(_, removed)| !removed.is_anything()))
    }
}
