"""Navigate, inspect, fill and click, beside Playwright's MCP server on the same page and the same Chromium.

MELRA answers each action with the page, once that has been still for the settle window. Playwright answers with a link
to a snapshot file, or with no page at all, so its bytes are given twice: as replied, and with the snapshot that a model
must then read to know as much.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benches.baselines import playwright_server
from benches.measure import UNLIMITED_POLICY, Figure, task_request
from evals.installation import Installation
from evals.loopback import LoopbackServer, QuietHandler
from evals.mcp import TIMEOUT_S, Json, McpServer

ROUNDS = 15
DEFAULT_QUIET_MS = 180
MIN_QUIET_MS = 25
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

# A call is an action's name, and the tool and arguments that perform the action.
Call = tuple[str, str, Json]


class _PageHandler(QuietHandler):
    """Serves the same page at every path."""

    def do_GET(self) -> None:  # noqa: N802
        self.send_body("text/html; charset=utf-8", PAGE)


class _BrowserDriver:
    """One way to drive the browser, with the times and the latest reply of each action."""

    def __init__(self, server: McpServer) -> None:
        self.server = server
        self.times_ms: dict[str, list[float]] = defaultdict(list)
        self.replies: dict[str, str] = {}

    def calls(self, url: str) -> list[Call]:
        """Returns the calls of one round."""
        raise NotImplementedError

    def call_tool(self, tool: str, arguments: Json) -> str:
        """Calls a tool, and returns the text of its reply."""
        result = self.server.start_call(tool, arguments).result(TIMEOUT_S)
        if result.get("isError"):
            raise RuntimeError(f"{tool} failed: {result}")
        return "".join(item["text"] for item in result["content"])

    def run_round(self, url: str) -> None:
        """Times each call of one round, and checks that the round had its effect on the page."""
        for action, tool, arguments in self.calls(url):
            started_at = time.perf_counter()
            self.replies[action] = self.call_tool(tool, arguments)
            self.times_ms[action].append((time.perf_counter() - started_at) * 1000)
        if f"Saved for {NAME}" not in self.replies["inspect"]:
            raise RuntimeError(f"the round had no effect: {self.replies}")

    def median_ms(self, action: str) -> float:
        # The first round starts the browser.
        return statistics.median(self.times_ms[action][1:])

    def reply_bytes(self, action: str) -> int:
        return len(self.replies[action].encode())


class _Playwright(_BrowserDriver):
    """Drives the browser through Playwright's MCP server."""

    def calls(self, url: str) -> list[Call]:
        return [
            ("navigate", "browser_navigate", {"url": url}),
            ("fill", "browser_type", {"target": "#who", "text": NAME}),
            ("click", "browser_click", {"target": "#save"}),
            ("inspect", "browser_snapshot", {}),
        ]


class _Harness(_BrowserDriver):
    """Drives the browser through MELRA's harness tools, with the default settle window."""

    def calls(self, url: str) -> list[Call]:
        return [
            ("navigate", "browse", {"url": url}),
            ("fill", "browser_type", {"target": {"selector": "#who"}, "value": NAME}),
            ("click", "browser_click", {"target": {"selector": "#save"}}),
            ("inspect", "browser_read", {}),
        ]


class _HarnessWithShortSettle(_Harness):
    """Uses the shortest settle window. A harness tool cannot set that, so this driver plans and executes."""

    def call_tool(self, tool: str, arguments: Json) -> str:
        action = {"browse": "navigate", "browser_read": "inspect"}.get(tool, tool.removeprefix("browser_"))
        operation = {"kind": "browser", "action": action, "settleQuietMs": MIN_QUIET_MS, **arguments}
        task = self.server.call("melra_plan", task_request(operation, brief=True))
        return super().call_tool("melra_execute", {"taskId": task["id"], "brief": True})


def figures(melra: Path) -> Iterator[Figure]:
    policy = {
        **UNLIMITED_POLICY,
        "allowedDomains": ["127.0.0.1"],
        "autoApprove": [{"id": "all", "capability": "browser.*"}],
    }
    with Installation(melra, policy) as installation, LoopbackServer(_PageHandler) as pages:
        installation.env["MELRA_HARNESS_TOOLS"] = "1"
        server = installation.serve()
        ours = _Harness(server)
        short_settle = _HarnessWithShortSettle(server)
        theirs = _Playwright(playwright_server(installation.root / "plain"))
        try:
            for number in range(ROUNDS + 1):
                for driver in (ours, theirs, short_settle):
                    driver.run_round(f"{pages.url}/{number}/{type(driver).__name__[1]}")
        finally:
            theirs.server.close()
            server.close()

    yield Figure(
        "browser: first navigate, ms", ours.times_ms["navigate"][0], theirs.times_ms["navigate"][0], "playwright"
    )
    for action in ("navigate", "fill", "click"):
        for driver, quiet_ms in ((ours, DEFAULT_QUIET_MS), (short_settle, MIN_QUIET_MS)):
            name = f"browser: {action}, settling {quiet_ms} ms, ms"
            yield Figure(name, driver.median_ms(action), theirs.median_ms(action), "playwright", 1)
    yield Figure("browser: inspect, ms", ours.median_ms("inspect"), theirs.median_ms("inspect"), "playwright", 1)
    yield Figure(
        "browser: inspect, reply bytes", ours.reply_bytes("inspect"), theirs.reply_bytes("inspect"), "playwright", 1
    )
    for action in ("navigate", "fill", "click"):
        name = f"browser: {action}, reply bytes"
        with_snapshot = theirs.reply_bytes(action) + theirs.reply_bytes("inspect")
        yield Figure(name, ours.reply_bytes(action), theirs.reply_bytes(action), "playwright", 1)
        yield Figure(name, ours.reply_bytes(action), with_snapshot, "playwright and a snapshot", 1)
