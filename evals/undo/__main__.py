"""Plays random work by agents and a person, undoes random selections of it, and compares the result with a model."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from evals.installation import Installation, find_or_build_binary
from evals.report import Row, publish
from evals.undo.checks import ViolationError
from evals.undo.controls import CONTROLS, Control, write_wrapper
from evals.undo.scenario import POLICY, Scenario

# A run in which no undo had one of these outcomes has shown too little.
REQUIRED_OUTCOMES = ["clean", "merged", "conflicting", "skipped"]
OUTCOMES = [*REQUIRED_OUTCOMES, "nothing to do", "unspecified"]
QUICK_SCENARIOS = 10
FULL_SCENARIOS = 200
# A control needs a scenario with the kind of undo that it spoils, so it may take several.
CONTROL_SEEDS = range(1, 11)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m evals.undo", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_SCENARIOS} scenarios, from seed 1 by default")
    parser.add_argument("--seed", type=int, help="the seed of the first scenario; each later one has the next number")
    parser.add_argument("--scenarios", type=int, help=f"how many workspaces to play in; {FULL_SCENARIOS} by default")
    parser.add_argument("--replay", type=int, metavar="SEED", help="play only this scenario, and print its steps")
    return parser.parse_args()


def play(melra: Path, seed: int) -> tuple[Scenario, ViolationError | None]:
    with Installation(melra, POLICY) as installation:
        scenario = Scenario(installation, seed)
        try:
            scenario.play()
        except ViolationError as violation:
            return scenario, violation
        except Exception as error:
            error.add_note(describe(seed, scenario, "the eval could not go on"))
            raise
    return scenario, None


def describe(seed: int, scenario: Scenario, ending: object) -> str:
    return "\n  ".join([f"--replay {seed}", *scenario.steps, f"=> {ending}"])


def is_caught(control: Control, melra: Path) -> bool:
    with tempfile.TemporaryDirectory(prefix="melra-control-") as folder:
        wrapper = write_wrapper(control, melra, Path(folder))
        violations = (play(wrapper, seed)[1] for seed in CONTROL_SEEDS)
        return any(violation and violation.broken is control.caught_by for violation in violations)


def summarize(outcomes: Counter[tuple[str, str]]) -> Sequence[Row]:
    """Returns a row for each kind of selection, and one for all of them."""
    tallies: dict[str, Counter[str]] = {kind: Counter() for kind, _ in sorted(outcomes)} | {"all": Counter()}
    for (kind, outcome), count in outcomes.items():
        tallies[kind][outcome] += count
        tallies["all"][outcome] += count
    return [
        {"selection": kind, "undos": tally.total(), **{outcome: tally[outcome] for outcome in OUTCOMES}}
        for kind, tally in tallies.items()
    ]


def main() -> int:
    options = parse_options()
    melra = find_or_build_binary()
    if options.replay is not None:
        scenario, violation = play(melra, options.replay)
        print(describe(options.replay, scenario, violation or "passed"))
        return 1 if violation else 0
    first_seed = options.seed
    if first_seed is None:
        first_seed = 1 if options.quick else random.randrange(10**9)
    count = options.scenarios or (QUICK_SCENARIOS if options.quick else FULL_SCENARIOS)
    started_at = time.monotonic()

    outcomes: Counter[tuple[str, str]] = Counter()
    tasks = 0
    failures = []
    for seed in range(first_seed, first_seed + count):
        scenario, violation = play(melra, seed)
        outcomes += scenario.outcomes
        tasks += len(scenario.tasks)
        if violation:
            print(describe(seed, scenario, violation), file=sys.stderr)
            failures.append(f"--replay {seed}: {violation}")
    rows = summarize(outcomes)
    failures += [f"no undo was {outcome}" for outcome in REQUIRED_OUTCOMES if not rows[-1][outcome]]
    caught = [control for control in CONTROLS if is_caught(control, melra)]
    failures += [f"an undo that {control.name} was not caught" for control in CONTROLS if control not in caught]

    seconds = round(time.monotonic() - started_at)
    print(
        f"{count} scenarios from seed {first_seed}, {tasks} tasks, {len(caught)} of {len(CONTROLS)} controls caught\n"
    )
    details = {"seed": first_seed, "scenarios": count, "tasks": tasks, "seconds": seconds, "failures": failures}
    publish("undo", rows, details)
    if failures:
        print("FAILED", *failures, sep="\n  ", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
