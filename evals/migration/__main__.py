"""Kills `melra` while it upgrades a home that the released version wrote, then checks every record and new work."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from evals.crash.findings import Findings, Violation
from evals.installation import find_or_build_binary
from evals.migration.fixture import ARCHIVE
from evals.migration.history import HOME_NAMES, write_homes
from evals.migration.killer import PHASES
from evals.migration.released import find_or_build_released_binary
from evals.migration.trial import KILLS, KILLS_WITH_GUESTS, LATE_KILLS, RETURNS, Binaries, Trials, kills_in
from evals.report import Row, publish

FULL_KILLS = 200
QUICK_KILLS = 10
# A full run's homes have this many read tasks, so that a copy takes several writes and a kill can fall between them.
FULL_READS = 1000
# A run gives up after this many trials for each kill that it was asked for.
MAX_TRIALS_PER_KILL = 5
REPORTED_VIOLATIONS = [Violation.LOST, Violation.UNEXPECTED_EXIT, Violation.WRONG_ANSWER, Violation.NOT_EXERCISED]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m evals.migration", description=__doc__)
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"{QUICK_KILLS} kills with seed 1, on the committed homes and without the released version",
    )
    parser.add_argument("--seed", type=int, help="fixes the aims, but not the machine's timing")
    parser.add_argument("--kills", type=int, help=f"at least this many; {FULL_KILLS} by default")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    kills = options.kills or (QUICK_KILLS if options.quick else FULL_KILLS)
    default_seed = 1 if options.quick else random.randrange(10**9)
    seed = default_seed if options.seed is None else options.seed
    binaries = Binaries(find_or_build_binary(), None if options.quick else find_or_build_released_binary())
    findings = Findings()
    started_at = time.monotonic()

    with tempfile.TemporaryDirectory(prefix="melra-") as scratch:
        if binaries.released:
            write_homes(binaries.released, Path(scratch), FULL_READS)
        else:
            subprocess.run(["tar", "-xpf", ARCHIVE, "--no-same-owner"], cwd=scratch, check=True)
        trials = {name: Trials(binaries, Path(scratch, name), findings) for name in HOME_NAMES}
        for number in range(kills * MAX_TRIALS_PER_KILL):
            if findings.counts[KILLS] >= kills or findings.violation_count():
                break
            rng = random.Random(f"{seed} {number}")
            trials[rng.choice(HOME_NAMES)].run_one(rng)

    exercised = [*map(kills_in, PHASES), KILLS_WITH_GUESTS, *([RETURNS] if binaries.released else [])]
    if not findings.violation_count():
        findings.require(findings.counts[KILLS] >= kills, Violation.NOT_EXERCISED, f"{kills} {KILLS}")
        # Some phases last about a millisecond, so only a long run is sure to hit them all.
        for measure in exercised if kills >= FULL_KILLS else []:
            findings.require(findings.counts[measure], Violation.NOT_EXERCISED, measure.strip())

    measures = [KILLS, *exercised, LATE_KILLS, "homes", "records compared"]
    rows: list[Row] = [{"measure": measure, "count": findings.counts[measure]} for measure in measures]
    rows += [{"measure": kind, "count": len(findings.violations[kind]), "allowed": 0} for kind in REPORTED_VIOLATIONS]
    details = {
        "seed": seed,
        "seconds": round(time.monotonic() - started_at),
        "phaseSeconds": {name: home_trials.phase_seconds for name, home_trials in trials.items()},
        "violations": findings.violations,
    }
    publish("migration", rows, details)

    if findings.violation_count():
        findings.print_violations(f"FAILED with --seed {seed} --kills {kills}")
    return 1 if findings.violation_count() else 0


if __name__ == "__main__":
    sys.exit(main())
