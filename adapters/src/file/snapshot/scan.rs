//! Brings a workspace's listing up to date with the disk.
//!
//! A process keeps the listing in memory, and loads it again only after another process has changed it.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use melra_core::{
    adapter::DispatchHandle,
    snapshot::{
        key,
        recorder::{NotUndoable, SnapshotProgress},
    },
    store::StoreError,
};

use super::{
    command::MAX_RUN_MS,
    coverage::Coverage,
    journal::{JournalPosition, ListingStage, bytes_listed_elsewhere, read_head},
    listing::{ListedEntry, Listing},
    scan_lock::ScanLock,
    scan_writer::{LoadedListing, ScanWriter},
    state::NS_PER_MS,
    store::{SnapshotStore, now},
    walk::{ENTRY_OVERHEAD_BYTES, FoundEntry, ListingDifferences, ListingWalk, WalkRules},
};
use crate::file::{
    disk::folder::Folder,
    error::{FileError, Result, check_not_stopped},
};

/// The most files and folders that a snapshot covers.
pub(crate) const MAX_ENTRIES: usize = 500_000;
/// How long a scan may read files. Agent apps give up on a call after a minute.
const MAX_READ_TIME: Duration = Duration::from_secs(30);
const PROGRESS_DELAY: Duration = Duration::from_secs(1);
/// A listing that has not changed is dated anew this often, so that it does not expire while it is in use.
const REDATE_INTERVAL_NS: i64 = 60_000 * NS_PER_MS;
/// A workspace that proved too large is not walked again for this many times as long as that took.
const REFUSAL_PAUSE_FACTOR: u32 = 20;
/// A walk that was this quick is always repeated.
const QUICK_WALK: Duration = Duration::from_millis(100);
const MAX_ATTEMPTS: usize = 16;

/// What a scan does if the workspace does not fit the limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScanGoal {
    /// It fails. A command can be undone only if all that it could destroy is stored.
    Whole,
    /// It records what it has no room for as not covered. An undo needs to know what changed, but not the new content.
    AsMuchAsFits,
}

/// Scans one workspace for all the callers of a process.
pub(crate) struct Scanner {
    home: PathBuf,
    state: Mutex<ScannerState>,
    progress: Mutex<Option<SnapshotProgress>>,
}

#[derive(Default)]
struct ScannerState {
    loaded: Option<LoadedListing>,
    last_scan: Option<FinishedScan>,
    /// Why the last scan found the workspace too large, and until when that is taken to hold.
    refusal: Option<(NotUndoable, Instant)>,
}

#[derive(Clone, Copy)]
struct FinishedScan {
    started: Instant,
    goal: ScanGoal,
    position: JournalPosition,
}

/// All that one scan works with.
struct ScanRun<'a> {
    scanner: &'a Scanner,
    store: &'a SnapshotStore,
    coverage: &'a Coverage,
    goal: ScanGoal,
    asked_at: Instant,
    handle: &'a DispatchHandle,
}

impl Scanner {
    pub(crate) fn new(home: PathBuf) -> Self {
        Self { home, state: Mutex::default(), progress: Mutex::default() }
    }

    pub(crate) fn progress(&self) -> Option<SnapshotProgress> {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_progress(&self, progress: Option<SnapshotProgress>) {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner) = progress;
    }

    /// Stores all that has changed up to this call, and returns the journal's end.
    pub(crate) fn scan(
        &self,
        store: &SnapshotStore,
        coverage: &Coverage,
        goal: ScanGoal,
        handle: &DispatchHandle,
    ) -> Result<JournalPosition> {
        let asked_at = Instant::now();
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        // A scan that began while this call waited has seen all that this one would.
        if let Some(last) = state.last_scan
            && last.started > asked_at
            && (last.goal == ScanGoal::Whole || last.goal == goal)
        {
            return Ok(last.position);
        }
        if let Some((reason, until)) = &state.refusal
            && goal == ScanGoal::Whole
            && asked_at < *until
        {
            return Err(reason.clone().into());
        }

        let _lock = ScanLock::acquire(&self.home, store, handle)?;
        let started = Instant::now();
        let scanned = ScanRun { scanner: self, store, coverage, goal, asked_at, handle }.run(&mut state.loaded);
        self.set_progress(None);
        match &scanned {
            Ok(position) => state.last_scan = Some(FinishedScan { started, goal, position: *position }),
            Err(FileError::Snapshot(reason @ (NotUndoable::TooLarge(_) | NotUndoable::TooManyEntries(_))))
                if started.elapsed() > QUICK_WALK =>
            {
                state.refusal = Some((reason.clone(), started + started.elapsed() * REFUSAL_PAUSE_FACTOR));
            }
            Err(_) => {}
        }
        scanned
    }
}

