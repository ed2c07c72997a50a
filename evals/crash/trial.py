"""One home under load, from its first process to its audit. The caller supplies the trouble."""

import contextlib
import fcntl
import random
import traceback
from collections.abc import Iterator
from dataclasses import dataclass

from evals.crash import processes
from evals.crash.audit import Audit
from evals.crash.clients import Clients, Mix
from evals.crash.findings import Findings, Violation
from evals.crash.fleet import Fleet
from evals.crash.promises import Promises
from evals.crash.world import World
from evals.mcp import GoneError, RefusedError
from evals.provider import Provider
from evals.site import Site, wait_for


@dataclass
class Trial:
    site: Site
    world: World
    fleet: Fleet
    promises: Promises
    findings: Findings
    chance: random.Random

    def await_progress(self, effects: int) -> None:
        """Counts work rather than time, so that a slow machine is tried as hard as a fast one."""
        applied = self.world.provider.applied
        goal = len(applied) + effects
        wait_for("more effects arrive", lambda: len(applied) >= goal, 60)


@contextlib.contextmanager
def trial(site: Site, seed: int, findings: Findings, mix: Mix) -> Iterator[Trial]:
    with Provider(seed) as provider, (site.root / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        world = World(site, provider)
        site.set_policy(world.policy())
        fleet, promises, chance = Fleet(site, findings), Promises(world, findings), random.Random(seed)
        clients = Clients(site, world, fleet, promises, findings, mix)
        fleet.start()
        try:
            clients.start(seed)
            try:
                yield Trial(site, world, fleet, promises, findings, chance)
            finally:
                clients.stop()
            fleet.store_may_fail = False
            # So that the audit reads what is on disk, and no survivor's memory.
            with fleet.down():
                pass
            Audit(site, fleet.any_server(chance), world, promises, findings).run()
        except (TimeoutError, GoneError, RefusedError):
            findings.add(Violation.WRONG_ANSWER, traceback.format_exc(-2))
        finally:
            fleet.close()
        _check_remains(site, findings, mix)


def _check_remains(site: Site, findings: Findings, mix: Mix) -> None:
    # Guards take up to a second over a command that ignores SIGTERM.
    with contextlib.suppress(TimeoutError):
        wait_for("every process has gone", lambda: not processes.working_in(site.workspace), 15)
    for orphan in processes.working_in(site.workspace):
        findings.add(Violation.ORPHAN, orphan)
    for line in site.log.read_text().splitlines():
        findings.require("store_damaged" not in line, Violation.UNOPENED, line)
        # sled panics when its closing sync fails. The store catches that, and the audit shows whether it did harm.
        expected = "/sled-" in line and not mix.sound_disk
        findings.require("panicked at" not in line or expected, Violation.WRONG_ANSWER, line)
