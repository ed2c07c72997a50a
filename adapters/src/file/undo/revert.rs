//! The rules for taking the selected changes of one path back out of whatever is there now.

use super::merge::merge_text;
use crate::file::{
    error::Result,
    snapshot::{
        contents::ContentSource,
        state::{FileContent, PathContent, PathState, StateChange, is_same},
    },
};

/// A larger file is not merged, because that needs three versions of it in memory.
const MAX_MERGED_BYTES: u64 = 16 << 20;

/// One selected change of a path.
#[derive(Debug, Clone)]
struct PathRevision {
    change: StateChange,
    /// Whether its task was cut off, so that the change may not have been made, or only half.
    is_unfinished: bool,
}

/// The selected changes of one path, oldest first. Those that nobody else came between are joined into one.
#[derive(Debug, Clone, Default)]
pub(crate) struct PathRevisions {
    all: Vec<PathRevision>,
    /// What the first change that left nothing at the path took away. Joining changes may have hidden that.
    first_deleted: Option<PathState>,
}

/// What taking changes back comes to.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RevertOutcome {
    To(Option<PathState>),
    Conflict,
}

/// Whether two changes of one file may be combined.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum MergeRule {
    #[default]
    ByLine,
    Never,
}

impl PathRevisions {
    pub(crate) fn push(&mut self, change: StateChange, is_unfinished: bool) {
        if change.after.is_none() && self.first_deleted.is_none() {
            self.first_deleted.clone_from(&change.before);
        }
        match self.all.last_mut() {
            Some(last)
                if !last.is_unfinished
                    && !is_unfinished
                    && is_same(last.change.after.as_ref(), change.before.as_ref()) =>
            {
                last.change.after = change.after;
            }
            _ => self.all.push(PathRevision { change, is_unfinished }),
        }
    }

    pub(crate) fn changes(&self) -> impl DoubleEndedIterator<Item = &StateChange> {
        self.all.iter().map(|revision| &revision.change)
    }

    /// What was at the path before the first change.
    pub(crate) fn first_state(&self) -> Option<&PathState> {
        self.all.first()?.change.before.as_ref()
    }

    /// What the last change that is known to have been made left at the path.
    pub(crate) fn last_state(&self) -> Option<&PathState> {
        let last = self.all.iter().rfind(|revision| !revision.is_unfinished).or(self.all.first());
        last?.change.after.as_ref()
    }

    pub(crate) fn first_deleted(&self) -> Option<&PathState> {
        self.first_deleted.as_ref()
    }

    pub(crate) fn is_void(&self) -> bool {
        self.changes().all(StateChange::is_void)
    }

    pub(crate) fn is_of_folder(&self) -> bool {
        self.changes().all(StateChange::is_of_folder) && self.first_deleted().is_none_or(PathState::is_folder)
    }

    /// Takes the changes back from `current`, newest first.
    pub(crate) fn revert(
        &self,
        mut current: Option<PathState>,
        merging: MergeRule,
        contents: &mut ContentSource<'_>,
    ) -> Result<RevertOutcome> {
        for revision in self.all.iter().rev().filter(|revision| !revision.change.is_void()) {
            match revision.revert(current, merging, contents)? {
                RevertOutcome::To(state) => current = state,
                RevertOutcome::Conflict => return Ok(RevertOutcome::Conflict),
            }
        }
        Ok(RevertOutcome::To(current))
    }
}

impl PathRevision {
    fn revert(
        &self,
        current: Option<PathState>,
        merging: MergeRule,
        contents: &mut ContentSource<'_>,
    ) -> Result<RevertOutcome> {
        let StateChange { before, after } = &self.change;
        if is_same(current.as_ref(), after.as_ref()) || self.was_cut_off_at(current.as_ref()) {
            return Ok(RevertOutcome::To(before.clone()));
        }
        if is_same(current.as_ref(), before.as_ref()) {
            return Ok(RevertOutcome::To(current));
        }

        Ok(match (before, after, current) {
            // Somebody has changed the mode of a folder that was made, or has made one again that was removed.
            (None, Some(after), Some(current)) if after.is_folder() && current.is_folder() => RevertOutcome::To(None),
            (Some(before), None, Some(current)) if before.is_folder() && current.is_folder() => {
                RevertOutcome::To(Some(current))
            }
            (Some(before), Some(after), Some(current)) => {
                let content = revert_content(before, after, &current, merging, contents)?;
                match content.zip(mode_source(before, after, &current)) {
                    Some((content, source)) => {
                        RevertOutcome::To(Some(PathState { content, attributes: source.attributes }))
                    }
                    None => RevertOutcome::Conflict,
                }
            }
            _ => RevertOutcome::Conflict,
        })
    }

    /// Whether `current` is what this change leaves half-way: nothing between a file and a folder, or after a power cut
    /// a file whose bytes never reached the disk.
    fn was_cut_off_at(&self, current: Option<&PathState>) -> bool {
        let StateChange { before, after: Some(after) } = &self.change else { return false };
        let is_half_way = match current {
            None => before.as_ref().is_some_and(|before| before.is_folder() != after.is_folder()),
            Some(current) => after.file().is_some() && current.file().is_some_and(|file| file.size == 0),
        };
        self.is_unfinished && is_half_way
    }
}

fn revert_content(
    before: &PathState,
    after: &PathState,
    current: &PathState,
    merging: MergeRule,
    contents: &mut ContentSource<'_>,
) -> Result<Option<PathContent>> {
    if current.has_same_content(after) {
        return Ok(Some(before.content.clone()));
    }
    if before.has_same_content(after) || current.has_same_content(before) {
        return Ok(Some(current.content.clone()));
    }

    let can_merge = |file: &&FileContent| merging == MergeRule::ByLine && file.size <= MAX_MERGED_BYTES;
    let [Some(before), Some(after), Some(current)] =
        [before, after, current].map(|state| state.file().filter(can_merge))
    else {
        return Ok(None);
    };
    match merge_text(&contents.read(after)?, &contents.read(before)?, &contents.read(current)?) {
        Some(merged) => Ok(Some(PathContent::File(contents.add_bytes(&merged)?))),
        None => Ok(None),
    }
}

/// The state whose mode the path is to have. Returns `None` if both the task and somebody else changed the mode.
fn mode_source<'a>(before: &'a PathState, after: &PathState, current: &'a PathState) -> Option<&'a PathState> {
    let has_changed_type = std::mem::discriminant(&before.content) != std::mem::discriminant(&after.content);
    if current.has_same_mode(after) {
        Some(before)
    } else if has_changed_type {
        // A folder that the tasks made goes whatever its mode is.
        (current.is_folder() || !current.has_same_content(after)).then_some(before)
    } else if before.has_same_mode(after) || current.has_same_mode(before) {
        Some(current)
    } else {
        None
    }
}
