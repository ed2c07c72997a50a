"""Measures how the cost of an item and the memory of a batch job grow with the number of items."""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benches.batch_api import BatchApi
from benches.measure import Figure, task_request
from evals.installation import Installation
from evals.mcp import Json

SIZES = (1000, 10_000, 100_000)
SMALL_RUNS = 7
POLICY = {"autoApprove": [{"id": "all", "capability": "*"}]}
TIMEOUT_S = 3600
# Linux starts a child's peak memory at its parent's, so a small process starts the job and measures it.
LAUNCHER = """
import json, resource, subprocess, sys, time
started_at = time.perf_counter()
reply = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout
print(json.dumps([time.perf_counter() - started_at, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, reply]))
"""


@dataclass(frozen=True)
class Cost:
    item_ms: float
    peak_mb: float


def figures(melra: Path, sizes: Sequence[int] = SIZES) -> Iterator[Figure]:
    """Compares each size with the smallest. The goals apply to the largest."""
    smallest, *larger = sorted(sizes)
    # The small runs go before and after the large ones, so that a change in the machine's load falls on both.
    small_costs = [_measure_job(melra, smallest) for _ in range(SMALL_RUNS // 2)]
    costs = {size: _measure_job(melra, size) for size in larger}
    small_costs += [_measure_job(melra, smallest) for _ in range(SMALL_RUNS - len(small_costs))]

    small_ms = statistics.median(cost.item_ms for cost in small_costs)
    yield Figure(f"item in a batch of {smallest:,}, ms", small_ms)
    yield Figure(f"peak memory with {smallest:,} items, MB", max(cost.peak_mb for cost in small_costs))
    for size, cost in costs.items():
        ratio_goal, memory_goal = (1.3, 200) if size == larger[-1] else (None, None)
        yield Figure(f"item in a batch of {size:,}, ms", cost.item_ms, small_ms, f"of {smallest:,}", ratio_goal)
        yield Figure(f"peak memory with {size:,} items, MB", cost.peak_mb, at_most=memory_goal)


def definition(url: str) -> Json:
    """Returns a job that fetches every page, posts each item, and writes the ids of those that failed."""
    http = {"kind": "http", "action": "request"}
    fetch = {**http, "url": url + "/items?page=${{ loop.index }}"}
    post = {**http, "method": "POST", "url": url + "/do", "json": {"id": "${{ item.id }}", "name": "${{ item.name }}"}}
    # A longer delay would count for more in a small run, and so flatter the ratio.
    retry = {"maxAttempts": 3, "delayMs": 1, "on": ["http_status:503"]}
    failed_ids = '${{ nodes.work.failed | pluck("item.id") | json }}'
    write = {"kind": "file", "action": "write", "path": "failed.json", "content": failed_ids}
    nodes = [
        {
            "id": "pages",
            "type": "bounded_loop",
            "maxIterations": 100,
            "until": {"type": "result_equals", "path": "json.last", "value": True},
            "body": [task_request(fetch)],
        },
        {
            "id": "work",
            "type": "for_each",
            "dependsOn": ["pages"],
            "items": '${{ nodes.pages.results | pluck("result.json.items") | flatten }}',
            "continueOnError": True,
            "body": [task_request(post, retry=retry)],
        },
        {"id": "report", "type": "operation", "dependsOn": ["work"], "request": task_request(write)},
    ]
    return {"schemaVersion": "1.2.0", "name": "bench", "nodes": nodes}


def _measure_job(melra: Path, size: int) -> Cost:
    """Plans the job on a new home, and measures the one `melra workflow run` that takes it to its end."""
    with BatchApi(size) as api, Installation(melra, POLICY) as installation:
        file = installation.root / "job.json"
        file.write_text(json.dumps(definition(api.url)))
        planned = installation.command("workflow", "plan", "--definition", str(file))
        if planned.returncode:
            raise RuntimeError(f"the job was refused: {planned.stderr}")
        run_id = json.loads(planned.stdout)["id"]
        argv = [sys.executable, "-S", "-c", LAUNCHER, str(melra), "workflow", "run", run_id, "--brief"]
        measured = subprocess.check_output(argv, env=installation.env, cwd=installation.workspace, timeout=TIMEOUT_S)
        seconds, peak_kb, reply = json.loads(measured)

        if not reply or json.loads(reply)["run"]["status"] != "verified_complete":
            raise RuntimeError(f"a benchmarked run did not complete: {reply}")
        api.check_each_item_applied_once()
        if failed := json.loads((installation.workspace / "failed.json").read_text()):
            raise RuntimeError(f"the report lists {len(failed)} items as failed, though all were applied")
    return Cost(seconds * 1000 / size, peak_kb / 1024)
