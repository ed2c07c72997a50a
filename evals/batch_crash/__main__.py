"""Kills the batch example between attempts, in its rollback and around a second try, and counts the effects."""

import argparse
import contextlib
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evals.batch_crash.api import WatchedApi
from evals.batch_crash.job import Job, UnexpectedReplyError
from evals.batch_crash.scenarios import SCENARIOS
from evals.crash.findings import BATCH_ONLY, Findings, Violation
from evals.crash.processes import kill_background_recovery
from evals.installation import Installation, find_or_build_binary
from evals.postgres import Cluster
from evals.report import Row, publish

FULL_ROUNDS = 25
CHECKED = [
    Violation.REPEATED,
    Violation.OUT_OF_ORDER,
    *BATCH_ONLY,
    Violation.UNFINISHED,
    Violation.WRONG_ANSWER,
    Violation.NOT_EXERCISED,
]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m evals.batch_crash", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round, with seed 1 unless one is given")
    parser.add_argument("--seed", type=int, help="fixes the first round's aims, but not the machine's timing")
    parser.add_argument("--rounds", type=int, help=f"how often each scenario is played; {FULL_ROUNDS} by default")
    parser.add_argument("--only", choices=SCENARIOS, help="play one scenario")
    parser.add_argument("--postgres", action="store_true", help="give each command a new home, on one database")
    return parser.parse_args()


def play(melra: Path, name: str, seed: int, database: str | None, findings: Findings) -> None:
    """Plays one scenario on a new store."""
    scenario = SCENARIOS[name]
    with WatchedApi(scenario.catalogue()) as api, Installation(melra) as installation:
        if database:
            installation.join_fleet(database)
        job = Job(installation, api, random.Random(f"{name} {seed}"), findings, name)
        job.count("runs")
        try:
            scenario.play(job)
        except (UnexpectedReplyError, TimeoutError) as error:
            findings.add(Violation.UNFINISHED, f"{name}: {error}")
        finally:
            kill_background_recovery(installation.workspace)


def main() -> int:
    options = parse_options()
    first_seed = options.seed
    if first_seed is None:
        first_seed = 1 if options.quick else random.randrange(10**9)
    rounds = options.rounds or (1 if options.quick else FULL_ROUNDS)
    names = [options.only] if options.only else list(SCENARIOS)
    melra = find_or_build_binary()
    findings = Findings()
    started_at = time.monotonic()

    # The scenarios of a round run at once, because they mostly wait.
    with Cluster() if options.postgres else contextlib.nullcontext() as cluster, ThreadPoolExecutor() as pool:
        for seed in range(first_seed, first_seed + rounds):
            databases = {name: cluster.new_database() if cluster else None for name in names}
            for trial in [pool.submit(play, melra, name, seed, databases[name], findings) for name in names]:
                trial.result()
            print(f"seed {seed}: {findings.counts['all: kills']} kills so far", file=sys.stderr)
            if findings.violation_count():
                break
        else:
            for measure in (f"{name}: {measure}" for name in names for measure in SCENARIOS[name].must_count):
                findings.require(findings.counts[measure], Violation.NOT_EXERCISED, measure)

    rows: list[Row] = [{"measure": measure, "count": count} for measure, count in sorted(findings.counts.items())]
    rows += [{"measure": kind, "count": len(findings.violations[kind]), "allowed": 0} for kind in CHECKED]
    details = {"seed": first_seed, "seconds": round(time.monotonic() - started_at), "violations": findings.violations}
    publish("batch-crash-postgres" if options.postgres else "batch-crash", rows, details)
    if findings.violation_count():
        findings.print_violations(f"FAILED with --seed {seed} --rounds 1")
    return 1 if findings.violation_count() else 0


if __name__ == "__main__":
    sys.exit(main())
