"""To be written."""

from collections.abc import Iterator
from pathlib import Path

from benches.measure import Figure


def figures(melra: Path) -> Iterator[Figure]:
    yield from ()
