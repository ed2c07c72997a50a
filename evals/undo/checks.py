"""Compares what MELRA did and said with what the model expects. Each check raises `ViolationError`."""

from collections.abc import Collection, Mapping
from enum import Enum
from pathlib import Path
from typing import TypeVar

from evals.mcp import Json
from evals.undo.model import Change, Prediction
from evals.undo.state import State, Tree, are_nested, differing_paths, is_folder, is_within, run_git

T = TypeVar("T")
# A result lists this many changes, and counts the rest.
CHANGES_LISTED = 50


# Git itself leaves a repository of which fsck says this, after `git reset` on a branch without commits.
MISSING_EMPTY_TREE = b"missing tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n"


class Property(Enum):
    OUTCOME = "a task or an undo ends as expected"
    CHANGED = "a task names what it changed"
    FILES = "the files are the model's"
    CONFLICTS = "conflicts are where the model has them"
    UNTOUCHED = "an undo that conflicts changes nothing"
    REFS = "the refs, the index and the stash are the model's"
    OBJECTS = "no git object is lost, and git fsck passes"
    OUTSIDE = "nothing outside the workspace changes"
    REDO = "undoing the undo restores everything"


class ViolationError(Exception):
    def __init__(self, broken: Property, detail: str) -> None:
        super().__init__(f'"{broken.value}" does not hold: {detail}')
        self.broken = broken


def display_name(path: bytes) -> str:
    """Returns a path as MELRA's JSON shows it."""
    return path.decode(errors="replace")


def check_equal(
    broken: Property, expected: Mapping[bytes, T], found: Mapping[bytes, T], ignored: Collection[bytes] = ()
) -> None:
    for name in sorted({*expected, *found}):
        if name not in ignored and expected.get(name) != found.get(name):
            raise ViolationError(broken, f"{name!r} should be {expected.get(name)!r}, and is {found.get(name)!r}")


def check_changed(change: Change, result: Json) -> None:
    """Every changed path is listed, and no other. A folder may be left out if a change below it stands for it."""
    before, after = change.before.files, change.after.files
    paths = differing_paths(before, after)
    allowed = set()
    required = set()
    for path in paths:
        word = "added" if path not in before else "modified" if path in after else "deleted"
        allowed.add((display_name(path), word))
        is_implied = word != "modified" and any(other != path and is_within(other, path) for other in paths)
        if not is_implied:
            required.add((display_name(path), word))
    listed = {(entry["path"], entry["change"]) for entry in result.get("changed", [])}
    if listed - allowed or (required - listed and len(required) <= CHANGES_LISTED):
        detail = f"it lacks {sorted(required - listed)}, and wrongly has {sorted(listed - allowed)}"
        raise ViolationError(Property.CHANGED, detail)
    if result.get("notCovered"):
        raise ViolationError(Property.CHANGED, f"it does not cover {result['notCovered']}")
    if change.before.repository.refs != change.after.repository.refs and not result.get("gitChanged"):
        raise ViolationError(Property.CHANGED, "a ref has changed, and gitChanged is not set")


def check_conflicts(prediction: Prediction, reported: list[str], is_complete: bool) -> None:
    """Each reported path is, holds or lies in a conflict. A complete report covers every conflict in that way."""
    conflicts = {display_name(path).encode() for path in prediction.files.conflicts}
    optional = prediction.files.unspecified | prediction.files.may_conflict
    possible = conflicts | {display_name(path).encode() for path in optional}
    for ref in prediction.ref_conflicts:
        conflicts.add(b".git")
        possible |= {b".git/" + ref, b".git/logs/" + ref}
    if prediction.repository is None:
        possible.add(b".git")
    names = [path.encode() for path in reported]
    unexpected = [name for name in names if not any(are_nested(name, path) for path in possible)]
    missing = [path for path in conflicts if not any(are_nested(name, path) for name in names)]
    if unexpected or (missing and is_complete):
        expected = sorted(prediction.files.conflicts | prediction.ref_conflicts)
        raise ViolationError(Property.CONFLICTS, f"MELRA has {reported}, and the model has {expected}")


def check_untouched(before: State, after: State) -> None:
    check_equal(Property.UNTOUCHED, before.files | before.git_files, after.files | after.git_files)


def check_undone(prediction: Prediction, after: State) -> None:
    check_equal(Property.FILES, prediction.files.values, after.files, prediction.files.unspecified)
    expected, found = prediction.repository, after.repository
    if expected is None:
        return
    check_equal(Property.REFS, expected.refs.values, found.refs)
    check_equal(Property.REFS, expected.index.values, found.index, expected.index.unspecified)
    if expected.stashes != found.stashes:
        raise ViolationError(Property.REFS, f"the stashes should be {expected.stashes}, and are {found.stashes}")


def check_repository(workspace: Path, before: State, after: State) -> None:
    """Whether the repository should exist is checked with the refs, of which HEAD is one."""
    if before.git_files == after.git_files:
        return
    if not after.repository.exists:
        if after.git_files:
            raise ViolationError(Property.OBJECTS, f"there is a .git without HEAD: {sorted(after.git_files)[:8]}")
        return
    if lost := before.repository.objects - after.repository.objects:
        raise ViolationError(Property.OBJECTS, f"{sorted(lost)} are gone")
    fsck = run_git(workspace, "fsck", "--no-dangling")
    if fsck.returncode != 0 and fsck.stdout != MISSING_EMPTY_TREE:
        raise ViolationError(Property.OBJECTS, f"git fsck says {fsck.stdout + fsck.stderr!r}")


def check_redone(before: State, after: State) -> None:
    """Git's refs and index are compared by value, because git itself stores the same ones in several ways."""
    check_equal(Property.REDO, before.files, after.files)
    check_equal(Property.REDO, before.repository.refs, after.repository.refs)
    check_equal(Property.REDO, before.repository.index, after.repository.index)
    check_equal(Property.REDO, _git_logs_and_settings(before), _git_logs_and_settings(after))


def _git_logs_and_settings(state: State) -> Tree:
    return {
        path: entry
        for path, entry in state.git_files.items()
        if not is_folder(entry) and (path == b".git/config" or is_within(path, b".git/logs"))
    }
