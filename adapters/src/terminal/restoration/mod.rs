//! Puts back the protected files that a command changed, so that it leaves no code for git or an agent app to run.
//!
//! Read-only mounts could keep a command from these files, but `git init`, `git remote add` and `rm -rf .git` would
//! then fail, and a file that does not exist yet takes no mount. So the files are recorded before the command and
//! compared after it, and the changes that run no code are let stand.
//!
//! Everything here blocks on the file system.

mod harmless_settings;
mod listing;
mod places;
mod run_by_git;
mod verdict;
mod writer;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use crate::AdapterContext;
use listing::{EntryId, Listing, UnlockedFolders};
use places::{Place, Role};
pub(crate) use run_by_git::PathsRunByGit;

/// The folder in MELRA's home that keeps what was replaced, in case it was a person's edit and not the command's.
const REPLACED_FILES_FOLDER: &str = "replaced";
/// The most paths that a result names.
const MAX_LISTED_PATHS: usize = 20;

/// The records of the commands that are running. The lock is held while files are recorded or put back.
///
/// One command may have recorded a file that another had planted. When that file is put back, the record must change
/// too, or the first command would plant it again.
static RECORDS: Mutex<Vec<Weak<Mutex<Record>>>> = Mutex::new(Vec::new());

/// The part of a [`Restoration`] that the end of another command can change.
#[derive(Default)]
struct Record {
    before: Listing,
    /// The paths that are read-only to the command, so that any change there is somebody else's. A mask is lost with
    /// the entry that it was put on.
    masked: BTreeMap<PathBuf, EntryId>,
}

/// The protected files as they were before one command.
pub(crate) struct Restoration {
    workspace: PathBuf,
    melra_home: PathBuf,
    /// Whether every protected file in the workspace is put back. Otherwise only the team's rules are.
    covers_all: bool,
    places: BTreeSet<Place>,
    record: Arc<Mutex<Record>>,
}

/// What became of the protected files that a command changed. Each path is relative to the workspace.
#[derive(Debug, Clone, Default)]
pub(crate) struct RestoredFiles {
    pub(crate) restored: Vec<String>,
    pub(crate) failed: Vec<String>,
}

impl Restoration {
    pub(super) fn record(context: &AdapterContext, covers_all: bool) -> Self {
        let mut this = Self {
            workspace: context.policy.workspace.clone(),
            melra_home: context.home.clone(),
            covers_all,
            places: BTreeSet::new(),
            record: Arc::default(),
        };
        let mut unlocked = UnlockedFolders::default();
        this.places = this.find_places(&mut unlocked);

        let mut records = lock(&RECORDS);
        let before = Listing::read_with_referenced(&mut this.places, &this.workspace, &mut unlocked);
        lock(&this.record).before = before;
        records.retain(|record| record.strong_count() > 0);
        records.push(Arc::downgrade(&this.record));
        this
    }

    /// Whether no protected file exists yet.
    pub(super) fn is_empty(&self) -> bool {
        lock(&self.record).before.files.is_empty()
    }

    /// Returns the existing settings and hooks, which the caller must make read-only, and no longer puts them back.
    pub(super) fn leave_existing_to_masks(&self, cwd: &Path) -> Vec<PathBuf> {
        let maskable = self.places.iter().filter(|place| matches!(place.role, Role::Settings | Role::GitHooks));
        let paths: BTreeSet<_> = maskable.filter_map(Place::existing_path_to_mask).collect();
        let mut record = lock(&self.record);
        for path in paths.into_iter().filter(|path| !cwd.starts_with(path)) {
            // A file could be changed through another hard link.
            let has_other_names =
                record.before.files.iter().any(|(name, file)| name.starts_with(&path) && file.has_other_names);
            if !has_other_names && let Ok(metadata) = path.symlink_metadata() {
                record.masked.insert(path, EntryId::of(&metadata));
            }
        }
        record.masked.keys().cloned().collect()
    }

    /// Undoes the command's changes to the protected files. Call it once the command's processes are gone.
    pub(super) fn put_back(self) -> RestoredFiles {
        let mut unlocked = UnlockedFolders::default();
        let mut places = self.find_places(&mut unlocked);
        places.extend(self.places.iter().cloned());

        let records = lock(&RECORDS);
        let after = Listing::read(&places, &mut unlocked);
        let mut own = mem::take(&mut *lock(&self.record));
        own.masked.retain(|path, id| path.symlink_metadata().is_ok_and(|metadata| EntryId::of(&metadata) == *id));
        let is_masked = |path: &Path| path.ancestors().any(|above| own.masked.contains_key(above));
        let others: Vec<_> = records.iter().filter_map(Weak::upgrade).collect();

        // This command may have given another one a hard link to a file that it touched, and so a way around a mask.
        for (path, old) in own.before.files.iter().filter(|(path, _)| !is_masked(path)) {
            if after.files.get(path).is_none_or(|file| file.changed_at != old.changed_at) {
                for other in &others {
                    lock(other).masked.retain(|masked, _| !path.starts_with(masked));
                }
            }
        }

        let mut corrections = verdict::corrections(&own.before, &after, &self.workspace);
        corrections.retain(|(path, _)| !is_masked(path));
        let mut outcome = RestoredFiles::default();
        let copies = self.melra_home.join(REPLACED_FILES_FOLDER);
        for (path, wanted) in corrections {
            let Ok(relative) = path.strip_prefix(&self.workspace) else { continue };
            let content = wanted.as_ref().map(|file| &file.content);
            let result = writer::put_back(&self.workspace, relative, content, &copies);
            let list = if result.is_ok() { &mut outcome.restored } else { &mut outcome.failed };
            if list.len() < MAX_LISTED_PATHS {
                list.push(relative.to_string_lossy().into_owned());
            }
            for other in &others {
                lock(other).before.replace(&path, after.files.get(&path), wanted.as_ref());
            }
        }
        outcome
    }

    fn find_places(&self, unlocked: &mut UnlockedFolders) -> BTreeSet<Place> {
        if self.covers_all {
            places::find_all(&self.workspace, &self.melra_home, unlocked)
        } else {
            BTreeSet::from([Place::team_rules(&self.workspace)])
        }
    }
}

impl RestoredFiles {
    /// Returns what the agent is told about these files.
    pub(super) fn hints(&self) -> Vec<String> {
        let mut hints = Vec::new();
        if !self.restored.is_empty() {
            hints.push(
                "the files in protectedFilesRestored decide what git, an agent app or MELRA will do later, so the \
                 changes to them were put back; ask the person to make such a change"
                    .into(),
            );
        }
        if !self.failed.is_empty() {
            let paths = self.failed.join(", ");
            hints.push(format!(
                "these protected files were changed and could not be put back; tell the person: {paths}"
            ));
        }
        hints
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
