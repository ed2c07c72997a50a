"""Places orders with a key that the agent never sees, and checks each with a separate read.

The shop answers 201 to every order but loses those for teapots, which only that read can tell.
"""

import asyncio
import json
import os
import secrets
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from melra import MelraClient

KEY = secrets.token_hex()
orders: dict[str, dict[str, str]] = {}


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return self.reply(401, {})
        number = secrets.token_hex(4)
        if order["item"] != "teapot":
            orders[f"/orders/{number}"] = order
        self.reply(201, {"id": number})

    def do_GET(self) -> None:
        self.reply(200 if self.path in orders else 404, orders.get(self.path, {}))

    def reply(self, status: int, body: dict[str, str]) -> None:
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def policy(shop: str) -> dict[str, Any]:
    key = {
        "source": {"env": "SHOP_KEY"},
        "inject": {"header": "Authorization", "scheme": "Bearer"},
        "hosts": ["127.0.0.1"],
        "capability": f"http.*:{shop}/orders*",
    }
    return {"allowedDomains": ["127.0.0.1"], "allowLocalhost": True, "credentials": {"shop": key}}


def order(shop: str, item: str) -> dict[str, Any]:
    content = json.dumps({"item": item})
    # MELRA fills {{json.id}} from the reply to the POST.
    stored = {"type": "http_resource_matches", "url": shop + "/orders/{{json.id}}", "path": "json.item", "value": item}
    return {
        "goal": f"Order a {item}",
        "operation": {
            "kind": "http",
            "action": "request",
            "method": "POST",
            "url": f"{shop}/orders",
            "content": content,
        },
        "requiredEvidence": [stored],
        "idempotencyKey": f"order-{item}",
    }


async def main(scratch: Path, shop: str) -> None:
    (scratch / "workspace").mkdir()
    (scratch / "policy.json").write_text(json.dumps(policy(shop)))
    async with MelraClient(
        command=os.environ.get("MELRA_BIN", "melra"),
        workspace=scratch / "workspace",
        data_directory=scratch / "home",
        environment={"MELRA_POLICY": str(scratch / "policy.json"), "SHOP_KEY": KEY},
    ) as client:
        for item in ("kettle", "teapot"):
            task = await client.plan(order(shop, item))
            # A real program asks the person before it passes the approval on.
            report = await client.execute(task["id"], task["approval"])
            (proof,) = report["receipt"]["evidence"]
            print(f"{item}: HTTP {report['output']['status']}, {report['task']['status']}")
            print(f"  {proof['strength']} evidence: {proof['summary']}")
        again = await client.plan(order(shop, "kettle"))
        print(f"kettle again: the same task, already {again['status']}")
    print("The shop has:", [order["item"] for order in orders.values()])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, HTTPServer(("127.0.0.1", 0), Shop) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        asyncio.run(main(Path(scratch), f"http://127.0.0.1:{server.server_port}"))
        server.shutdown()
