"""What proving and pruning a long history cost."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benches.history import TASKS, filled
from benches.measure import Figure
from evals.site import Site


def figures(melra: Path) -> Iterator[Figure]:
    with Site(melra) as site:
        # A copy, because pruning would leave nothing for another group to measure.
        shutil.copytree(filled(melra).site.home, site.home, ignore=shutil.ignore_patterns("run"))
        records = json.loads(site.command("audit", "head").stdout)["sequence"]
        if records < 2 * TASKS:
            raise RuntimeError(f"the chain of {TASKS} tasks has only {records} records")
        export, reply = site.root / "history.ndjson", site.root / "reply.json"

        def measured(name: str, words: list[str], output: Path = reply, most_mb: int | None = 64) -> Iterator[Figure]:
            seconds, peak_mb = _run(site, words, output)
            yield Figure(f"{name}, s", seconds)
            yield Figure(f"{name}, peak MB", peak_mb, at_most=most_mb)

        yield from measured(f"export {records:,} records", ["audit", "export"], export, None)
        yield from measured("verify the export", ["audit", "verify", "--file", str(export)])
        yield from measured("verify the home", ["audit", "verify"])
        yield from measured("prune all of it", ["prune", "--older-than", "0s"], most_mb=None)
        pruned = json.loads(reply.read_text())
        if pruned["tasks"] < TASKS:
            raise RuntimeError(f"the prune removed only {pruned['tasks']} tasks")
        yield Figure("disk after the prune, MB", pruned["bytesAfter"] / 1e6, pruned["bytesBefore"] / 1e6, "before")
        yield from measured("verify the pruned home", ["audit", "verify"])


def _run(site: Site, words: list[str], output: Path) -> tuple[float, float]:
    """The seconds and peak memory of a command that must succeed.

    The peak is the last one seen before the exit. `wait4` would count this process's memory too, as of the fork.
    """
    began, peak_kb = time.perf_counter(), 0
    with output.open("w") as stdout, subprocess.Popen([site.melra, *words], env=site.env, stdout=stdout) as process:
        while process.poll() is None:
            _, found, rest = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")
            peak_kb = int(rest.split()[0]) if found else peak_kb
            time.sleep(0.002)
    if process.returncode or not peak_kb:
        raise RuntimeError(f"melra {' '.join(words)} exited with {process.returncode}, at a peak of {peak_kb} KB")
    return time.perf_counter() - began, peak_kb / 1024
