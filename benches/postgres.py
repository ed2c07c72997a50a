"""Measures a workflow's step against a DBOS step, with both keeping their records in the same PostgreSQL."""

from collections.abc import Iterator
from pathlib import Path

from benches.baselines import dbos_step_ms
from benches.measure import UNLIMITED_POLICY, Figure, medians_ms, write_action
from benches.workflows import STEPS, chain, run_workflow
from evals.installation import Installation
from evals.postgres import Cluster


def figures(melra: Path) -> Iterator[Figure]:
    with Cluster() as cluster, Installation(melra, UNLIMITED_POLICY) as installation:
        installation.join_fleet(cluster.new_database())
        dbos = dbos_step_ms(cluster.new_database(), STEPS)
        server = installation.serve()
        chain_ms = medians_ms([lambda _: run_workflow(server, chain(STEPS))], 5)[0]
        write_ms = medians_ms([write_action(server, "out")], 100)[0]
    yield Figure(f"step in a chain of {STEPS} on PostgreSQL, ms", chain_ms / STEPS, dbos, "DBOS", 1 / 2)
    yield Figure("file write on PostgreSQL, ms", write_ms)
