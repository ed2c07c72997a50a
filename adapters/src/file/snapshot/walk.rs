//! Compares a tree on disk with a listing, on several threads, without reading any file.
//!
//! A folder whose stamp is unchanged still has the names that the listing gives it, so it is not read either.

use std::{
    collections::HashSet,
    num::NonZero,
    os::unix::ffi::OsStrExt,
    sync::{
        Arc, Condvar, LazyLock, Mutex, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use melra_core::{adapter::DispatchHandle, snapshot::recorder::NotUndoable};
use rustix::{
    fs::{FileType, Stat},
    io::Errno,
};

use super::{
    coverage::{Coverage, has_marker, has_rebuilt_name, uncovered_state},
    git_layout::{GitPath, GitRole},
    listing::{ListedEntry, Listing},
    path::SnapshotPath,
    state::{FileStamp, PathContent, PathState, UncoveredReason},
};
use crate::file::{
    disk::folder::{Folder, MAX_WALK_DEPTH, file_type},
    error::{FileError, Result, check_not_stopped},
};

const MAX_THREADS: usize = 8;
static THREAD_COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS));
/// About what an entry takes in the store beside its content.
pub(super) const ENTRY_OVERHEAD_BYTES: u64 = 256;

/// At most how much an entry takes in the store.
pub(super) fn stored_bytes(state: &PathState) -> u64 {
    state.file().map_or(0, |file| file.size) + ENTRY_OVERHEAD_BYTES
}

/// What a walk covers, and which stamps it believes.
#[derive(Clone, Copy)]
pub(super) struct WalkRules<'a> {
    pub(super) coverage: &'a Coverage,
    /// Every entry of the listing was last checked at or after this time.
    pub(super) checked_at_ns: i64,
    /// Whether the listing has all the entries of each folder that it has. A scan that was cut off may leave some out.
    pub(super) has_whole_folders: bool,
    pub(super) covers_rebuilt_folders: bool,
    pub(super) max_bytes: u64,
    pub(super) max_entries: usize,
    /// Whether the walk fails at a limit. If not, it only leaves new folders uncovered once it has too many entries.
    pub(super) must_be_whole: bool,
}

/// An entry that is not in the listing, or may not be as the listing says.
pub(super) struct FoundEntry {
    pub(super) path: SnapshotPath,
    pub(super) stamp: FileStamp,
    /// `None` for a file whose content must be read.
    pub(super) state: Option<Box<PathState>>,
}

/// How a tree differs from a listing.
#[derive(Default)]
pub(super) struct ListingDifferences {
    /// Each path that is gone, with the latest time at which it can have gone.
    pub(super) removed: Vec<(SnapshotPath, i64)>,
    pub(super) found: Vec<FoundEntry>,
}

/// A folder that is yet to be visited.
struct FolderJob<'a> {
    parent: Arc<Folder>,
    path: SnapshotPath,
    stat: Stat,
    listed: Option<&'a ListedEntry>,
    depth: usize,
}

#[derive(Default)]
struct JobQueue<'a> {
    /// The last job is taken first, which keeps few folders open at once.
    jobs: Vec<FolderJob<'a>>,
    busy_threads: usize,
    idle_threads: usize,
    error: Option<FileError>,
}

pub(super) struct ListingWalk<'a> {
    listing: &'a Listing,
    rules: WalkRules<'a>,
    handle: &'a DispatchHandle,
    queue: Mutex<JobQueue<'a>>,
    queue_changed: Condvar,
    entries: AtomicUsize,
    bytes: AtomicU64,
}

/// What one thread has found, and the folders that it has yet to hand to the queue.
#[derive(Default)]
struct ThreadResults<'a> {
    differences: ListingDifferences,
    jobs: Vec<FolderJob<'a>>,
    /// The bytes that are not yet in the walk's total.
    bytes: u64,
}

impl<'a> ListingWalk<'a> {
    pub(super) fn new(listing: &'a Listing, rules: WalkRules<'a>, handle: &'a DispatchHandle) -> Self {
        let (queue, queue_changed, entries, bytes) = Default::default();
        Self { listing, rules, handle, queue, queue_changed, entries, bytes }
    }

