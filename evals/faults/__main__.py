"""Puts a busy home through faults of the machine, then checks every promise that MELRA made."""

import argparse
import random
import signal
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from evals.crash.clients import STORE_REFUSALS
from evals.crash.findings import Findings, Violation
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
    # The counts that must not be zero after a full run.
    exercised: Collection[str] = ()


FAULTS = {
    "full-disk": Fault(scenarios.full_disk, 2, 48),
    "failed-sync": Fault(scenarios.failed_sync, 2, 16),
    "failing-device": Fault(scenarios.failing_device, 1, 10),
    "frozen-holder": Fault(scenarios.frozen_holder, 1, 10),
    "suspended-holder": Fault(scenarios.suspended_holder, 2, 20),
    "power-loss": Fault(scenarios.power_loss, 4, 200, scenarios.CUTS_DURING.values()),
}
# A power cut copies the whole disk, so a long run moves on to a new one, and audits the old one.
FAULTS_PER_HOME = 25


def run_fault(melra: Path, name: str, seed: int, times: int) -> tuple[Row, Json]:
    """Runs one fault's scenario, and returns its row and its details for the report."""
    findings = Findings()
    started_at = time.monotonic()
    try:
        for home_seed, times_before in enumerate(range(0, times, FAULTS_PER_HOME), seed):
            with Installation(melra) as installation:
                FAULTS[name].scenario(installation, home_seed, findings, min(FAULTS_PER_HOME, times - times_before))
            if findings.violation_count():
                break
    except UnavailableError as reason:
        print(f"SKIPPED {name}, which is therefore not shown to hold: {reason}", file=sys.stderr)
        return {"fault": name, "result": "SKIPPED"}, {"skipped": str(reason)}
    if times >= FAULTS[name].full_times and not findings.violation_count():
        for measure in FAULTS[name].exercised:
            findings.require(findings.counts[measure], Violation.NOT_EXERCISED, measure)
    if findings.violation_count():
        findings.print_violations(f"FAILED with --only {name} --seed {seed} --times {times}")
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
    full_times = ", ".join(f"{fault.full_times} for {name}" for name, fault in FAULTS.items())
    parser.add_argument("--times", type=int, help=f"how often each fault is injected; by default {full_times}")
    options = parser.parse_args()
    seed = options.seed
    if seed is None:
        seed = 1 if options.quick else random.randrange(10**9)
    # Treat SIGTERM like Ctrl-C, so that a run which is told to end still unmounts its disks.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    melra = find_or_build_binary()
    results = {}
    for name in options.only or FAULTS:
        default_times = FAULTS[name].quick_times if options.quick else FAULTS[name].full_times
        results[name] = run_fault(melra, name, seed, options.times or default_times)
    rows = [row for row, _ in results.values()]
    publish("faults", rows, {"seed": seed, "faults": {name: details for name, (_, details) in results.items()}})
    return 1 if any(row["result"] == "FAILED" for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
