"""One call to a `melra serve --http` that is started for it."""

import contextlib
import json
import subprocess
from http.client import HTTPConnection

from evals.mcp import PATIENCE_S, Json, RefusedError, execution_of
from evals.site import Site

VERSION = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
HEADERS = {
    "Accept": "application/json, text/event-stream",
    "Content-Type": "application/json",
    "MCP-Protocol-Version": VERSION,
    "Mcp-Method": "tools/call",
    "Mcp-Name": "melra_execute",
}


def execute(site: Site, task: Json, headers: dict[str, str], size: int) -> Json:
    params = {"name": "melra_execute", "arguments": execution_of(task), "_meta": META}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).ljust(size)
    argv = [str(site.melra), "serve", "--http", "--port", "0"]
    with subprocess.Popen(argv, env=site.env, cwd=site.workspace, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            address, _, _, token = (server.stderr.readline().split()[-1] for _ in range(4))
            with contextlib.closing(HTTPConnection(address.removeprefix("http://"), timeout=PATIENCE_S)) as connection:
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
