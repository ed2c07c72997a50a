//! Puts back the protected files that a command changed, so that it leaves no code for git or an agent app to run.
//!
//! Read-only mounts could keep a command from these files, but `git init`, `git remote add` and `rm -rf .git` would then
//! fail, and a file that does not exist yet takes no mount. So the files are recorded before the command and compared
//! after it, and the changes that run no code are let stand.
//!
//! Everything here blocks on the file system.

mod harmless_settings;
mod listing;
mod places;
mod verdict;
mod writer;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use crate::AdapterContext;
use listing::{Listing, UnlockedFolders};
use places::{Place, Role};

/// The folder in MELRA's home that keeps what was replaced, in case it was a person's edit and not the command's.
const REPLACED_FILES_FOLDER: &str = "replaced";
/// The most paths that a result names.
const MAX_LISTED_PATHS: usize = 20;

/// The records of the commands that are running. The lock is held while files are recorded or put back.
///
/// One command may have recorded a file that another had planted. When that file is put back, the record must change
/// too, or the first command would plant it again.
static RECORDS: Mutex<Vec<Weak<Mutex<Listing>>>> = Mutex::new(Vec::new());

/// The protected files as they were before one command.
pub(crate) struct Restoration {
    workspace: PathBuf,
    melra_home: PathBuf,
    /// Whether every protected file in the workspace is put back. Otherwise only the team's rules are.
    covers_all: bool,
    places: BTreeSet<Place>,
    before: Arc<Mutex<Listing>>,
    /// The paths that the command cannot change, so that any change there is somebody else's.
    masked: Vec<PathBuf>,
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
            before: Arc::default(),
            masked: Vec::new(),
        };
        let mut unlocked = UnlockedFolders::default();
        this.places = this.find_places(&mut unlocked);

        let mut records = lock(&RECORDS);
        let before = Listing::read_with_referenced(&mut this.places, &this.workspace, &mut unlocked);
        this.before = Arc::new(Mutex::new(before));
        records.retain(|record| record.strong_count() > 0);
        records.push(Arc::downgrade(&this.before));
        this
    }

    /// Whether no protected file exists yet.
    pub(super) fn is_empty(&self) -> bool {
        lock(&self.before).files.is_empty()
    }

    /// Returns the existing settings and hooks, which the caller must make read-only, and no longer puts them back.
    pub(super) fn leave_existing_to_masks(&mut self, cwd: &Path) -> Vec<PathBuf> {
        let maskable = self.places.iter().filter(|place| matches!(place.role, Role::Settings | Role::GitHooks));
        let paths: BTreeSet<_> = maskable.filter_map(Place::existing_path_to_mask).collect();
        self.masked = paths.into_iter().filter(|path| !cwd.starts_with(path)).collect();
        self.masked.clone()
    }

    /// Undoes the command's changes to the protected files. Call it once the command's processes are gone.
    pub(super) fn put_back(self) -> RestoredFiles {
        let mut unlocked = UnlockedFolders::default();
        let mut places = self.find_places(&mut unlocked);
        places.extend(self.places.iter().cloned());

        let records = lock(&RECORDS);
        let after = Listing::read(&places, &mut unlocked);
        let corrections = verdict::corrections(&lock(&self.before), &after, &self.workspace);

        let mut outcome = RestoredFiles::default();
        let copies = self.melra_home.join(REPLACED_FILES_FOLDER);
        for (path, wanted) in corrections {
            if self.masked.iter().any(|masked| path.starts_with(masked)) {
                continue;
            }
            let Ok(relative) = path.strip_prefix(&self.workspace) else { continue };
            let content = wanted.as_ref().map(|file| &file.content);
            let result = writer::put_back(&self.workspace, relative, content, &copies);
            let list = if result.is_ok() { &mut outcome.restored } else { &mut outcome.failed };
            if list.len() < MAX_LISTED_PATHS {
                list.push(relative.to_string_lossy().into_owned());
            }
            for record in records.iter().filter_map(Weak::upgrade) {
                lock(&record).replace(&path, after.files.get(&path), wanted.as_ref());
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
