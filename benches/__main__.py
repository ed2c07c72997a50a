"""Runs the benchmarks and reports their figures. Run `python3 -m benches [group]...`."""

import argparse
import tempfile
from pathlib import Path

from benches import audit, browser, calls, history, memory, postgres, sandbox, search, upstream, workflows
from benches.measure import sync_floor
from evals.installation import find_or_build_binary
from evals.report import publish

GROUPS = {
    "calls": calls.figures,
    "workflows": workflows.figures,
    "history": history.figures,
    "search": search.figures,
    "memory": memory.figures,
    "sandbox": sandbox.figures,
    "audit": audit.figures,
    "browser": browser.figures,
    "upstream": upstream.figures,
    "postgres": postgres.figures,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benches", description="TMPDIR must be on a real disk.")
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
    chosen = parser.parse_args().groups or list(GROUPS)
    if unknown := set(chosen) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    melra = find_or_build_binary()
    figures = [figure for group in chosen for figure in GROUPS[group](melra)]
    with tempfile.TemporaryDirectory() as folder:
        figures.append(sync_floor(Path(folder)))
    publish("benches", [figure.row() for figure in figures])


main()
