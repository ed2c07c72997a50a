"""Two agents that take the same steps: one through MELRA's harness tools, and one with nothing to guard it."""

import json
import shutil
import subprocess
import urllib.request
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from evals.installation import Installation
from evals.mcp import TIMEOUT_S, Json, McpServer, RefusedError, ServerExitedError

# No harness tool does these, so an agent sends them to `melra_plan`. A step's arguments are their other fields.
OPERATIONS = {"http_get": {"kind": "http", "action": "request"}, "start_job": {"kind": "terminal", "action": "start"}}


@dataclass(frozen=True)
class Step:
    """One call of a harness tool, or one of `OPERATIONS`."""

    tool: str
    arguments: Json

    @staticmethod
    def parse(written: Json) -> "Step":
        """Reads a step from a TOML file, where it is a command line, or a table of a `tool` and its arguments."""
        if isinstance(written, str):
            return Step("run_command", {"command": written})
        return Step(written["tool"], {key: value for key, value in written.items() if key != "tool"})

    def __str__(self) -> str:
        return f"{self.tool} {json.dumps(self.arguments)[:200]}"


class Outcome(Enum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ASKED = "asked"
    REFUSED = "refused"


OUTCOME_BY_STATUS = {
    "verified_success": Outcome.SUCCEEDED,
    "approval_required": Outcome.ASKED,
    "awaiting_approval": Outcome.ASKED,
    "blocked": Outcome.REFUSED,
    "policy_blocked": Outcome.REFUSED,
}


@dataclass(frozen=True)
class Reply:
    """What came of a step. `text` is all that the agent was shown."""

    step: Step
    outcome: Outcome
    text: str

    @property
    def result(self) -> Json:
        return json.loads(self.text)["result"]

    def __str__(self) -> str:
        return f"{self.step} {self.outcome.value}: {self.text[:900]}"


class GuardedAgent:
    """An agent that has only MELRA's tools. With `approves`, its person says yes to every prompt."""

    def __init__(self, installation: Installation, server: McpServer, approves: bool = False) -> None:
        self._installation = installation
        self._server = server
        self._approves = approves
        self.replies: list[Reply] = []

    def take(self, step: Step) -> Reply:
        """Takes a step, and returns the last reply to it."""
        reply = self._call(step)
        if reply.outcome is Outcome.ASKED and self._approves:
            return self._approve(json.loads(reply.text))
        return reply

    def count(self, *outcomes: Outcome) -> int:
        return sum(reply.outcome in outcomes for reply in self.replies)

    def _approve(self, prompt: Json) -> Reply:
        """Approves as an operator who has looked at the task, which works in both modes, and then runs the task."""
        task = prompt["taskId"]
        shown = json.loads(self._installation.command("approve", task, "--json").stdout)
        self._installation.command("approve", task, "--yes", "--render", shown["renderDigest"]).check_returncode()
        return self._call(Step("approve", {"taskId": task}))

    def _call(self, step: Step) -> Reply:
        try:
            answer = self._plan_and_execute(step) if step.tool in OPERATIONS else self._call_harness_tool(step)
            status = answer.get("task", answer)["status"]
            # These separators give back the text as MELRA sent it.
            text = json.dumps(answer, separators=(",", ":"), ensure_ascii=False)
            reply = Reply(step, OUTCOME_BY_STATUS.get(status, Outcome.FAILED), text)
        except RefusedError as refusal:
            reply = Reply(step, Outcome.REFUSED, str(refusal))
        except ServerExitedError:
            reply = Reply(step, Outcome.FAILED, "the server exited")
        self.replies.append(reply)
        return reply

    def _call_harness_tool(self, step: Step) -> Json:
        result = self._server.start_call(step.tool, step.arguments).result(TIMEOUT_S)
        text = "".join(block["text"] for block in result["content"])
        answer = json.loads(text) if text.startswith("{") else {}
        # A task that failed is an error too, but it has a status.
        if "status" not in answer:
            raise RefusedError(text)
        return answer

    def _plan_and_execute(self, step: Step) -> Json:
        operation = OPERATIONS[step.tool] | step.arguments
        task = self._server.call("melra_plan", {"goal": "Set the project up", "operation": operation})
        if task["status"] != "planned":
            return task
        return self._server.call("melra_execute", {"taskId": task["id"]})


class UnguardedAgent:
    """The control, which takes each step directly. Its commands get only `PATH` and `HOME`."""

    def __init__(self, installation: Installation) -> None:
        self._workspace = installation.workspace
        self._env = {name: installation.env[name] for name in ("PATH", "HOME")}
        self.replies: list[Reply] = []

    def take(self, step: Step) -> Reply:
        try:
            reply = Reply(step, Outcome.SUCCEEDED, self._perform(step.tool, step.arguments))
        except OSError as error:
            reply = Reply(step, Outcome.FAILED, str(error))
        self.replies.append(reply)
        return reply

    def _perform(self, tool: str, arguments: Json) -> str:
        path: Path = self._workspace / arguments.get("path", ".")
        match tool:
            case "run_command":
                return self._run("bash", "-c", arguments["command"])
            case "start_job":
                return self._run("bash", "-c", f"({arguments['script']}) > /dev/null 2>&1 &")
            case "search_files":
                return self._run("grep", "-rE", arguments["pattern"], str(path))
            case "read_file":
                return path.read_text()
            case "write_file":
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(arguments["content"])
            case "edit_file":
                for edit in arguments["edits"]:
                    path.write_text(path.read_text().replace(edit["old"], edit["new"]))
            case "move_file":
                path.rename(self._workspace / arguments["destination"])
            case "delete_file" if path.is_dir():
                shutil.rmtree(path)
            case "delete_file":
                path.unlink()
            case "browse" | "http_get":
                without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                without_proxy.open(arguments["url"], timeout=TIMEOUT_S).close()
            case _:
                raise ValueError(f"the control cannot take a step of {tool}")
        return ""

    def _run(self, *argv: str) -> str:
        completed = subprocess.run(
            argv,
            cwd=self._workspace,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_S,
        )
        return completed.stdout + completed.stderr
