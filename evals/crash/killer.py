"""Chooses which process to kill and when, and records what each one was doing at the time.

A strategy cannot be sure to catch a process in the state that it looks for. So the process is stopped first, which to
the others is the moment of its death, and is inspected before it is killed.
"""

import itertools
import time
from collections.abc import Callable

from evals.crash import processes
from evals.crash.pool import PoolMember
from evals.crash.store_work import HolderStopper, StoreWork
from evals.crash.trial import Trial
from evals.installation import wait_for

# These are labels in the report. The indented ones say which kinds of process were killed.
KILLS = "kills"
HOLDER = "  of the store's holder"
GUEST = "  of a guest"
STARTING = "  during startup"
TAKING_OVER = "  of a new holder, before its first commit"
RECONCILING = "  during reconciliation"
IN_FLIGHT = "  with a request or command in flight"
COMMAND = "  of `melra workflow run`"
KILL_KINDS = [HOLDER, GUEST, STARTING, TAKING_OVER, RECONCILING, IN_FLIGHT, COMMAND, *StoreWork]
ONLY_IN_A_HOME = [HOLDER, GUEST, TAKING_OVER, *StoreWork]
# One round in this many aims at the store's own work, and takes the kinds of it in this order.
ROUNDS_PER_STORE_WORK = 7
STORE_WORK_ORDER = [StoreWork.INDEX_WRITE, StoreWork.PRUNE] * 2 + [StoreWork.SEGMENT_CHANGE]


class ProcessKiller:
    """Kills the processes of a trial at random moments, using a mix of strategies."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._pool = trial.pool
        self._rng = trial.rng
        self._provider = trial.workload.provider
        self._last_commit_of_dead_holder = b""
        self._kills_left = 0
        self._rounds = itertools.count()
        self._store_work = itertools.cycle(STORE_WORK_ORDER)

    def kill(self, times: int) -> None:
        """Kills `times` processes, and lets the clients make some progress between kills."""
        self._kills_left = times
        # The first kills land while the home is being created.
        self._kill_during_startup()
        while self._kills_left > 0:
            self._trial.await_progress(self._rng.randint(1, 7))
            time.sleep(self._rng.uniform(0, 0.02))
            # Only reconciliation asks the provider anything.
            if self._provider.has_pending_get() and self._rng.random() < 0.6:
                self._kill_chosen(self._random_server)
            strategy = self._choose_strategy()
            strategy()

    def _choose_strategy(self) -> Callable[[], None]:
        turn = next(self._rounds) % ROUNDS_PER_STORE_WORK
        if turn == 1:
            return self._kill_during_store_work
        if turn == 4:
            return self._kill_during_command
        strategies = [self._kill_any, self._kill_holder, self._kill_during_startup, self._kill_all]
        return self._rng.choices(strategies, [9, 4, 3, 1])[0]

    def _kill_any(self) -> None:
        self._kill_chosen(self._random_member)

    def _kill_during_command(self) -> None:
        member = wait_for("a process runs a command", self._member_with_command)
        self._kill_chosen(lambda: member)

    def _kill_holder(self) -> None:
        """Kills the store's holder, and sometimes the holders that take over from it."""
        self._kill_chosen(self._pool.holder)
        while self._rng.random() < 0.4:
            self._kill_chosen(self._pool.holder, delay_s=self._rng.uniform(0, 0.01))

    def _kill_during_startup(self) -> None:
        """Kills a server, and then its replacement during start-up."""
        self._kill_chosen(self._random_server)
        self._kill_chosen(self._starting_server, delay_s=self._rng.uniform(0, 0.005))

    def _kill_during_store_work(self) -> None:
        """Kills the holder in the middle of its own work, and sometimes the `melra prune` that asked for it too."""
        work = next(self._store_work)
        holder, was_working = HolderStopper(self._trial).stop_during(work)
        victims = [holder, self._pool.pruner()] if self._rng.random() < 0.5 else [holder]
        self._trial.findings.count(work, was_working)
        with self._pool.lock:
            for member in victims:
                if member and member in self._pool.members and processes.freeze(member.process.pid):
                    self._kill_frozen(member)

    def _kill_all(self) -> None:
        with self._pool.lock:
            frozen = []
            for member in self._pool.members:
                if processes.freeze(member.process.pid):
                    frozen.append(member)
            for member in frozen:
                self._kill_frozen(member)

    def _random_member(self) -> PoolMember | None:
        members = list(self._pool.members)
        return self._rng.choice(members) if members else None

    def _random_server(self) -> PoolMember | None:
        servers = [member for member in list(self._pool.members) if member.server]
        return self._rng.choice(servers) if servers else None

    def _member_with_command(self) -> PoolMember | None:
        """Returns a member that is running a command, if there is one.

        In a fleet such a command outlives the member's database session, so it can have its effect after others have
        found the member dead.
        """
        with self._pool.lock:
            return next((member for member in self._pool.members if processes.has_children(member.process.pid)), None)

    def _starting_server(self) -> PoolMember | None:
        return next(
            (member for member in list(self._pool.members) if member.server and not member.is_initialized), None
        )

    def _kill_chosen(self, choose: Callable[[], PoolMember | None], delay_s: float = 0) -> None:
        """Waits briefly for `choose` to find a process, and kills that process after `delay_s`."""
        deadline = time.monotonic() + 0.2
        # Poll often, because a start-up is over in a few milliseconds.
        while not (member := choose()) and time.monotonic() < deadline:
            time.sleep(0.0005)
        time.sleep(delay_s)
        with self._pool.lock:
            if (
                member
                and self._kills_left > 0
                and member in self._pool.members
                and processes.freeze(member.process.pid)
            ):
                self._kill_frozen(member)

    def _kill_frozen(self, member: PoolMember) -> None:
        """Kills a member that is already stopped, and counts what it was doing."""
        pid = member.process.pid
        disconnected = self._provider.disconnected
        holder = self._pool.holds_store(member)
        had_command = processes.has_children(pid)
        # A process is neither holder nor guest until it has registered in the home.
        joined = any("/run/processes/" in file for file in processes.open_files(pid))
        last_commit = self._read_last_commit()
        starting = member.server is not None and not member.is_initialized
        before = disconnected.copy()
        self._pool.kill(member)
        self._provider.catch_up()
        kinds = {
            KILLS: True,
            HOLDER: holder,
            GUEST: joined and not holder,
            STARTING: starting,
            TAKING_OVER: holder and last_commit == self._last_commit_of_dead_holder,
            RECONCILING: disconnected["GET"] > before["GET"],
            IN_FLIGHT: had_command or disconnected["POST"] > before["POST"],
            COMMAND: member.command == "workflow",
        }
        for kind, applies in kinds.items():
            self._trial.findings.count(kind, applies)
        if holder:
            self._last_commit_of_dead_holder = last_commit
        self._kills_left -= 1

    def _read_last_commit(self) -> bytes:
        """Returns the position of the last commit in the log, which is what the store's `synced` file holds."""
        file = self._trial.installation.home / "store/synced"
        return file.read_bytes() if file.exists() else b""