    /// Compares all that is below the workspace's root.
    pub(super) fn compare_workspace(self, root: Folder) -> Result<ListingDifferences> {
        let mut results = ThreadResults::default();
        let changed_ns = FileStamp::of(&rustix::fs::fstat(&root)?).changed_ns;
        self.visit_entries(&Arc::new(root), &SnapshotPath::default(), changed_ns, false, 0, &mut results)?;
        self.finish(results)
    }

    /// Describes the entry at `path`, which is in `parent`, and all that is below it.
    pub(super) fn compare_entry(self, parent: Folder, path: &SnapshotPath, stat: Stat) -> Result<ListingDifferences> {
        let mut results = ThreadResults::default();
        self.visit_entry(&Arc::new(parent), path, stat, None, 0, &mut results);
        self.count(1, &mut results)?;
        self.finish(results)
    }

    /// Visits the folders that are left, and sorts all that was found so that it can be applied in order.
    fn finish(self, mut results: ThreadResults<'a>) -> Result<ListingDifferences> {
        self.lock_queue().jobs = std::mem::take(&mut results.jobs);
        let helper_count = if self.listing.is_small() { 0 } else { *THREAD_COUNT - 1 };
        let mut all = std::thread::scope(|scope| {
            let spawn = || std::thread::Builder::new().spawn_scoped(scope, || self.work(ThreadResults::default()));
            // A thread that the system refuses only leaves more to the others.
            let helpers: Vec<_> = (0..helper_count).filter_map(|_| spawn().ok()).collect();
            let mut all = self.work(results);
            for helper in helpers {
                let mut part = helper.join().map_err(|_| FileError::WorkerLost)?;
                all.removed.append(&mut part.removed);
                all.found.append(&mut part.found);
            }
            Ok::<_, FileError>(all)
        })?;
        if let Some(error) = self.lock_queue().error.take() {
            return Err(error);
        }

        // However far the changes get, no entry is left without its folder.
        all.removed.sort_unstable_by(|(one, _), (other, _)| other.split().cmp(&one.split()));
        all.found.sort_unstable_by(|one, other| one.path.split().cmp(&other.path.split()));
        Ok(all)
    }

    fn lock_queue(&self) -> std::sync::MutexGuard<'_, JobQueue<'a>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes jobs until none is left and no other thread can add one.
    fn work(&self, mut results: ThreadResults<'a>) -> ListingDifferences {
        let mut queue = self.lock_queue();
        while queue.error.is_none() {
            if let Some(job) = queue.jobs.pop() {
                queue.busy_threads += 1;
                drop(queue);
                let visited = self.visit_folder(job, &mut results);
                queue = self.lock_queue();
                queue.busy_threads -= 1;
                queue.jobs.append(&mut results.jobs);
                queue.error = queue.error.take().or(visited.err());
                if queue.idle_threads > 0 {
                    self.queue_changed.notify_all();
                }
            } else if queue.busy_threads > 0 {
                queue.idle_threads += 1;
                queue = self.queue_changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
                queue.idle_threads -= 1;
            } else {
                break;
            }
        }
        results.differences
    }

