"""Kills `melra` processes that share a home or a database, then checks every promise that they made."""

import argparse
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from evals.crash.clients import WorkloadMix
from evals.crash.findings import BATCH_ONLY, Findings, Violation
from evals.crash.killer import GUEST, HOLDER, IN_FLIGHT, KILL_KINDS, KILLS, ONLY_IN_A_HOME, ProcessKiller
from evals.crash.old_history import OLD_TASKS_PRUNED
from evals.crash.outages import OUTAGES, OutageKiller
from evals.crash.relay import Relay
from evals.crash.trial import run_trial
from evals.installation import Installation, find_or_build_binary
from evals.postgres import Cluster
from evals.report import Row, publish

FULL_KILLS = 10_000
QUICK_KILLS = 60
KILLS_PER_HOME = 200
# One home keeps less than a core busy, because its processes mostly wait for each other.
HOMES_PER_CORE = 2
# A run on PostgreSQL needs fewer kills, because it also has an outage for about every two of them.
FULL_FLEET_KILLS = 600
QUICK_FLEET_KILLS = 20
# With --quick or --expect-caught, each home is audited after this many kills.
KILLS_PER_SHORT_TRIAL = 30
# A run in which one of these never happened has shown too little. Only a long run must also exercise the rarer kinds.
ALWAYS_EXERCISED = [HOLDER, GUEST, IN_FLIGHT, "effects", "receipts and certificates compared"]
EXERCISED_IN_A_LONG_RUN = [*KILL_KINDS, "runs completed", "runs rolled back", "grants spent to their limit"]


@dataclass(frozen=True)
class TrialOptions:
    """All that a worker process needs in order to run one trial."""

    melra: Path
    seed: int
    kills: int
    mix: WorkloadMix
    postgres: bool


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m evals.crash", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_KILLS} kills, with seed 1 unless one is given")
    parser.add_argument("--seed", type=int, help="fixes the work and the aims, but not the machine's timing")
    parser.add_argument("--kills", type=int, help=f"at least this many; {FULL_KILLS} by default")
    parser.add_argument(
        "--jobs", type=int, help=f"homes at once; {HOMES_PER_CORE} for each core, or one in all for PostgreSQL"
    )
    parser.add_argument(
        "--postgres",
        action="store_true",
        help=f"separate homes on one database, with outages; {FULL_FLEET_KILLS} or {QUICK_FLEET_KILLS} kills",
    )
    parser.add_argument(
        "--expect-caught",
        action="store_true",
        help="succeed only on a repeated effect; MELRA_BIN names a build with the feature dispatch-before-commit",
    )
    return parser.parse_args()


def run_one_store(options: TrialOptions) -> tuple[Counter[str], dict[Violation, list[str]]]:
    """Runs one trial on a new home, or on a new PostgreSQL database, and returns its counts and violations."""
    findings = Findings()
    findings.count("homes")
    with Installation(options.melra) as installation:
        if options.postgres:
            with Cluster() as cluster, Relay(cluster.port) as relay:
                installation.join_fleet(cluster.new_database(relay.port))
                with run_trial(installation, options.seed, findings, options.mix) as trial:
                    OutageKiller(trial, cluster, relay).kill(options.kills)
        else:
            with run_trial(installation, options.seed, findings, options.mix) as trial:
                ProcessKiller(trial).kill(options.kills)
    return findings.counts, findings.violations


def plan_trials(options: argparse.Namespace, seed: int, kills: int) -> list[TrialOptions]:
    """Shares the kills out among homes. A home's seed decides whether it has an old history, so it can be run alone."""
    melra = find_or_build_binary()
    kills_per_home = KILLS_PER_HOME
    if options.expect_caught or options.quick:
        kills_per_home = KILLS_PER_SHORT_TRIAL
    trials = []
    for home_seed, kills_before in enumerate(range(0, kills, kills_per_home), seed):
        has_old_history = home_seed % 2 == 0 and not (options.postgres or options.expect_caught)
        # A race between two servers would expose the flawed build by itself, but the kills are what is being tested.
        mix = WorkloadMix(races=not options.expect_caught, old_history=has_old_history)
        home_kills = min(kills_per_home, kills - kills_before)
        trials.append(TrialOptions(melra, home_seed, home_kills, mix, options.postgres))
    return trials


