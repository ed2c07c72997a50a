//! Finds the workspace of an app's session, and remembers it, so that it does not follow the `cd` of the app's shell.
//!
//! It is kept in a small file and not in the store, which can be opened only once the workspace is known.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use melra_adapters::resolve_links;
use melra_core::task::records::key::short_hash;
use serde::{Deserialize, Serialize};

use super::event::{EventKind, HookEvent};

const SESSIONS_FOLDER: &str = "hooks/sessions";
/// A session that never reported its end is forgotten this long after its last prompt.
const MAX_IDLE: Duration = Duration::from_secs(30 * 86_400);

/// Where a session works.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SessionFolders {
    /// The repository or folder in which the session began.
    pub start: PathBuf,
    /// The folder in which its latest call began.
    pub latest: PathBuf,
}

/// The repository that holds `folder`, or else that folder. A repository of the user's whole home does not count.
pub(crate) fn workspace_of(folder: &Path) -> PathBuf {
    let folder = resolve_links(folder);
    let root = folder.ancestors().find(|candidate| candidate.join(".git").exists());
    root.filter(|root| !is_too_broad(root)).map_or_else(|| folder.clone(), Path::to_path_buf)
}

/// Whether `folder` holds the user's whole home.
pub(crate) fn is_too_broad(folder: &Path) -> bool {
    folder.parent().is_none() || env::home_dir().is_some_and(|home| resolve_links(&home).starts_with(folder))
}

impl SessionFolders {
    /// The folders of the event's session, which are stored if the event changes them.
    pub(super) fn follow(event: &HookEvent, home: &Path) -> io::Result<Self> {
        let file = home.join(SESSIONS_FOLDER).join(short_hash(&event.session));
        let stored = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let stored = stored.filter(|stored| stored.start.is_dir());
        let current = match event.folder.as_ref().or(event.project_folder.as_ref()) {
            Some(folder) => resolve_links(&std::path::absolute(folder)?),
            None => env::current_dir()?,
        };
        let mut folders = stored.clone().unwrap_or_else(|| Self {
            start: workspace_of(event.project_folder.as_deref().unwrap_or(&current)),
            latest: current.clone(),
        });
        let is_after_call = matches!(event.kind, EventKind::After { .. });
        if !(is_after_call && event.app.reports_folder_after_call()) {
            folders.latest = current;
        }

        // A home that cannot be written stops a change by itself, and need not stop a read.
        let _ = match event.kind {
            EventKind::SessionEnd => fs::remove_file(&file),
            EventKind::SessionStart => folders.save(&file).and_then(|()| forget_idle_sessions(home)),
            EventKind::Prompt { .. } => folders.save(&file),
            EventKind::Before { .. } if stored.as_ref() != Some(&folders) => folders.save(&file),
            _ => Ok(()),
        };
        Ok(folders)
    }

    fn save(&self, file: &Path) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(create_folder_of(file)?)?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        draft.persist(file)?;
        Ok(())
    }
}

/// Notes for `melra doctor` that a hook of the event's app has fired.
pub(super) fn note_fired(event: &HookEvent, home: &Path) -> io::Result<()> {
    let file = event.app.last_fired_file(home);
    create_folder_of(&file)?;
    File::options().create(true).append(true).open(&file)?.set_modified(SystemTime::now())
}

fn create_folder_of(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    Ok(folder)
}

fn forget_idle_sessions(home: &Path) -> io::Result<()> {
    for entry in fs::read_dir(home.join(SESSIONS_FOLDER))? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|idle| idle > MAX_IDLE) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
