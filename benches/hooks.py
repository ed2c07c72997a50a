"""Measures what an agent app waits for both hooks of one call, from spawn to exit, against git. No server runs."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.history import filled_home
from benches.measure import Figure, elapsed_ms
from benches.repository import create_repository, git, source_path
from evals.installation import Installation
from evals.mcp import Json

FILES = 10_000
HISTORY_SIZES = (0, 100_000)
ROUNDS = 31
HOOKS_AT_ONCE = 16
CALLS_FOR_EACH = 8
READ_TIMES_GIT_STATUS = 0.6
CHANGE_TIMES_GIT_STATUS = 3


class _App:
    """Plays Claude Code's side of the hooks. Where a call would change a file, the benchmark does that itself."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._numbers = itertools.count()

    def read(self) -> float:
        return self._time_hooks("Bash", {"command": "ls -la"}, None)

    def command(self) -> float:
        return self._time_hooks("Bash", {"command": "python3 tidy.py"}, source_path(1))

    def edit(self) -> float:
        file = source_path(2)
        return self._time_hooks("Edit", {"file_path": file, "old_string": "a", "new_string": "b"}, file)

    def _time_hooks(self, tool: str, arguments: Json, changed_file: str | None) -> float:
        call_id = f"call{next(self._numbers)}"
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": call_id}
        before_ms = elapsed_ms(lambda: self._send("PreToolUse", call))
        if changed_file:
            (self._installation.workspace / changed_file).write_text(call_id)
        response = {"tool_response": {"stdout": "", "stderr": ""}}
        return before_ms + elapsed_ms(lambda: self._send("PostToolUse", call | response))

    def _send(self, name: str, fields: Json) -> None:
        """Raises unless the hook passes in silence, because one that fails would be quick for the wrong reason."""
        installation = self._installation
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(installation.workspace), **fields}
        # With a timeout, Python would poll for the hook's exit, and add its pauses to the time.
        finished = subprocess.run(
            [installation.melra, "hook", "claude-code"],
            input=json.dumps(event).encode(),
            env=installation.env,
            capture_output=True,
            check=True,
        )
        if finished.stdout or finished.stderr:
            raise RuntimeError(f"a hook said {finished.stdout!r} {finished.stderr!r}")


def figures(melra: Path) -> Iterator[Figure]:
    for tasks in HISTORY_SIZES:
        with Installation(melra, {"mutations": "auto"}) as installation:
            if tasks:
                shutil.copytree(filled_home(melra, tasks).installation.home, installation.home)
            yield from _measure(installation, f"{tasks:,} tasks")


def _measure(installation: Installation, home: str) -> Iterator[Figure]:
    git_add_ms = create_repository(installation, FILES)
    os.sync()
    app = _App(installation)
    yield Figure(f"{home}: hooks of the first command, ms", app.command(), git_add_ms, "git add", 1)

    def git_status() -> float:
        return elapsed_ms(lambda: git(installation, "status", "--short"))

    # The actions take turns, so that noise falls on all of them alike.
    rounds = [[action() for action in (git_status, app.read, app.command, app.edit)] for _ in range(ROUNDS)]
    status_ms, read_ms, command_ms, edit_ms = (statistics.median(times) for times in zip(*rounds, strict=True))
    yield Figure(f"{home}: hooks of a read, ms", read_ms, status_ms, "git status", READ_TIMES_GIT_STATUS)
    yield Figure(f"{home}: hooks of a command, ms", command_ms, status_ms, "git status", CHANGE_TIMES_GIT_STATUS)
    yield Figure(f"{home}: hooks of an edit, ms", edit_ms, status_ms, "git status")

    actions = [app.read, app.command, app.edit, app.command] * (HOOKS_AT_ONCE * CALLS_FOR_EACH // 4)
    with ThreadPoolExecutor(HOOKS_AT_ONCE) as pool:
        calls = [pool.submit(action) for action in actions]
    errors = sum(call.exception() is not None for call in calls)
    yield Figure(f"{home}: errors in {len(calls)} calls, {HOOKS_AT_ONCE} at once", errors, at_most=0)
    slowest_ms = max((call.result() for call in calls if call.exception() is None), default=0)
    yield Figure(f"{home}: the slowest of those, ms", slowest_ms)
