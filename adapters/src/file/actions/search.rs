//! The `search` action, which finds the lines that match a pattern in one file or in a tree.

use melra_core::operation::file::{FileAction, FileSearch};
use serde::Serialize;

use super::context::ActionContext;
use crate::file::{
    error::{FileError, Result, check_not_stopped},
    search::{
        glob::Glob,
        grep::{FileSearcher, Match, Matches, Query},
        parallel::search_tree,
        skipped::{SkipReason, Skipped},
        walk::TreeWalk,
    },
};

#[derive(Serialize)]
pub(super) struct SearchResult {
    matches: Vec<Match>,
    /// Whether matches may be missing, because there were too many or something could not be read.
    truncated: bool,
    #[serde(skip_serializing_if = "Skipped::is_empty")]
    skipped: Skipped,
}

pub(super) fn perform(context: &ActionContext<'_>, search: &FileSearch) -> Result<SearchResult> {
    let query = Query::new(search, context.charset(), context.handle)?;
    let Matches { mut found, skipped } = find_matches(context, &query, search.glob.as_deref())?;
    check_not_stopped(context.handle)?;

    let fitting = count_fitting(&query, &found);
    let truncated = skipped.has(SkipReason::Unreadable) || fitting < found.len();
    found.truncate(fitting);
    Ok(SearchResult { matches: found, truncated, skipped })
}

/// Finds the first matches, which may be somewhat more than a reply can hold.
fn find_matches(context: &ActionContext<'_>, query: &Query, glob: Option<&str>) -> Result<Matches> {
    let path = context.path();
    let entry = path.entry()?;
    if entry.kind().is_dir() {
        let walk = TreeWalk::new(
            path,
            glob,
            context.store.policy.search_filter(&path.absolute()),
            context.workspace,
            context.handle,
        )?;
        return Ok(search_tree(walk, path, query));
    }

    let file = entry.open()?.ok_or(FileError::NotRegularFile(FileAction::Search))?;
    let glob = glob.map(Glob::new).transpose()?;
    let mut matches = Matches::default();
    if glob.is_none_or(|glob| glob.matches(path.display().as_ref())) {
        FileSearcher::new(query).search(file, &|| path.display(), &mut matches);
    }
    Ok(matches)
}

/// Counts how many of the first `matches` fit in a reply.
fn count_fitting(query: &Query, matches: &[Match]) -> usize {
    let mut bytes = 0;
    for (index, found) in matches.iter().enumerate() {
        bytes += found.reply_bytes();
        if query.exceeds_limits(index + 1, bytes) {
            return index;
        }
    }
    matches.len()
}
