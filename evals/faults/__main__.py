"""Puts a busy home through faults of the machine, then checks every promise that MELRA made."""

import argparse
import random
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from evals.crash.clients import STORE_REFUSALS
from evals.crash.findings import Findings
from evals.faults import scenarios
from evals.faults.disks import UnavailableError
from evals.installation import Installation, find_or_build_binary
from evals.mcp import Json
from evals.report import Row, publish


class Fault(NamedTuple):
    """A scenario, and how often its fault is injected in a quick run and in a full one."""

    scenario: Callable[[Installation, int, Findings, int], None]
    quick_times: int
    full_times: int


FAULTS = {
    "full-disk": Fault(scenarios.full_disk, 2, 48),
    "failed-sync": Fault(scenarios.failed_sync, 2, 16),
    "failing-device": Fault(scenarios.failing_device, 1, 10),
    "frozen-holder": Fault(scenarios.frozen_holder, 1, 2),
    "power-loss": Fault(scenarios.power_loss, 4, 50),
}


def run_fault(melra: Path, name: str, seed: int, quick: bool) -> tuple[Row, Json]:
    """Runs one fault's scenario, and returns its row and its details for the report."""
    fault = FAULTS[name]
    findings = Findings()
    started_at = time.monotonic()
    try:
        with Installation(melra) as installation:
            fault.scenario(installation, seed, findings, fault.quick_times if quick else fault.full_times)
    except UnavailableError as reason:
        print(f"SKIPPED {name}, which is therefore not shown to hold: {reason}", file=sys.stderr)
        return {"fault": name, "result": "SKIPPED"}, {"skipped": str(reason)}
    if findings.violation_count():
        findings.print_violations(f"FAILED with --only {name} --seed {seed}{' --quick' if quick else ''}")
    row: Row = {
        "fault": name,
        "result": "FAILED" if findings.violation_count() else "passed",
        "times": findings.counts[scenarios.FAULTS],
        "tasks": findings.counts["tasks"],
        "effects": findings.counts["effects"],
        "calls refused": findings.counts[STORE_REFUSALS],
        "violations": findings.violation_count(),
        "seconds": round(time.monotonic() - started_at),
    }
    return row, {"counts": findings.counts, "violations": findings.violations}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m evals.faults", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="each fault a few times, with seed 1 unless one is given")
    parser.add_argument("--seed", type=int, help="fixes the work and the moments, but not the machine's timing")
    parser.add_argument("--only", choices=FAULTS, action="append", help="this fault; repeat it for more")
    options = parser.parse_args()
    seed = options.seed
    if seed is None:
        seed = 1 if options.quick else random.randrange(10**9)
    # Treat SIGTERM like Ctrl-C, so that a run which is told to end still unmounts its disks.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    melra = find_or_build_binary()
    results = {name: run_fault(melra, name, seed, options.quick) for name in options.only or FAULTS}
    rows = [row for row, _ in results.values()]
    publish("faults", rows, {"seed": seed, "faults": {name: details for name, (_, details) in results.items()}})
    return 1 if any(row["result"] == "FAILED" for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
