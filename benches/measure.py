"""The instruments that all benchmarks share."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evals.mcp import Json, Server
from evals.report import Row

KILOBYTE = "x" * 1024
UNLIMITED = {"maxCallsPerMinute": 100_000_000}
Action = Callable[[int], object]


@dataclass(frozen=True)
class Figure:
    """A measurement, and the most that it should be: as a multiple of its baseline if it has one."""

    name: str
    melra: float
    baseline: float | None = None
    against: str = ""
    at_most: float | None = None

    def row(self) -> Row:
        row: dict[str, str | float] = {"figure": self.name, "melra": self.melra}
        judged = self.melra
        if self.baseline is not None:
            judged = self.melra / self.baseline
            row |= {"baseline": self.baseline, "against": self.against, "ratio": judged}
        if self.at_most is not None:
            row |= {"at most": self.at_most, "met": "yes" if judged <= self.at_most else "NO"}
        return row


def elapsed_ms(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def medians_ms(actions: list[Action], rounds: int, each_round: int = 1) -> list[float]:
    """The median time of each action. They take turns, so that a noisy moment falls on all of them alike."""
    times: list[list[float]] = [[] for _ in actions]
    for first in range(0, rounds * each_round, each_round):
        for action, taken in zip(actions, times, strict=True):
            for number in range(first, first + each_round):
                began = time.perf_counter()
                action(number)
                taken.append((time.perf_counter() - began) * 1000)
    return [statistics.median(taken) for taken in times]


def _proc_number(server: Server, file: str, label: str) -> int:
    return int(Path(f"/proc/{server.process.pid}/{file}").read_text().split(f"{label}:")[1].split()[0])


def peak_mb(server: Server) -> float:
    return _proc_number(server, "status", "VmHWM") / 1024


def bytes_written(server: Server) -> int:
    """What the process has sent towards the disk."""
    return _proc_number(server, "io", "write_bytes")


def sync_floor(folder: Path) -> Figure:
    with (folder / "floor").open("ab", buffering=0) as log:

        def append(_: int) -> None:
            log.write(KILOBYTE.encode())
            os.fdatasync(log.fileno())

        return Figure("floor: append 1 KB and sync, ms", medians_ms([append], 500)[0])


def request(operation: Json, **more: Json) -> Json:
    return {"goal": "benchmark", "operation": operation, **more}


def verified(server: Server, operation: Json, **more: Json) -> None:
    """Plans, approves and executes. A task that fails would be quick for the wrong reason, so that ends the run."""
    task = server.run(request(operation, **more))["task"]
    if task["status"] != "verified_success":
        raise RuntimeError(f"a benchmarked task ended {task['status']}: {task.get('error')}")


def read(server: Server) -> Action:
    return lambda _: verified(server, {"kind": "file", "action": "read", "path": "in"})


def write(server: Server, prefix: str) -> Action:
    operation = {"kind": "file", "action": "write", "content": KILOBYTE}
    return lambda number: verified(server, {**operation, "path": f"{prefix}{number}"})
