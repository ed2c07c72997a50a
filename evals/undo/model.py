"""Says what an undo must do, from the states that were seen around each task. It knows nothing of MELRA's store.

The selected changes of each path or ref are taken out of its current value, newest first. Where the documented
behaviour allows more than one result, the model calls the path unspecified, and the eval counts those cases.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from evals.undo.merge import ConflictError, revert_content, revert_lines, revert_value
from evals.undo.state import Entry, Kind, Repository, State, Tree, are_nested, differing_paths, is_folder, is_within

T = TypeVar("T")


@dataclass(frozen=True)
class Change:
    """The workspace just before a task, and just after it."""

    before: State
    after: State


@dataclass
class Expected(Generic[T]):
    """What an undo must leave of the files, the refs or the index."""

    # The values after an undo that skips conflicts.
    values: dict[bytes, T]
    conflicts: set[bytes] = field(default_factory=set)
    # The names at which the undo and somebody else's change are both kept.
    merged: set[bytes] = field(default_factory=set)
    # The names that may have any value, and may conflict.
    unspecified: set[bytes] = field(default_factory=set)
    # The names that may conflict, and otherwise must have their value.
    may_conflict: set[bytes] = field(default_factory=set)

    def put(self, name: bytes, value: T | None) -> None:
        if value is None:
            self.values.pop(name, None)
        else:
            self.values[name] = value


@dataclass(frozen=True)
class ExpectedRepository:
    refs: Expected[bytes]
    index: Expected[bytes]
    stashes: tuple[bytes, ...]


@dataclass(frozen=True)
class Prediction:
    files: Expected[Entry]
    # This is None if git's state is unspecified as a whole.
    repository: ExpectedRepository | None

    @property
    def ref_conflicts(self) -> set[bytes]:
        return self.repository.refs.conflicts if self.repository else set()

    @property
    def has_conflict(self) -> bool:
        return bool(self.files.conflicts or self.ref_conflicts)

    @property
    def has_unspecified(self) -> bool:
        return bool(self.files.unspecified) or self.repository is None


def predict(changes: Sequence[Change], current: State, only_paths: Sequence[bytes]) -> Prediction:
    """Predicts an undo of `changes`, which are oldest first. With `only_paths`, git's state stays as it is."""
    files = _predict_files(changes, current.files, only_paths)
    if not only_paths and _is_replaced_and_shared(changes, current):
        return Prediction(files, None)
    repositories = [] if only_paths else [(change.before.repository, change.after.repository) for change in changes]
    return Prediction(files, _predict_repository(repositories, current.repository))


def allow_strict_conflicts(files: Expected[Entry], change: Change, current: Tree) -> None:
    """Undone by its id alone, a file operation may conflict wherever its paths have changed and do not merge."""
    changed_since = differing_paths(change.after.files, current)
    for path in differing_paths(change.before.files, change.after.files):
        is_merged = path in files.merged and files.values.get(path) != current.get(path)
        if not is_merged and any(is_within(other, path) for other in changed_since):
            files.may_conflict.add(path)


def _net_changes(changes: Sequence[tuple[T, T]]) -> list[tuple[T, T]]:
    """Joins each change to the one before it, unless somebody else changed the value between them."""
    joined: list[tuple[T, T]] = []
    for before, after in changes:
        if before == after:
            continue
        start = joined.pop()[0] if joined and joined[-1][1] == before else before
        if start != after:
            joined.append((start, after))
    return joined


def _revert_all(
    changes: Sequence[tuple[Mapping[bytes, T], Mapping[bytes, T]]],
    current: Mapping[bytes, T],
    revert: Callable[[T | None, T | None, T | None], T | None],
) -> Expected[T]:
    expected = Expected(dict(current))
    for name in {name for change in changes for side in change for name in side}:
        value = current.get(name)
        is_merged = False
        try:
            for before, after in reversed(_net_changes([(old.get(name), new.get(name)) for old, new in changes])):
                value = revert(before, after, value)
                is_merged |= value != before
        except ConflictError:
            expected.conflicts.add(name)
            continue
        expected.put(name, value)
        if is_merged:
            expected.merged.add(name)
    return expected


def _revert_entry(before: Entry | None, after: Entry | None, current: Entry | None) -> Entry | None:
    if before and after and current and before.kind is after.kind is current.kind is not Kind.LINK:
        mode = revert_value(before.mode, after.mode, current.mode)
        return Entry(current.kind, mode, revert_content(before.content, after.content, current.content))
    if is_folder(after) and is_folder(current) and not is_folder(before):
        # A folder goes whatever its mode has become, unless something in it stays.
        return before
    return revert_value(before, after, current)


