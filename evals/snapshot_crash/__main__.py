"""Kills `melra` during snapshots, commands and undos, then checks that nothing was lost and the undo finishes."""

import argparse
import contextlib
import random
import sys
import time
import traceback
from pathlib import Path

from evals.crash import processes
from evals.crash.findings import Findings, Violation
from evals.crash.killer import KILLS
from evals.faults.disks import UnavailableError
from evals.installation import Installation, find_or_build_binary
from evals.mcp import RefusedError, ServerExitedError
from evals.postgres import Cluster
from evals.report import Row, publish
from evals.snapshot_crash import full_disk
from evals.snapshot_crash.landings import REQUIRED_LANDINGS, Landing
from evals.snapshot_crash.trial import COMMAND_AIMS, SnapshotTrial, TrialFailedError

FULL_TRIALS = 150
QUICK_TRIALS = len(COMMAND_AIMS)
# A kill can miss its aim on a busy machine, so a run goes on for up to this many trials until it has hit every phase.
MAX_EXTRA_TRIALS = 9
TRIALS = "trials"
VIOLATION_LABELS = {
    Violation.REPEATED: "commands that did not run exactly once",
    Violation.UNCLAIMED: "changes without a task",
    Violation.LOST: "workspaces, repositories or stores not as they should be",
    Violation.UNFINISHED: "undos that running again did not finish",
    Violation.UNSETTLED: "interrupted undos left open",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m evals.snapshot_crash", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_TRIALS} trials, with seed 1 unless one is given")
    parser.add_argument("--seed", type=int, help="fixes the projects and the aims, but not the machine's timing")
    parser.add_argument(
        "--trials", type=int, help=f"at least this many, each with several kills; {FULL_TRIALS} by default"
    )
    parser.add_argument("--postgres", action="store_true", help="a database in place of a home, and no full disk")
    return parser.parse_args()


def run_trial(melra: Path, seed: int, cluster: Cluster | None, findings: Findings) -> None:
    findings.count(TRIALS)
    with Installation(melra) as installation:
        if cluster:
            installation.join_fleet(cluster.new_database())
        try:
            SnapshotTrial(installation, seed, findings).run()
        except TrialFailedError:
            pass
        except (TimeoutError, ServerExitedError, RefusedError):
            findings.add(Violation.WRONG_ANSWER, f"seed {seed}: {traceback.format_exc(-3)}")
        finally:
            processes.kill_background_recovery(installation.workspace)


def run_trials(melra: Path, seed: int, trials: int, postgres: bool, findings: Findings) -> None:
    def missed_landings() -> list[Landing]:
        return [landing for landing in REQUIRED_LANDINGS if not findings.counts[landing]]

    with Cluster() if postgres else contextlib.nullcontext() as cluster:
        for number in range(trials + MAX_EXTRA_TRIALS):
            if number >= trials and (findings.violation_count() or not missed_landings()):
                return
            run_trial(melra, seed + number, cluster, findings)
            progress = f"{findings.counts[KILLS]} kills, {findings.violation_count()} violations"
            print(f"seed {seed + number}: {progress}", file=sys.stderr)
    for landing in missed_landings():
        findings.add(Violation.NOT_EXERCISED, f"no kill landed {landing.strip()}")


def main() -> int:
    options = parse_options()
    seed = options.seed
    if seed is None:
        seed = 1 if options.quick else random.randrange(10**9)
    trials = options.trials or (QUICK_TRIALS if options.quick else FULL_TRIALS)
    melra = find_or_build_binary()
    findings = Findings()
    started_at = time.monotonic()

    run_trials(melra, seed, trials, options.postgres, findings)
    if not options.postgres:
        try:
            full_disk.run_in_own_namespace(melra, findings)
        except UnavailableError as reason:
            print(f"SKIPPED the full disk, which is therefore not shown to hold: {reason}", file=sys.stderr)

    measures = [TRIALS, KILLS, *Landing]
    measures += sorted(measure for measure in findings.counts if measure not in measures)
    rows: list[Row] = [{"measure": measure, "count": findings.counts[measure]} for measure in measures]
    for kind in [
        *VIOLATION_LABELS,
        Violation.ORPHAN,
        Violation.UNEXPECTED_EXIT,
        Violation.WRONG_ANSWER,
        Violation.NOT_EXERCISED,
    ]:
        rows.append(
            {"measure": VIOLATION_LABELS.get(kind, kind), "count": len(findings.violations[kind]), "allowed": 0}
        )
    details = {"seed": seed, "seconds": round(time.monotonic() - started_at), "violations": findings.violations}
    publish("snapshot-crash-postgres" if options.postgres else "snapshot-crash", rows, details)
    if findings.violation_count():
        findings.print_violations(f"FAILED with --seed {seed} --trials {trials}")
    return 1 if findings.violation_count() else 0


if __name__ == "__main__":
    sys.exit(main())
