"""Stops the store's holder in the middle of work that is rare and brief: an index write, a new segment or a prune.

A kill at a random time would hardly ever fall there. So the work is provoked, and Linux's directory notification sends
the holder SIGSTOP as soon as one of its system calls changes the folder that the work is in.
"""

import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Callable
from enum import StrEnum

from evals.crash import processes
from evals.crash.pool import PoolMember
from evals.crash.trial import Trial
from evals.installation import wait_for
from evals.store_log import FULL_SEGMENT_BYTES, SEGMENT_HEADER_BYTES

ANY_CHANGE = fcntl.DN_CREATE | fcntl.DN_MODIFY | fcntl.DN_RENAME | fcntl.DN_DELETE
# Filling a segment takes a debug build on a busy machine this long at most.
FIRST_CHANGE_TIMEOUT_S = 90.0
NEXT_CHANGE_TIMEOUT_S = 0.1


class StoreWork(StrEnum):
    """The kinds of work. Each value is the label of a row in the report."""

    INDEX_WRITE = "  during a write of the index"
    PRUNE = "  during `melra prune`"
    SEGMENT_CHANGE = "  as a full segment was followed by a new one"


class HolderStopper:
    """Provokes one kind of work at a time, and stops the holder at a seeded step of it."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._pool = trial.pool
        self._rng = trial.rng
        self._store = trial.installation.home / "store"

    def stop_during(self, work: StoreWork) -> tuple[PoolMember, bool]:
        """Returns the holder and whether it was stopped during `work`. The caller must kill it in either case."""
        clients = self._trial.clients
        # A prune also starts a segment and writes the index, so it would be taken for the other kinds of work.
        wait_for("the last prune has ended", lambda: not clients.prune_wanted.is_set())
        holder = wait_for("a server holds the store", self._pool.holding_server)

        if work == StoreWork.PRUNE:
            self._aim_at_prune(holder)
        else:
            clients.large_values_wanted.set()
            # A save creates and fills a table and a manifest, renames the manifest, and deletes the old tables. A new
            # segment is created, given its header and renamed.
            folder, changes = ("index", 6) if work == StoreWork.INDEX_WRITE else ("log", 3)
            self._stop_after_changes(holder, folder, fcntl.DN_CREATE, changes, lambda: True)
            clients.large_values_wanted.clear()

        with self._pool.lock:
            is_stopped = holder in self._pool.members and processes.freeze(holder.process.pid)
            return holder, is_stopped and self._is_in_progress(work, holder)

    def _is_in_progress(self, work: StoreWork, holder: PoolMember) -> bool:
        """Looks at the stopped holder, since it may have gone past the work before the signal took effect."""
        if work == StoreWork.INDEX_WRITE:
            return processes.has_thread(holder.process.pid, "store-index")
        if work == StoreWork.PRUNE:
            return self._pool.pruner() is not None
        sizes = [file.stat().st_size for file in sorted((self._store / "log").iterdir())]
        return len(sizes) > 1 and sizes[-2] >= FULL_SEGMENT_BYTES and sizes[-1] <= SEGMENT_HEADER_BYTES

    def _aim_at_prune(self, holder: PoolMember) -> None:
        """Returns as tasks are removed, as live records move to a new segment, or as old segments are deleted."""
        prune_wanted = self._trial.clients.prune_wanted
        prune_wanted.set()
        first_change = self._rng.choice([None, fcntl.DN_CREATE, fcntl.DN_DELETE])
        if first_change:
            changes = 10 if first_change == fcntl.DN_CREATE else 2
            self._stop_after_changes(holder, "log", first_change, changes, prune_wanted.is_set)
        else:
            wait_for("the prune has started", lambda: self._pool.pruner() or not prune_wanted.is_set())
            time.sleep(self._rng.uniform(0, 0.1))

    def _stop_after_changes(
        self, holder: PoolMember, folder: str, first: int, most_changes: int, may_come: Callable[[], bool]
    ) -> None:
        """Lets the holder make the change `first` in a folder of the store, and up to `most_changes` in all."""
        is_stopped = self._run_until_change(holder, folder, first, may_come, FIRST_CHANGE_TIMEOUT_S)
        for _ in range(self._rng.randrange(most_changes)):
            if is_stopped:
                is_stopped = self._run_until_change(holder, folder, ANY_CHANGE, may_come, NEXT_CHANGE_TIMEOUT_S)

    def _run_until_change(
        self, holder: PoolMember, folder: str, changes: int, may_come: Callable[[], bool], timeout_s: float
    ) -> bool:
        """Lets the holder run until one of `changes` stops it, and returns whether that happened."""
        pid = holder.process.pid

        def is_over() -> bool:
            return processes.is_stopped(pid) or not may_come() or not self._pool.holds_store(holder)

        with contextlib.ExitStack() as notification, contextlib.suppress(TimeoutError):
            with self._pool.lock:
                if holder not in self._pool.members:
                    return False
                was_stopped = processes.is_stopped(pid)
                notification.enter_context(processes.stopping_at_change(pid, self._store / folder, changes))
                if was_stopped:
                    os.kill(pid, signal.SIGCONT)
            wait_for("the holder has stopped", is_over, timeout_s)
        return processes.is_stopped(pid)
