"""Solves MiniWoB tasks with scripts that use only MELRA's operations. It measures the browser adapter, not an agent."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

from evals.mcp import Server
from evals.miniwob.episode import ActionError, Episode
from evals.miniwob.pages import PACKAGE, Pages
from evals.miniwob.solvers import SOLVERS
from evals.report import Row, publish
from evals.site import Site, binary, wait_for

QUICK = ("click-checkboxes", "click-dialog", "choose-list", "login-user", "use-autocomplete")
REWARD_PATIENCE_S = 5.0


@dataclass(frozen=True)
class Result:
    task: str
    seed: int
    # Why it is not solved, or "".
    problem: str
    seconds: float


def play(server: Server, pages: Pages, task: str, seed: int, solve: Callable[[Episode], None]) -> Result:
    url, began = pages.url(task, seed), time.monotonic()
    try:
        solve(Episode(server, url))
        wait_for("the page gives a reward", lambda: url in pages.rewards, REWARD_PATIENCE_S)
        problem = "" if pages.rewards[url] == 1 else f"the reward is {pages.rewards[url]}"
    except (ActionError, TimeoutError, LookupError, ValueError) as error:
        problem = repr(error)
    return Result(task, seed, problem, time.monotonic() - began)


def row_of(task: str, results: list[Result]) -> Row:
    solved, seconds = sum(not it.problem for it in results), sum(it.seconds for it in results)
    return {"task": task, "episodes": len(results), "solved": solved, "seconds an episode": seconds / len(results)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m evals.miniwob", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"run {len(QUICK)} kinds of task at one seed")
    parser.add_argument("--seeds", type=int, default=5, help="episodes of each kind")
    parser.add_argument("--only", metavar="NAME", default="", help="run the kinds that have this in their name")
    options = parser.parse_args()

    tasks = [task for task in (QUICK if options.quick else SOLVERS) if options.only in task]
    seeds = range(1, 2 if options.quick else options.seeds + 1)
    if not tasks or not seeds:
        parser.error("that leaves no episode to run")
    with Pages() as pages, Site(binary(), {"allowedDomains": ["127.0.0.1"], "maxCallsPerMinute": 100_000}) as site:
        server = site.serve()
        results = [play(server, pages, task, seed, SOLVERS[task]) for task in tasks for seed in seeds]
        control = play(server, pages, "enter-text", 0, lambda episode: episode.answer("a wrong answer"))
        server.close()

    is_judged = control.problem.startswith("the reward is")
    notes = [f"UNSOLVED {it.task} at seed {it.seed}: {it.problem}" for it in results if it.problem]
    print(*notes, __doc__, f"A wrong answer was {'' if is_judged else 'NOT '}judged wrong.\n", sep="\n")
    rows = [row_of(task, [it for it in results if it.task == task]) for task in tasks]
    details = {**vars(options), "pages": PACKAGE, "control": asdict(control), "episodes": list(map(asdict, results))}
    publish("miniwob", [*rows, row_of("all", results)], details)
    return int(bool(notes) or not is_judged)


if __name__ == "__main__":
    sys.exit(main())