    fn visit_folder(&self, job: FolderJob<'a>, results: &mut ThreadResults<'a>) -> Result<()> {
        check_not_stopped(self.handle)?;
        let FolderJob { parent, path, stat, listed, depth } = &job;
        let stamp = FileStamp::of(stat);
        let was_covered = listed.is_some_and(|listed| listed.state.is_folder());
        // A folder that holds covered files stays covered, so that no command can put them beyond an undo.
        let has_covered_entries = was_covered && self.listing.children(path).next().is_some();
        let may_be_rebuilt = !self.rules.covers_rebuilt_folders && !has_covered_entries && GitPath::of(path).is_none();

        if self.rules.coverage.is_excluded(path, true) {
            return self.report_uncovered_folder(&job, UncoveredReason::Excluded, results);
        }
        if may_be_rebuilt && has_rebuilt_name(path.name()) {
            return self.report_uncovered_folder(&job, UncoveredReason::Rebuilt, results);
        }
        if *depth >= MAX_WALK_DEPTH {
            return self.report_uncovered_folder(&job, UncoveredReason::TooLarge, results);
        }
        if !was_covered && self.entries.load(Ordering::Relaxed) > self.rules.max_entries {
            return self.report_uncovered_folder(&job, UncoveredReason::NoRoom, results);
        }

        let folder = match parent.open_child(path.name()) {
            Ok(folder) => folder,
            // Its entries stay as they were last seen, and undoing the change of its mode makes them reachable again.
            Err(FileError::Os(Errno::ACCESS | Errno::PERM)) if was_covered => {
                self.report(path, stamp, PathState::new(PathContent::Folder, stat), *listed, results);
                return Ok(());
            }
            Err(FileError::Os(Errno::ACCESS | Errno::PERM)) => {
                return self.report_uncovered_folder(&job, UncoveredReason::Unreadable, results);
            }
            Err(error) if error.is_gone() => {
                self.report_removed(*listed, stamp.changed_ns, results);
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        if may_be_rebuilt && has_marker(&folder) {
            return self.report_uncovered_folder(&job, UncoveredReason::Rebuilt, results);
        }

        self.report(path, stamp, PathState::new(PathContent::Folder, stat), *listed, results);
        let has_same_names = was_covered && self.rules.has_whole_folders && self.is_unchanged(*listed, stamp);
        self.visit_entries(&Arc::new(folder), path, stamp.changed_ns, has_same_names, depth + 1, results)
    }

    fn visit_entries(
        &self,
        folder: &Arc<Folder>,
        path: &SnapshotPath,
        changed_ns: i64,
        has_same_names: bool,
        depth: usize,
        results: &mut ThreadResults<'a>,
    ) -> Result<()> {
        let mut unlisted_names = HashSet::new();
        if !has_same_names {
            for entry in folder.entries()? {
                unlisted_names.insert(entry?.0);
            }
        }

        // The scan after a command looks at objects too, since a program other than git may have damaged one.
        let skips_objects =
            has_same_names && self.rules.must_be_whole && GitPath::of(path).is_some_and(GitPath::is_in_objects);
        let mut count = 0;
        for listed in self.listing.children(path) {
            // On a file system that ignores case, the old spelling of a renamed entry would still lead to it.
            if !has_same_names && !unlisted_names.remove(listed.path.name()) {
                self.report_removed(Some(listed), changed_ns, results);
                continue;
            }
            count += 1;
            // Git never rewrites an object, and a repository can have as many of them as the project has files.
            if skips_objects
                && let Some(file) = listed.state.file()
                && GitPath::of(&listed.path).is_some_and(|git| git.role() == GitRole::Object)
            {
                results.bytes += file.size;
                continue;
            }
            match folder.stat(listed.path.name()) {
                Ok(stat) => self.visit_entry(folder, &listed.path, stat, Some(listed), depth, results),
                Err(FileError::Os(Errno::ACCESS)) => {}
                Err(error) if error.is_gone() => self.report_removed(Some(listed), changed_ns, results),
                Err(error) => return Err(error),
            }
        }
        self.count(count + unlisted_names.len(), results)?;

        for name in unlisted_names {
            let child = path.join(name.as_bytes());
            match folder.stat(&name) {
                Ok(_) if self.rules.coverage.is_private(&child) => {}
                Ok(stat) => self.visit_entry(folder, &child, stat, None, depth, results),
                Err(FileError::Os(Errno::ACCESS | Errno::NOENT)) => {}
                Err(error) => return Err(error),
            }
        }
        self.count(0, results)
    }

    /// Adds to the walk's totals, and fails if that takes a walk that must be whole past a limit.
    fn count(&self, entries: usize, results: &mut ThreadResults<'a>) -> Result<()> {
        let bytes = std::mem::take(&mut results.bytes).saturating_add(entries as u64 * ENTRY_OVERHEAD_BYTES);
        let total_entries = self.entries.fetch_add(entries, Ordering::Relaxed) + entries;
        let total_bytes = self.bytes.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes);
        if self.rules.must_be_whole && total_entries > self.rules.max_entries {
            return Err(NotUndoable::TooManyEntries(self.rules.max_entries).into());
        }
        if self.rules.must_be_whole && total_bytes > self.rules.max_bytes {
            return Err(NotUndoable::TooLarge(self.rules.max_bytes).into());
        }
        Ok(())
    }

    fn visit_entry(
        &self,
        parent: &Arc<Folder>,
        path: &SnapshotPath,
        stat: Stat,
        listed: Option<&'a ListedEntry>,
        depth: usize,
        results: &mut ThreadResults<'a>,
    ) {
        let kind = file_type(&stat);
        if kind.is_dir() {
            results.jobs.push(FolderJob { parent: Arc::clone(parent), path: path.clone(), stat, listed, depth });
            return;
        }

        let stamp = FileStamp::of(&stat);
        self.report_entries_removed(listed, stamp.changed_ns, results);
        let coverage = self.rules.coverage;
        let uncovered_reason = match kind {
            _ if coverage.is_excluded(path, false) => Some(UncoveredReason::Excluded),
            FileType::RegularFile if coverage.is_too_large(path, stamp.size) => Some(UncoveredReason::TooLarge),
            FileType::RegularFile | FileType::Symlink => None,
            _ => Some(UncoveredReason::Special),
        };
        if let Some(reason) = uncovered_reason {
            self.report(path, stamp, uncovered_state(parent, path.name(), &stat, reason), listed, results);
            return;
        }

        results.bytes = results.bytes.saturating_add(stamp.size);
        let was_covered = listed.is_some_and(|listed| listed.state.uncovered().is_none());
        if was_covered && self.is_unchanged(listed, stamp) {
            return;
        }
        let mut state = None;
        if kind == FileType::Symlink {
            // A link that has just been replaced is left to the next scan, which sees its new stamp.
            let Ok(target) = parent.read_link(path.name()) else { return };
            state = Some(Box::new(PathState::new(PathContent::Link(target), &stat)));
        }
        results.differences.found.push(FoundEntry { path: path.clone(), stamp, state });
    }

    fn is_unchanged(&self, listed: Option<&ListedEntry>, stamp: FileStamp) -> bool {
        listed.is_some_and(|listed| listed.stamp == stamp) && stamp.is_settled_by(self.rules.checked_at_ns)
    }

    /// Reports an entry whose state is known, unless the listing has it so already.
    fn report(
        &self,
        path: &SnapshotPath,
        stamp: FileStamp,
        state: PathState,
        listed: Option<&ListedEntry>,
        results: &mut ThreadResults<'a>,
    ) {
        if !self.is_unchanged(listed, stamp) || listed.is_some_and(|listed| listed.state != state) {
            results.differences.found.push(FoundEntry { path: path.clone(), stamp, state: Some(Box::new(state)) });
        }
    }

    fn report_uncovered_folder(
        &self,
        job: &FolderJob<'a>,
        reason: UncoveredReason,
        results: &mut ThreadResults<'a>,
    ) -> Result<()> {
        let stamp = FileStamp::of(&job.stat);
        self.report_entries_removed(job.listed, stamp.changed_ns, results);
        let state = uncovered_state(&job.parent, job.path.name(), &job.stat, reason);
        self.report(&job.path, stamp, state, job.listed, results);
        Ok(())
    }

    fn report_removed(&self, listed: Option<&ListedEntry>, changed_ns: i64, results: &mut ThreadResults<'a>) {
        self.report_entries_removed(listed, changed_ns, results);
        results.differences.removed.extend(listed.map(|listed| (listed.path.clone(), changed_ns)));
    }

    /// Reports all that the listing has below `listed` as removed.
    fn report_entries_removed(&self, listed: Option<&ListedEntry>, changed_ns: i64, results: &mut ThreadResults<'a>) {
        if let Some(folder) = listed.filter(|listed| listed.state.is_folder()) {
            for child in self.listing.children(&folder.path) {
                self.report_removed(Some(child), changed_ns, results);
            }
        }
    }
}