def run_trials(options: argparse.Namespace, trials: list[TrialOptions]) -> Findings:
    """Runs the trials, several at once, until they are done or one has decided the result."""
    jobs = options.jobs
    if not jobs:
        jobs = 1 if options.postgres or options.expect_caught else HOMES_PER_CORE * (os.cpu_count() or 1)
    findings = Findings()
    workers = ProcessPoolExecutor(jobs)
    try:
        for trial, result in zip(trials, workers.map(run_one_store, trials), strict=True):
            findings.merge(*result)
            violations = findings.violation_count()
            print(f"seed {trial.seed}: {findings.counts[KILLS]} kills, {violations} violations", file=sys.stderr)
            if findings.violations[Violation.REPEATED] if options.expect_caught else violations:
                break
    finally:
        workers.shutdown(cancel_futures=True)
    return findings


def choose_kills(options: argparse.Namespace) -> int:
    """Returns the least number of kills in the whole run."""
    if options.kills:
        return int(options.kills)
    if options.quick:
        return QUICK_FLEET_KILLS if options.postgres else QUICK_KILLS
    if options.expect_caught:
        return KILLS_PER_HOME
    return FULL_FLEET_KILLS if options.postgres else FULL_KILLS


def choose_seed(options: argparse.Namespace) -> int:
    if options.seed is not None:
        return int(options.seed)
    if options.quick or options.expect_caught:
        return 1
    return random.randrange(10**9)


def report_name(options: argparse.Namespace) -> str:
    if options.expect_caught:
        return "crash-caught"
    return "crash-postgres" if options.postgres else "crash"


def main() -> int:
    options = parse_options()
    kills = choose_kills(options)
    seed = choose_seed(options)
    trials = plan_trials(options, seed, kills)
    started_at = time.monotonic()
    findings = run_trials(options, trials)

    outages = OUTAGES if options.postgres else []
    impossible = ONLY_IN_A_HOME if options.postgres else []
    if not findings.violation_count():
        expected = ALWAYS_EXERCISED + outages
        if kills >= KILLS_PER_HOME:
            expected += EXERCISED_IN_A_LONG_RUN
            expected += [OLD_TASKS_PRUNED] if any(trial.mix.old_history for trial in trials) else []
        for measure in expected:
            findings.require(
                findings.counts[measure] or measure in impossible, Violation.NOT_EXERCISED, measure.strip()
            )

    measures = [KILLS, *(kind for kind in KILL_KINDS if kind not in impossible), *outages]
    # The unary plus drops the counts that are zero.
    measures += sorted(measure for measure in +findings.counts if measure not in measures)
    rows: list[Row] = [{"measure": measure, "count": findings.counts[measure]} for measure in measures]
    checked = [kind for kind in Violation if kind not in BATCH_ONLY]
    rows += [{"measure": kind, "count": len(findings.violations[kind]), "allowed": 0} for kind in checked]
    details = {"seed": seed, "seconds": round(time.monotonic() - started_at), "violations": findings.violations}
    publish(report_name(options), rows, details)

    if options.expect_caught:
        caught = bool(findings.violations[Violation.REPEATED])
        print("Caught: effects were repeated." if caught else f"NOT CAUGHT with --seed {seed}: no effect was repeated.")
        return 0 if caught else 1
    if findings.violation_count():
        findings.print_violations(f"FAILED with --seed {seed} --kills {kills}")
    return 1 if findings.violation_count() else 0


if __name__ == "__main__":
    sys.exit(main())
