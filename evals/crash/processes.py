"""Inspects, stops and waits for processes, using Linux's /proc."""

import contextlib
import fcntl
import os
import re
import signal
import struct
import time
from collections.abc import Iterator
from pathlib import Path

PROC = Path("/proc")
# These are from Linux's fcntl.h. Python names them only from 3.13 on.
F_SETOWN_EX = 15
F_OWNER_TID = 0


def _read_link(path: str | Path) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


# The children that this process has stopped, or has asked Linux to stop.
_stopped_pids: set[int] = set()


def blames_a_stopped_child(error: str) -> bool:
    """Returns whether `error` says that the store's holder does not answer, and names a child that was stopped here.

    That is the right answer, and a busy machine can take long enough between stopping a process and killing it.
    """
    named = re.search(r"store_unresponsive: process (\d+) ", error)
    return named is not None and int(named[1]) in _stopped_pids


def _read_thread_files(pid: int, file: str) -> list[str]:
    """Returns the text of one /proc file for each thread of the process."""
    texts = []
    for thread in (PROC / str(pid) / "task").iterdir():
        with contextlib.suppress(OSError):
            texts.append((thread / file).read_text())
    return texts


def freeze(pid: int) -> bool:
    """Stops a child that has not been reaped, and waits until it has stopped. Returns false if it had exited."""
    _stopped_pids.add(pid)
    os.kill(pid, signal.SIGSTOP)
    while True:
        # Z and X are the states of dead threads, and T is the state of a stopped one.
        states = {stat.rpartition(") ")[2][:1] for stat in _read_thread_files(pid, "stat")} - {"Z", "X", ""}
        if states <= {"T"}:
            return bool(states)
        time.sleep(0.0005)


@contextlib.contextmanager
def frozen(pid: int) -> Iterator[None]:
    """Keeps a child stopped during the block."""
    freeze(pid)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def stopping_at_change(pid: int, folder: Path, changes: int) -> Iterator[None]:
    """Has Linux send a child SIGSTOP at the first of `changes` in `folder` during the block.

    `changes` is a mask of `fcntl.DN_*`. Each thread is signalled, so that the one which makes the change stops as its
    system call returns. Otherwise it would run on until another thread had taken the signal.
    """
    _stopped_pids.add(pid)
    with contextlib.ExitStack() as descriptors:
        for thread in (PROC / str(pid) / "task").iterdir():
            descriptor = os.open(folder, os.O_RDONLY)
            descriptors.callback(os.close, descriptor)
            # The thread may have ended since it was listed.
            with contextlib.suppress(ProcessLookupError):
                fcntl.fcntl(descriptor, F_SETOWN_EX, struct.pack("ii", F_OWNER_TID, int(thread.name)))
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGSTOP)
                fcntl.fcntl(descriptor, fcntl.F_NOTIFY, changes)
        yield


def has_thread(pid: int, name: str) -> bool:
    return f"{name}\n" in _read_thread_files(pid, "comm")


def is_stopped(pid: int) -> bool:
    """Returns whether a signal has stopped the process's main thread."""
    try:
        return (PROC / str(pid) / "stat").read_text().rpartition(") ")[2].startswith("T")
    except OSError:
        return False


def open_files(pid: int) -> set[str]:
    # This is polled often, and plain strings cost a fraction of what `Path` does.
    folder = f"{PROC}/{pid}/fd"
    try:
        return {_read_link(f"{folder}/{descriptor}") for descriptor in os.listdir(folder)}
    except OSError:
        return set()


def has_children(pid: int) -> bool:
    return any(_read_thread_files(pid, "children"))


def working_in(folder: Path) -> list[str]:
    """Returns the pid and command line of each process whose working directory is `folder`."""
    found = []
    for process in PROC.glob("[0-9]*"):
        if _read_link(process / "cwd") == str(folder):
            with contextlib.suppress(OSError):
                found.append(" ".join([process.name, *(process / "cmdline").read_text().split("\0")]))
    return found


def kill_background_recovery(workspace: Path) -> None:
    """Kills the `melra recover` that one of the trial's own commands may have left running in its workspace."""
    for process in working_in(workspace):
        pid, *argv = process.split()
        if argv[:2] == ["melra", "recover"]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)


def await_exit(pid: int) -> None:
    """Waits for a child to exit but does not reap it, so that its pid cannot be reused yet."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
