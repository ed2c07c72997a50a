"""The example programs do what they say. scripts/test-sdks.sh runs this."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def run(example: Path, home: Path) -> list[str]:
    env = {"PATH": os.environ["PATH"], "MELRA_BIN": os.environ["MELRA_BIN"], "HOME": str(home)}
    program = "node" if example.suffix == ".js" else sys.executable
    printed = subprocess.check_output([program, example], env=env, cwd=home, text=True, timeout=120)
    assert not (home / ".melra").exists()
    return printed.splitlines()


def test_a_note_is_found_only_within_its_scope(tmp_path: Path) -> None:
    assert run(HERE / "scoped_memory.py", tmp_path) == [
        "shop, workspace scope: ['Run the tests with pnpm']",
        "shop, user scope: ['Write the tests first']",
        "blog, workspace scope: []",
        "blog, user scope: ['Write the tests first']",
    ]


def test_a_lost_order_is_caught_and_a_repeated_one_is_not_sent(tmp_path: Path) -> None:
    assert [line for line in run(HERE / "governed_api_call.py", tmp_path) if not line.startswith(" ")] == [
        "kettle: HTTP 201, verified_success",
        "teapot: HTTP 201, partial",
        "kettle again: the same task, already verified_success",
        "The shop has: ['kettle']",
    ]


@pytest.mark.parametrize("agent", ["mcp_sdk.py", "langgraph.py", "openai_agents.py", "vercel_ai.js"])
def test_an_agent_leaves_a_verified_note(agent: str, tmp_path: Path) -> None:
    printed = run(HERE / f"agents/with_{agent}", tmp_path)
    assert printed == ["The task is verified_success.", "The file says: Hello from an agent"]
