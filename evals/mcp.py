"""An MCP client on stdio. Calls may overlap, from any thread."""

import contextlib
import itertools
import json
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any

Json = Any
PATIENCE_S = 120.0


class RefusedError(Exception):
    """The server refused a call. The text is its error."""


class GoneError(Exception):
    """The server exited before it answered."""


class Server:
    """A server process. Its stderr goes to `log`."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, log: Path) -> None:
        with log.open("ab") as stderr:
            self.process = subprocess.Popen(
                argv, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
            )
        assert self.process.stdin
        self._stdin = self.process.stdin
        self._numbers = itertools.count(1)
        self._open: dict[int, Future[Json]] = {}
        self._writing = threading.Lock()
        self._ended = False
        threading.Thread(target=self._listen, args=(self.process.stdout,), daemon=True).start()

    def greet(self) -> "Server":
        client = {"name": "melra-evals", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        self.request("initialize", hello).result(PATIENCE_S)
        self._write({"method": "notifications/initialized"})
        return self

    def request(self, method: str, params: Json) -> Future[Json]:
        number = next(self._numbers)
        answer = self._open[number] = Future()
        self._write({"id": number, "method": method, "params": params})
        if self._ended:
            self._abandon(number)
        return answer

    def begin(self, tool: str, arguments: Json) -> Future[Json]:
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def call(self, tool: str, arguments: Json, patience_s: float = PATIENCE_S) -> Json:
        return reply_of(self.begin(tool, arguments), patience_s)

    def run(self, request: Json) -> Json:
        """Plans a request, approves it if it asks, and executes it."""
        return self.call("melra_execute", execution_of(self.call("melra_plan", request)))

    def close(self) -> int:
        with contextlib.suppress(BrokenPipeError):
            self._stdin.close()
        return self.process.wait(PATIENCE_S)

    def kill(self) -> None:
        self.process.kill()
        self.close()

    def _write(self, message: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        # A dead server's calls are failed by the listener. ValueError is a closed pipe.
        with self._writing, contextlib.suppress(BrokenPipeError, ValueError):
            self._stdin.write(line)
            self._stdin.flush()

    def _listen(self, stdout: IO[bytes]) -> None:
        with stdout:
            # A kill may cut the last line short.
            for message in (json.loads(line) for line in stdout if line.endswith(b"\n")):
                answer = self._open.pop(message.get("id"), None)
                if answer and "error" in message:
                    answer.set_exception(RefusedError(json.dumps(message["error"])))
                elif answer:
                    answer.set_result(message["result"])
        self._ended = True
        for number in list(self._open):
            self._abandon(number)

    def _abandon(self, number: int) -> None:
        if answer := self._open.pop(number, None):
            answer.set_exception(GoneError())


def reply_of(answer: Future[Json], patience_s: float = PATIENCE_S) -> Json:
    """The JSON that a MELRA tool replied with."""
    result = answer.result(patience_s)
    if result.get("isError"):
        raise RefusedError(result["content"][0]["text"])
    return json.loads(result["content"][0]["text"])


def echo_of(challenge: Json) -> Json:
    return {"approvalId": challenge["approvalId"], "phrase": challenge["phrase"]}


def execution_of(task: Json) -> Json:
    """The arguments of `melra_execute`, with the approval if the task asks for one."""
    return {"taskId": task["id"], **({"approval": echo_of(task["approval"])} if "approval" in task else {})}
