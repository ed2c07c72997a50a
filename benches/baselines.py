"""The other programs that MELRA is compared with. Each is installed under target/ on first use."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from evals.installation import REPOSITORY
from evals.mcp import TIMEOUT_S, Json, McpServer

TOOLS = REPOSITORY / "target/baselines"
FILESYSTEM_SERVER = "@modelcontextprotocol/server-filesystem@2026.8.31"
PLAYWRIGHT_SERVER = "@playwright/mcp@0.0.86"
DBOS = "dbos==3.9.0"


class UngovernedServer:
    """Starts and calls npm's MCP file server, which checks no policy, records nothing and syncs nothing."""

    def __init__(self, folder: Path) -> None:
        self.program = TOOLS / "node_modules/.bin/mcp-server-filesystem"
        if not self.program.exists():
            subprocess.run(["npm", "install", "--prefix", TOOLS, FILESYSTEM_SERVER], check=True, stdout=sys.stderr)
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def serve(self) -> McpServer:
        return McpServer([str(self.program), str(self.folder)], os.environ, self.folder, Path(os.devnull)).initialize()

    def call(self, server: McpServer, tool: str, name: str, **more: Json) -> None:
        """Calls a file tool on the file `name` in the served folder."""
        result = server.start_call(tool, {"path": str(self.folder / name), **more}).result(TIMEOUT_S)
        if result.get("isError"):
            raise RuntimeError(f"the ungoverned server failed: {result}")


def playwright_server(folder: Path) -> McpServer:
    """Starts npm's MCP browser server, with its defaults, on MELRA's Chromium. It writes snapshots into `folder`."""
    program = TOOLS / "node_modules/.bin/playwright-mcp"
    if not program.exists():
        subprocess.run(["npm", "install", "--prefix", TOOLS, PLAYWRIGHT_SERVER], check=True, stdout=sys.stderr)
    launch = {
        "executablePath": shutil.which("chromium"),
        "headless": True,
        "chromiumSandbox": os.geteuid() != 0,
        "args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    }
    folder.mkdir()
    config = folder / "config.json"
    config.write_text(json.dumps({"browser": {"browserName": "chromium", "isolated": True, "launchOptions": launch}}))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    return McpServer([str(program), "--config", str(config)], env, folder, Path(os.devnull)).initialize()


def dbos_step_ms(url: str, steps: int) -> float:
    """Returns the milliseconds that a step takes in a DBOS workflow whose database is at `url`."""
    python = TOOLS / "dbos/bin/python"
    if not (TOOLS / "dbos/bin/dbos").exists():
        subprocess.run([sys.executable, "-m", "venv", TOOLS / "dbos"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", DBOS], check=True)
    argv = [str(python), "-m", "benches.dbos_chain", url, str(steps)]
    return float(subprocess.run(argv, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE).stdout.split()[-1])
