"""Search of a full scope of memory, beside a governed file read."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.measure import (
    KILOBYTE,
    UNLIMITED,
    Action,
    Figure,
    elapsed_ms,
    medians_ms,
    peak_mb,
    read,
    request,
    verified,
)
from evals.mcp import Server
from evals.site import Site

RECORDS, WORDS_EACH, LIMIT = 5000, 30, 20
VOCABULARY = [f"word{rank}" for rank in range(1, 10_001)]
# As in prose, a word's frequency falls with its rank.
FREQUENCIES = [1 / rank for rank in range(1, len(VOCABULARY) + 1)]


def figures(melra: Path) -> Iterator[Figure]:
    dice = random.Random(1)
    values = [" ".join(dice.choices(VOCABULARY, FREQUENCIES, k=WORDS_EACH)) for _ in range(RECORDS)]
    # Each has the commonest word, so that nearly every record is scored.
    queries = [" ".join([VOCABULARY[0], *dice.choices(VOCABULARY, FREQUENCIES, k=3)]) for _ in range(100)]

    def put(server: Server) -> Action:
        operation = {"kind": "memory", "action": "put"}
        return lambda number: verified(server, {**operation, "key": f"note{number}", "value": values[number]})

    def search(server: Server) -> Action:
        return lambda number: _search(server, queries[number % len(queries)])

    with Site(melra, UNLIMITED) as site:
        (site.workspace / "in").write_text(KILOBYTE)
        holder = site.serve()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put(holder), range(RECORDS)))
        yield Figure("first search, which builds the index, ms", elapsed_ms(lambda: search(holder)(0)))
        searched, was_read = medians_ms([search(holder), read(holder)], 6, 50)
        yield Figure(f"search of {RECORDS:,} records, ms", searched, was_read, "a file read", 5)

        guest = site.serve()
        # It has no database open, so what it gains is the index.
        read(guest)(0)
        before_mb = peak_mb(guest)
        yield Figure("first search in a second process, ms", elapsed_ms(lambda: search(guest)(0)))
        yield Figure("memory that it takes, MB", peak_mb(guest) - before_mb)
        stored, searched, was_read = medians_ms([put(holder), search(guest), read(guest)], 200)
        yield Figure("put, ms", stored)
        yield Figure("search in a second process after each put, ms", searched, was_read, "a file read there", 5)


def _search(server: Server, query: str) -> None:
    found = server.run(request({"kind": "memory", "action": "search", "query": query}))["output"]
    if (len(found["memories"]), found["candidateCount"]) != (LIMIT, RECORDS):
        raise RuntimeError(f"a search gave {len(found['memories'])} of {found['candidateCount']} records")
