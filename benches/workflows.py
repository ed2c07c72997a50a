"""Measures a workflow's step against a DBOS step, and how the step's cost grows with the workflow."""

from collections.abc import Iterator
from pathlib import Path

from benches.baselines import dbos_step_ms
from benches.measure import UNLIMITED_POLICY, Figure, bytes_written, elapsed_ms, medians_ms, peak_mb, task_request
from evals.installation import Installation
from evals.mcp import Json, McpServer

STEPS = 500
BRANCHES = 20
INFO_REQUEST = task_request({"kind": "system", "action": "info"})


def figures(melra: Path) -> Iterator[Figure]:
    with Installation(melra, UNLIMITED_POLICY) as installation:
        dbos = dbos_step_ms(f"sqlite:///{installation.root}/dbos.sqlite", STEPS)
        server = installation.serve()
        parallel_nodes = [
            {"id": "fan", "type": "parallel", "branches": [[INFO_REQUEST] * (STEPS // BRANCHES)] * BRANCHES}
        ]
        chain_ms, fan_ms = medians_ms(
            [lambda _: run_workflow(server, chain(STEPS)), lambda _: run_workflow(server, parallel_nodes)], 5
        )
    yield Figure(f"step in a chain of {STEPS}, ms", chain_ms / STEPS, dbos, "DBOS", 0.15)
    yield Figure(f"step in {BRANCHES} branches, ms", fan_ms / STEPS, dbos, "DBOS", 0.08)

    (short_ms, short_kb, _) = _measure_chain(melra, 1000)
    (long_ms, long_kb, memory) = _measure_chain(melra, 10_000)
    yield Figure("step in a chain of 10,000, ms", long_ms, short_ms, "of 1,000", 1.5)
    yield Figure("written by that step, KB", long_kb, short_kb, "of 1,000", 1.5)
    yield Figure("peak memory with 10,000 nodes, MB", memory, at_most=150)


def chain(length: int) -> list[Json]:
    """Returns `length` nodes, each of which depends on the one before."""
    node = {"type": "operation", "request": INFO_REQUEST}
    return [{**node, "id": f"n{index}", "dependsOn": [f"n{index - 1}"] if index else []} for index in range(length)]


def run_workflow(server: McpServer, nodes: list[Json]) -> None:
    """Plans a workflow and runs it to its end. Planning and the whole reply are part of the measured cost."""
    planned = server.call(
        "melra_workflow_plan", {"definition": {"schemaVersion": "1.1.0", "name": "bench", "nodes": nodes}}
    )
    ended = server.call("melra_workflow_advance", {"workflowId": planned["id"], "until": "blocked"})["run"]
    if ended["status"] != "verified_complete":
        raise RuntimeError(f"a benchmarked run ended {ended['status']}: {ended.get('error')}")


def _measure_chain(melra: Path, length: int) -> tuple[float, float, float]:
    """Runs one chain on a new home. Returns the milliseconds and kilobytes written per step, and the peak MB."""
    with Installation(melra, UNLIMITED_POLICY) as installation:
        server = installation.serve()
        nodes = chain(length)
        run_workflow(server, chain(1))
        before = bytes_written(server)
        taken = elapsed_ms(lambda: run_workflow(server, nodes))
        return taken / length, (bytes_written(server) - before) / length / 1000, peak_mb(server)
