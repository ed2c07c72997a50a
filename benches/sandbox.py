"""Measures the time that the command sandbox adds to a governed command."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benches.measure import UNLIMITED_POLICY, Action, Figure, medians_ms, run_verified, task_request
from evals.installation import Installation
from evals.mcp import Json, McpServer

FILES = 20
STATUS = {"kind": "terminal", "action": "run", "command": "git", "args": ["status"]}
ECHO = {"kind": "terminal", "action": "run", "command": "echo", "args": ["hello"]}
EXIT_0 = [{"type": "exit_code", "value": 0}]


def figures(melra: Path) -> Iterator[Figure]:
    with (
        Installation(melra, UNLIMITED_POLICY) as sandboxed,
        Installation(melra, UNLIMITED_POLICY | {"sandbox": {"use": "off"}}) as unsandboxed,
    ):
        servers = [_serve_a_repository(installation) for installation in (sandboxed, unsandboxed)]
        enforced = [server.plan_and_execute(task_request(STATUS))["receipt"]["sandbox"] for server in servers]
        if [layers == "none" for layers in enforced] != [False, True]:
            raise RuntimeError(f"there is nothing to compare: the two sandboxes are {enforced}")
        sandboxed_ms, unsandboxed_ms = medians_ms([_command_action(server, STATUS) for server in servers], 30, 10)
        yield Figure("sandboxed git status, ms", sandboxed_ms, unsandboxed_ms, "sandbox off", 1.2)
        sandboxed_ms, unsandboxed_ms = medians_ms([_command_action(server, ECHO) for server in servers], 30, 10)
        yield Figure("sandboxed approved command, ms", sandboxed_ms, unsandboxed_ms, "sandbox off")


def _serve_a_repository(installation: Installation) -> McpServer:
    for number in range(FILES):
        (installation.workspace / f"file{number}").write_text(f"{number}\n")
    identity = ["-c", "user.name=Ana", "-c", "user.email=ana@a.test"]
    for args in [["init"], ["add", "."], [*identity, "commit", "-m", "First"]]:
        subprocess.run(
            ["git", *args], cwd=installation.workspace, env=installation.env, check=True, capture_output=True
        )
    return installation.serve()


def _command_action(server: McpServer, operation: Json) -> Action:
    return lambda _: run_verified(server, operation, requiredEvidence=EXIT_0)
