"""Chooses whom to kill and when, and records what each victim really was doing.

An aim is only a hope. The victim is stopped first, which to the others is the moment of its death, and looked at then.
"""

import time
from collections.abc import Callable

from evals.crash import processes
from evals.crash.fleet import Member
from evals.crash.trial import Trial

KILLS = "kills"
HOLDER = "  of the store's holder"
GUEST = "  of a guest"
STARTING = "  during startup"
TAKING_OVER = "  of a new holder, before its first commit"
RECONCILING = "  during reconciliation"
IN_FLIGHT = "  with a request or command in flight"
COMMAND = "  of `melra workflow run`"
KINDS = [HOLDER, GUEST, STARTING, TAKING_OVER, RECONCILING, IN_FLIGHT, COMMAND]
ONLY_IN_A_HOME = [HOLDER, GUEST, TAKING_OVER]


class Killer:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._fleet, self._chance = trial, trial.fleet, trial.chance
        self._provider = trial.world.provider
        self._progress_at_last_death = b""
        self._left = 0

    def kill(self, times: int) -> None:
        self._left = times
        # The first blows fall while the home is being created.
        self._at_a_newcomer()
        while self._left > 0:
            self._trial.await_progress(self._chance.randint(3, 16))
            time.sleep(self._chance.uniform(0, 0.02))
            # Only reconciliation asks the provider anything.
            if self._provider.is_being_asked() and self._chance.random() < 0.6:
                self._strike(self._any_server)
            self._aim()()

    def _aim(self) -> Callable[[], None]:
        aims = [self._at_anyone, self._at_the_holder, self._at_a_newcomer, self._at_everyone]
        return self._chance.choices(aims, [9, 4, 3, 1])[0]

    def _at_anyone(self) -> None:
        self._strike(self._anyone)

    def _at_the_holder(self) -> None:
        self._strike(self._fleet.holder)
        while self._chance.random() < 0.4:
            self._strike(self._fleet.holder, delay_s=self._chance.uniform(0, 0.01))

    def _at_a_newcomer(self) -> None:
        self._strike(self._any_server)
        self._strike(self._newcomer, delay_s=self._chance.uniform(0, 0.005))

    def _at_everyone(self) -> None:
        with self._fleet.lock:
            for member in [each for each in self._fleet.members if processes.freeze(each.process.pid)]:
                self._finish(member)

    def _anyone(self) -> Member | None:
        members = list(self._fleet.members)
        return self._chance.choice(members) if members else None

    def _any_server(self) -> Member | None:
        servers = [each for each in list(self._fleet.members) if each.server]
        return self._chance.choice(servers) if servers else None

    def _newcomer(self) -> Member | None:
        return next((each for each in list(self._fleet.members) if each.server and not each.greeted), None)

    def _strike(self, choose: Callable[[], Member | None], delay_s: float = 0) -> None:
        deadline = time.monotonic() + 0.2
        # A start is over in a few milliseconds.
        while not (member := choose()) and time.monotonic() < deadline:
            time.sleep(0.0005)
        time.sleep(delay_s)
        with self._fleet.lock:
            if member and self._left > 0 and member in self._fleet.members and processes.freeze(member.process.pid):
                self._finish(member)

    def _finish(self, member: Member) -> None:
        """Kills a member that is stopped."""
        pid, cut = member.process.pid, self._provider.cut
        holder, had_command = self._fleet.holds_store(member), processes.has_children(pid)
        # It has announced itself in the home. Before that it is neither holder nor guest.
        joined = any("/run/processes/" in file for file in processes.open_files(pid))
        progress, starting = self._progress(), member.server is not None and not member.greeted
        before = cut.copy()
        self._fleet.kill(member)
        self._provider.catch_up()
        kinds = {
            KILLS: True,
            HOLDER: holder,
            GUEST: joined and not holder,
            STARTING: starting,
            TAKING_OVER: holder and progress == self._progress_at_last_death,
            RECONCILING: cut["GET"] > before["GET"],
            IN_FLIGHT: had_command or cut["POST"] > before["POST"],
            COMMAND: member.server is None,
        }
        for kind, was_so in kinds.items():
            self._trial.findings.count(kind, was_so)
        if holder:
            self._progress_at_last_death = progress
        self._left -= 1

    def _progress(self) -> bytes:
        """The number of the last commit, which opens the store's note of how far it has got."""
        note = self._trial.site.home / "store/acknowledged"
        return note.read_bytes()[:8] if note.exists() else b""
