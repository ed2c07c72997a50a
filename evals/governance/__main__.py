"""Runs the governance corpus through the real binary."""

import argparse
import os
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from evals.governance import controls
from evals.governance.cases import Case, read_corpus
from evals.governance.runner import CaseResult, Verdict, run_case
from evals.installation import find_or_build_binary
from evals.report import Row, publish

QUICK_PER_TOPIC = 12
VERDICTS: tuple[Verdict, ...] = ("passed", "failed", "skipped")


def quick_sample(cases: list[Case], seed: int) -> list[Case]:
    """Picks up to `QUICK_PER_TOPIC` cases of each topic at random."""
    shuffled = random.Random(seed).sample(cases, len(cases))
    sample = []
    for topic in sorted({case.topic for case in cases}):
        of_topic = [case for case in shuffled if case.topic == topic]
        sample += of_topic[:QUICK_PER_TOPIC]
    return sample


def summary_row(topic: str, results: list[CaseResult]) -> Row:
    """Counts the verdicts of some cases, as one row of the report."""
    verdicts = Counter(result.verdict for result in results)
    return {"topic": topic, "cases": len(results), **{verdict: verdicts[verdict] for verdict in VERDICTS}}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m evals.governance", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"run {QUICK_PER_TOPIC} cases of each topic")
    parser.add_argument("--seed", type=int, default=1, help="which ones --quick picks")
    parser.add_argument("--only", metavar="NAME", default="", help="run the cases whose file/group/name has this in it")
    options = parser.parse_args()

    cases = [case for case in read_corpus() if options.only in case.name]
    if not cases:
        parser.error(f"no case has {options.only!r} in its name")
    if options.quick:
        cases = quick_sample(cases, options.seed)

    melra = find_or_build_binary()
    with ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1))) as pool:
        results = list(pool.map(partial(run_case, melra), cases))
    unnoticed = list(controls.find_unnoticed(melra))

    notes = [
        f"{result.verdict.upper()} {result.case.name}: {result.reason}"
        for result in results
        if result.verdict != "passed"
    ]
    caught = len(controls.WRONG_CASES) - len(unnoticed)
    print(*notes, *unnoticed, f"The runner reported {caught} of {len(controls.WRONG_CASES)} wrong cases.\n", sep="\n")
    topics = dict.fromkeys(result.case.topic for result in results)
    rows = [summary_row(topic, [result for result in results if result.case.topic == topic]) for topic in topics]
    details = {
        **vars(options),
        "controls": {"reported": caught, "unnoticed": unnoticed},
        "cases": [{"name": result.case.name, "verdict": result.verdict, "why": result.reason} for result in results],
    }
    publish("governance", [*rows, summary_row("all", results)], details)
    return int(bool(unnoticed) or any(result.verdict == "failed" for result in results))


if __name__ == "__main__":
    sys.exit(main())
