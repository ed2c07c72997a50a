"""Kills `melra` processes that share a home or a database, then checks every promise that they made."""

import argparse
import random
import sys
import time

from evals.crash.clients import WorkloadMix
from evals.crash.findings import Findings, Violation
from evals.crash.killer import GUEST, HOLDER, IN_FLIGHT, KILL_KINDS, KILLS, ONLY_IN_A_HOME, ProcessKiller
from evals.crash.outages import OUTAGES, OutageKiller
from evals.crash.relay import Relay
from evals.crash.trial import run_trial
from evals.installation import Installation, find_or_build_binary
from evals.postgres import Cluster
from evals.report import Row, publish

FULL_KILLS = 2000
QUICK_KILLS = 60
KILLS_PER_HOME = 200
# A run on PostgreSQL needs fewer kills, because it also has an outage for about every two of them.
FULL_FLEET_KILLS = 600
QUICK_FLEET_KILLS = 20
# With --expect-caught, each home is audited after this many kills, and the run stops at the first repeated effect.
KILLS_PER_EARLY_AUDIT = 30
# A run in which one of these never happened has shown too little. Only a long run must also exercise the rarer kinds.
ALWAYS_EXERCISED = [HOLDER, GUEST, IN_FLIGHT, "effects", "receipts and certificates compared"]
EXERCISED_IN_A_LONG_RUN = [*KILL_KINDS, "runs completed", "runs rolled back", "grants spent to their limit"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m evals.crash", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_KILLS} kills, with seed 1 unless one is given")
    parser.add_argument("--seed", type=int, help="fixes the work and the aims, but not the machine's timing")
    parser.add_argument("--kills", type=int, help=f"at least this many; {FULL_KILLS} by default")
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


def run_one_store(
    installation: Installation, seed: int, kills: int, findings: Findings, mix: WorkloadMix, postgres: bool
) -> None:
    """Runs one trial on a new home, or on a new PostgreSQL database."""
    if not postgres:
        with run_trial(installation, seed, findings, mix) as trial:
            ProcessKiller(trial).kill(kills)
        return
    with Cluster() as cluster, Relay(cluster.port) as relay:
        installation.join_fleet(cluster.new_database(relay.port))
        with run_trial(installation, seed, findings, mix) as trial:
            OutageKiller(trial, cluster, relay).kill(kills)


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
    kills_per_home = KILLS_PER_EARLY_AUDIT if options.expect_caught else KILLS_PER_HOME
    seed = choose_seed(options)
    melra = find_or_build_binary()
    findings = Findings()
    started_at = time.monotonic()
    # A race between two servers would expose the flawed build by itself, but the kills are what is being tested.
    mix = WorkloadMix(races=not options.expect_caught)
    repeats = findings.violations[Violation.REPEATED]

    def has_verdict() -> bool:
        return bool(repeats if options.expect_caught else findings.violation_count())

    while (remaining := kills - findings.counts[KILLS]) > 0 and not has_verdict():
        home_seed = seed + findings.counts["homes"]
        findings.count("homes")
        with Installation(melra) as installation:
            run_one_store(installation, home_seed, min(remaining, kills_per_home), findings, mix, options.postgres)
        print(
            f"seed {home_seed}: {findings.counts[KILLS]} kills, {findings.violation_count()} violations",
            file=sys.stderr,
        )

    outages = OUTAGES if options.postgres else []
    impossible = ONLY_IN_A_HOME if options.postgres else []
    if not findings.violation_count():
        for measure in ALWAYS_EXERCISED + outages + (EXERCISED_IN_A_LONG_RUN if kills >= KILLS_PER_HOME else []):
            findings.require(
                findings.counts[measure] or measure in impossible, Violation.NOT_EXERCISED, measure.strip()
            )

    measures = [KILLS, *(kind for kind in KILL_KINDS if kind not in impossible), *outages]
    # The unary plus drops the counts that are zero.
    measures += sorted(measure for measure in +findings.counts if measure not in measures)
    rows: list[Row] = [{"measure": measure, "count": findings.counts[measure]} for measure in measures]
    rows += [{"measure": kind, "count": len(found), "allowed": 0} for kind, found in findings.violations.items()]
    details = {"seed": seed, "seconds": round(time.monotonic() - started_at), "violations": findings.violations}
    publish(report_name(options), rows, details)

    if options.expect_caught:
        caught = bool(repeats)
        print("Caught: effects were repeated." if caught else f"NOT CAUGHT with --seed {seed}: no effect was repeated.")
        return 0 if caught else 1
    if findings.violation_count():
        findings.print_violations(f"FAILED with --seed {seed} --kills {kills}")
    return 1 if findings.violation_count() else 0


if __name__ == "__main__":
    sys.exit(main())
