"""A read from another MCP server, beside the direct call plus one governed file read."""

from collections.abc import Iterator
from pathlib import Path

from benches.baselines import Ungoverned
from benches.measure import KILOBYTE, UNLIMITED, Figure, medians_ms, read, verified
from evals.site import Site


def figures(melra: Path) -> Iterator[Figure]:
    with Site(melra) as site:
        plain = Ungoverned(site.workspace)
        (site.workspace / "in").write_text(KILOBYTE)
        files = {"command": str(plain.program), "args": [str(plain.folder)], "readTools": ["read_text_file"]}
        site.set_policy({**UNLIMITED, "mcpServers": {"files": files}})
        arguments = {"path": str(plain.folder / "in")}
        call = {"kind": "mcp", "action": "call", "server": "files", "tool": "read_text_file", "arguments": arguments}
        ours, theirs = site.serve(), plain.serve()
        try:
            through, direct, governed = medians_ms(
                [lambda _: verified(ours, call), lambda _: plain.call(theirs, "read_text_file", "in"), read(ours)],
                12,
                50,
            )
        finally:
            theirs.kill()
    yield Figure("upstream read, ms", through, direct + governed, "direct call + governed file read", 1)
    yield Figure("upstream read called directly, ms", direct)
