"""Kills `melra` processes that share a home or a database, then checks every promise that they made."""

import argparse
import contextlib
import random
import sys
import time

from evals.crash.clients import Mix
from evals.crash.findings import Findings, Violation
from evals.crash.killer import GUEST, HOLDER, IN_FLIGHT, KILLS, KINDS, ONLY_IN_A_HOME, Killer
from evals.crash.outages import OUTAGES, FleetKiller
from evals.crash.relay import Relay
from evals.crash.trial import trial
from evals.postgres import Cluster
from evals.report import Row, publish
from evals.site import Site, binary

FULL_KILLS, QUICK_KILLS, KILLS_A_HOME = 2000, 60, 200
# A fleet also has an outage for about every two kills.
FULL_FLEET_KILLS, QUICK_FLEET_KILLS = 600, 20
# When a catch is expected, the audit comes early and the run stops at the first.
KILLS_A_LOOK = 30
# A run in which one of these never happened has shown too little. The rarer kinds are owed only by a long run.
ALWAYS_EXERCISED = [HOLDER, GUEST, IN_FLIGHT, "effects", "receipts and certificates compared"]
EXERCISED_AT_LENGTH = [*KINDS, "runs completed", "runs rolled back", "grants spent to their limit"]


def parse() -> argparse.Namespace:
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


def try_one_store(site: Site, seed: int, kills: int, findings: Findings, mix: Mix, postgres: bool) -> None:
    with contextlib.ExitStack() as stack:
        if not postgres:
            return Killer(stack.enter_context(trial(site, seed, findings, mix))).kill(kills)
        cluster = stack.enter_context(Cluster())
        relay = stack.enter_context(Relay(cluster.port))
        site.join_fleet(cluster.new_database(relay.port))
        FleetKiller(stack.enter_context(trial(site, seed, findings, mix)), cluster, relay).kill(kills)


def main() -> int:
    options = parse()
    short = options.quick or options.expect_caught
    full_kills, quick_kills = (FULL_FLEET_KILLS, QUICK_FLEET_KILLS) if options.postgres else (FULL_KILLS, QUICK_KILLS)
    kills = options.kills or (quick_kills if options.quick else KILLS_A_HOME if short else full_kills)
    kills_a_home = KILLS_A_LOOK if options.expect_caught else KILLS_A_HOME
    seed = options.seed if options.seed is not None else 1 if short else random.randrange(10**9)
    melra, findings, began = binary(), Findings(), time.monotonic()
    # A race alone would give that build away, and it is the kills that are to be tested.
    mix = Mix(races=not options.expect_caught)
    repeats = findings.violations[Violation.REPEATED]

    while (left := kills - findings.counts[KILLS]) > 0 and not (repeats if options.expect_caught else findings.total()):
        home_seed = seed + findings.counts["homes"]
        findings.count("homes")
        with Site(melra) as site:
            try_one_store(site, home_seed, min(left, kills_a_home), findings, mix, options.postgres)
        print(f"seed {home_seed}: {findings.counts[KILLS]} kills, {findings.total()} violations", file=sys.stderr)
    outages, impossible = (OUTAGES, ONLY_IN_A_HOME) if options.postgres else ([], [])
    if not findings.total():
        for what in ALWAYS_EXERCISED + outages + (EXERCISED_AT_LENGTH if kills >= KILLS_A_HOME else []):
            findings.require(findings.counts[what] or what in impossible, Violation.IDLE, what.strip())

    seen = [KILLS, *(kind for kind in KINDS if kind not in impossible), *outages]
    seen += sorted(what for what in +findings.counts if what not in seen)
    rows: list[Row] = [{"measure": what, "count": findings.counts[what]} for what in seen]
    rows += [{"measure": kind, "count": len(found), "allowed": 0} for kind, found in findings.violations.items()]
    details = {"seed": seed, "seconds": round(time.monotonic() - began), "violations": findings.violations}
    publish(
        "crash-caught" if options.expect_caught else "crash-postgres" if options.postgres else "crash", rows, details
    )

    if options.expect_caught:
        caught = bool(repeats)
        print("Caught: effects were repeated." if caught else f"NOT CAUGHT with --seed {seed}: no effect was repeated.")
        return 0 if caught else 1
    if findings.total():
        findings.explain(f"FAILED with --seed {seed} --kills {kills}")
    return 1 if findings.total() else 0


if __name__ == "__main__":
    sys.exit(main())
