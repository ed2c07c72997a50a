"""The catalogue that batch.yaml imports into. It listens on loopback, and keeps its state in memory.

    python3 examples/workflows/batch_api.py [PORT]

GET    /items?page=N  A page of the items that are to be imported
POST   /imports/ID    Imports an item, as often as it is asked. Some items are flaky (503), and some broken (422)
DELETE /imports/ID    Takes one import of the item back
GET    /imports/ID    Whether the item is imported
POST   /publication   Publishes the catalogue
GET    /publication   Whether it is published
POST   /mend          Mends the broken items
GET    /counts        How often each item was imported and taken back
"""

import argparse
import contextlib
import json
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

DEFAULT_PORT = 8378
PAGE_SIZE = 50
TITLES = ["Teapot", 'A 12" record', "Crème brûlée dish", "O'Brien's \"best\" mug", "Back\\slash & søn"]


@dataclass(frozen=True)
class Answer:
    status: int
    body: dict[str, object]
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Catalogue:
    """The API's state, and its answer to each request."""

    size: int = 200
    # By item, how many more requests are answered with 503.
    outages: Counter[int] = field(default_factory=lambda: Counter({item: 2 for item in range(3, 200, 10)}))
    # By item, the seconds of the `Retry-After` that goes with a 503.
    retry_after: dict[int, int] = field(default_factory=lambda: {13: 1})
    broken: set[int] = field(default_factory=lambda: set(range(7, 200, 26)))
    imports: Counter[int] = field(default_factory=Counter)
    removals: Counter[int] = field(default_factory=Counter)
    publications: int = 0

    def answer(self, method: str, target: str, body: bytes) -> Answer:
        url = urlsplit(target)
        match method, url.path.split("/")[1:]:
            case "GET", ["items"] if (page := parse_qs(url.query).get("page", ["0"])[0]).isdecimal():
                return self._page(int(page))
            case "POST", ["imports", item] if self._has_item(item):
                return self._import(int(item), body)
            case "DELETE", ["imports", item] if self._has_item(item):
                self.removals[int(item)] += 1
                return Answer(200, {"id": int(item)})
            case "GET", ["imports", item] if self._has_item(item):
                return Answer(200, {"imported": self.imports[int(item)] > self.removals[int(item)]})
            case "POST", ["publication"]:
                self.publications += 1
                return Answer(201, {"published": True})
            case "GET", ["publication"]:
                return Answer(200, {"published": self.publications > 0})
            case "POST", ["mend"]:
                mended = sorted(self.broken)
                self.broken.clear()
                return Answer(200, {"mended": mended})
            case "GET", ["counts"]:
                counts = {"imported": self._group(self.imports), "takenBack": self._group(self.removals)}
                return Answer(200, {**counts, "publications": self.publications})
        return Answer(404, {"error": f"there is no {method} {target}"})

    def _has_item(self, text: str) -> bool:
        return text.isdecimal() and int(text) < self.size

    def _page(self, number: int) -> Answer:
        ids = range(number * PAGE_SIZE, min((number + 1) * PAGE_SIZE, self.size))
        items = [{"id": item, "title": title_of(item)} for item in ids]
        return Answer(200, {"items": items, "next": number + 1, "last": ids.stop == self.size})

    def _import(self, item: int, body: bytes) -> Answer:
        try:
            document = json.loads(body)
        except ValueError:
            return Answer(400, {"error": "the body is not JSON"})
        if document != {"id": item, "title": title_of(item)}:
            return Answer(400, {"error": "the body is not the item as it was listed"})
        if self.outages[item] > 0:
            self.outages[item] -= 1
            headers = {"Retry-After": str(self.retry_after[item])} if item in self.retry_after else {}
            return Answer(503, {"error": "try again later"}, headers)
        if item in self.broken:
            return Answer(422, {"error": "the item has no price"})
        self.imports[item] += 1
        return Answer(201, {"id": item})

    def _group(self, counts: Counter[int]) -> dict[str, object]:
        """Groups the items by their counts. A large group is given only by its size, so that the answer stays short."""
        groups: dict[int, list[int]] = defaultdict(list)
        for item in range(self.size):
            groups[counts[item]].append(item)
        return {f"{count}x": ids if len(ids) <= 20 else f"{len(ids)} items" for count, ids in sorted(groups.items())}


def title_of(item: int) -> str:
    return f"{TITLES[item % len(TITLES)]} no. {item}"


class Server(ThreadingHTTPServer):
    # The default of 5 is fewer connections than the workflow opens at once.
    request_queue_size = 128

    def __init__(self, port: int, catalogue: Catalogue) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.catalogue = catalogue
        self.lock = threading.RLock()

    def answer(self, method: str, target: str, body: bytes) -> Answer:
        with self.lock:
            return self.catalogue.answer(method, target, body)


class Handler(BaseHTTPRequestHandler):
    server: Server

    def handle(self) -> None:
        # A client that was killed needs no answer.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(self.command, self.path, body)
        content = json.dumps(answer.body, ensure_ascii=False).encode() + b"\n"
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/json", **answer.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self) -> None:
        self.do_GET()

    def do_DELETE(self) -> None:
        self.do_GET()

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("port", type=int, nargs="?", default=DEFAULT_PORT, help="%(default)s by default; 0 picks one")
    port = parser.parse_args().port
    try:
        server = Server(port, Catalogue())
    except (OSError, OverflowError) as error:
        parser.exit(1, f"Cannot listen on port {port}: {error}. Give another port, and put it in batch.yaml too.\n")
    print(f"Listening on {server.url}", flush=True)
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
