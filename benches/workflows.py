"""A workflow's step beside a DBOS step, and how its cost grows with the workflow."""

from collections.abc import Iterator
from pathlib import Path

from benches.baselines import dbos_step_ms
from benches.measure import UNLIMITED, Figure, bytes_written, elapsed_ms, medians_ms, peak_mb, request
from evals.mcp import Json, Server
from evals.site import Site

STEPS, BRANCHES = 500, 20
LOOK = request({"kind": "system", "action": "info"})


def figures(melra: Path) -> Iterator[Figure]:
    with Site(melra, UNLIMITED) as site:
        dbos, server = dbos_step_ms(f"sqlite:///{site.root}/dbos.sqlite", STEPS), site.serve()
        fan = [{"id": "fan", "type": "parallel", "branches": [[LOOK] * (STEPS // BRANCHES)] * BRANCHES}]
        chain_ms, fan_ms = medians_ms([lambda _: run(server, chain(STEPS)), lambda _: run(server, fan)], 5)
    yield Figure(f"step in a chain of {STEPS}, ms", chain_ms / STEPS, dbos, "DBOS", 1 / 5)
    yield Figure(f"step in {BRANCHES} branches, ms", fan_ms / STEPS, dbos, "DBOS", 1 / 10)

    (short_ms, short_kb, _), (long_ms, long_kb, memory) = _per_step(melra, 1000), _per_step(melra, 10_000)
    yield Figure("step in a chain of 10,000, ms", long_ms, short_ms, "of 1,000", 1.5)
    yield Figure("written by that step, KB", long_kb, short_kb, "of 1,000", 1.5)
    yield Figure("peak memory with 10,000 nodes, MB", memory, at_most=150)


def chain(length: int) -> list[Json]:
    node = {"type": "operation", "request": LOOK}
    return [{**node, "id": f"n{at}", "dependsOn": [f"n{at - 1}"] if at else []} for at in range(length)]


def run(server: Server, nodes: list[Json]) -> None:
    """Planning and the whole reply are part of the cost."""
    planned = server.call(
        "melra_workflow_plan", {"definition": {"schemaVersion": "1.1.0", "name": "bench", "nodes": nodes}}
    )
    ended = server.call("melra_workflow_advance", {"workflowId": planned["id"], "until": "blocked"})["run"]
    if ended["status"] != "verified_complete":
        raise RuntimeError(f"a benchmarked run ended {ended['status']}: {ended.get('error')}")


def _per_step(melra: Path, length: int) -> tuple[float, float, float]:
    """Milliseconds and kilobytes written for each step of one chain on a new home, and the peak memory."""
    with Site(melra, UNLIMITED) as site:
        server, nodes = site.serve(), chain(length)
        run(server, chain(1))
        before = bytes_written(server)
        taken = elapsed_ms(lambda: run(server, nodes))
        return taken / length, (bytes_written(server) - before) / length / 1000, peak_mb(server)
