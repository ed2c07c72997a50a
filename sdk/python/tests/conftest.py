"""A scratch home and workspace, and real servers in them. MELRA_BIN names the binary."""

import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

import pytest
from melra import MelraClient

BINARY = Path(os.environ["MELRA_BIN"]).resolve()


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture(autouse=True)
def workspace(monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    # Not pytest's own folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as root:
        workspace = Path(root, "workspace")
        workspace.mkdir()
        Path(root, "melra").symlink_to(BINARY)
        for name in [name for name in os.environ if name.startswith("MELRA_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PATH", root, prepend=os.pathsep)
        monkeypatch.setenv("MELRA_HOME", f"{root}/home")
        monkeypatch.setenv("MELRA_WORKSPACE", str(workspace))
        yield workspace


@pytest.fixture
def serve(workspace: Path) -> Iterator[Callable[..., dict[str, str]]]:
    """Starts a listener, and returns the lines that it announces by their labels."""
    servers: list[subprocess.Popen[str]] = []

    def start(*flags: str) -> dict[str, str]:
        server = subprocess.Popen(["melra", "serve", *flags], stderr=subprocess.PIPE, text=True)
        servers.append(server)
        said = {}
        for line in server.stderr or ():
            label, _, value = line.strip().partition(":")
            said[label] = value.strip()
            if label == "Token":
                return said
        pytest.fail(f"the server did not start: {said}")

    yield start
    for server in servers:
        server.terminate()
        server.communicate()


@pytest.fixture(params=["stdio", "http", "socket"])
async def client(
    request: pytest.FixtureRequest, serve: Callable[..., dict[str, str]], workspace: Path
) -> AsyncIterator[MelraClient]:
    if request.param == "http":
        said = serve("--http", "--port", "0")
        client = MelraClient.connect_http(said["MCP"], token=said["Token"])
    elif request.param == "socket":
        path = workspace.parent / "melra.sock"
        client = MelraClient.connect_socket(path, token=serve("--socket", str(path))["Token"])
    else:
        client = MelraClient()
    async with client:
        yield client
