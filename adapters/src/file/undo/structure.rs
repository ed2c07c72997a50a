//! Makes a plan that was worked out path by path possible as a whole.
//!
//! What is not covered can only be moved back or left. A file needs folders above it, and a folder goes only once it is
//! empty. A repository is restored whole or not at all.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::ffi::OsStrExt,
};

use super::{change_sets::SelectedChanges, disk_states::DiskStates, overlaps::RunTimes, plan::UndoPlanner};
use crate::file::{
    error::Result,
    paths::workspace::PathUse,
    snapshot::{
        git_layout::GitPath,
        path::SnapshotPath,
        state::{Changes, FileStamp, PathContent, PathState, StateChange, UncoveredEntry, UncoveredReason},
        summary::moved_entries,
    },
};

pub(super) fn make_possible(planner: &mut UndoPlanner<'_, '_>, selected: &SelectedChanges) -> Result<()> {
    settle_uncovered(planner, selected)?;
    loop {
        let conflict_count = planner.plan.conflicts.len();
        leave_conflicting_repositories(planner);
        provide_folders(planner)?;
        keep_occupied_folders(planner)?;
        if planner.plan.conflicts.len() == conflict_count {
            return Ok(());
        }
    }
}

fn uncovered(state: Option<&PathState>) -> Option<&UncoveredEntry> {
    state?.uncovered()
}

/// Pairs each path that is to get something uncovered with the path that has it now, where there is one.
pub(super) fn find_moves(changes: &Changes) -> BTreeMap<&SnapshotPath, &SnapshotPath> {
    let held = changes.iter().filter_map(|(path, change)| Some((uncovered(change.before.as_ref())?, path)));
    let mut sources: BTreeMap<_, _> = held.map(|(entry, path)| (entry.inode, (entry, path))).collect();
    let mut moves = BTreeMap::new();
    for (path, change) in changes {
        let is_free = change.before.as_ref().is_none_or(|current| current.uncovered().is_none());
        if let Some(wanted) = uncovered(change.after.as_ref()).filter(|_| is_free)
            && let Some((held, source)) = sources.remove(&wanted.inode)
            && held.is_same_entry(wanted)
        {
            moves.insert(path, source);
        }
    }
    moves
}

/// Keeps the changes of what is not covered that can be made, and lists the others as not covered.
fn settle_uncovered(planner: &mut UndoPlanner<'_, '_>, selected: &SelectedChanges) -> Result<()> {
    let workspace = planner.disk.workspace;
    let plan = &mut planner.plan;
    let moved: BTreeSet<_> = selected.selected().flat_map(|change_set| moved_entries(&change_set.changes)).collect();
    let mut moving = BTreeSet::new();
    for (destination, source) in find_moves(&plan.changes) {
        let was_moved = plan
            .changes
            .get(destination)
            .and_then(|change| uncovered(change.after.as_ref()))
            .is_some_and(|entry| moved.contains(&entry.inode));
        // Its content is not known, so it may not go where it would be run as a hook or read as settings.
        if was_moved && workspace.allows(&workspace.locate(destination)?, PathUse::MoveInto) {
            moving.extend([destination.clone(), source.clone()]);
        }
    }

    let others = || plan.changes.iter().filter(|(path, _)| !moving.contains(*path));
    let is_precious = |entry: &UncoveredEntry| entry.reason != UncoveredReason::Rebuilt;
    // What is missing may have been moved into a folder that the tasks made, or over a file.
    let is_anything_missing = others().any(|(_, change)| uncovered(change.after.as_ref()).is_some_and(is_precious));
    let mut left = Vec::new();
    for (path, change) in others() {
        let can_be_made = match (uncovered(change.before.as_ref()), &change.after) {
            (_, Some(target)) if target.uncovered().is_some() => false,
            (None, _) => true,
            (Some(current), _) if current.is_folder => {
                let is_selected_whole =
                    selected.wanted.is_empty() || selected.wanted.iter().any(|wanted| wanted.contains(path));
                let is_disposable = !is_precious(current) && !is_anything_missing && is_selected_whole;
                let is_to_go = change.after.as_ref().is_none_or(|target| !target.is_folder());
                is_disposable && is_to_go && was_changed_only_during(&planner.disk, path, &selected.run_times)
            }
            // The file's old content can be put back, though its present content is then lost.
            (Some(_), target) => target.is_some() && !is_anything_missing,
        };
        if !can_be_made {
            left.push(path.clone());
        }
    }

    for path in left {
        plan.changes.remove(&path);
        plan.not_covered.insert(path);
    }
    Ok(())
}

