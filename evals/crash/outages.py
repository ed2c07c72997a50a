"""Kills the processes of a fleet, and between kills restarts their database or cuts a connection to it."""

import itertools
import time
from collections.abc import Callable

from evals.crash import processes
from evals.crash.findings import Violation
from evals.crash.fleet import Member
from evals.crash.killer import Killer
from evals.crash.relay import Cut, Relay
from evals.crash.trial import Trial
from evals.mcp import PATIENCE_S
from evals.postgres import Cluster
from evals.site import wait_for

RESTARTS = "database restarts"
CUTS = "connections cut mid-commit"
OUTAGES = [RESTARTS, CUTS, *Cut]
ROUNDS_A_CUT, ROUNDS_A_RESTART = 3, 12


class FleetKiller(Killer):
    def __init__(self, trial: Trial, cluster: Cluster, relay: Relay) -> None:
        super().__init__(trial)
        self._cluster, self._relay = cluster, relay
        self._cuts, self._stops = itertools.cycle(Cut), itertools.cycle(["immediate", "fast"])
        self._rounds = itertools.count()
        self._fleet.store_may_fail = True

    def _aim(self) -> Callable[[], None]:
        number = next(self._rounds)
        if number % ROUNDS_A_RESTART == 1:
            return self._restart
        if number % ROUNDS_A_CUT == 0:
            return self._cut
        if number % ROUNDS_A_CUT == 2:
            return lambda: self._strike(self._running_a_command)
        return self._chance.choices([self._at_anyone, self._at_a_newcomer, self._at_everyone], [9, 3, 1])[0]

    def _running_a_command(self) -> Member | None:
        """Its command outlives its session, and so can have its effect after others have found it dead."""
        with self._fleet.lock:
            return next((each for each in self._fleet.members if processes.has_children(each.process.pid)), None)

    def _restart(self) -> None:
        doomed = self._fleet.servers()
        with self._fleet.outage():
            self._cluster.stop(next(self._stops))
            time.sleep(self._chance.uniform(0, 0.5))
            self._cluster.start()
        wait_for("servers that lost their session have left", lambda: not set(doomed) & set(self._fleet.servers()))
        self._trial.findings.count(RESTARTS)

    def _cut(self) -> None:
        how = next(self._cuts)
        with self._fleet.outage():
            was_cut = self._relay.cut_next_commit(how).wait(PATIENCE_S)
        self._trial.findings.require(was_cut, Violation.IDLE, "no commit came to be cut")
        for what in [CUTS, how]:
            self._trial.findings.count(what, was_cut)
