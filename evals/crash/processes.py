"""What Linux says about processes."""

import contextlib
import os
import signal
import time
from pathlib import Path

PROC = Path("/proc")


def _link(path: Path) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _of_threads(pid: int, file: str) -> list[str]:
    texts = []
    for thread in (PROC / str(pid) / "task").iterdir():
        with contextlib.suppress(OSError):
            texts.append((thread / file).read_text())
    return texts


def freeze(pid: int) -> bool:
    """Stops a child that has not been reaped, and waits until it has stopped. False if it had exited."""
    os.kill(pid, signal.SIGSTOP)
    while True:
        states = {stat.rpartition(") ")[2][:1] for stat in _of_threads(pid, "stat")} - {"Z", "X", ""}
        if states <= {"T"}:
            return bool(states)
        time.sleep(0.0005)


def open_files(pid: int) -> set[str]:
    try:
        return {_link(descriptor) for descriptor in (PROC / str(pid) / "fd").iterdir()}
    except OSError:
        return set()


def has_children(pid: int) -> bool:
    return any(_of_threads(pid, "children"))


def working_in(folder: Path) -> list[str]:
    """The pid and command line of each process whose working directory is `folder`."""
    found = []
    for process in PROC.glob("[0-9]*"):
        if _link(process / "cwd") == str(folder):
            with contextlib.suppress(OSError):
                found.append(" ".join([process.name, *(process / "cmdline").read_text().split("\0")]))
    return found


def await_exit(pid: int) -> None:
    """Leaves the child unreaped, so that its pid stays its own."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
