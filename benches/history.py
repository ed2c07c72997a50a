"""Measures what a long history costs, by comparing a home of 100,000 tasks with an empty one."""

import atexit
import functools
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benches.baselines import UngovernedServer
from benches.measure import KILOBYTE, UNLIMITED_POLICY, Figure, elapsed_ms, medians_ms, read_action, write_action
from evals.installation import Installation

TASKS = 100_000
WRITE_EVERY = 5


@dataclass(frozen=True)
class FilledHome:
    """An installation with `TASKS` finished tasks, and the time that the first `melra tasks` took in it."""

    installation: Installation
    first_listing_ms: float


@functools.cache
def filled_home(melra: Path) -> FilledHome:
    """Fills a home once, for all the groups that need one. A caller must leave no server running in it."""
    installation = Installation(melra, UNLIMITED_POLICY)
    atexit.register(installation.__exit__)
    (installation.workspace / "in").write_text(KILOBYTE)
    _fill(installation)
    return FilledHome(installation, elapsed_ms(lambda: installation.command("tasks").check_returncode()))


def figures(melra: Path) -> Iterator[Figure]:
    full = filled_home(melra).installation
    first_ms = filled_home(melra).first_listing_ms
    with Installation(melra, UNLIMITED_POLICY) as empty:
        (empty.workspace / "in").write_text(KILOBYTE)

        def list_tasks() -> None:
            full.command("tasks").check_returncode()

        def start_and_answer() -> None:
            server = full.serve()
            server.call("melra_capabilities", {})
            server.close()

        ungoverned = UngovernedServer(full.root / "plain")
        listing, start, theirs = medians_ms(
            [lambda _: list_tasks(), lambda _: start_and_answer(), lambda _: ungoverned.serve().kill()], 7
        )
        yield Figure("`melra tasks`, ms", listing, theirs, "ungoverned start", 0.5)
        yield Figure("the first after filling, ms", first_ms, theirs, "ungoverned start", 0.5)
        yield Figure("start, answer from the store and exit, ms", start, theirs, "ungoverned start", 0.5)

        stored = json.loads(full.command("status").stdout)
        if stored["tasks"] != {"verified_success": TASKS}:
            raise RuntimeError(f"the home holds {stored['tasks']}")
        yield Figure("disk for each task, KB", stored["database"]["bytes"] / TASKS / 1000, at_most=20)

        servers = [full.serve(), empty.serve()]
        reads = medians_ms([read_action(server) for server in servers], 20, 50)
        yield Figure(f"read with {TASKS:,} tasks, ms", reads[0], reads[1], "empty home", 1.2)
        writes = medians_ms([write_action(server, "timed") for server in servers], 20, 50)
        yield Figure(f"write with {TASKS:,} tasks, ms", writes[0], writes[1], "empty home", 1.2)
        servers[0].close()


def _fill(installation: Installation) -> None:
    """Runs real tasks through a server, four reads for each write."""
    server = installation.serve()
    read_file = read_action(server)
    write_file = write_action(server, "old")

    def run_task(number: int) -> None:
        action = read_file if number % WRITE_EVERY else write_file
        action(number)

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(run_task, range(TASKS)))
    server.close()
