//! Searching a tree on several threads, with the result that one thread would give.

use std::{
    collections::BTreeMap,
    num::NonZero,
    sync::{Arc, LazyLock, Mutex, PoisonError},
    thread,
};

use melra_core::{
    adapter::DispatchHandle,
    charset::Charset,
    operation::file::{FileAction, Search},
};
use serde::Serialize;

use super::{
    error::{FileError, Result},
    grep::{Grep, Match, Matches, Pattern},
    heed,
    place::Place,
    skipped::{SkipReason, Skipped},
    tree::{Found, Glob, Tree},
    workspace::Workspace,
};

const FILES_A_BATCH: usize = 32;
const MOST_THREADS: usize = 8;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS));

#[derive(Serialize)]
pub(super) struct Searched {
    matches: Vec<Match>,
    truncated: bool,
    #[serde(skip_serializing_if = "Skipped::is_empty")]
    skipped: Skipped,
}

/// Batches are handed out in order and each is finished, so what is found is always the start of the whole result.
struct Work<'a> {
    tree: Tree<'a>,
    /// Taken from the tree, and not for the last batch.
    spare: Option<Found>,
    handed_out: usize,
    done: BTreeMap<usize, Vec<Match>>,
    /// What the batches that are done hold together.
    count: usize,
    bytes: usize,
}

impl Work<'_> {
    /// Files of one folder, so that a batch keeps only one handle open.
    fn next_batch(&mut self, pattern: &Pattern) -> Option<(usize, Vec<Found>)> {
        if pattern.is_too_much(self.count, self.bytes) {
            return None;
        }
        let mut batch: Vec<Found> = Vec::new();
        while let Some(file) = self.spare.take().or_else(|| self.next_file()) {
            if batch.len() == FILES_A_BATCH || batch.last().is_some_and(|it| !Arc::ptr_eq(&it.folder, &file.folder)) {
                self.spare = Some(file);
                break;
            }
            batch.push(file);
        }
        self.handed_out += 1;
        (!batch.is_empty()).then_some((self.handed_out, batch))
    }

    fn next_file(&mut self) -> Option<Found> {
        loop {
            let found = self.tree.next()?;
            if found.kind.is_file() {
                return Some(found);
            }
            if found.kind.is_symlink() {
                self.tree.note_skipped(SkipReason::Link, &found.path);
            }
        }
    }

    fn finish(&mut self, number: usize, matches: Matches) {
        (self.count, self.bytes) = (self.count + matches.found.len(), self.bytes + matches.bytes());
        self.tree.skipped.merge(matches.skipped);
        if !matches.found.is_empty() {
            self.done.insert(number, matches.found);
        }
    }
}

pub(super) fn search(
    workspace: &Workspace,
    place: &Place,
    search: &Search,
    charset: Option<Charset>,
    leash: &DispatchHandle,
) -> Result<Searched> {
    let pattern = Pattern::new(search, charset, leash)?;
    let entry = place.entry()?;
    let mut matches = Matches::default();
    if entry.kind().is_dir() {
        matches = search_tree(Tree::below(place, search.glob.as_deref(), workspace, leash)?, place, &pattern);
    } else {
        let file = entry.open()?.ok_or(FileError::NotRegular(FileAction::Search))?;
        let glob = search.glob.as_deref().map(Glob::new).transpose()?;
        if glob.is_none_or(|glob| glob.admits(place.shown().as_ref())) {
            Grep::new(&pattern).file(file, &|| place.shown(), &mut matches);
        }
    }
    heed(leash)?;
    let mut bytes = 0;
    let fitting = (1..).zip(&matches.found).take_while(|(count, found)| {
        bytes += found.bytes();
        !pattern.is_too_much(*count, bytes)
    });
    let fitting = fitting.count();
    let truncated = matches.skipped.has(SkipReason::Unreadable) || fitting < matches.found.len();
    matches.found.truncate(fitting);
    Ok(Searched { matches: matches.found, truncated, skipped: matches.skipped })
}

fn search_tree(tree: Tree<'_>, top: &Place, pattern: &Pattern) -> Matches {
    let work = Mutex::new(Work { tree, spare: None, handed_out: 0, done: BTreeMap::new(), count: 0, bytes: 0 });
    let shared = || work.lock().unwrap_or_else(PoisonError::into_inner);
    let next_batch = || shared().next_batch(pattern);
    let worker = || {
        let mut grep = Grep::new(pattern);
        while let Some((number, batch)) = next_batch() {
            let mut matches = Matches::default();
            for Found { folder, name, path, .. } in batch {
                match folder.open_file(&name) {
                    Ok(file) => grep.file(file, &|| top.shown_below(&path), &mut matches),
                    Err(gone) if gone.is_absence() => {}
                    Err(_) => matches.skipped.add(SkipReason::Unreadable, top.shown_below(&path)),
                }
                if pattern.is_too_much(matches.found.len(), matches.bytes()) {
                    break;
                }
            }
            shared().finish(number, matches);
        }
    };
    thread::scope(|scope| {
        // Without more threads, this one does it all.
        (1..*THREADS).for_each(|_| drop(thread::Builder::new().name("search".into()).spawn_scoped(scope, worker)));
        worker();
    });
    let Work { tree, done, .. } = work.into_inner().unwrap_or_else(PoisonError::into_inner);
    Matches { found: done.into_values().flatten().collect(), skipped: tree.skipped }
}
