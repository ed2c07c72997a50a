"""Inspects, stops and waits for processes, using Linux's /proc."""

import contextlib
import os
import signal
import time
from pathlib import Path

PROC = Path("/proc")


def _read_link(path: Path) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _read_thread_files(pid: int, file: str) -> list[str]:
    """Returns the text of one /proc file for each thread of the process."""
    texts = []
    for thread in (PROC / str(pid) / "task").iterdir():
        with contextlib.suppress(OSError):
            texts.append((thread / file).read_text())
    return texts


def freeze(pid: int) -> bool:
    """Stops a child that has not been reaped, and waits until it has stopped. Returns false if it had exited."""
    os.kill(pid, signal.SIGSTOP)
    while True:
        # Z and X are the states of dead threads, and T is the state of a stopped one.
        states = {stat.rpartition(") ")[2][:1] for stat in _read_thread_files(pid, "stat")} - {"Z", "X", ""}
        if states <= {"T"}:
            return bool(states)
        time.sleep(0.0005)


def open_files(pid: int) -> set[str]:
    try:
        return {_read_link(descriptor) for descriptor in (PROC / str(pid) / "fd").iterdir()}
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


def await_exit(pid: int) -> None:
    """Waits for a child to exit but does not reap it, so that its pid cannot be reused yet."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
