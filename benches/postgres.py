"""A workflow's step beside a DBOS step, with both keeping their records in the same PostgreSQL."""

from collections.abc import Iterator
from pathlib import Path

from benches.baselines import dbos_step_ms
from benches.measure import UNLIMITED, Figure, medians_ms, write
from benches.workflows import STEPS, chain, run
from evals.postgres import Cluster
from evals.site import Site


def figures(melra: Path) -> Iterator[Figure]:
    with Cluster() as cluster, Site(melra, UNLIMITED) as site:
        site.join_fleet(cluster.new_database())
        dbos, server = dbos_step_ms(cluster.new_database(), STEPS), site.serve()
        chain_ms = medians_ms([lambda _: run(server, chain(STEPS))], 5)[0]
        write_ms = medians_ms([write(server, "out")], 100)[0]
    yield Figure(f"step in a chain of {STEPS} on PostgreSQL, ms", chain_ms / STEPS, dbos, "DBOS", 1 / 2)
    yield Figure("file write on PostgreSQL, ms", write_ms)
