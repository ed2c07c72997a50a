"""The timers, memory readings and file operations that all benchmarks share."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evals.mcp import Json, McpServer
from evals.report import Row

KILOBYTE = "x" * 1024
# A policy whose rate limit no benchmark reaches.
UNLIMITED_POLICY = {"maxCallsPerMinute": 100_000_000}
# An action is something to time. Its argument numbers the call, so that each call can use a different file or key.
Action = Callable[[int], object]


@dataclass(frozen=True)
class Figure:
    """One measurement of MELRA.

    `against` names the baseline, if there is one. `at_most` is the target: a multiple of the baseline, or an absolute
    value if there is no baseline.
    """

    name: str
    melra: float
    baseline: float | None = None
    against: str = ""
    at_most: float | None = None

    def row(self) -> Row:
        row: dict[str, str | float] = {"figure": self.name, "melra": self.melra}
        compared = self.melra
        if self.baseline is not None:
            compared = self.melra / self.baseline
            row |= {"baseline": self.baseline, "against": self.against, "ratio": compared}
        if self.at_most is not None:
            row |= {"at most": self.at_most, "met": "yes" if compared <= self.at_most else "NO"}
        return row


def elapsed_ms(action: Callable[[], object]) -> float:
    started_at = time.perf_counter()
    action()
    return (time.perf_counter() - started_at) * 1000


def medians_ms(actions: list[Action], rounds: int, calls_per_round: int = 1) -> list[float]:
    """Returns the median time of each action. The actions take turns, so that noise falls on all of them alike."""
    times: list[list[float]] = [[] for _ in actions]
    for first in range(0, rounds * calls_per_round, calls_per_round):
        for action, samples in zip(actions, times, strict=True):
            for number in range(first, first + calls_per_round):
                started_at = time.perf_counter()
                action(number)
                samples.append((time.perf_counter() - started_at) * 1000)
    return [statistics.median(samples) for samples in times]


def _proc_number(server: McpServer, file: str, label: str) -> int:
    """Returns the number after `label` in one of the server's /proc files."""
    return int(Path(f"/proc/{server.process.pid}/{file}").read_text().split(f"{label}:")[1].split()[0])


def peak_mb(server: McpServer) -> float:
    """Returns the most resident memory that the server has had."""
    return _proc_number(server, "status", "VmHWM") / 1024


def bytes_written(server: McpServer) -> int:
    """Returns the number of bytes that the server has sent towards the disk."""
    return _proc_number(server, "io", "write_bytes")


def sync_floor(folder: Path) -> Figure:
    """Measures one synced append in `folder`, which is the least that a durable commit can cost."""
    with (folder / "floor").open("ab", buffering=0) as log:

        def append(_: int) -> None:
            log.write(KILOBYTE.encode())
            os.fdatasync(log.fileno())

        return Figure("floor: append 1 KB and sync, ms", medians_ms([append], 500)[0])


def task_request(operation: Json, **more: Json) -> Json:
    return {"goal": "benchmark", "operation": operation, **more}


def run_verified(server: McpServer, operation: Json, **more: Json) -> None:
    """Runs a task, and raises unless it verifies, because a task that fails would be quick for the wrong reason."""
    task = server.plan_and_execute(task_request(operation, **more))["task"]
    if task["status"] != "verified_success":
        raise RuntimeError(f"a benchmarked task ended {task['status']}: {task.get('error')}")


def read_action(server: McpServer) -> Action:
    """Returns an action that reads the workspace's file `in`."""
    return lambda _: run_verified(server, {"kind": "file", "action": "read", "path": "in"})


def write_action(server: McpServer, prefix: str) -> Action:
    """Returns an action that writes a new file of one kilobyte."""
    operation = {"kind": "file", "action": "write", "content": KILOBYTE}
    return lambda number: run_verified(server, {**operation, "path": f"{prefix}{number}"})
