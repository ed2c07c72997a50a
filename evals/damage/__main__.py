"""Flips bytes in every part of a store, cuts its files and deletes them, and checks that no answer is ever wrong."""

import argparse
import os
import random
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from evals.damage.answers import Refusal, ask_commands, ask_server
from evals.damage.cases import Case, CaseMaker
from evals.damage.homes import History, build_homes
from evals.damage.runner import CaseResult, Original, copy_home, run_case
from evals.installation import Installation, find_or_build_binary
from evals.report import Row, publish

# These parts exist only if the homes came out as intended. A run that lacks one has shown too little.
REQUIRED_PARTS = [
    "padding",
    "index table",
    "body of a frame that the index covers",
    "body of a frame that the index lacks",
]
VIOLATIONS_SHOWN = 20

# A case, and the name of the home that it damages.
HomeCase = tuple[str, Case]

# The undamaged homes by name. Each worker process is given them once, because their answers are large.
_originals: dict[str, Original] = {}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m evals.damage", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one case for each part, with seed 1 unless one is given")
    parser.add_argument("--seed", type=int, help="fixes the work and the choices, but not the ids that MELRA makes")
    parser.add_argument("--rounds", type=int, default=1, help="how often to go through every part of every segment")
    return parser.parse_args()


def record_original(builder: Installation, home: Path, history: History) -> Original:
    with copy_home(builder.melra, home, builder.workspace) as copy:
        answers = ask_commands(copy, history) | ask_server(copy, history)
    if refused := {question: answer for question, answer in answers.items() if isinstance(answer, Refusal)}:
        raise RuntimeError(f"the undamaged home refused to answer: {refused!s:.1000}")
    return Original(builder.melra, home, builder.workspace, history, answers)


def choose_cases(homes: dict[str, Path], options: argparse.Namespace, rng: random.Random) -> list[HomeCase]:
    cases = []
    for name, home in homes.items():
        maker = CaseMaker(home, rng)
        cases += [(name, case) for _ in range(options.rounds) for case in maker.make()]
    if not options.quick:
        return cases
    by_part = defaultdict(list)
    for name, case in cases:
        by_part[case.part].append((name, case))
    return [rng.choice(candidates) for candidates in by_part.values()]


def _receive_originals(originals: dict[str, Original]) -> None:
    _originals.update(originals)


def _run_in_worker(home_case: HomeCase, order: int) -> CaseResult:
    name, case = home_case
    return run_case(_originals[name], case, check_first=order == 0, server_first=order == 1)


def summarize(cases: list[HomeCase], results: list[CaseResult]) -> list[Row]:
    """Returns a row for each part, and one for all of them."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for (_, case), result in zip(cases, results, strict=True):
        tallies[case.part].update(
            {
                "cases": 1,
                "named by the check": int(case.loses_records and not result.violations),
                "answers given": result.answered,
                "refused as damaged": result.refused,
                "violations": len(result.violations),
            }
        )
    total: Counter[str] = Counter()
    for tally in tallies.values():
        total.update(tally)
    return [{"part": part, **tally} for part, tally in [*tallies.items(), ("all", total)]]


def main() -> int:
    options = parse_options()
    seed = options.seed
    if seed is None:
        seed = 1 if options.quick else random.randrange(10**9)
    rng = random.Random(seed)
    melra = find_or_build_binary()
    started_at = time.monotonic()

    with Installation(melra) as builder:
        homes, history = build_homes(builder, rng)
        originals = {name: record_original(builder, home, history) for name, home in homes.items()}
        control = run_case(originals["closed"], CaseMaker(homes["closed"], rng).make_control(), False, False)
        cases = choose_cases(homes, options, rng)
        orders = [rng.randrange(3) for _ in cases]
        with ProcessPoolExecutor(os.cpu_count(), initializer=_receive_originals, initargs=(originals,)) as workers:
            results = list(workers.map(_run_in_worker, cases, orders))

    violations = [
        f"{name} home, {case}: {violation}"
        for (name, case), result in zip(cases, results, strict=True)
        for violation in result.violations
    ]
    if originals["closed"].answers != originals["killed"].answers:
        violations.append("the undamaged homes have the same history, and give different answers")
    for sign in ["task_not_found", "the check exited with 0"]:
        if not any(sign in violation for violation in control.violations):
            violations.append(f"a store that was taken back to an older state was not reported with {sign!r}")
    parts = {case.part for _, case in cases}
    violations += [f"no case damaged the {part}" for part in REQUIRED_PARTS if part not in parts]

    details = {"seed": seed, "seconds": round(time.monotonic() - started_at), "violations": violations}
    publish("damage", summarize(cases, results), details)
    if violations:
        print(f"FAILED with --seed {seed}", *violations[:VIOLATIONS_SHOWN], sep="\n  ", file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
