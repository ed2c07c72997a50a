"""Searching a source tree, beside ripgrep."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benches.measure import UNLIMITED, Figure, medians_ms, request
from evals.mcp import Server
from evals.site import Site

FILES, LINES, ONE_IN = 10_000, 100, 100
# Both are rare enough to stay under the default limit, so that neither tool can stop early.
PATTERNS = {"word": "needle", "regex": r"[a-z]+_needle\(\d+\)"}


def figures(melra: Path) -> Iterator[Figure]:
    with Site(melra, UNLIMITED) as site:
        _plant(site.workspace)
        server = site.serve()
        for kind, pattern in PATTERNS.items():
            yield _figure(f"search {FILES:,} files for a {kind}, ms", site, server, pattern)


def _plant(workspace: Path) -> None:
    (workspace / ".git").mkdir()
    (workspace / ".gitignore").write_text("target/\n*.log\n")
    for number in range(FILES):
        file = workspace / f"crate{number // 500}/module{number // 20}/file{number}.rs"
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = [f"    let value{line} = compute({number}, {line});\n" for line in range(LINES)]
        file.write_text("".join(lines) + (f"    find_needle({number});\n" if number % ONE_IN == 0 else ""))


def _figure(name: str, site: Site, server: Server, pattern: str) -> Figure:
    def expect_all(found: int) -> None:
        if found != FILES // ONE_IN:
            raise RuntimeError(f"a benchmarked search found {found} lines")

    def ours(_: int) -> None:
        reply = server.run(request({"kind": "file", "action": "search", "path": ".", "pattern": pattern}))
        expect_all(len(reply["output"]["matches"]))

    def ripgrep(_: int) -> None:
        argv = ["rg", "--line-number", pattern, "."]
        expect_all(subprocess.check_output(argv, cwd=site.workspace, env=site.env).count(b"\n"))

    if not shutil.which("rg"):
        return Figure(name, medians_ms([ours], 15)[0])
    ours_ms, ripgrep_ms = medians_ms([ours, ripgrep], 15)
    return Figure(name, ours_ms, ripgrep_ms, "rg", 1.5)
