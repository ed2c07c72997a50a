"""Starts commands on a format-1 home, and kills the one that upgrades it in a chosen phase."""

import itertools
import queue
import re
import subprocess
import threading
import time
from typing import Self

from evals.installation import Installation
from evals.mcp import TIMEOUT_S

# An upgrade logs the start of each of these phases, in this order, and then `DONE`.
PHASES = ["open", "copy", "check", "switch", "remove"]
DONE = "done"
PHASE_FIELD = re.compile(r'phase="(\w+)"')


class Opener:
    """One `melra tasks` process. It puts itself and the name of each phase that it starts on `events`."""

    def __init__(self, installation: Installation, events: queue.SimpleQueue[tuple[Self, str]]) -> None:
        self.process = subprocess.Popen(
            [installation.melra, "tasks"],
            env=installation.env | {"MELRA_LOG": "warn,melra_store::migration=debug"},
            cwd=installation.workspace,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.stderr = ""
        # By phase, the monotonic time at which its start was read.
        self.started_at: dict[str, float] = {}
        self._reader = threading.Thread(target=self._read_log, args=(events,), daemon=True)
        self._reader.start()

    def _read_log(self, events: queue.SimpleQueue[tuple[Self, str]]) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                self.stderr += line
                if field := PHASE_FIELD.search(line):
                    self.started_at[field[1]] = time.monotonic()
                    events.put((self, field[1]))
        events.put((self, DONE))

    def wait(self) -> int:
        """Returns the exit code, once the whole log has been read."""
        self._reader.join(TIMEOUT_S)
        return self.process.wait(TIMEOUT_S)


def measure_phases(installation: Installation) -> dict[str, float]:
    """Upgrades the home undisturbed, and returns the seconds that each phase took."""
    opener = Opener(installation, queue.SimpleQueue())
    if opener.wait() or DONE not in opener.started_at:
        raise RuntimeError(f"the home was not upgraded: {opener.stderr}")
    started_at = opener.started_at
    return {phase: started_at[after] - started_at[phase] for phase, after in itertools.pairwise([*PHASES, DONE])}


def kill_during_upgrade(installation: Installation, processes: int, aim: str, delay_s: float) -> tuple[str, list[str]]:
    """Starts `processes` commands, and kills the one that upgrades the home `delay_s` after it starts the phase `aim`.

    Returns the phase in which the kill really fell, and the log of each command that failed by itself.
    """
    events: queue.SimpleQueue[tuple[Opener, str]] = queue.SimpleQueue()
    openers = [Opener(installation, events) for _ in range(processes)]
    try:
        victim, phase = events.get(timeout=TIMEOUT_S)
        while phase not in (aim, DONE):
            victim, phase = events.get(timeout=TIMEOUT_S)
        time.sleep(delay_s)
        victim.process.kill()
        victim_failed = victim.wait() > 0
        failures = [opener.stderr for opener in openers if (victim_failed if opener is victim else opener.wait())]
        return next(reversed(victim.started_at), DONE), failures
    finally:
        for opener in openers:
            opener.process.kill()
