"""Solves MiniWoB tasks with scripts that use only MELRA's operations. It measures the browser adapter, not an agent."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

from evals.installation import Installation, find_or_build_binary, wait_for
from evals.mcp import McpServer
from evals.miniwob.episode import ActionError, Episode
from evals.miniwob.pages import PACKAGE, PageServer
from evals.miniwob.solvers import SOLVERS
from evals.report import Row, publish

QUICK_TASKS = ("click-checkboxes", "click-dialog", "choose-list", "login-user", "use-autocomplete")
REWARD_TIMEOUT_S = 5.0


@dataclass(frozen=True)
class EpisodeResult:
    """The outcome of one episode: one task at one seed."""

    task: str
    seed: int
    # The reason why the episode was not solved, or "" if it was.
    problem: str
    seconds: float


def run_episode(
    server: McpServer, pages: PageServer, task: str, seed: int, solve: Callable[[Episode], None]
) -> EpisodeResult:
    """Lets `solve` work on one task's page, and checks the reward that the page gives."""
    url = pages.episode_url(task, seed)
    started_at = time.monotonic()
    try:
        solve(Episode(server, url))
        wait_for("the page gives a reward", lambda: url in pages.rewards, REWARD_TIMEOUT_S)
        problem = "" if pages.rewards[url] == 1 else f"the reward is {pages.rewards[url]}"
    except (ActionError, TimeoutError, LookupError, ValueError) as error:
        problem = repr(error)
    return EpisodeResult(task, seed, problem, time.monotonic() - started_at)


def summary_row(task: str, results: list[EpisodeResult]) -> Row:
    """Summarises episodes as one row of the report."""
    solved = sum(not result.problem for result in results)
    seconds = sum(result.seconds for result in results)
    return {"task": task, "episodes": len(results), "solved": solved, "seconds an episode": seconds / len(results)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m evals.miniwob", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"run {len(QUICK_TASKS)} kinds of task at one seed")
    parser.add_argument("--seeds", type=int, default=5, help="episodes of each kind")
    parser.add_argument("--only", metavar="NAME", default="", help="run the kinds that have this in their name")
    options = parser.parse_args()

    tasks = [task for task in (QUICK_TASKS if options.quick else SOLVERS) if options.only in task]
    seeds = range(1, 2 if options.quick else options.seeds + 1)
    if not tasks or not seeds:
        parser.error("that leaves no episode to run")
    with (
        PageServer() as pages,
        Installation(
            find_or_build_binary(), {"allowedDomains": ["127.0.0.1"], "maxCallsPerMinute": 100_000}
        ) as installation,
    ):
        server = installation.serve()
        results = [run_episode(server, pages, task, seed, SOLVERS[task]) for task in tasks for seed in seeds]
        # The control episode shows that a page does not reward just any answer.
        control = run_episode(server, pages, "enter-text", 0, lambda episode: episode.submit_answer("a wrong answer"))
        server.close()

    control_was_rejected = control.problem.startswith("the reward is")
    notes = [f"UNSOLVED {result.task} at seed {result.seed}: {result.problem}" for result in results if result.problem]
    print(*notes, __doc__, f"A wrong answer was {'' if control_was_rejected else 'NOT '}judged wrong.\n", sep="\n")
    rows = [summary_row(task, [result for result in results if result.task == task]) for task in tasks]
    details = {**vars(options), "pages": PACKAGE, "control": asdict(control), "episodes": list(map(asdict, results))}
    publish("miniwob", [*rows, summary_row("all", results)], details)
    return int(bool(notes) or not control_was_rejected)


if __name__ == "__main__":
    sys.exit(main())
