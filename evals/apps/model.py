"""A model API on loopback that follows a script. The script knows only what the app sends to the model."""

import json
import threading
from urllib.parse import urlsplit

from evals.apps.protocols import ModelApi, ToolCall
from evals.apps.script import Script, ScriptError
from evals.loopback import LoopbackServer, QuietHandler
from evals.mcp import Json


class ScriptedModel(LoopbackServer):
    """Answers each of an app's requests with the script's next tool call, during a `with` block."""

    def __init__(self, api: ModelApi, script: Script) -> None:
        super().__init__(_Handler)
        self.api = api
        self.is_finished = False
        self.error: Exception | None = None
        self._script = script
        self._step = next(script)
        self._calls: list[ToolCall] = []
        self._lock = threading.Lock()

    def answer(self, request: Json) -> str:
        """Returns the event stream that answers one request from the app."""
        with self._lock:
            call = None
            try:
                call = self._next_call(request)
            except StopIteration:
                self.is_finished = True
            # A script that raised anything has stopped, and the app's next request must not take that for its end.
            except Exception as error:
                self.error = error
            return "".join(self.api.answer(self._last_call_id() if call else "end", call))

    def raise_error(self) -> None:
        """Raises a `ScriptError` for whatever stopped the script, if anything did."""
        if isinstance(self.error, ScriptError):
            raise self.error
        if self.error:
            raise ScriptError(f"{type(self.error).__name__}: {self.error}") from self.error

    def _next_call(self, request: Json) -> ToolCall | None:
        """Passes the last result to the script and returns the next call, or `None` to end the model's turn."""
        tools = self.api.tools(request)
        # A request without tools asks for something else, such as the session's title.
        if not tools or self.is_finished or self.error:
            return None
        last = self._calls[-1] if self._calls else None
        if last and not last.is_search:
            result = self.api.results(request).get(self._last_call_id())
            if result is None:
                raise ScriptError(f"the model was sent no result of {self._step.tool}")
            self._step = self._script.send(result)
        call = self.api.call_for(self._step, tools)
        if call.name not in tools or (call.is_search and call == last):
            raise ScriptError(f"the model was not offered {self._step.tool}, only {', '.join(tools)}")
        self._calls.append(call)
        return call

    def _last_call_id(self) -> str:
        return f"call_{len(self._calls)}"


class _Handler(QuietHandler):
    """Passes requests for the model API's path to the scripted model."""

    server: ScriptedModel

    def do_POST(self) -> None:  # noqa: N802
        body = self.rfile.read(int(self.headers["content-length"]))
        if urlsplit(self.path).path != self.server.api.path:
            self.send_error(404)
            return
        events = self.server.answer(json.loads(body))
        self.send_body("text/event-stream", events.encode())
