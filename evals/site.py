"""A scratch home and workspace, and the binary that runs there."""

import json
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar

from evals.mcp import PATIENCE_S, Json, Server

REPOSITORY = Path(__file__).resolve().parent.parent
T = TypeVar("T")


def binary() -> Path:
    """MELRA_BIN, or else a release build of this checkout."""
    if named := os.environ.get("MELRA_BIN"):
        return Path(named).resolve()
    target = REPOSITORY / "target"
    subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", target], cwd=REPOSITORY, check=True)
    return target / "release/melra"


def wait_for(what: str, look: Callable[[], T | None], patience_s: float = PATIENCE_S) -> T:
    """The first true value that `look` gives."""
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.01)
    return found


class Site:
    """Use it in a `with`, which ends its servers and removes its files."""

    def __init__(self, melra: Path, policy: Json = None) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="melra-")
        self.melra = melra
        self.root = Path(self._scratch.name).resolve()
        self.home, self.workspace, self.log = self.root / "home", self.root / "workspace", self.root / "stderr"
        self.workspace.mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root),
            "MELRA_HOME": str(self.home),
            "MELRA_WORKSPACE": str(self.workspace),
            # So that `melra status` probes no port.
            "MELRA_HTTP_PORT": "0",
        }
        self._servers: list[Server] = []
        if policy is not None:
            self.set_policy(policy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers:
            server.kill()
        self._scratch.cleanup()

    def set_policy(self, policy: Json) -> None:
        """For the processes started from now on."""
        file = self.root / "policy.json"
        file.write_text(json.dumps(policy))
        self.env["MELRA_POLICY"] = str(file)

    def join_fleet(self, url: str) -> None:
        """The processes started from now on share nothing of MELRA's but that database."""
        self.env |= {"MELRA_STORE": url, "MELRA_PAYLOAD_KEY": secrets.token_urlsafe(32)}

    @property
    def in_fleet(self) -> bool:
        return "MELRA_STORE" in self.env

    def process_env(self) -> dict[str, str]:
        """In a fleet, each process has a home of its own."""
        return self.env | {"MELRA_HOME": str(self.home / secrets.token_hex(8))} if self.in_fleet else self.env

    def spawn(self) -> Server:
        """`melra serve`, before its handshake."""
        server = Server([str(self.melra), "serve"], self.process_env(), self.workspace, self.log)
        self._servers = [*(other for other in self._servers if other.process.returncode is None), server]
        return server

    def serve(self) -> Server:
        return self.spawn().greet()

    def command(self, *words: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        argv, env = [str(self.melra), *words], self.process_env()
        return subprocess.run(
            argv, env=env, cwd=self.workspace, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S
        )
