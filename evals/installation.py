"""What every eval starts from: the `melra` binary, a temporary home and workspace, and a way to wait for them."""

import json
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar

from evals.mcp import TIMEOUT_S, Json, McpServer

REPOSITORY = Path(__file__).resolve().parent.parent
T = TypeVar("T")


def find_or_build_binary() -> Path:
    """Returns the path in MELRA_BIN, or else builds this checkout in release mode and returns the result."""
    if configured := os.environ.get("MELRA_BIN"):
        return Path(configured).resolve()
    target = REPOSITORY / "target"
    subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", target], cwd=REPOSITORY, check=True)
    return target / "release/melra"


def wait_for(what: str, poll: Callable[[], T | None], timeout_s: float = TIMEOUT_S, poll_s: float = 0.01) -> T:
    """Calls `poll` until it returns a true value, and returns that value. `what` describes the wait in a timeout."""
    deadline = time.monotonic() + timeout_s
    while not (found := poll()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(poll_s)
    return found


class Installation:
    """A temporary MELRA home and workspace, with the environment that points the binary at them.

    Leaving a `with` block kills the servers that were started here and removes the files.
    """

    def __init__(self, melra: Path, policy: Json = None) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="melra-")
        self.melra = melra
        self.root = Path(self._scratch.name).resolve()
        self.home = self.root / "home"
        self.workspace = self.root / "workspace"
        self.log = self.root / "stderr"
        self.workspace.mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root),
            "MELRA_HOME": str(self.home),
            "MELRA_WORKSPACE": str(self.workspace),
            # With port 0, `melra status` probes no port.
            "MELRA_HTTP_PORT": "0",
        }
        self._servers: list[McpServer] = []
        if policy is not None:
            self.set_policy(policy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers:
            server.kill()
        self._scratch.cleanup()

    def set_policy(self, policy: Json) -> None:
        """Sets the policy of the processes that are started after this call."""
        file = self.root / "policy.json"
        file.write_text(json.dumps(policy))
        self.env["MELRA_POLICY"] = str(file)

    def join_fleet(self, url: str) -> None:
        """Makes the processes that are started after this call share the database at `url`, and no home."""
        self.env |= {"MELRA_STORE": url, "MELRA_PAYLOAD_KEY": secrets.token_urlsafe(32)}

    @property
    def in_fleet(self) -> bool:
        return "MELRA_STORE" in self.env

    def process_env(self) -> dict[str, str]:
        """Returns the environment for a new process. In a fleet, each process gets a home of its own."""
        if self.in_fleet:
            return self.env | {"MELRA_HOME": str(self.home / secrets.token_hex(8))}
        return self.env

    def spawn(self) -> McpServer:
        """Starts `melra serve` without performing the handshake."""
        server = McpServer([str(self.melra), "serve"], self.process_env(), self.workspace, self.log)
        self._servers = [other for other in self._servers if other.process.returncode is None]
        self._servers.append(server)
        return server

    def serve(self) -> McpServer:
        """Starts `melra serve` and performs the handshake."""
        return self.spawn().initialize()

    def command(self, *args: str, stdin: str = "", timeout_s: float = TIMEOUT_S) -> subprocess.CompletedProcess[str]:
        """Runs `melra` with these arguments to its end, and captures its output."""
        argv = [str(self.melra), *args]
        env = self.process_env()
        return subprocess.run(
            argv, env=env, cwd=self.workspace, input=stdin, capture_output=True, text=True, timeout=timeout_s
        )
