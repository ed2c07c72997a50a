"""Reads the log of a home's store without MELRA's help. `runtime/store/src/engine/log/mod.rs` gives the layout."""

import struct
from dataclasses import dataclass
from pathlib import Path

from evals.installation import REPOSITORY

# The length of each field of the two headers, in the order of the fields.
SEGMENT_HEADER = {"magic": 8, "log id": 4, "number": 4, "previous length": 4, "checksum": 4}
FRAME_HEADER = {"body length": 4, "group offset": 4, "last in group": 1, "body checksum": 4, "checksum": 4}
SEGMENT_HEADER_BYTES = sum(SEGMENT_HEADER.values())
FRAME_HEADER_BYTES = sum(FRAME_HEADER.values())
FULL_SEGMENT_BYTES = 32 << 20
DICTIONARY = REPOSITORY / "runtime/store/src/compression.dictionary"


@dataclass(frozen=True)
class Frame:
    """Where a frame lies in its segment."""

    start: int
    end: int
    ends_group: bool

    @property
    def body_start(self) -> int:
        return self.start + FRAME_HEADER_BYTES


def list_segments(home: Path) -> list[Path]:
    """Returns the files of the home's log, oldest first."""
    return sorted(file for file in home.glob("store/log/*") if file.name.isdigit())


def list_frames(segment: bytes) -> list[Frame]:
    """Returns the frames of an undamaged segment, up to its end or its padding."""
    frames = []
    start = SEGMENT_HEADER_BYTES
    while start + FRAME_HEADER_BYTES <= len(segment):
        body_length, _, ends_group = struct.unpack_from(">II?", segment, start)
        if body_length == 0:
            break
        frames.append(Frame(start, start + FRAME_HEADER_BYTES + body_length, ends_group))
        start = frames[-1].end
    return frames


def read_records(segment: Path) -> bytes:
    """Returns the keys and values of every record in a segment, including replaced ones, decompressed and joined."""
    content = segment.read_bytes()
    dictionary = DICTIONARY.read_bytes()
    return b"".join(_decompress(content[frame.body_start : frame.end], dictionary) for frame in list_frames(content))


def _decompress(body: bytes, dictionary: bytes) -> bytes:
    """Decodes an LZ4 block that follows its decompressed size, and that may copy from the end of `dictionary`."""
    output = bytearray(dictionary)
    position = 4

    def read_length(half_byte: int) -> int:
        """Completes a length, which goes on in the next bytes for as long as its parts have their highest value."""
        nonlocal position
        length = half_byte
        goes_on = half_byte == 15
        while goes_on:
            length += body[position]
            goes_on = body[position] == 255
            position += 1
        return length

    while True:
        token = body[position]
        position += 1
        literal_length = read_length(token >> 4)
        output += body[position : position + literal_length]
        position += literal_length
        if position >= len(body):
            break
        distance = int.from_bytes(body[position : position + 2], "little")
        position += 2
        # A copy may overlap its own output, so it goes byte by byte.
        for _ in range(read_length(token & 15) + 4):
            output.append(output[-distance])

    plain = bytes(output[len(dictionary) :])
    if len(plain) != int.from_bytes(body[:4], "little"):
        raise ValueError("a frame did not decompress to its stated size")
    return plain
