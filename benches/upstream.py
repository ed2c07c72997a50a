"""Measures a read from an upstream MCP server, against the direct call plus one governed file read."""

from collections.abc import Iterator
from pathlib import Path

from benches.baselines import UngovernedServer
from benches.measure import KILOBYTE, UNLIMITED_POLICY, Figure, medians_ms, read_action, run_verified
from evals.installation import Installation


def figures(melra: Path) -> Iterator[Figure]:
    with Installation(melra) as installation:
        ungoverned = UngovernedServer(installation.workspace)
        (installation.workspace / "in").write_text(KILOBYTE)
        files = {"command": str(ungoverned.program), "args": [str(ungoverned.folder)], "readTools": ["read_text_file"]}
        installation.set_policy({**UNLIMITED_POLICY, "mcpServers": {"files": files}})
        arguments = {"path": str(ungoverned.folder / "in")}
        call = {"kind": "mcp", "action": "call", "server": "files", "tool": "read_text_file", "arguments": arguments}
        ours = installation.serve()
        theirs = ungoverned.serve()
        try:
            through, direct, governed = medians_ms(
                [
                    lambda _: run_verified(ours, call),
                    lambda _: ungoverned.call(theirs, "read_text_file", "in"),
                    read_action(ours),
                ],
                12,
                50,
            )
        finally:
            theirs.kill()
    yield Figure("upstream read, ms", through, direct + governed, "direct call + governed file read", 1)
    yield Figure("upstream read called directly, ms", direct)
