"""Measures the time and memory that it takes to export, verify and prune a long history."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benches.history import filled_home
from benches.measure import Figure
from evals.installation import Installation

TASKS = 100_000


def figures(melra: Path) -> Iterator[Figure]:
    with Installation(melra) as installation:
        # Work on a copy, because pruning would leave nothing for another group to measure.
        original = filled_home(melra, TASKS).installation.home
        shutil.copytree(original, installation.home, ignore=shutil.ignore_patterns("run"))
        records = json.loads(installation.command("audit", "head").stdout)["sequence"]
        if records < 2 * TASKS:
            raise RuntimeError(f"the chain of {TASKS} tasks has only {records} records")
        export = installation.root / "history.ndjson"
        reply = installation.root / "reply.json"

        def measure_command(
            name: str, args: list[str], output: Path = reply, max_mb: int | None = 64
        ) -> Iterator[Figure]:
            seconds, peak_mb = _run_measured(installation, args, output)
            yield Figure(f"{name}, s", seconds)
            yield Figure(f"{name}, peak MB", peak_mb, at_most=max_mb)

        yield from measure_command(f"export {records:,} records", ["audit", "export"], export, None)
        yield from measure_command("verify the export", ["audit", "verify", "--file", str(export)])
        yield from measure_command("verify the home", ["audit", "verify"])
        yield from measure_command("prune all of it", ["prune", "--older-than", "0s"], max_mb=None)
        pruned = json.loads(reply.read_text())
        if pruned["tasks"] < TASKS:
            raise RuntimeError(f"the prune removed only {pruned['tasks']} tasks")
        yield Figure("disk after the prune, MB", pruned["bytesAfter"] / 1e6, pruned["bytesBefore"] / 1e6, "before")
        yield from measure_command("verify the pruned home", ["audit", "verify"])


def _run_measured(installation: Installation, args: list[str], output: Path) -> tuple[float, float]:
    """Runs a command that must succeed, and returns its seconds and its peak memory in MB.

    The peak is the last one seen before the exit. `wait4` would count this process's memory too, as of the fork.
    """
    started_at = time.perf_counter()
    peak_kb = 0
    with (
        output.open("w") as stdout,
        subprocess.Popen([installation.melra, *args], env=installation.env, stdout=stdout) as process,
    ):
        while process.poll() is None:
            _, found, rest = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")
            peak_kb = int(rest.split()[0]) if found else peak_kb
            time.sleep(0.002)
    if process.returncode or not peak_kb:
        raise RuntimeError(f"melra {' '.join(args)} exited with {process.returncode}, at a peak of {peak_kb} KB")
    return time.perf_counter() - started_at, peak_kb / 1024
