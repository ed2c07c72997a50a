"""Kills the processes of a fleet, and between kills restarts their database or cuts a connection to it."""

import itertools
import time
from collections.abc import Callable

from evals.crash.findings import Violation
from evals.crash.killer import ProcessKiller
from evals.crash.relay import Cut, Relay
from evals.crash.trial import Trial
from evals.installation import wait_for
from evals.mcp import TIMEOUT_S
from evals.postgres import Cluster

RESTARTS = "database restarts"
CUTS = "connections cut mid-commit"
OUTAGES = [RESTARTS, CUTS, *Cut]
ROUNDS_PER_CUT = 3
ROUNDS_PER_RESTART = 12


class OutageKiller(ProcessKiller):
    """A killer for processes on PostgreSQL, which spends some rounds on database restarts and cut connections."""

    def __init__(self, trial: Trial, cluster: Cluster, relay: Relay) -> None:
        super().__init__(trial)
        self._cluster = cluster
        self._relay = relay
        self._cuts = itertools.cycle(Cut)
        self._stop_modes = itertools.cycle(["immediate", "fast"])
        self._pool.store_may_fail = True

    def _choose_strategy(self) -> Callable[[], None]:
        number = next(self._rounds)
        if number % ROUNDS_PER_RESTART == 1:
            return self._restart_database
        if number % ROUNDS_PER_CUT == 0:
            return self._cut_connection
        if number % ROUNDS_PER_CUT == 2:
            return lambda: self._kill_chosen(self._member_with_command)
        return self._rng.choices([self._kill_any, self._kill_during_startup, self._kill_all], [9, 3, 1])[0]

    def _restart_database(self) -> None:
        """Restarts the database, and waits for the servers that lost their sessions to exit."""
        old_servers = self._pool.servers()
        with self._pool.outage():
            self._cluster.stop(next(self._stop_modes))
            time.sleep(self._rng.uniform(0, 0.5))
            self._cluster.start()
        wait_for("servers that lost their session have left", lambda: not set(old_servers) & set(self._pool.servers()))
        self._trial.findings.count(RESTARTS)

    def _cut_connection(self) -> None:
        """Has the relay cut the next commit, in the next of the ways that `Cut` lists."""
        cut = next(self._cuts)
        with self._pool.outage():
            was_cut = self._relay.cut_next_commit(cut).wait(TIMEOUT_S)
        self._trial.findings.require(was_cut, Violation.NOT_EXERCISED, "no commit came to be cut")
        for label in [CUTS, cut]:
            self._trial.findings.count(label, was_cut)
