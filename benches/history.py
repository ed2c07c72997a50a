"""Measures what a long history costs, by comparing homes of up to 1,000,000 tasks with an empty one."""

import atexit
import functools
import json
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from benches.measure import (
    KILOBYTE,
    UNLIMITED_POLICY,
    Figure,
    elapsed_ms,
    medians_ms,
    peak_mb,
    read_action,
    task_request,
    write_action,
)
from evals.installation import Installation
from evals.mcp import Json, await_reply

SIZES = [20_000, 100_000, 1_000_000]
CALLS_IN_FLIGHT = 64
ROUNDS = 21
# A figure counts as flat while it is at most this multiple of the empty home's.
FLAT = 1.3
# Rebuilding the index and checking the store read the whole log, so they may outlast the usual limit on a wait.
WHOLE_LOG_TIMEOUT_S = 900.0
READ_REQUEST = json.dumps(task_request({"kind": "file", "action": "read", "path": "in"}))


@dataclass(frozen=True)
class FilledHome:
    """An installation with `tasks` finished reads, and what was measured as it was filled."""

    installation: Installation
    tasks: int
    filling_peak_mb: float
    first_listing_ms: float
    stored_bytes: int


@functools.cache
def filled_home(melra: Path, tasks: int) -> FilledHome:
    """Fills a home once, for all the groups that need one of this size. A caller must leave no server running in it."""
    installation = Installation(melra, UNLIMITED_POLICY)
    atexit.register(installation.__exit__)
    print(f"Filling a home with {tasks:,} tasks.", file=sys.stderr)
    filling_peak_mb = _fill(installation, tasks)
    first_listing_ms = elapsed_ms(lambda: _list_tasks(installation))
    status = json.loads(installation.command("status").stdout)
    if status["tasks"].get("verified_success", 0) != tasks:
        raise RuntimeError(f"the home holds {status['tasks']}")
    return FilledHome(installation, tasks, filling_peak_mb, first_listing_ms, status["database"]["bytes"])


def figures(melra: Path, sizes: Sequence[int] = SIZES) -> Iterator[Figure]:
    homes = [filled_home(melra, tasks) for tasks in [0, *sorted(sizes)]]
    # This comes first, because it gives the empty home as many tasks as `melra tasks` shows.
    yield from _compare("`melra run`, ms", homes, _time_in_each(homes, _run_read))
    yield from _compare("start, answer from the store and exit, ms", homes, _time_in_each(homes, _start_and_answer))
    yield from _compare("`melra tasks`, ms", homes, _time_in_each(homes, _list_tasks))
    yield from _compare("the first after filling, ms", homes, [home.first_listing_ms for home in homes], None)
    yield from _compare("idle memory, MB", homes, [_idle_mb(home.installation) for home in homes])
    for home in homes[1:]:
        yield Figure(f"{home.tasks:,} tasks: peak memory while filling, MB", home.filling_peak_mb, at_most=64)
    for home in homes[1:]:
        added_kb = (home.stored_bytes - homes[0].stored_bytes) / 1000
        yield Figure(f"{home.tasks:,} tasks: disk for each, KB", added_kb / home.tasks, at_most=2.5)
    yield from _call_figures(homes[-1], homes[0])
    yield from _whole_log_figures(homes[-1])


def _compare(name: str, homes: list[FilledHome], values: list[float], at_most: float | None = FLAT) -> Iterator[Figure]:
    """Yields a figure for each home that has tasks. The first home is the empty one, and is their baseline."""
    for home, value in zip(homes[1:], values[1:], strict=True):
        yield Figure(f"{home.tasks:,} tasks: {name}", value, values[0], "empty home", at_most)


def _time_in_each(homes: list[FilledHome], action: Callable[[Installation], object]) -> list[float]:
    def in_home(home: FilledHome) -> Callable[[int], object]:
        return lambda _: action(home.installation)

    return medians_ms([in_home(home) for home in homes], ROUNDS)


def _start_and_answer(installation: Installation) -> None:
    server = installation.serve()
    server.call("melra_capabilities", {})
    server.close()


def _list_tasks(installation: Installation) -> str:
    listing = installation.command("tasks", timeout_s=WHOLE_LOG_TIMEOUT_S)
    listing.check_returncode()
    return listing.stdout


def _run_read(installation: Installation) -> None:
    installation.command("run", stdin=READ_REQUEST).check_returncode()


def _idle_mb(installation: Installation) -> float:
    """Returns the memory of a server that holds the store and has answered one call."""
    server = installation.serve()
    server.call("melra_capabilities", {})
    memory = peak_mb(server)
    server.close()
    return memory


def _call_figures(full: FilledHome, empty: FilledHome) -> Iterator[Figure]:
    servers = [full.installation.serve(), empty.installation.serve()]
    reads = medians_ms([read_action(server) for server in servers], 20, 50)
    yield Figure(f"{full.tasks:,} tasks: read, ms", reads[0], reads[1], "empty home", 1.2)
    writes = medians_ms([write_action(server, "timed") for server in servers], 20, 50)
    yield Figure(f"{full.tasks:,} tasks: write, ms", writes[0], writes[1], "empty home", 1.2)
    for server in servers:
        server.close()


def _whole_log_figures(home: FilledHome) -> Iterator[Figure]:
    installation = home.installation
    check_ms = elapsed_ms(
        lambda: installation.command("store", "check", timeout_s=WHOLE_LOG_TIMEOUT_S).check_returncode()
    )
    yield Figure(f"{home.tasks:,} tasks: `melra store check`, s", check_ms / 1000)

    listing = _list_tasks(installation)
    shutil.rmtree(installation.home / "store/index")
    rebuild_ms = elapsed_ms(lambda: _list_tasks(installation))
    if _list_tasks(installation) != listing:
        raise RuntimeError("the rebuilt index lists other tasks")
    yield Figure(f"{home.tasks:,} tasks: rebuild a deleted index, s", rebuild_ms / 1000)


def _fill(installation: Installation, tasks: int) -> float:
    """Reads a file of one kilobyte `tasks` times through a server, and returns the server's peak memory in MB."""
    (installation.workspace / "in").write_text(KILOBYTE)
    installation.env["MELRA_HARNESS_TOOLS"] = "1"
    server = installation.serve()
    del installation.env["MELRA_HARNESS_TOOLS"]

    in_flight: deque[Future[Json]] = deque()
    for _ in range(tasks):
        in_flight.append(server.start_call("read_file", {"path": "in"}))
        if len(in_flight) == CALLS_IN_FLIGHT:
            await_reply(in_flight.popleft())
    for answer in in_flight:
        await_reply(answer)
    memory = peak_mb(server)
    server.close()
    return memory
