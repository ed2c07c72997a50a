"""Stops a process at a seeded step of a scan or a restore.

Steps are counted by Linux's directory notification and not by the clock, so a slow machine is hit in the same places
as a fast one.
"""

import fcntl
import os
import random
import signal
import time
from collections.abc import Callable
from pathlib import Path

from evals.crash import processes
from evals.installation import wait_for

# Listing a folder and reading a file in it both count.
READS = fcntl.DN_ACCESS
WRITES = fcntl.DN_CREATE | fcntl.DN_DELETE | fcntl.DN_RENAME
MAX_EXTRA_RUN_S = 0.004


def stop_after(pid: int, folder: Path, events: int, count: int, is_over: Callable[[], bool]) -> bool:
    """Lets a stopped child run until it has caused `count` of `events` in `folder`, and leaves it stopped.

    Returns false if its work was over before the first of them.
    """
    for seen in range(count):
        with processes.stopping_at_change(pid, folder, events):
            os.kill(pid, signal.SIGCONT)
            wait_for("the process stops or is done", lambda: processes.is_stopped(pid) or is_over(), poll_s=0.0005)
            was_stopped = processes.is_stopped(pid)
            processes.freeze(pid)
        if not was_stopped:
            return seen > 0
    return True


def maybe_run_on(pid: int, rng: random.Random) -> None:
    """Sometimes lets a stopped child run a little further, so that kills also fall between two system calls."""
    extra_s = rng.uniform(-MAX_EXTRA_RUN_S, MAX_EXTRA_RUN_S)
    if extra_s > 0:
        os.kill(pid, signal.SIGCONT)
        time.sleep(extra_s)


def has_exited(pid: int) -> bool:
    """Returns whether a child has exited, and does not reap it, so that it can still be signalled safely."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | os.WNOHANG) is not None
