"""Makes one call over HTTP, to a `melra serve --http` that is started for that call."""

import contextlib
import json
import subprocess
from http.client import HTTPConnection

from evals.installation import Installation
from evals.mcp import TIMEOUT_S, Json, RefusedError, execute_arguments

VERSION = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
HEADERS = {
    "Accept": "application/json, text/event-stream",
    "Content-Type": "application/json",
    "MCP-Protocol-Version": VERSION,
    "Mcp-Method": "tools/call",
    "Mcp-Name": "melra_execute",
}


def execute(installation: Installation, task: Json, headers: dict[str, str], size: int) -> Json:
    """Executes a planned task. `headers` override the correct ones, and the body is padded to `size` bytes."""
    params = {"name": "melra_execute", "arguments": execute_arguments(task), "_meta": META}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).ljust(size)
    argv = [str(installation.melra), "serve", "--http", "--port", "0"]
    with subprocess.Popen(
        argv, env=installation.env, cwd=installation.workspace, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            # The server's first four lines on stderr start with its address and end with its token.
            address, _, _, token = (server.stderr.readline().split()[-1] for _ in range(4))
            with contextlib.closing(HTTPConnection(address.removeprefix("http://"), timeout=TIMEOUT_S)) as connection:
                connection.request("POST", "/mcp", body, {**HEADERS, "Authorization": f"Bearer {token}", **headers})
                message = json.load(connection.getresponse())
        finally:
            server.terminate()
    if "error" in message:
        raise RefusedError(message["error"])
    text = message["result"]["content"][0]["text"]
    if message["result"].get("isError"):
        raise RefusedError(text)
    return json.loads(text)
