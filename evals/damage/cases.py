"""Lists the ways in which a home is damaged. A seed picks the frames, bytes and bits."""

import random
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from evals import store_log
from evals.store_log import Frame

INDEX = Path("store/index")
SYNC_MARK = Path("store/synced")


class Harm(StrEnum):
    FLIP = "flip"
    CUT = "cut"
    DELETE = "delete"


@dataclass(frozen=True)
class Case:
    """One harm to one file of a home."""

    # The row of the report that counts this case.
    part: str
    # The path within the home.
    file: Path
    harm: Harm
    offset: int = 0
    # The bits that a flip inverts.
    mask: int = 0
    # Whether the harm falls on the log's headers or frames. Otherwise every record is still there, and must be served.
    loses_records: bool = True
    also_deletes: tuple[Path, ...] = ()

    def apply(self, home: Path) -> None:
        path = home / self.file
        if self.harm == Harm.FLIP:
            content = bytearray(path.read_bytes())
            content[self.offset] ^= self.mask
            path.write_bytes(content)
        elif self.harm == Harm.CUT:
            path.write_bytes(path.read_bytes()[: self.offset])
        else:
            _delete(path)
        for other in self.also_deletes:
            _delete(home / other)

    def __str__(self) -> str:
        place = {Harm.FLIP: f" at byte {self.offset} with {self.mask:#04x}", Harm.CUT: f" at byte {self.offset}"}
        deletions = "".join(f", and delete {other}" for other in self.also_deletes)
        return f"{self.harm} {self.file}{place.get(self.harm, '')}{deletions}"


class CaseMaker:
    """Makes the cases of one home."""

    def __init__(self, home: Path, rng: random.Random) -> None:
        self._home = home
        self._rng = rng
        self._segments = [segment.relative_to(home) for segment in store_log.list_segments(home)]
        self._frames = {segment: store_log.list_frames((home / segment).read_bytes()) for segment in self._segments}
        self._index_end = _read_index_end(home)

    def make(self) -> list[Case]:
        """Returns cases for every part of the home. Each call picks other frames and bytes."""
        log_cases = [case for segment in self._segments for case in self._segment_cases(segment)]
        log_cases += self._padding_cases()
        without_index = [replace(case, also_deletes=(INDEX,)) for case in log_cases]
        return [*log_cases, *without_index, *self._cases_beside_the_log()]

    def make_control(self) -> Case:
        """Returns a case that leaves exactly what an older store would be, so that no store could notice it."""
        return Case("control", self._segments[-1], Harm.DELETE, also_deletes=(INDEX, SYNC_MARK))

    def _segment_cases(self, segment: Path) -> Iterator[Case]:
        frames = self._frames[segment]
        for name, start, end in _fields(store_log.SEGMENT_HEADER, 0):
            yield self._flip(f"segment header: {name}", segment, start, end)
        for name, start, end in _fields(store_log.FRAME_HEADER, self._rng.choice(frames).start):
            yield self._flip(f"frame header: {name}", segment, start, end)
        for part, candidates in self._frames_by_part(segment).items():
            if candidates:
                frame = self._rng.choice(candidates)
                yield self._flip(f"body of {part}", segment, frame.body_start, frame.end)
        yield self._flip("header of a segment's last frame", segment, frames[-1].start, frames[-1].body_start)

        frame = self._rng.choice(frames)
        cuts = {
            "cut to nothing": 0,
            "cut within a segment header": self._rng.randrange(1, store_log.SEGMENT_HEADER_BYTES),
            "cut after a segment header": store_log.SEGMENT_HEADER_BYTES,
            "cut between groups": self._rng.choice([frame.end for frame in frames[:-1] if frame.ends_group]),
            "cut between the frames of a group": self._rng.choice([each.end for each in frames if not each.ends_group]),
            "cut within a frame header": self._rng.randrange(frame.start + 1, frame.body_start),
            "cut within a frame body": self._rng.randrange(frame.body_start, frame.end),
            "cut before a segment's last frame": frames[-1].start,
            "cut before a segment's last byte": frames[-1].end - 1,
        }
        for part, offset in cuts.items():
            yield Case(part, segment, Harm.CUT, offset)
        yield Case("segment deleted", segment, Harm.DELETE)

    def _frames_by_part(self, segment: Path) -> dict[str, list[Frame]]:
        frames = self._frames[segment]
        indexed = [frame for frame in frames if (int(segment.name), frame.end) <= self._index_end]
        return {
            "a segment's first frame": frames[:1],
            "a segment's last frame": frames[-1:],
            "a frame within a group": [frame for frame in frames if not frame.ends_group],
            "a frame that the index covers": indexed,
            "a frame that the index lacks": frames[len(indexed) :],
        }

    def _padding_cases(self) -> list[Case]:
        """Returns the cases for the zeros that a killed process leaves after its last frame."""
        segment = self._segments[-1]
        start = self._frames[segment][-1].end
        end = self._size(segment)
        if start == end:
            return []
        cases = [
            self._flip("padding", segment, start, min(end, start + store_log.FRAME_HEADER_BYTES)),
            self._flip("padding", segment, start, end),
            Case("padding", segment, Harm.CUT, self._rng.randrange(start, end)),
        ]
        return [replace(case, loses_records=False) for case in cases]

    def _cases_beside_the_log(self) -> list[Case]:
        tables = sorted(table.relative_to(self._home) for table in (self._home / INDEX).glob("*.table"))
        files = [("`synced` mark", SYNC_MARK), ("index manifest", INDEX / "manifest")]
        files += [("index table", table) for table in tables]
        cases = [Case("index deleted", INDEX, Harm.DELETE)]
        for part, file in files:
            size = self._size(file)
            # A table has its rows first, then their directory and filter, and its root in its last bytes.
            starts = [0, 0, size * 9 // 10, max(0, size - 8)]
            cases += [self._flip(part, file, start, size) for start in starts]
            cases += [Case(part, file, Harm.CUT, self._rng.randrange(size)), Case(part, file, Harm.DELETE)]
        return [replace(case, loses_records=False) for case in cases]

    def _flip(self, part: str, file: Path, start: int, end: int) -> Case:
        mask = self._rng.choice([0xFF, 1 << self._rng.randrange(8)])
        return Case(part, file, Harm.FLIP, self._rng.randrange(start, end), mask)

    def _size(self, file: Path) -> int:
        return (self._home / file).stat().st_size


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _fields(lengths: dict[str, int], start: int) -> Iterator[tuple[str, int, int]]:
    """Yields the name, start and end of each field of a header that begins at `start`."""
    for name, length in lengths.items():
        yield name, start, start + length
        start += length


def _read_index_end(home: Path) -> tuple[int, int]:
    """Returns the segment and offset up to which the index covers the log.

    In the manifest they follow a checksum, the log's id and its first segment.
    Each number has seven bits in a byte, the lowest first.
    """
    numbers = []
    number = shift = 0
    for byte in (home / INDEX / "manifest").read_bytes()[4:]:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    _log_id, _first_segment, segment, offset = numbers[:4]
    return segment, offset
