"""Measures a search of a source tree, against ripgrep."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benches.measure import UNLIMITED_POLICY, Figure, medians_ms, task_request
from evals.installation import Installation
from evals.mcp import McpServer

FILES = 10_000
LINES = 100
MATCH_EVERY = 100
# Both patterns are rare enough to stay under the default limit, so that neither tool can stop early.
PATTERNS = {"word": "needle", "regex": r"[a-z]+_needle\(\d+\)"}


def figures(melra: Path) -> Iterator[Figure]:
    with Installation(melra, UNLIMITED_POLICY) as installation:
        _create_source_tree(installation.workspace)
        server = installation.serve()
        for kind, pattern in PATTERNS.items():
            yield _measure_search(f"search {FILES:,} files for a {kind}, ms", installation, server, pattern)


def _create_source_tree(workspace: Path) -> None:
    """Writes `FILES` source files, of which one in every `MATCH_EVERY` has a line that the patterns match."""
    (workspace / ".git").mkdir()
    (workspace / ".gitignore").write_text("target/\n*.log\n")
    for number in range(FILES):
        file = workspace / f"crate{number // 500}/module{number // 20}/file{number}.rs"
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = [f"    let value{line} = compute({number}, {line});\n" for line in range(LINES)]
        file.write_text("".join(lines) + (f"    find_needle({number});\n" if number % MATCH_EVERY == 0 else ""))


def _measure_search(name: str, installation: Installation, server: McpServer, pattern: str) -> Figure:
    def expect_all(found: int) -> None:
        if found != FILES // MATCH_EVERY:
            raise RuntimeError(f"a benchmarked search found {found} lines")

    def ours(_: int) -> None:
        reply = server.plan_and_execute(
            task_request({"kind": "file", "action": "search", "path": ".", "pattern": pattern})
        )
        expect_all(len(reply["output"]["matches"]))

    def ripgrep(_: int) -> None:
        argv = ["rg", "--line-number", pattern, "."]
        expect_all(subprocess.check_output(argv, cwd=installation.workspace, env=installation.env).count(b"\n"))

    if not shutil.which("rg"):
        return Figure(name, medians_ms([ours], 15)[0])
    ours_ms, ripgrep_ms = medians_ms([ours, ripgrep], 15)
    return Figure(name, ours_ms, ripgrep_ms, "rg", 1.5)
