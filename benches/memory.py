"""Measures a search of a full scope of memory, against a governed file read."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.measure import (
    KILOBYTE,
    UNLIMITED_POLICY,
    Action,
    Figure,
    elapsed_ms,
    medians_ms,
    peak_mb,
    read_action,
    run_verified,
    task_request,
)
from evals.installation import Installation
from evals.mcp import McpServer

RECORDS = 5000
WORDS_EACH = 30
LIMIT = 20
VOCABULARY = [f"word{rank}" for rank in range(1, 10_001)]
# As in prose, a word's frequency falls with its rank.
FREQUENCIES = [1 / rank for rank in range(1, len(VOCABULARY) + 1)]


def figures(melra: Path) -> Iterator[Figure]:
    rng = random.Random(1)
    values = [" ".join(rng.choices(VOCABULARY, FREQUENCIES, k=WORDS_EACH)) for _ in range(RECORDS)]
    # Each query has the commonest word, so that nearly every record is scored.
    queries = [" ".join([VOCABULARY[0], *rng.choices(VOCABULARY, FREQUENCIES, k=3)]) for _ in range(100)]

    def put(server: McpServer) -> Action:
        operation = {"kind": "memory", "action": "put"}
        return lambda number: run_verified(server, {**operation, "key": f"note{number}", "value": values[number]})

    def search(server: McpServer) -> Action:
        return lambda number: _search(server, queries[number % len(queries)])

    with Installation(melra, UNLIMITED_POLICY) as installation:
        (installation.workspace / "in").write_text(KILOBYTE)
        holder = installation.serve()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put(holder), range(RECORDS)))
        yield Figure("first search, which builds the index, ms", elapsed_ms(lambda: search(holder)(0)))
        search_ms, read_ms = medians_ms([search(holder), read_action(holder)], 6, 50)
        yield Figure(f"search of {RECORDS:,} records, ms", search_ms, read_ms, "a file read", 5)

        guest = installation.serve()
        # A guest has no database open, so the memory that it gains is the index.
        read_action(guest)(0)
        before_mb = peak_mb(guest)
        yield Figure("first search in a second process, ms", elapsed_ms(lambda: search(guest)(0)))
        yield Figure("memory that it takes, MB", peak_mb(guest) - before_mb)
        put_ms, search_ms, read_ms = medians_ms([put(holder), search(guest), read_action(guest)], 200)
        yield Figure("put, ms", put_ms)
        yield Figure("search in a second process after each put, ms", search_ms, read_ms, "a file read there", 5)


def _search(server: McpServer, query: str) -> None:
    found = server.plan_and_execute(task_request({"kind": "memory", "action": "search", "query": query}))["output"]
    if (len(found["memories"]), found["candidateCount"]) != (LIMIT, RECORDS):
        raise RuntimeError(f"a search gave {len(found['memories'])} of {found['candidateCount']} records")
