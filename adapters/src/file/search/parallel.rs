//! Searches a tree on several threads, with the result that one thread would give.
//!
//! Batches of files are handed out in order, and every batch that is started is finished. So what is found is always
//! the start of the whole result, however early the search ends.

use std::{
    collections::BTreeMap,
    num::NonZero,
    sync::{Arc, LazyLock, Mutex, PoisonError},
    thread,
};

use super::{
    grep::{FileSearcher, Match, Matches, Query},
    skipped::SkipReason,
    walk::{TreeWalk, WalkEntry},
};
use crate::file::disk::checked_path::CheckedPath;

const MAX_FILES_PER_BATCH: usize = 32;
const MAX_THREADS: usize = 8;

static THREAD_COUNT: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS));

/// Files for one thread to search. They are all in one folder, so that a batch keeps only one handle open.
struct Batch {
    /// The batch's position in the order of the walk.
    number: usize,
    files: Vec<WalkEntry>,
}

/// The state that the threads share: the files that are yet to be searched, and the matches so far.
struct SharedSearch<'a> {
    walk: TreeWalk<'a>,
    /// A file that was taken from the walk and did not belong in the last batch.
    carried_over: Option<WalkEntry>,
    batches_started: usize,
    /// The matches of each finished batch, by its number.
    finished: BTreeMap<usize, Vec<Match>>,
    /// The number and the size of all the matches in `finished`.
    match_count: usize,
    match_bytes: usize,
}

impl<'a> SharedSearch<'a> {
    fn new(walk: TreeWalk<'a>) -> Self {
        Self { walk, carried_over: None, batches_started: 0, finished: BTreeMap::new(), match_count: 0, match_bytes: 0 }
    }

    /// Returns `None` once the walk is over, or more has been found than a reply can hold.
    fn next_batch(&mut self, query: &Query) -> Option<Batch> {
        if query.exceeds_limits(self.match_count, self.match_bytes) {
            return None;
        }
        let mut files: Vec<WalkEntry> = Vec::new();
        while let Some(file) = self.next_file() {
            // The entries of one folder share one handle to it, so comparing the handles compares the folders.
            let is_in_other_folder = files.last().is_some_and(|last| !Arc::ptr_eq(&last.parent, &file.parent));
            if files.len() == MAX_FILES_PER_BATCH || is_in_other_folder {
                self.carried_over = Some(file);
                break;
            }
            files.push(file);
        }
        if files.is_empty() {
            return None;
        }
        self.batches_started += 1;
        Some(Batch { number: self.batches_started, files })
    }

    /// Takes the next regular file, and notes the links that are passed on the way.
    fn next_file(&mut self) -> Option<WalkEntry> {
        if let Some(file) = self.carried_over.take() {
            return Some(file);
        }
        loop {
            let entry = self.walk.next()?;
            if entry.kind.is_file() {
                return Some(entry);
            }
            if entry.kind.is_symlink() {
                self.walk.note_skipped(SkipReason::Link, &entry.path);
            }
        }
    }

    fn finish_batch(&mut self, number: usize, matches: Matches) {
        self.match_count += matches.found.len();
        self.match_bytes += matches.reply_bytes();
        self.walk.skipped.merge(matches.skipped);
        if !matches.found.is_empty() {
            self.finished.insert(number, matches.found);
        }
    }
}

/// Searches the files of `walk`, which starts at `top`, until it has found more than a reply can hold.
pub(crate) fn search_tree(walk: TreeWalk<'_>, top: &CheckedPath, query: &Query) -> Matches {
    let shared = Mutex::new(SharedSearch::new(walk));
    let lock_shared = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let search_batches = || {
        let mut searcher = FileSearcher::new(query);
        loop {
            let Some(batch) = lock_shared().next_batch(query) else { break };
            let matches = search_files(&mut searcher, batch.files, top, query);
            lock_shared().finish_batch(batch.number, matches);
        }
    };

    thread::scope(|scope| {
        for _ in 1..*THREAD_COUNT {
            // If no more threads can be started, this one does all the work.
            let _ = thread::Builder::new().name("search".into()).spawn_scoped(scope, search_batches);
        }
        search_batches();
    });

    let SharedSearch { walk, finished, .. } = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    Matches { found: finished.into_values().flatten().collect(), skipped: walk.skipped }
}

fn search_files(searcher: &mut FileSearcher<'_>, files: Vec<WalkEntry>, top: &CheckedPath, query: &Query) -> Matches {
    let mut matches = Matches::default();
    for entry in files {
        let display_path = || top.display_joined(&entry.path);
        match entry.parent.open_file(&entry.name) {
            Ok(file) => searcher.search(file, &display_path, &mut matches),
            // The file has been removed since the walk found it.
            Err(error) if error.is_not_found() => {}
            Err(_) => matches.skipped.add(SkipReason::Unreadable, display_path()),
        }
        if query.exceeds_limits(matches.found.len(), matches.reply_bytes()) {
            break;
        }
    }
    matches
}
