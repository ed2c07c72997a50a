"""Starting a server, and reaching one."""

import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import melra
import pytest
from mcp import MCPError
from melra import MelraClient

pytestmark = pytest.mark.anyio

Serve = Callable[..., dict[str, str]]
MKDIR = {"goal": "Make a folder", "operation": {"kind": "file", "action": "mkdir", "path": "made"}}


def test_the_version_is_the_binarys() -> None:
    assert melra.__version__ == subprocess.check_output(["melra", "version"], text=True).strip()


async def test_guardrails_go_off_only_on_purpose(monkeypatch: pytest.MonkeyPatch, workspace: Path) -> None:
    monkeypatch.setenv("MELRA_UNHINGED", "1")
    monkeypatch.setenv("MELRA_SOCKET", str(workspace.parent / "melra.sock"))
    async with MelraClient() as client:
        assert (await client.plan(MKDIR))["status"] == "awaiting_approval"
    async with MelraClient(environment={"MELRA_UNHINGED": "1"}) as client:
        assert (await client.plan(MKDIR))["status"] == "planned"


async def test_given_folders_win_over_inherited_ones(tmp_path: Path, workspace: Path) -> None:
    (tmp_path / "other").mkdir()
    async with MelraClient(workspace=tmp_path / "other", data_directory=tmp_path / "home") as client:
        task = await client.plan(MKDIR)
        await client.execute(task["id"], task["approval"])
    assert (tmp_path / "other/made").is_dir() and (tmp_path / "home").is_dir()
    assert not (workspace.parent / "home").exists()


async def test_errors_are_not_wrapped_in_groups(workspace: Path) -> None:
    with pytest.raises(RuntimeError, match=r"^invalid_arguments"):
        async with MelraClient() as client:
            await client.plan({})
    with pytest.raises(RuntimeError, match=r"^melra_not_connected"):
        await client.capabilities()
    with pytest.raises(FileNotFoundError):
        await MelraClient(command=workspace / "absent").__aenter__()
    with pytest.raises(MCPError):
        await MelraClient(args=["serve", "--no-such-flag"]).__aenter__()
    with pytest.raises(MCPError):
        await MelraClient.connect_socket(workspace / "absent", token="t").__aenter__()


async def test_a_wrong_token_is_a_permission_error(serve: Serve, workspace: Path) -> None:
    path = str(workspace.parent / "melra.sock")
    serve("--socket", path)
    url = serve("--http", "--port", "0")["MCP"]
    for client in (MelraClient.connect_http(url, token="wrong"), MelraClient.connect_socket(path, token="wrong")):
        with pytest.raises(PermissionError, match=r"^melra_unauthorized"):
            await client.__aenter__()


async def test_an_origin_will_do_and_loopback_takes_no_proxy(serve: Serve, monkeypatch: pytest.MonkeyPatch) -> None:
    said = serve("--http", "--port", "0")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        async with MelraClient.connect_http(said["MCP"].removesuffix("mcp"), token=said["Token"]) as client:
            assert "melra_plan" in [tool.name for tool in (await client.session.list_tools()).tools]


# These clients are never entered, so nothing is sent.
@pytest.mark.parametrize(
    ("url", "token", "code"),
    [
        ("http://[::1]", " ", "melra_token_required"),
        ("http://[::1]", "two\nlines", "melra_token_required"),
        ("ftp://localhost", "t", "melra_unsupported_url"),
        ("localhost:7457", "t", "melra_unsupported_url"),
        ("http://melra.invalid", "t", "melra_insecure_url"),
        ("http://127.0.0.1.invalid", "t", "melra_insecure_url"),
    ],
)
def test_a_bad_address_or_token_is_refused(url: str, token: str, code: str) -> None:
    with pytest.raises(ValueError, match=f"^{code}"):
        MelraClient.connect_http(url, token=token)
    if code == "melra_insecure_url":
        MelraClient.connect_http(url, token=token, allow_insecure_http=True)


def test_the_manuals_program_runs(workspace: Path) -> None:
    manual = (Path(__file__).parents[3] / "docs/sdk.md").read_text()
    program = manual.split("```python\n")[1].split("```")[0]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=workspace, text=True) == "verified_success\n"
    assert (workspace / "note.txt").read_text() == "Hi"
