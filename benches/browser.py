"""Navigate, inspect, fill and click, beside Playwright's MCP server on the same page and the same Chromium.

MELRA answers each action with the page, once that has been still for the settle window. Playwright answers with a link
to a snapshot file, or with no page at all, so its bytes are given twice: as replied, and with the snapshot that a model
must then read to know as much.
"""

import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benches.baselines import playwright_server
from benches.measure import UNLIMITED, Figure, request
from evals.mcp import PATIENCE_S, Json, Server
from evals.site import Site

ROUNDS = 15
DEFAULT_QUIET_MS, LEAST_QUIET_MS = 180, 25
NAME = "Ada Lovelace"
ROWS = "".join(
    f"<tr><td><a href='/orders/{n}'>Order {n}</a><td>Teapot, blue<td>{n * 3}.50<td>Shipped on day {n}"
    for n in range(20)
)
PAGE = f"""<!doctype html><title>Orders</title><link rel=icon href=data:,>
<nav><a href=/>Home</a> <a href=/orders>Orders</a> <a href=/help>Help</a></nav>
<h1>Orders</h1><p>These are the orders of the last month. Give a name to have them sent to someone else.</p>
<label>Name <input id=who></label> <label><input type=checkbox> Urgent</label>
<button id=save onclick="saved.textContent = 'Saved for ' + who.value">Save</button><p id=saved></p>
<table>{ROWS}</table>""".encode()

# An action's name, and the tool call that performs it.
Call = tuple[str, str, Json]


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(PAGE)

    def log_message(self, *_: object) -> None:
        pass


class _Contestant:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.ms: dict[str, list[float]] = defaultdict(list)
        self.replies: dict[str, str] = {}

    def calls(self, url: str) -> list[Call]:
        raise NotImplementedError

    def text(self, tool: str, arguments: Json) -> str:
        result = self.server.begin(tool, arguments).result(PATIENCE_S)
        if result.get("isError"):
            raise RuntimeError(f"{tool} failed: {result}")
        return "".join(item["text"] for item in result["content"])

    def play(self, url: str) -> None:
        for action, tool, arguments in self.calls(url):
            began = time.perf_counter()
            self.replies[action] = self.text(tool, arguments)
            self.ms[action].append((time.perf_counter() - began) * 1000)
        if f"Saved for {NAME}" not in self.replies["inspect"]:
            raise RuntimeError(f"the round had no effect: {self.replies}")

    def median_ms(self, action: str) -> float:
        # The first round starts the browser.
        return statistics.median(self.ms[action][1:])

    def size(self, action: str) -> int:
        return len(self.replies[action].encode())


class _Playwright(_Contestant):
    def calls(self, url: str) -> list[Call]:
        return [
            ("navigate", "browser_navigate", {"url": url}),
            ("fill", "browser_type", {"target": "#who", "text": NAME}),
            ("click", "browser_click", {"target": "#save"}),
            ("inspect", "browser_snapshot", {}),
        ]


class _Harness(_Contestant):
    def calls(self, url: str) -> list[Call]:
        return [
            ("navigate", "browse", {"url": url}),
            ("fill", "browser_type", {"target": {"selector": "#who"}, "value": NAME}),
            ("click", "browser_click", {"target": {"selector": "#save"}}),
            ("inspect", "browser_read", {}),
        ]


class _Hasty(_Harness):
    """Plans and executes, since a harness tool cannot set the settle window."""

    def text(self, tool: str, arguments: Json) -> str:
        action = {"browse": "navigate", "browser_read": "inspect"}.get(tool, tool.removeprefix("browser_"))
        operation = {"kind": "browser", "action": action, "settleQuietMs": LEAST_QUIET_MS, **arguments}
        task = self.server.call("melra_plan", request(operation, brief=True))
        return super().text("melra_execute", {"taskId": task["id"], "brief": True})


def figures(melra: Path) -> Iterator[Figure]:
    policy = {**UNLIMITED, "allowedDomains": ["127.0.0.1"], "autoApprove": [{"id": "all", "capability": "browser.*"}]}
    with Site(melra, policy) as site, ThreadingHTTPServer(("127.0.0.1", 0), _Pages) as pages:
        threading.Thread(target=pages.serve_forever, daemon=True).start()
        site.env["MELRA_HARNESS_TOOLS"] = "1"
        server = site.serve()
        ours, hasty, theirs = _Harness(server), _Hasty(server), _Playwright(playwright_server(site.root / "plain"))
        try:
            for number in range(ROUNDS + 1):
                for contestant in (ours, theirs, hasty):
                    contestant.play(f"http://127.0.0.1:{pages.server_port}/{number}/{type(contestant).__name__[1]}")
        finally:
            theirs.server.close()
            server.close()
            pages.shutdown()

    yield Figure("browser: first navigate, ms", ours.ms["navigate"][0], theirs.ms["navigate"][0], "playwright")
    for action in ("navigate", "fill", "click"):
        for contestant, quiet_ms in ((ours, DEFAULT_QUIET_MS), (hasty, LEAST_QUIET_MS)):
            name = f"browser: {action}, settling {quiet_ms} ms, ms"
            yield Figure(name, contestant.median_ms(action), theirs.median_ms(action), "playwright", 1)
    yield Figure("browser: inspect, ms", ours.median_ms("inspect"), theirs.median_ms("inspect"), "playwright", 1)
    yield Figure("browser: inspect, reply bytes", ours.size("inspect"), theirs.size("inspect"), "playwright", 1)
    for action in ("navigate", "fill", "click"):
        name, seen = f"browser: {action}, reply bytes", theirs.size(action) + theirs.size("inspect")
        yield Figure(name, ours.size(action), theirs.size(action), "playwright", 1)
        yield Figure(name, ours.size(action), seen, "playwright and a snapshot", 1)
