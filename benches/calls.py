"""Single calls, beside a server that governs nothing and beside the bare effect."""

import http.client
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from benches.baselines import Ungoverned
from benches.measure import KILOBYTE, UNLIMITED, Action, Figure, medians_ms, peak_mb, read, verified, write
from evals.mcp import Server
from evals.site import Site

WRITERS, WRITES = 64, 1000


def figures(melra: Path) -> Iterator[Figure]:
    with Site(melra, UNLIMITED) as site:
        plain = Ungoverned(site.root / "plain")
        for folder in (site.workspace, plain.folder):
            (folder / "in").write_text(KILOBYTE)
        started: list[Server] = []
        site.serve().close()

        def start_ours(_: int) -> None:
            started.append(site.serve())

        ours_ms, theirs_ms = medians_ms([start_ours, lambda _: started.append(plain.serve())], 7)
        *earlier, ours, theirs = started
        for server in earlier:
            server.kill()
        yield Figure("start, ms", ours_ms, theirs_ms, "ungoverned", 1 / 15)
        # Alone on the home, as the holder of its store.
        ours.close()
        ours = site.serve()
        for server in (ours, theirs):
            server.request("tools/list", {}).result()
        yield Figure("idle memory, MB", peak_mb(ours), peak_mb(theirs), "ungoverned", 1 / 3)
        try:
            yield from _files(ours, plain, theirs)
        finally:
            theirs.kill()
        yield Figure("peak memory, MB", peak_mb(ours), at_most=64)
        yield from _commands(ours, site.workspace)
        yield from _requests(ours)
        guest = site.serve()
        as_guest = medians_ms([read(guest), read(ours)], 10, 50)
        yield Figure("read in a second process, ms", as_guest[0], as_guest[1], "the first")


def _files(ours: Server, plain: Ungoverned, theirs: Server) -> Iterator[Figure]:
    def plain_write(prefix: str) -> Action:
        return lambda number: plain.call(theirs, "write_file", f"{prefix}{number}", content=KILOBYTE)

    reads = medians_ms([read(ours), lambda _: plain.call(theirs, "read_text_file", "in")], 6, 50)
    yield Figure("read, ms", reads[0], reads[1], "ungoverned", 2)
    writes = medians_ms([write(ours, "one"), plain_write("one")], 6, 50)
    yield Figure("write, ms", writes[0], writes[1], "ungoverned", 3)
    with ThreadPoolExecutor(WRITERS) as pool:

        def together(action: Action) -> Action:
            return lambda batch: list(pool.map(action, range(batch * WRITES, (batch + 1) * WRITES)))

        batches = medians_ms([together(write(ours, "many")), together(plain_write("many"))], 3)
    yield Figure(f"write, {WRITERS} at once, ms each", batches[0] / WRITES, batches[1] / WRITES, "ungoverned", 1)


def _commands(server: Server, workspace: Path) -> Iterator[Figure]:
    operation = {"kind": "terminal", "action": "run", "command": "echo", "args": ["hello"]}
    evidence = [{"type": "exit_code", "value": 0}]
    governed, bare = medians_ms(
        [
            lambda _: verified(server, operation, requiredEvidence=evidence),
            lambda _: subprocess.run(["echo", "hello"], cwd=workspace, capture_output=True, check=True),
        ],
        10,
        20,
    )
    yield Figure("approved command, ms", governed, bare, "bare")


class _Accepts(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")


def _requests(server: Server) -> Iterator[Figure]:
    with HTTPServer(("127.0.0.1", 0), _Accepts) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{service.server_port}/"
        operation = {"kind": "http", "action": "request", "method": "POST", "url": url, "content": KILOBYTE}

        def post(_: int) -> None:
            connection = http.client.HTTPConnection("127.0.0.1", service.server_port)
            connection.request("POST", "/", KILOBYTE)
            connection.getresponse().read()
            connection.close()

        governed, bare = medians_ms([lambda _: verified(server, operation), post], 10, 20)
        service.shutdown()
    yield Figure("approved HTTP POST, ms", governed, bare, "bare")
