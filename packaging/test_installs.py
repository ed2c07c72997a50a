"""Packages MELRA_BIN, installs each package outside the checkout, and uses it there."""

import asyncio
import hashlib
import json
import os
import select
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from melra import MelraClient

PACKAGE = Path(__file__).parents[1] / "scripts/package.sh"


@pytest.fixture(scope="module")
def packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("with a space")
    subprocess.run([PACKAGE, os.environ["MELRA_BIN"], folder], check=True)
    return folder


@pytest.fixture(scope="module", params=["archive", "npm"])
def installed(request: pytest.FixtureRequest, packages: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    prefix = tmp_path_factory.mktemp(request.param)
    if request.param == "archive":
        subprocess.run(["tar", "-xzf", *packages.glob("*.tar.gz"), "-C", prefix], check=True)
        return next(prefix.glob("melra-*/melra"))
    install = ["npm", "install", "--global", "--offline", "--prefix", str(prefix), "--cache", f"{prefix}/cache"]
    subprocess.run([*install, *packages.glob("*.npm.tgz")], check=True)
    return prefix / "bin/melra"


@pytest.fixture(autouse=True)
def workspace(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, packages: Path) -> Path:
    for name in [name for name in os.environ if name.startswith("MELRA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MELRA_HOME", str(tmp_path / "home"))
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")
    return Path.cwd()


def test_the_checksums_cover_both_packages(packages: Path) -> None:
    listed = next(packages.glob("*.sha256")).read_text().splitlines()
    found = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}" for file in packages.glob("*gz")]
    assert len(found) == 2 and sorted(listed) == sorted(found)


def test_the_demo_runs(installed: Path) -> None:
    demo = json.loads(subprocess.check_output([installed, "demo"]))
    assert "verified_complete" in [node["status"] for node in demo["workflow"]["nodes"].values()]


def test_setup_writes_an_entry_that_starts_this_install(installed: Path, workspace: Path, tmp_path: Path) -> None:
    env = {"PATH": os.defpath, "HOME": str(tmp_path), "MELRA_HTTP_PORT": "0"}
    subprocess.run([installed, "setup", "--client", "claude-code", "--write"], env=env, check=True)
    entry = json.loads((workspace / ".mcp.json").read_bytes())["mcpServers"]["melra"]
    assert installed.samefile(entry["command"]) and entry["args"] == ["serve"]


def test_the_server_runs_a_command(installed: Path, workspace: Path) -> None:
    async def init_repository() -> str:
        operation = {"kind": "terminal", "action": "run", "command": "git", "args": ["init", "--quiet", "made"]}
        async with MelraClient(command=installed) as client:
            task = await client.plan(
                {"goal": "Init", "operation": operation, "requiredEvidence": [{"type": "exit_code"}]}
            )
            return (await client.execute(task["id"], task["approval"]))["task"]["status"]

    assert asyncio.run(init_repository()) == "verified_success"
    assert (workspace / "made/.git/HEAD").exists()


@contextmanager
def serving(*command: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([*command, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).encode())
        server.stdin.write(b"\n")
        server.stdin.flush()
        assert "serverInfo" in json.loads(server.stdout.readline())["result"]
        yield server


def has_ended(server: subprocess.Popen[bytes]) -> bool:
    """Its stdout ends only when every process that inherited it has."""
    assert server.stdout
    return bool(select.select([server.stdout], [], [], 30)[0]) and server.stdout.read() == b""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_server_leaves_no_process(installed: Path, ending: signal.Signals) -> None:
    with serving(installed) as server:
        server.send_signal(ending)
        assert has_ended(server)


def test_under_npx_setup_warns_of_the_cache(packages: Path, tmp_path: Path) -> None:
    npx = ["npx", "--yes", "--offline", "--cache", f"{tmp_path}/cache", "--package"]
    reply = subprocess.check_output([*npx, *packages.glob("*.npm.tgz"), "melra", "init"])
    assert "npx's cache" in json.loads(reply)["note"]


def test_under_npx_the_server_ends_with_its_input(packages: Path, tmp_path: Path) -> None:
    package = next(packages.glob("*.npm.tgz"))
    with serving("npx", "--yes", "--offline", "--cache", tmp_path / "cache", "--package", package, "melra") as npx:
        assert npx.stdin
        npx.kill()
        npx.stdin.close()
        assert has_ended(npx)
