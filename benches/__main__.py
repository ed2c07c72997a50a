"""Runs the benchmarks and reports their figures. Run `python3 -m benches [group]...`."""

import argparse
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benches import (
    audit,
    auto,
    batch,
    browser,
    calls,
    history,
    hooks,
    judging,
    memory,
    postgres,
    sandbox,
    search,
    snapshots,
    upstream,
    workflows,
)
from benches.measure import Figure, sync_floor
from evals.installation import find_or_build_binary
from evals.report import publish

GROUPS: dict[str, Callable[[Path], Iterator[Figure]]] = {
    "calls": calls.figures,
    "workflows": workflows.figures,
    "batch": batch.figures,
    "history": history.figures,
    "search": search.figures,
    "memory": memory.figures,
    "judging": judging.figures,
    "auto": auto.figures,
    "sandbox": sandbox.figures,
    "snapshots": snapshots.figures,
    "hooks": hooks.figures,
    "audit": audit.figures,
    "browser": browser.figures,
    "upstream": upstream.figures,
    "postgres": postgres.figures,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benches", description="TMPDIR must be on a real disk.")
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument(
        "--history-sizes",
        type=int,
        nargs="+",
        default=history.SIZES,
        metavar="TASKS",
        help="the homes that the group history compares with an empty one; %(default)s by default",
    )
    parser.add_argument(
        "--snapshot-sizes",
        type=int,
        nargs="+",
        default=snapshots.SIZES,
        metavar="FILES",
        help="the repositories that the group snapshots measures; %(default)s by default",
    )
    parser.add_argument(
        "--batch-sizes",
        type=int,
        nargs="+",
        default=batch.SIZES,
        metavar="ITEMS",
        help="the jobs that the group batch compares with the smallest; %(default)s by default",
    )
    options = parser.parse_args()
    chosen = options.groups or list(GROUPS)
    if unknown := set(chosen) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    melra = find_or_build_binary()
    groups = GROUPS | {
        "history": functools.partial(history.figures, sizes=options.history_sizes),
        "snapshots": functools.partial(snapshots.figures, sizes=options.snapshot_sizes),
        "batch": functools.partial(batch.figures, sizes=options.batch_sizes),
    }
    figures = [figure for group in chosen for figure in groups[group](melra)]
    with tempfile.TemporaryDirectory() as folder:
        figures.append(sync_floor(Path(folder)))
    publish("benches", [figure.row() for figure in figures])


main()
