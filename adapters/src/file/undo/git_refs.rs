//! Takes back changes to git's refs by what they point to.
//!
//! A ref is in a file of its own, or else a line of `packed-refs`, and git moves it between the two at any time. So
//! neither file says by itself whether a ref has moved.

use std::collections::{BTreeMap, BTreeSet};

use melra_core::store::Version;

use super::{
    change_sets::{ChangeSet, ChangeSetRole, of_others},
    disk_states::DiskStates,
    plan::UndoPlan,
};
use crate::file::{
    error::Result,
    snapshot::{
        contents::ContentSource,
        git_layout::{GitPath, GitRole},
        path::SnapshotPath,
        state::{PathContent, PathState, StateChange},
    },
    text::hunks::lines,
};

/// What a ref points to: an object's name, or `ref: ` and another ref. A ref that does not exist has none.
type RefValue = Option<Vec<u8>>;
type PackedRefs = BTreeMap<Vec<u8>, Vec<u8>>;

/// One selected change of a ref.
struct RefMove {
    /// The version of the change set in which the move began.
    version: Version,
    before: RefValue,
    after: RefValue,
    /// Whether its task was cut off, so that the ref may not have moved.
    is_unfinished: bool,
}

/// Reads the refs of one repository as they are now, or as they were at an earlier change set.
struct RefReader<'a> {
    git_dir: &'a SnapshotPath,
    /// The files that a later change set has changed, as they were before that.
    earlier_states: BTreeMap<&'a SnapshotPath, Option<&'a PathState>>,
    /// `packed-refs` as it was last parsed.
    parsed: Option<(Option<PathState>, PackedRefs)>,
}

/// Adds to `plan` what takes back the selected changes to the refs of the repository in `git_dir`.
///
/// `change_sets` must hold all the changes to those refs since the first selected one, whoever made them.
pub(super) fn plan_refs(
    git_dir: &SnapshotPath,
    change_sets: &[ChangeSet],
    disk: &DiskStates<'_>,
    contents: &mut ContentSource<'_>,
    plan: &mut UndoPlan,
) -> Result<()> {
    let moves = find_moves(git_dir, change_sets, disk, contents)?;
    let mut reader = RefReader::new(git_dir);
    let checked_out = find_checked_out_by_others(git_dir, change_sets, disk, contents, plan)?;
    let mut unpacked = BTreeSet::new();
    for (name, moves) in moves {
        let path = git_dir.join(&name);
        let current = reader.value(&name, disk, contents)?;
        let is_remote = GitPath::of(&path).is_some_and(|git| git.role() == GitRole::RemoteRef);
        let is_checked_out_since =
            checked_out.get(&name).zip(moves.last()).is_some_and(|(checkout, first)| *checkout > first.version);
        let target = match revert_moves(&moves, current.clone()) {
            Some(target) if target == current => continue,
            // The other repository is still as a fetch or a push left it, so its mirror is only ever brought back.
            _ if is_remote && current.is_some() => continue,
            Some(target) if target.is_some() || !is_checked_out_since => target,
            None if is_remote => continue,
            Some(_) | None => {
                plan.conflicts.insert(path);
                continue;
            }
        };
        plan.ref_targets.insert(path.clone(), target.clone());

        let packed = reader.packed(disk, contents)?.get(&name);
        let file = match target {
            Some(target) if packed != Some(&target) => Some(new_file(&[&target[..], b"\n"].concat(), contents)?),
            Some(_) => None,
            None => {
                unpacked.extend(packed.map(|_| name));
                None
            }
        };
        plan.put(path.clone(), disk.read(contents, &path, None)?, file);
    }

    if !unpacked.is_empty() {
        let path = git_dir.join(b"packed-refs");
        let current = disk.read(contents, &path, None)?;
        let remaining = without_refs(&read_bytes(current.as_ref(), contents)?, &unpacked);
        plan.put(path, current, Some(new_file(&remaining, contents)?));
    }
    Ok(())
}

/// The branches that will still be checked out after the undo, in a work tree whose `HEAD` somebody else has changed.
/// Each comes with the version of their last such change.
fn find_checked_out_by_others(
    git_dir: &SnapshotPath,
    change_sets: &[ChangeSet],
    disk: &DiskStates<'_>,
    contents: &mut ContentSource<'_>,
    plan: &UndoPlan,
) -> Result<BTreeMap<Vec<u8>, Version>> {
    let is_head = |git: GitPath<'_>| git.git_dir == git_dir.as_bytes() && git.role() == GitRole::Head;
    let stays = |path: &&SnapshotPath| GitPath::of(path).is_some_and(is_head) && !plan.changes.contains_key(path);
    let mut names = BTreeMap::new();
    for others in of_others(change_sets) {
        for path in others.changes.keys().filter(stays) {
            let head = read_bytes(disk.read_remembering(contents, path)?.as_ref(), contents)?;
            names.extend(head.trim_ascii().strip_prefix(b"ref: ").map(|name| (name.to_vec(), others.version)));
        }
    }
    Ok(names)
}

