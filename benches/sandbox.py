"""What the command sandbox adds to a governed command."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from benches.measure import UNLIMITED, Action, Figure, medians_ms, request, verified
from evals.mcp import Json, Server
from evals.site import Site

FILES = 20
STATUS = {"kind": "terminal", "action": "run", "command": "git", "args": ["status"]}
ECHO = {"kind": "terminal", "action": "run", "command": "echo", "args": ["hello"]}
EXIT_0 = [{"type": "exit_code", "value": 0}]


def figures(melra: Path) -> Iterator[Figure]:
    with Site(melra, UNLIMITED) as on, Site(melra, UNLIMITED | {"sandbox": {"use": "off"}}) as off:
        servers = [_serve_a_repository(site) for site in (on, off)]
        enforced = [server.run(request(STATUS))["receipt"]["sandbox"] for server in servers]
        if [layers == "none" for layers in enforced] != [False, True]:
            raise RuntimeError(f"there is nothing to compare: the two sandboxes are {enforced}")
        confined, free = medians_ms([_running(server, STATUS) for server in servers], 30, 10)
        yield Figure("sandboxed git status, ms", confined, free, "sandbox off", 1.2)
        confined, free = medians_ms([_running(server, ECHO) for server in servers], 30, 10)
        yield Figure("sandboxed approved command, ms", confined, free, "sandbox off")


def _serve_a_repository(site: Site) -> Server:
    for number in range(FILES):
        (site.workspace / f"file{number}").write_text(f"{number}\n")
    identity = ["-c", "user.name=Ana", "-c", "user.email=ana@a.test"]
    for words in [["init"], ["add", "."], [*identity, "commit", "-m", "First"]]:
        subprocess.run(["git", *words], cwd=site.workspace, env=site.env, check=True, capture_output=True)
    return site.serve()


def _running(server: Server, operation: Json) -> Action:
    return lambda _: verified(server, operation, requiredEvidence=EXIT_0)
