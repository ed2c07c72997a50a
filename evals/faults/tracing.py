"""Makes the sync calls of running processes fail, by attaching strace to them."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from evals.faults.disks import UnavailableError
from evals.installation import wait_for


def _is_traced(pid: int) -> bool:
    try:
        statuses = [(thread / "status").read_text() for thread in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return False
    return not any("TracerPid:\t0\n" in status for status in statuses)


@contextlib.contextmanager
def failing_syncs(pids: list[int], log: Path, when: str = "1+") -> Iterator[None]:
    """Makes syncs fail with EIO during the block, and logs each sync call to `log`.

    `when` selects the failing calls in strace's notation, `first+step`, which counts each thread's calls.
    """
    if not shutil.which("strace"):
        raise UnavailableError("strace is not installed")
    calls = "fdatasync,fsync"
    argv = [
        "strace",
        "-f",
        "-qq",
        "-o",
        str(log),
        "-e",
        f"trace={calls}",
        "-e",
        f"inject={calls}:error=EIO:when={when}",
    ]
    with subprocess.Popen([*argv, *(f"--attach={pid}" for pid in pids)], stderr=subprocess.PIPE, text=True) as tracer:
        try:
            wait_for("strace has attached", lambda: tracer.poll() is not None or all(map(_is_traced, pids)), 30)
            if tracer.returncode is not None:
                raise UnavailableError(tracer.communicate()[1].strip().rpartition("\n")[2])
            yield
        finally:
            tracer.terminate()


def require_tracing(log: Path) -> None:
    """Raises `UnavailableError` unless strace may attach to a process that is not its child."""
    with subprocess.Popen([sys.executable, "-"], stdin=subprocess.PIPE) as idle, failing_syncs([idle.pid], log):
        pass
