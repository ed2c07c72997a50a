"""Three-way merges of values and of lines. Lines are unique and never reordered, so two texts have only one diff."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class ConflictError(Exception):
    """Somebody else has changed what the undo would change."""


class Hunk(NamedTuple):
    """Replaces the base's lines from `start` up to `end`. An insertion has `start == end`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def revert_value(before: T, after: T, current: T) -> T:
    """Takes the change from `before` to `after` out of `current`."""
    if before == after:
        return current
    if current in (before, after):
        return before
    raise ConflictError


def revert_content(before: bytes, after: bytes, current: bytes) -> bytes:
    """Takes a change out of a file's bytes, line by line if the file is text."""
    versions = (before, after, current)
    if len(set(versions)) < 3 or any(b"\0" in version for version in versions):
        return revert_value(*versions)
    lines = revert_lines(*(version.splitlines(keepends=True) for version in versions))
    if not all(line.endswith(b"\n") for line in lines[:-1]):
        # Two lines would be joined into one that nobody wrote.
        raise ConflictError
    return b"".join(lines)


def revert_lines(before: Sequence[bytes], after: Sequence[bytes], current: Sequence[bytes]) -> list[bytes]:
    hunks = sorted({*_diff(after, before), *_diff(after, current)})
    for first, second in pairwise(hunks):
        insert_at_one_place = first.start == second.end
        if second.start < first.end or insert_at_one_place:
            raise ConflictError
    lines = list(after)
    for hunk in reversed(hunks):
        lines[hunk.start : hunk.end] = hunk.lines
    if len(set(lines)) < len(lines):
        # Both sides have brought back the same line, in different hunks.
        raise ConflictError
    return lines


def _diff(base: Sequence[bytes], other: Sequence[bytes]) -> list[Hunk]:
    shared = [(base.index(line), position) for position, line in enumerate(other) if line in base]
    anchors = [(-1, -1), *shared, (len(base), len(other))]
    hunks = []
    for (base_from, other_from), (base_to, other_to) in pairwise(anchors):
        hunk = Hunk(base_from + 1, base_to, tuple(other[other_from + 1 : other_to]))
        if hunk.start < hunk.end or hunk.lines:
            hunks.append(hunk)
    return hunks
