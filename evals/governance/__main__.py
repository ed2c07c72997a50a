"""Runs the governance corpus through the real binary."""

import argparse
import os
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from evals.governance import controls
from evals.governance.cases import Case, corpus
from evals.governance.runner import Result, Verdict, play
from evals.report import Row, publish
from evals.site import binary

QUICK_PER_TOPIC = 12
VERDICTS: tuple[Verdict, ...] = ("passed", "failed", "skipped")


def slice_of(cases: list[Case], seed: int) -> list[Case]:
    shuffled = random.Random(seed).sample(cases, len(cases))
    topics = sorted({case.topic for case in cases})
    return [case for topic in topics for case in [it for it in shuffled if it.topic == topic][:QUICK_PER_TOPIC]]


def row_of(topic: str, results: list[Result]) -> Row:
    verdicts = Counter(result.verdict for result in results)
    return {"topic": topic, "cases": len(results), **{it: verdicts[it] for it in VERDICTS}}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m evals.governance", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"run {QUICK_PER_TOPIC} cases of each topic")
    parser.add_argument("--seed", type=int, default=1, help="which ones --quick picks")
    parser.add_argument("--only", metavar="NAME", default="", help="run the cases whose file/group/name has this in it")
    options = parser.parse_args()

    cases = [case for case in corpus() if options.only in case.name]
    if not cases:
        parser.error(f"no case has {options.only!r} in its name")
    melra = binary()
    with ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1))) as pool:
        results = list(pool.map(partial(play, melra), slice_of(cases, options.seed) if options.quick else cases))
    unnoticed = list(controls.unnoticed(melra))

    notes = [f"{it.verdict.upper()} {it.case.name}: {it.why}" for it in results if it.verdict != "passed"]
    caught = len(controls.WRONG) - len(unnoticed)
    print(*notes, *unnoticed, f"The runner reported {caught} of {len(controls.WRONG)} wrong cases.\n", sep="\n")
    topics = dict.fromkeys(result.case.topic for result in results)
    rows = [row_of(topic, [it for it in results if it.case.topic == topic]) for topic in topics]
    details = {
        **vars(options),
        "controls": {"reported": caught, "unnoticed": unnoticed},
        "cases": [{"name": it.case.name, "verdict": it.verdict, "why": it.why} for it in results],
    }
    publish("governance", [*rows, row_of("all", results)], details)
    return int(bool(unnoticed) or any(result.verdict == "failed" for result in results))


if __name__ == "__main__":
    sys.exit(main())