/// Whether all that is in a folder was last changed while a selected task ran. That is not so if some cannot be read.
fn was_changed_only_during(disk: &DiskStates<'_>, path: &SnapshotPath, run_times: &RunTimes) -> bool {
    let mut is_all_theirs = true;
    let walked = disk.workspace.locate(path).and_then(|located| {
        let top = located.entry()?;
        top.parent.walk_bottom_up(top.name, top.kind(), &mut |folder, name, kind| {
            let stat = folder.stat(name)?;
            let stamp = FileStamp::of(&stat);
            // Package managers link one file into many places, which changes its inode but not its content.
            let is_shared = kind.is_file() && stat.st_nlink > 1;
            is_all_theirs &= if is_shared {
                run_times.end_at_or_after(stamp.modified_ns)
            } else {
                run_times.contains(stamp.changed_ns)
            };
            Ok(())
        })
    });
    walked.is_ok() && is_all_theirs
}

fn leave_conflicting_repositories(planner: &mut UndoPlanner<'_, '_>) {
    let plan = &mut planner.plan;
    let git_dirs: BTreeSet<_> = plan.conflicts.iter().filter_map(GitPath::of).map(GitPath::git_dir).collect();
    if !git_dirs.is_empty() {
        plan.changes.retain(|path, _| GitPath::of(path).is_none_or(|git| !git_dirs.contains(&git.git_dir())));
        plan.left_repositories = git_dirs;
    }
}

/// Plans the missing folders above whatever is to be put somewhere. A file or a link in their place is a conflict.
fn provide_folders(planner: &mut UndoPlanner<'_, '_>) -> Result<()> {
    let filled = planner.plan.changes.iter().filter(|(_, change)| change.after.is_some());
    let filled: Vec<_> = filled.map(|(path, _)| path.clone()).collect();
    let mut is_provided = BTreeMap::new();
    for path in filled {
        for folder in path.ancestors() {
            let is_there = match is_provided.get(&folder) {
                Some(is_there) => *is_there,
                None => provide_folder(planner, &folder)?,
            };
            is_provided.insert(folder, is_there);
            if !is_there {
                planner.plan.changes.remove(&path);
                planner.plan.conflicts.insert(path.clone());
                break;
            }
        }
    }
    Ok(())
}

/// Returns whether a folder will be at `path`.
fn provide_folder(planner: &mut UndoPlanner<'_, '_>, path: &SnapshotPath) -> Result<bool> {
    let new_folder = Some(PathState::with_usual_mode(PathContent::Folder));
    let changes = &mut planner.plan.changes;
    match changes.get_mut(path) {
        Some(StateChange { after: Some(target), .. }) => Ok(target.is_folder()),
        Some(change) if change.before.as_ref().is_some_and(PathState::is_folder) => {
            changes.remove(path);
            Ok(true)
        }
        Some(change) if uncovered(change.before.as_ref()).is_some() => Ok(false),
        Some(change) => {
            change.after = new_folder;
            Ok(true)
        }
        None if planner.disk.exists(path)? => Ok(planner.disk.open_folder(path).is_ok()),
        None => {
            changes.insert(path.clone(), StateChange { before: None, after: new_folder });
            Ok(true)
        }
    }
}

/// Leaves each folder that is to go but would not be empty. That is a conflict if something else needs its place.
fn keep_occupied_folders(planner: &mut UndoPlanner<'_, '_>) -> Result<()> {
    let is_folder = |state: &Option<PathState>| state.as_ref().is_some_and(PathState::is_folder);
    let going =
        planner.plan.changes.iter().rev().filter(|(_, change)| is_folder(&change.before) && !is_folder(&change.after));
    for path in going.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
        let plan = &mut planner.plan;
        let mut is_occupied = false;
        for entry in planner.disk.open_folder(&path)?.entries()? {
            let child = path.join(entry?.0.as_bytes());
            is_occupied |= plan.changes.get(&child).is_none_or(|change| change.after.is_some());
        }
        if !is_occupied {
            continue;
        }
        let needs_place = plan.changes.remove(&path).is_some_and(|change| change.after.is_some());
        // What would be left of the repository is somebody's later work, and needs the rest.
        let is_repository = GitPath::of(&path).is_some_and(|git| git.name.is_empty());
        if needs_place || is_repository {
            plan.conflicts.insert(path);
        }
    }
    Ok(())
}
