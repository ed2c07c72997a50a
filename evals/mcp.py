"""An MCP client that talks to a server process over stdio. Calls may overlap, and may come from any thread."""

import contextlib
import itertools
import json
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any, Self

Json = Any
# The default limit on any wait. It only turns a hang into a failure.
TIMEOUT_S = 120.0


class RefusedError(Exception):
    """The server refused a call. The exception's text is the server's error message."""


class ServerExitedError(Exception):
    """The server exited before it answered."""


class McpServer:
    """A running MCP server process, and the client's connection to it. The server's stderr is appended to `log`."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, log: Path) -> None:
        # The server gets a process group of its own, as a shell's job does, so that SIGTSTP can suspend it.
        with log.open("ab") as stderr:
            self.process = subprocess.Popen(
                argv, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, process_group=0
            )
        assert self.process.stdin
        self._stdin = self.process.stdin
        self._request_ids = itertools.count(1)
        self._pending: dict[int, Future[Json]] = {}
        self._write_lock = threading.Lock()
        self._has_exited = False
        threading.Thread(target=self._read_responses, args=(self.process.stdout,), daemon=True).start()

    def initialize(self) -> Self:
        """Performs the MCP handshake, and returns this server."""
        client = {"name": "melra-evals", "version": "1"}
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        self.request("initialize", params).result(TIMEOUT_S)
        self._write({"method": "notifications/initialized"})
        return self

    def request(self, method: str, params: Json) -> Future[Json]:
        """Sends a JSON-RPC request, and returns the future of its result."""
        request_id = next(self._request_ids)
        future: Future[Json] = Future()
        self._pending[request_id] = future
        self._write({"id": request_id, "method": method, "params": params})
        if self._has_exited:
            self._fail_pending(request_id)
        return future

    def start_call(self, tool: str, arguments: Json) -> Future[Json]:
        """Sends a tool call without waiting for its result."""
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def call(self, tool: str, arguments: Json, timeout_s: float = TIMEOUT_S) -> Json:
        """Calls a MELRA tool, waits, and returns the JSON of its reply."""
        return await_reply(self.start_call(tool, arguments), timeout_s)

    def plan_and_execute(self, request: Json) -> Json:
        """Plans a task and executes it, with the approval if the plan asks for one."""
        return self.call("melra_execute", execute_arguments(self.call("melra_plan", request)))

    def close(self) -> int:
        """Closes the server's stdin, waits for the server to exit, and returns its exit code."""
        with contextlib.suppress(BrokenPipeError):
            self._stdin.close()
        return self.process.wait(TIMEOUT_S)

    def kill(self) -> None:
        self.process.kill()
        self.close()

    def _write(self, message: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        # The reader thread fails the calls to a dead server. ValueError means that the pipe is closed.
        with self._write_lock, contextlib.suppress(BrokenPipeError, ValueError):
            self._stdin.write(line)
            self._stdin.flush()

    def _read_responses(self, stdout: IO[bytes]) -> None:
        """Resolves each pending request as its response arrives, and fails the rest when stdout ends."""
        with stdout:
            # A kill may cut the last line short.
            for message in (json.loads(line) for line in stdout if line.endswith(b"\n")):
                future = self._pending.pop(message.get("id"), None)
                if future and "error" in message:
                    future.set_exception(RefusedError(json.dumps(message["error"])))
                elif future:
                    future.set_result(message["result"])
        self._has_exited = True
        for request_id in list(self._pending):
            self._fail_pending(request_id)

    def _fail_pending(self, request_id: int) -> None:
        if future := self._pending.pop(request_id, None):
            future.set_exception(ServerExitedError())


def await_reply(future: Future[Json], timeout_s: float = TIMEOUT_S) -> Json:
    """Waits for a MELRA tool's result and returns its JSON. Raises `RefusedError` if the result is an error."""
    result = future.result(timeout_s)
    if result.get("isError"):
        raise RefusedError(result["content"][0]["text"])
    return json.loads(result["content"][0]["text"])


def approval_for(challenge: Json) -> Json:
    """Returns the approval that answers an approval challenge."""
    return {"approvalId": challenge["approvalId"], "phrase": challenge["phrase"]}


def execute_arguments(task: Json) -> Json:
    """Returns the arguments of `melra_execute` for a planned task, with the approval if the task asks for one."""
    arguments = {"taskId": task["id"]}
    if "approval" in task:
        arguments["approval"] = approval_for(task["approval"])
    return arguments