/// Goes back through the change sets from the present, and returns each ref's selected moves, newest first.
fn find_moves(
    git_dir: &SnapshotPath,
    change_sets: &[ChangeSet],
    disk: &DiskStates<'_>,
    contents: &mut ContentSource<'_>,
) -> Result<BTreeMap<Vec<u8>, Vec<RefMove>>> {
    let mut moves = BTreeMap::<_, Vec<RefMove>>::new();
    let mut reader = RefReader::new(git_dir);
    for change_set in change_sets.iter().rev() {
        let changes: Vec<_> =
            change_set.changes.iter().filter(|(path, change)| holds_refs_of(git_dir, path, change)).collect();
        let mut names = BTreeSet::new();
        for (path, change) in &changes {
            if change_set.role != ChangeSetRole::Others {
                names.append(&mut changed_names(path, change, contents)?);
            }
            reader.earlier_states.insert(path, change.after.as_ref());
        }

        let values_after: Vec<_> =
            names.iter().map(|name| reader.value(name, disk, contents)).collect::<Result<_>>()?;
        reader.earlier_states.extend(changes.iter().map(|(path, change)| (*path, change.before.as_ref())));
        for (name, after) in names.into_iter().zip(values_after) {
            let before = reader.value(&name, disk, contents)?;
            if before == after {
                continue;
            }
            let moves = moves.entry(name).or_default();
            let is_unfinished = change_set.role == ChangeSetRole::Unfinished;
            match moves.last_mut() {
                Some(later) if later.before == after && !later.is_unfinished && !is_unfinished => {
                    (later.before, later.version) = (before, change_set.version)
                }
                _ => moves.push(RefMove { version: change_set.version, before, after, is_unfinished }),
            }
        }
    }
    Ok(moves)
}

/// Returns `None` if somebody else has moved the ref.
fn revert_moves(newest_first: &[RefMove], mut current: RefValue) -> Option<RefValue> {
    for RefMove { before, after, .. } in newest_first.iter().filter(|moved| moved.before != moved.after) {
        if current != *after && current != *before {
            return None;
        }
        current.clone_from(before);
    }
    Some(current)
}

fn holds_refs_of(git_dir: &SnapshotPath, path: &SnapshotPath, change: &StateChange) -> bool {
    let holds_refs = |git: GitPath<'_>| matches!(git.role(), GitRole::Ref | GitRole::RemoteRef | GitRole::PackedRefs);
    !change.is_of_folder() && GitPath::of(path).is_some_and(|git| git.git_dir == git_dir.as_bytes() && holds_refs(git))
}

/// The refs that a change of one of the files that hold refs may have moved.
fn changed_names(path: &SnapshotPath, change: &StateChange, contents: &ContentSource<'_>) -> Result<BTreeSet<Vec<u8>>> {
    let Some(git) = GitPath::of(path) else { return Ok(BTreeSet::new()) };
    if git.role() != GitRole::PackedRefs {
        return Ok(BTreeSet::from([git.name.to_vec()]));
    }
    let before = parse_packed(&read_bytes(change.before.as_ref(), contents)?);
    let after = parse_packed(&read_bytes(change.after.as_ref(), contents)?);
    Ok(before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)).cloned().collect())
}

impl<'a> RefReader<'a> {
    fn new(git_dir: &'a SnapshotPath) -> Self {
        Self { git_dir, earlier_states: BTreeMap::new(), parsed: None }
    }

    fn state(&self, name: &[u8], disk: &DiskStates<'_>, contents: &mut ContentSource<'_>) -> Result<Option<PathState>> {
        let path = self.git_dir.join(name);
        match self.earlier_states.get(&path) {
            Some(state) => Ok(state.cloned()),
            None => disk.read_remembering(contents, &path),
        }
    }

    fn packed(&mut self, disk: &DiskStates<'_>, contents: &mut ContentSource<'_>) -> Result<&PackedRefs> {
        let state = self.state(b"packed-refs", disk, contents)?;
        let parsed = match self.parsed.take().filter(|(parsed_state, _)| *parsed_state == state) {
            Some(parsed) => parsed,
            None => (state.clone(), parse_packed(&read_bytes(state.as_ref(), contents)?)),
        };
        Ok(&self.parsed.insert(parsed).1)
    }

    fn value(&mut self, name: &[u8], disk: &DiskStates<'_>, contents: &mut ContentSource<'_>) -> Result<RefValue> {
        match self.state(name, disk, contents)?.as_ref().and_then(PathState::file) {
            Some(file) => Ok(Some(contents.read(file)?.trim_ascii().to_vec())),
            None => Ok(self.packed(disk, contents)?.get(name).cloned()),
        }
    }
}

pub(super) fn read_bytes(state: Option<&PathState>, contents: &ContentSource<'_>) -> Result<Vec<u8>> {
    state.and_then(PathState::file).map_or(Ok(Vec::new()), |file| contents.read(file))
}

fn new_file(bytes: &[u8], contents: &mut ContentSource<'_>) -> Result<PathState> {
    Ok(PathState::with_usual_mode(PathContent::File(contents.add_bytes(bytes)?)))
}

/// Splits a line of `packed-refs` into the ref's name and its object. A comment has neither, and nor has the line
/// after a tag's, which starts with `^` and names the tag's commit.
fn parse_packed_line(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (object, name) = line.trim_ascii().split_at_checked(memchr::memchr(b' ', line)?)?;
    if line.starts_with(b"#") { None } else { Some((name.trim_ascii(), object)) }
}

fn parse_packed(text: &[u8]) -> PackedRefs {
    lines(text).filter_map(parse_packed_line).map(|(name, object)| (name.to_vec(), object.to_vec())).collect()
}

fn without_refs(packed: &[u8], names: &BTreeSet<Vec<u8>>) -> Vec<u8> {
    let mut remaining = Vec::new();
    let mut is_dropping = false;
    for line in lines(packed) {
        if !line.starts_with(b"^") {
            is_dropping = parse_packed_line(line).is_some_and(|(name, _)| names.contains(name));
        }
        if !is_dropping {
            remaining.extend_from_slice(line);
        }
    }
    remaining
}
