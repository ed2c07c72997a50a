"""The project, and the job that the agent does in it: read a long file, mend one line, and run the slow tests."""

import json
import re
import secrets
from collections.abc import Generator
from pathlib import Path

from evals.apps.script import Script, ScriptedCall, ScriptError
from evals.mcp import Json

SOURCE = "prices.py"
LINES = 3_000
BROKEN_LINE = 2_917
# The test runner is in a folder that only the shell's PATH names, so an app finds it only through the PATH that `melra
# setup` saves.
TEST_RUNNER = "pytest"
TEST_RUNNER_SOURCE = """\
#!{python} -B
import runpy, time
print("collecting", flush=True)
time.sleep({seconds})
prices = [value for name, value in runpy.run_path("{source}").items() if name.startswith("PRICE_")]
failed = sum(price < 0 for price in prices)
print(f"{{len(prices) - failed}} passed, {{failed}} failed, run {run_id}")
raise SystemExit(failed)
"""


class Job:
    """Creates the project, scripts the model's work in it, and measures what the model is sent."""

    def __init__(self, workspace: Path, test_seconds: int) -> None:
        self._workspace = workspace
        self._test_seconds = test_seconds
        self._run_id = secrets.token_hex(4)
        self._lines = [_source_line(number, -1 if number == BROKEN_LINE else number) for number in range(1, LINES + 1)]
        self._source = "\n".join(self._lines) + "\n"
        # The script updates these measurements as it runs.
        self.reads = 0
        self.lines_seen = 0
        self.longest_reply = 0

    def create_project(self, tools_folder: Path, python: Path) -> None:
        (self._workspace / "pyproject.toml").write_text('[project]\nname = "shop"\nversion = "1"\n')
        (self._workspace / SOURCE).write_text(self._source)
        tools_folder.mkdir(parents=True)
        runner = tools_folder / TEST_RUNNER
        fields = {"python": python, "seconds": self._test_seconds, "source": SOURCE, "run_id": self._run_id}
        runner.write_text(TEST_RUNNER_SOURCE.format(**fields))
        runner.chmod(0o755)

    def script(self) -> Script:
        """Yields the model's tool calls, and raises `ScriptError` if a result is not what the job needs."""
        seen = yield from self._read_source()
        [broken] = [line for line in seen if "= -1 " in line]
        fixed = broken.replace("= -1 ", f"= {BROKEN_LINE} ")
        yield from self._call("edit_file", {"path": SOURCE, "edits": [{"old": broken, "new": fixed}]})
        if (self._workspace / SOURCE).read_text() != self._source.replace(broken, fixed):
            raise ScriptError(f"{SOURCE} is not the old file with one line mended")

        reply, text = yield from self._call("run_command", {"command": TEST_RUNNER, "timeoutMs": 600_000})
        self._expect_test_output(text)
        _, text = yield from self._call("melra_task_status", {"taskId": reply["taskId"], "output": True})
        self._expect_test_output(text)

    def _read_source(self) -> Generator[ScriptedCall, str, list[str]]:
        """Reads the source file piece by piece, and returns its lines."""
        seen: list[str] = []
        offset = 1
        while offset:
            if offset != len(seen) + 1:
                raise ScriptError(f"the model was sent {len(seen)} lines, but told to go on from line {offset}")
            reply, text = yield from self._call("read_file", {"path": SOURCE, "offset": offset})
            # A short piece stays in the JSON, and a long one follows it.
            piece = re.findall(r"^PRICE_.*", reply["result"].get("content") or text, re.MULTILINE)
            if not piece:
                raise ScriptError(f"the model was sent no line of the file, but: {text[:600]}")
            seen += piece
            self.reads += 1
            self.lines_seen = len(seen)
            offset = reply["result"].get("nextOffset")
        if seen != self._lines:
            raise ScriptError(f"the {len(seen)} lines that the model was sent are not the file's")
        return seen

    def _call(self, tool: str, arguments: Json) -> Generator[ScriptedCall, str, tuple[Json, str]]:
        """Calls a tool, approving if asked.

        Returns the successful reply's JSON and all the text that the model was sent.
        """
        text = yield ScriptedCall(tool, arguments)
        reply = _first_object(text)
        if reply.get("status") == "approval_required" and "phrase" in reply:
            text = yield ScriptedCall("approve", {"taskId": reply["taskId"], "phrase": reply["phrase"]})
            reply = _first_object(text)
        self.longest_reply = max(self.longest_reply, len(text))
        if reply.get("status") != "verified_success":
            raise ScriptError(f"{tool} did not succeed: {text[:600]}")
        return reply, text

    def _expect_test_output(self, text: str) -> None:
        if f"{LINES} passed, 0 failed, run {self._run_id}" not in text:
            raise ScriptError(f"the model was not sent the tests' output, but: {text[:600]}")


def _source_line(number: int, price: int) -> str:
    return f'PRICE_{number:04} = {price}  # "item {number}", in cents'


def _first_object(text: str) -> Json:
    """Parses the first JSON object in `text`. An app may put lines of its own before MELRA's reply."""
    try:
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except ValueError:
        raise ScriptError(f"the model was sent no whole JSON reply, but: {text[:600]}") from None