def _predict_files(changes: Sequence[Change], current: Tree, only_paths: Sequence[bytes]) -> Expected[Entry]:
    def narrow(tree: Tree) -> Tree:
        if not only_paths:
            return tree
        return {path: entry for path, entry in tree.items() if any(are_nested(path, only) for only in only_paths)}

    trees = [(narrow(change.before.files), narrow(change.after.files)) for change in changes]
    expected = _revert_all(trees, current, _revert_entry)
    _keep_folders_in_use(expected, current)
    _refuse_entries_without_folder(expected, current)
    return expected


def _keep_folders_in_use(expected: Expected[Entry], current: Tree) -> None:
    """A folder that still holds something stays. That is a conflict if a file or link should take its place."""
    for path in sorted(current, reverse=True):
        if not is_folder(current[path]) or is_folder(expected.values.get(path)):
            continue
        if any(other != path and is_within(other, path) and other in current for other in expected.values):
            if path in expected.values:
                expected.conflicts.add(path)
                # What would come back inside it may be left out with it.
                inside = [other for other in expected.values if other != path and is_within(other, path)]
                expected.unspecified |= {other for other in inside if expected.values[other] != current.get(other)}
            expected.put(path, current[path])


def _refuse_entries_without_folder(expected: Expected[Entry], current: Tree) -> None:
    """An entry cannot come back below a file or a link."""
    for path in sorted(expected.values):
        parent = os.path.dirname(path)
        while parent and parent not in expected.values:
            # Its folder is gone. The undo may make that again, or call this a conflict.
            expected.unspecified |= {path, parent}
            parent = os.path.dirname(parent)
        if parent and not is_folder(expected.values[parent]):
            expected.conflicts.add(path)
            expected.put(path, current.get(path))
        elif parent in expected.unspecified:
            expected.unspecified.add(path)


def _predict_repository(changes: Sequence[tuple[Repository, Repository]], now: Repository) -> ExpectedRepository:
    """A repository is undone as a whole, so a conflict in one ref leaves all of it as it is."""
    refs = _revert_all([(before.refs, after.refs) for before, after in changes], now.refs, revert_value)
    index = _revert_all([(before.index, after.index) for before, after in changes], now.index, revert_value)
    stashes = _predict_stashes([(before.stashes, after.stashes) for before, after in changes], now.stashes)
    if stashes is None:
        refs.conflicts.add(b"refs/stash")
    head = refs.values.get(b"HEAD", b"")
    branch = head.removeprefix(b"ref: ")
    is_checked_out_since = head == now.refs.get(b"HEAD") and any(old.refs.get(b"HEAD") != head for old, _ in changes)
    if is_checked_out_since and branch in now.refs and branch not in refs.values:
        # The undo would delete the branch that somebody else is now on.
        refs.conflicts.add(branch)
    if refs.conflicts or stashes is None:
        return ExpectedRepository(Expected(now.refs, refs.conflicts), Expected(now.index), now.stashes)
    # The index never conflicts, so an entry that both sides have changed may end as either side's.
    index.unspecified |= index.conflicts
    for path in index.values:
        if any(path != other and are_nested(path, other) for other in index.values):
            index.unspecified.add(path)
    return ExpectedRepository(refs, index, stashes)


def _is_replaced_and_shared(changes: Sequence[Change], current: State) -> bool:
    """Whether the tasks and somebody else have both worked in a repository that is no longer the original one."""
    net = _net_changes([(change.before.git_files, change.after.git_files) for change in changes])
    if not net or (len(net) == 1 and net[0][1] == current.git_files):
        return False
    sides = [side for change in net for side in change] + [current.git_files]
    # If the tasks' last change deleted the repository and it is still gone, the undo simply brings it back.
    if not sides[-1] and not sides[-2]:
        sides = sides[:-2]
    return not all(sides)


def _predict_stashes(
    changes: Sequence[tuple[tuple[bytes, ...], tuple[bytes, ...]]], current: tuple[bytes, ...]
) -> tuple[bytes, ...] | None:
    try:
        for before, after in reversed(_net_changes(changes)):
            # Git deletes the list with its last stash, and a change is never merged into a file that is gone.
            if before and after and not current:
                return None
            current = tuple(revert_lines(before, after, current))
    except ConflictError:
        return None
    return current
