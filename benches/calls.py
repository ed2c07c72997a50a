"""Measures single calls, against a server that governs nothing and against the bare effect."""

import http.client
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from benches.baselines import UngovernedServer
from benches.measure import (
    KILOBYTE,
    UNLIMITED_POLICY,
    Action,
    Figure,
    medians_ms,
    peak_mb,
    read_action,
    run_verified,
    write_action,
)
from evals.installation import Installation
from evals.mcp import McpServer

WRITERS = 64
WRITES = 1000


def figures(melra: Path) -> Iterator[Figure]:
    with Installation(melra, UNLIMITED_POLICY) as installation:
        ungoverned = UngovernedServer(installation.root / "plain")
        for folder in (installation.workspace, ungoverned.folder):
            (folder / "in").write_text(KILOBYTE)
        started: list[McpServer] = []
        installation.serve().close()

        def start_ours(_: int) -> None:
            started.append(installation.serve())

        ours_ms, theirs_ms = medians_ms([start_ours, lambda _: started.append(ungoverned.serve())], 7)
        *earlier, ours, theirs = started
        for server in earlier:
            server.kill()
        yield Figure("start, ms", ours_ms, theirs_ms, "ungoverned", 1 / 40)
        # Start again with no other process on the home, so that this server is the store's holder.
        ours.close()
        ours = installation.serve()
        for server in (ours, theirs):
            server.request("tools/list", {}).result()
        yield Figure("idle memory, MB", peak_mb(ours), peak_mb(theirs), "ungoverned", 1 / 3)
        try:
            # This comes before the writes, whose files a command's snapshots would have to look at.
            yield from _command_figures(ours, installation.workspace)
            yield from _file_figures(ours, ungoverned, theirs)
            yield _read_file_figure(melra, ungoverned, theirs)
        finally:
            theirs.kill()
        yield Figure("peak memory, MB", peak_mb(ours), at_most=64)
        yield from _http_figures(ours)
        guest = installation.serve()
        as_guest = medians_ms([read_action(guest), read_action(ours)], 10, 50)
        yield Figure("read in a second process, ms", as_guest[0], as_guest[1], "the first")


def _file_figures(ours: McpServer, ungoverned: UngovernedServer, theirs: McpServer) -> Iterator[Figure]:
    """Measures file reads and writes, one at a time and many at once."""

    def ungoverned_write(prefix: str) -> Action:
        return lambda number: ungoverned.call(theirs, "write_file", f"{prefix}{number}", content=KILOBYTE)

    reads = medians_ms([read_action(ours), lambda _: ungoverned.call(theirs, "read_text_file", "in")], 6, 50)
    yield Figure("read, ms", reads[0], reads[1], "ungoverned", 1.5)
    writes = medians_ms([write_action(ours, "one"), ungoverned_write("one")], 6, 50)
    yield Figure("write, ms", writes[0], writes[1], "ungoverned", 3)
    with ThreadPoolExecutor(WRITERS) as pool:

        def in_parallel(action: Action) -> Action:
            return lambda batch: list(pool.map(action, range(batch * WRITES, (batch + 1) * WRITES)))

        batches = medians_ms([in_parallel(write_action(ours, "many")), in_parallel(ungoverned_write("many"))], 3)
    yield Figure(f"write, {WRITERS} at once, ms each", batches[0] / WRITES, batches[1] / WRITES, "ungoverned", 1)


def _read_file_figure(melra: Path, ungoverned: UngovernedServer, theirs: McpServer) -> Figure:
    """Measures the harness tool `read_file`, which plans and executes in one call."""
    with Installation(melra, UNLIMITED_POLICY) as installation:
        (installation.workspace / "in").write_text(KILOBYTE)
        installation.env["MELRA_HARNESS_TOOLS"] = "1"
        ours = installation.serve()
        actions: list[Action] = [
            lambda _: ours.call("read_file", {"path": "in"}),
            lambda _: ungoverned.call(theirs, "read_text_file", "in"),
        ]
        ours_ms, theirs_ms = medians_ms(actions, 6, 50)
    return Figure("`read_file`, ms", ours_ms, theirs_ms, "ungoverned", 1)


def _command_figures(server: McpServer, workspace: Path) -> Iterator[Figure]:
    operation = {"kind": "terminal", "action": "run", "command": "echo", "args": ["hello"]}
    evidence = [{"type": "exit_code", "value": 0}]
    governed, bare = medians_ms(
        [
            lambda _: run_verified(server, operation, requiredEvidence=evidence),
            lambda _: subprocess.run(["echo", "hello"], cwd=workspace, capture_output=True, check=True),
        ],
        10,
        20,
    )
    yield Figure("approved command, ms", governed, bare, "bare")


class _NoContentHandler(BaseHTTPRequestHandler):
    """Reads any POST and answers 204."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")


def _http_figures(server: McpServer) -> Iterator[Figure]:
    with HTTPServer(("127.0.0.1", 0), _NoContentHandler) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{service.server_port}/"
        operation = {"kind": "http", "action": "request", "method": "POST", "url": url, "content": KILOBYTE}

        def post(_: int) -> None:
            connection = http.client.HTTPConnection("127.0.0.1", service.server_port)
            connection.request("POST", "/", KILOBYTE)
            connection.getresponse().read()
            connection.close()

        governed, bare = medians_ms([lambda _: run_verified(server, operation), post], 10, 20)
        service.shutdown()
    yield Figure("approved HTTP POST, ms", governed, bare, "bare")
