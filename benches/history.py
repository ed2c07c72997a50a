"""What a long history costs: a home with 100,000 tasks beside an empty one."""

import atexit
import functools
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benches.baselines import Ungoverned
from benches.measure import KILOBYTE, UNLIMITED, Figure, elapsed_ms, medians_ms, read, write
from evals.site import Site

TASKS = 100_000
WRITE_EVERY = 5


@dataclass(frozen=True)
class Filled:
    site: Site
    first_listing_ms: float


@functools.cache
def filled(melra: Path) -> Filled:
    """Made once, for all the groups that need it. Leave no server running in it."""
    site = Site(melra, UNLIMITED)
    atexit.register(site.__exit__)
    (site.workspace / "in").write_text(KILOBYTE)
    _fill(site)
    return Filled(site, elapsed_ms(lambda: site.command("tasks").check_returncode()))


def figures(melra: Path) -> Iterator[Figure]:
    full, first_ms = filled(melra).site, filled(melra).first_listing_ms
    with Site(melra, UNLIMITED) as empty:
        (empty.workspace / "in").write_text(KILOBYTE)

        def list_tasks() -> None:
            full.command("tasks").check_returncode()

        def start_and_answer() -> None:
            server = full.serve()
            server.call("melra_capabilities", {})
            server.close()

        plain = Ungoverned(full.root / "plain")
        listing, start, theirs = medians_ms(
            [lambda _: list_tasks(), lambda _: start_and_answer(), lambda _: plain.serve().kill()], 7
        )
        yield Figure("`melra tasks`, ms", listing, theirs, "ungoverned start", 0.5)
        yield Figure("the first after filling, ms", first_ms, theirs, "ungoverned start", 0.5)
        yield Figure("start, answer from the store and exit, ms", start, theirs, "ungoverned start", 0.5)

        stored = json.loads(full.command("status").stdout)
        if stored["tasks"] != {"verified_success": TASKS}:
            raise RuntimeError(f"the home holds {stored['tasks']}")
        yield Figure("disk for each task, KB", stored["database"]["bytes"] / TASKS / 1000, at_most=20)

        servers = [full.serve(), empty.serve()]
        reads = medians_ms([read(server) for server in servers], 20, 50)
        yield Figure(f"read with {TASKS:,} tasks, ms", reads[0], reads[1], "empty home", 1.2)
        writes = medians_ms([write(server, "timed") for server in servers], 20, 50)
        yield Figure(f"write with {TASKS:,} tasks, ms", writes[0], writes[1], "empty home", 1.2)
        servers[0].close()


def _fill(site: Site) -> None:
    """Real tasks, through a server: four reads for each write."""
    server = site.serve()
    reading, writing = read(server), write(server, "old")
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda number: (reading if number % WRITE_EVERY else writing)(number), range(TASKS)))
    server.close()