impl ScanRun<'_> {
    /// After an error the listing in memory may be ahead of the store, so `cached` is left empty.
    fn run(&self, cached: &mut Option<LoadedListing>) -> Result<JournalPosition> {
        let mut attempts = 1;
        loop {
            let mut loaded = self.load(cached.take())?;
            match self.update(&mut loaded) {
                Ok(()) => return Ok(cached.insert(loaded).head.position),
                // Another process scanned the workspace meanwhile, or evicted its listing.
                Err(FileError::Store(StoreError::Conflict { .. })) if attempts < MAX_ATTEMPTS => attempts += 1,
                Err(error) => return Err(error),
            }
        }
    }

    fn load(&self, mut cached: Option<LoadedListing>) -> Result<LoadedListing> {
        loop {
            let Some((head, version)) = read_head(self.store)? else { return Ok(LoadedListing::empty()) };
            // The pages are read one by one, so they belong together only if the head is the same afterwards.
            if let Some(loaded) = cached.take().filter(|loaded| loaded.version == Some(version)) {
                return Ok(loaded);
            }
            check_not_stopped(self.handle)?;
            let listing = Listing::load(self.store, head.position.listing_id)?;
            cached = Some(LoadedListing { head, version: Some(version), listing });
        }
    }

    fn update(&self, loaded: &mut LoadedListing) -> Result<()> {
        let started_at_ns = i64::try_from(jiff::Timestamp::now().as_nanosecond()).unwrap_or(i64::MAX);
        let head = loaded.head;
        let rules = WalkRules {
            coverage: self.coverage,
            checked_at_ns: head.checked_at_ns,
            has_whole_folders: head.stage == ListingStage::Whole,
            covers_rebuilt_folders: false,
            max_bytes: self.store.policy.rules.undo.max_bytes,
            max_entries: MAX_ENTRIES,
            must_be_whole: self.goal == ScanGoal::Whole,
        };
        let root = Folder::open(&self.store.policy.workspace)?;
        let ListingDifferences { removed, found } =
            ListingWalk::new(&loaded.listing, rules, self.handle).compare_workspace(root)?;

        let mut room = self.room_for_content(loaded, &found)?;
        let is_dated = started_at_ns - head.dated_at_ms * NS_PER_MS < REDATE_INTERVAL_NS;
        if removed.is_empty() && found.is_empty() && head.stage == ListingStage::Whole && is_dated {
            return Ok(());
        }

        let mut writer = ScanWriter::new(self.store, self.coverage, loaded, started_at_ns);
        for (path, changed_ns) in removed {
            writer.remove(path, changed_ns)?;
        }
        let files_to_read = found.iter().filter(|finding| finding.state.is_none()).count();
        let mut progress = SnapshotProgress { files_read: 0, files_to_read };
        for finding in found {
            check_not_stopped(self.handle)?;
            let mut has_room = true;
            if finding.state.is_none() {
                let elapsed = self.asked_at.elapsed();
                if elapsed > MAX_READ_TIME && self.goal == ScanGoal::Whole {
                    writer.commit_part()?;
                    return Err(NotUndoable::OutOfTime(MAX_READ_TIME.as_secs()).into());
                }
                let needed = new_bytes(writer.listing(), &finding);
                has_room = needed == 0 || (needed <= room && elapsed <= MAX_READ_TIME);
                room -= if has_room { needed } else { 0 };
                progress.files_read += 1;
                if elapsed > PROGRESS_DELAY {
                    self.scanner.set_progress(Some(progress));
                }
            }
            writer.add(finding, has_room)?;
        }
        writer.finish()
    }

    /// How many bytes of new content this scan may store. A scan that must be whole fails unless all of it fits.
    fn room_for_content(&self, loaded: &LoadedListing, found: &[FoundEntry]) -> Result<u64> {
        let disk_room = self.store.disk_room();
        let max_bytes = self.store.policy.rules.undo.max_bytes;
        let needed: u64 = found.iter().map(|finding| new_bytes(&loaded.listing, finding)).sum();
        match self.goal {
            // The scan after the command needs some room too.
            ScanGoal::Whole if needed >= disk_room => Err(NotUndoable::DiskFull.into()),
            ScanGoal::Whole if needed > 0 && self.would_evict_others_in_use(loaded, needed)? => {
                Err(NotUndoable::TooLargeBesideOthers(max_bytes).into())
            }
            ScanGoal::Whole => Ok(u64::MAX),
            // New content must not push out what the command has replaced.
            ScanGoal::AsMuchAsFits => Ok(disk_room.min(max_bytes.saturating_sub(loaded.head.listed_bytes))),
        }
    }

    /// Workspaces share the size limit, and the listing of another must outlast a command that may be running there.
    fn would_evict_others_in_use(&self, loaded: &LoadedListing, needed: u64) -> Result<bool> {
        let max_bytes = self.store.policy.rules.undo.max_bytes;
        let stored = self.store.get(key::SIZE_TALLY)?.and_then(|tally| tally.count()).unwrap_or(0);
        if needed.saturating_add_signed(stored) <= max_bytes {
            return Ok(false);
        }
        let elsewhere = bytes_listed_elsewhere(self.store, now().0 - MAX_RUN_MS)?;
        Ok(elsewhere > 0 && elsewhere + loaded.head.listed_bytes + needed > max_bytes)
    }
}

/// At most how many bytes storing a finding takes. A file that is read only because its stamp is recent takes none.
fn new_bytes(listing: &Listing, finding: &FoundEntry) -> u64 {
    let is_stored = |listed: &ListedEntry| listed.stamp == finding.stamp && listed.state.file().is_some();
    if finding.state.is_some() || listing.get(&finding.path).is_some_and(is_stored) {
        return 0;
    }
    finding.stamp.size + ENTRY_OVERHEAD_BYTES
}
