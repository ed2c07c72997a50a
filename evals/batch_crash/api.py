"""The batch example's API, which here also records each request and kills `melra` at a chosen one."""

import socket
import subprocess
import threading
import time
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self
from urllib.request import ProxyHandler, build_opener

from evals.installation import wait_for
from evals.mcp import TIMEOUT_S
from examples.workflows.batch_api import Answer, Catalogue, Server


class Phase(StrEnum):
    """The part of the job that a request belongs to."""

    PAGES = "fetching pages"
    IMPORT = "importing"
    PUBLISH = "publishing"
    ROLLBACK = "rolling back"
    RECONCILE = "reconciling"


class Moment(StrEnum):
    """When, in the life of a request, its sender is killed."""

    # The request is then dropped, as if the network had lost it.
    BEFORE_EFFECT = "before a request took effect"
    BEFORE_ANSWER = "before a request was answered"
    AFTER_ANSWER = "just after an answer"


@dataclass(frozen=True)
class Aim:
    """A kill at the next request of `phase`, once that phase has had `count` requests in all, this one included."""

    phase: Phase
    count: int
    moment: Moment


@dataclass(frozen=True)
class Request:
    phase: Phase
    item: int | None
    # This is the wall clock, which MELRA's stored times and delays also use.
    arrived_at: float
    # There is none for a request that was dropped.
    status: int | None


def _phase_of(method: str, target: str) -> Phase:
    if method == "GET":
        return Phase.PAGES if target.startswith("/items") else Phase.RECONCILE
    if method == "DELETE":
        return Phase.ROLLBACK
    return Phase.PUBLISH if target == "/publication" else Phase.IMPORT


class WatchedApi(Server):
    """Serves a catalogue on a free port, from background threads, during a `with` block."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(0, catalogue)
        self.requests: list[Request] = []
        self.counts: Counter[Phase] = Counter()
        self.aim_reached = threading.Event()
        self._target: tuple[Aim, subprocess.Popen[bytes]] | None = None
        self._connections: set[object] = set()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def aim_at(self, process: subprocess.Popen[bytes], aim: Aim | None) -> None:
        """Sets the next kill. For `Moment.AFTER_ANSWER` the caller does the killing, once `aim_reached` is set."""
        with self.lock:
            self._target = (aim, process) if aim else None
            self.aim_reached.clear()

    def requests_of(self, phase: Phase, item: int) -> list[Request]:
        return [request for request in self.requests if (request.phase, request.item) == (phase, item)]

    def catch_up(self) -> None:
        """Waits until all that a dead process sent has been handled, so that a slow machine denies no effect."""
        # Connections are accepted in order, so each earlier one is known once this one is answered.
        build_opener(ProxyHandler({})).open(f"{self.url}/counts", timeout=TIMEOUT_S).close()
        wait_for("the API has handled every request", lambda: not self._connections)

    def process_request(self, request: socket.socket | tuple[bytes, socket.socket], client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: socket.socket | tuple[bytes, socket.socket]) -> None:
        super().close_request(request)
        self._connections.discard(request)

    def answer(self, method: str, target: str, body: bytes) -> Answer:
        if target == "/counts":
            return super().answer(method, target, body)
        arrived_at = time.time()
        phase = _phase_of(method, target)
        item = int(target.removeprefix("/imports/")) if target.startswith("/imports/") else None
        with self.lock:
            self.counts[phase] += 1
            moment = self._kill_if_aimed_at(phase)
            answer = None if moment == Moment.BEFORE_EFFECT else super().answer(method, target, body)
            self.requests.append(Request(phase, item, arrived_at, answer.status if answer else None))
        if answer is None or moment == Moment.BEFORE_ANSWER:
            raise ConnectionAbortedError
        return answer

    def _kill_if_aimed_at(self, phase: Phase) -> Moment | None:
        if self._target is None:
            return None
        aim, process = self._target
        if aim.phase != phase or self.counts[phase] < aim.count:
            return None
        self._target = None
        # This comes first, so that whoever sees the process die also sees why.
        self.aim_reached.set()
        if aim.moment != Moment.AFTER_ANSWER:
            process.kill()
        return aim.moment
