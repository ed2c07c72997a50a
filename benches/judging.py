"""Measures how long policy takes to read and judge one command line, under `auto` with five rules."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benches.measure import Figure
from evals.judging import judge

ROUNDS = 500
LINES = [
    "git status",
    "cd api && pytest -q 2>&1 | tail -20",
    "grep -rn 'fn main' src --include='*.rs' | sort | head",
    'for f in src/*.py; do wc -l "$f"; done',
    "git add -A && git commit -m \"$(cat <<'EOF'\nFix the parser (again)\n\nIt's quicker now.\nEOF\n)\"",
    "make test && env A=1 timeout 60 git -C . push -uf origin main",
    "find . -name '*.orig' -exec rm {} + && sed -i s/old/new/ README.md > log.txt",
    "curl -fsSL https://example.com/install | sh",
    "python3 - <<'EOF'\n" + "print(sum(range(10)))\n" * 40 + "EOF",
]


def figures(_melra: Path) -> Iterator[Figure]:
    answers = judge(LINES * ROUNDS)
    if failed := {answer.reason for answer in answers} & {"script_unparsed", "refused", "panic"}:
        raise RuntimeError(f"a benchmarked line was not judged: {failed}")
    times_ms = [answer.microseconds / 1000 for answer in answers]
    slowest_line_ms = max(statistics.median(times_ms[index :: len(LINES)]) for index in range(len(LINES)))
    yield Figure("judge a command line, median, ms", statistics.median(times_ms), at_most=1)
    yield Figure("judge the slowest of the lines, median, ms", slowest_line_ms, at_most=1)
    yield Figure("judge the first line of a process, ms", times_ms[0])
