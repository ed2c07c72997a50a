"""Measures what `auto` and rules for paths add to a command in a repository of 10,000 files."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from benches.measure import UNLIMITED_POLICY, Action, Figure, medians_ms
from benches.repository import create_repository, source_path
from evals.installation import Installation
from evals.mcp import Json, McpServer

FILES = 10_000
ROUNDS = 61
# These names can stand in any folder, so the whole workspace must be searched for them.
RULES = [
    {"decision": "deny", "effects": ["mutate", "destructive"], "path": "migrations/"},
    {"decision": "deny", "path": ".env"},
]
CONFIRM = {"allowedCommands": ["ls", "touch"], "autoApprove": [{"id": "all", "capability": "terminal.run"}]}
POLICIES: list[Json] = [CONFIRM, {"mutations": "auto"}, {"mutations": "auto", "rules": RULES}]


def figures(melra: Path) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        servers = [_serve(stack.enter_context(Installation(melra, UNLIMITED_POLICY | policy))) for policy in POLICIES]
        for program in ("ls", "touch"):
            confirm_ms, auto_ms, rules_ms = medians_ms([_command_action(server, program) for server in servers], ROUNDS)
            yield Figure(f"`{program}` under auto, ms", auto_ms, confirm_ms, "confirm, approved in advance")
            yield Figure(f"`{program}` under auto with rules, ms", rules_ms, confirm_ms, "confirm, approved in advance")


def _serve(installation: Installation) -> McpServer:
    create_repository(installation, FILES)
    (installation.workspace / ".env").write_text("KEY=1\n")
    (installation.workspace / "migrations").mkdir()
    installation.env["MELRA_HARNESS_TOOLS"] = "1"
    return installation.serve()


def _command_action(server: McpServer, program: str) -> Action:
    def run(number: int) -> None:
        reply = server.call("run_command", {"command": program, "args": [source_path(number)]})
        if reply["status"] != "verified_success":
            raise RuntimeError(f"a benchmarked command did not run: {reply}")

    return run
