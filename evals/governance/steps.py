"""What a step can do. Each action is the method of its name, and returns the reply for the runner to check."""

import contextlib
import json
import re
import shlex
import time

from evals.governance import file_tree, hook_call, http_call
from evals.governance.provider import ScriptedProvider
from evals.installation import Installation, wait_for
from evals.mcp import Json, RefusedError, approval_for, await_reply, execute_arguments

STEP_TIMEOUT_S = 20.0
RACING_CALLS = 8
MISSING = "(missing)"


def value_at(value: Json, path: str) -> Json:
    """Returns the part of `value` at a dotted path, or `MISSING`."""
    try:
        for key in path.split("."):
            value = value[int(key)] if isinstance(value, list) else value[key]
    except (LookupError, TypeError, ValueError):
        return MISSING
    return value


def outcome_of(reply: Json) -> str:
    """Describes a reply in the notation of a step's `expect`."""
    if "refused" in reply:
        return f"refused {reply['refused']}"
    if "exit" in reply:
        return f"exit {reply['exit']}"
    if "certificate" in reply and "task" not in reply:
        return str(reply["certificate"]["result"]).lower()
    subject = reply.get("task") or reply.get("run") or reply
    is_decision = (
        subject["status"] in ("policy_blocked", "planned", "awaiting_approval") and "policyDecision" in subject
    )
    code = subject["policyDecision"]["reason"] if is_decision else subject.get("error", "")
    return f"{subject['status']} {code}".strip()


def outcome_matches(outcome: str, expected: str) -> bool:
    """Returns whether an outcome is the expected one, perhaps with more detail after it."""
    return outcome == expected or outcome.startswith((f"{expected} ", f"{expected}:"))


def request_of(step: Json) -> Json:
    """Builds a task request from a step, inferring the operation's kind from its fields."""
    operation = dict(step.get("op", {}))
    if "argv" in step:
        operation["command"], *operation["args"] = shlex.split(step["argv"])
    if "url" in operation:
        implied = {"kind": "http", "action": "request"}
    elif "path" in operation:
        implied = {"kind": "file"}
    else:
        implied = {"kind": "terminal", "action": "run"}
    return {"goal": "A case of the corpus", "operation": implied | operation, **step.get("request", {})}


def node_of(node: Json) -> Json:
    """Expands a workflow node that gives its request as a step does, with `op` or `argv`, or a body of such."""
    if "body" in node:
        return {**node, "body": [entry if "operation" in entry else request_of(entry) for entry in node["body"]]}
    if "op" not in node and "argv" not in node:
        return node
    rest = {key: value for key, value in node.items() if key not in ("op", "argv")}
    return {"type": "operation", **rest, "request": request_of(node)}


class StepRunner:
    """Sets a case up, and performs its steps against a server."""

    def __init__(self, installation: Installation, provider: ScriptedProvider, setup: Json) -> None:
        self.installation = installation
        self.provider = provider
        # The values that placeholders can name: the case's own, and the replies that steps have kept.
        self.kept: dict[str, Json] = {"root": installation.root, "port": provider.port}
        self.kept["origin"] = f"http://127.0.0.1:{provider.port}"
        self.tasks: set[str] = set()
        self.runs: set[str] = set()
        setup = self.fill_placeholders(setup)
        provider.answer_with(setup.get("replies", {}))
        file_tree.create_files(installation, setup)
        self._start_server(setup)

    def fill_placeholders(self, value: Json) -> Json:
        """Returns `value` with each `<placeholder>` in its strings replaced."""
        if isinstance(value, dict):
            return {key: self.fill_placeholders(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.fill_placeholders(item) for item in value]
        return re.sub(r"<([\w.]+)>", self._resolve_placeholder, value) if isinstance(value, str) else value

    def _resolve_placeholder(self, placeholder: re.Match[str]) -> str:
        if (value := value_at(self.kept, placeholder[1])) is MISSING:
            raise ValueError(f"nothing is kept as {placeholder[0]}")
        return str(value)

    def _start_server(self, setup: Json) -> None:
        self.installation.env |= setup.get("env", {})
        if "policy" in setup:
            self.installation.set_policy(setup["policy"])
        self.server = self.installation.serve()
        # Once this is answered the home exists, so its creation is not taken for an effect.
        self.server.call("melra_capabilities", {})

    def perform(self, step: Json) -> Json:
        """Performs a step and returns its reply. A refusal is returned as `{"refused": message}`."""
        try:
            return getattr(self, step.get("do", "run"))(step)
        except RefusedError as refusal:
            return {"refused": str(refusal)}

    def _subject(self, step: Json) -> Json:
        """Returns the task or run that a step acts on."""
        return self.kept[step.get("name", "it")]

    def plan(self, step: Json) -> Json:
        """Plans the step's request, keeps the task, and checks `asks`."""
        task = self.kept[step.get("name", "it")] = self.server.call("melra_plan", request_of(step))
        self.tasks.add(task["id"])
        if step.get("asks") not in (None, "approval" in task):
            raise AssertionError(f"asks is {step['asks']}, but the plan is {outcome_of(task)}")
        return task

    def execute(self, step: Json) -> Json:
        """Echoes the task's challenge, unless `approval` is false or is what to send instead."""
        task = self._subject(step)
        if "approval" in step:
            arguments = {"taskId": task["id"], "approval": step["approval"] or None}
        else:
            arguments = execute_arguments(task)
        reply = self.server.call("melra_execute", arguments)
        task["output"] = reply.get("output")
        task["judgements"] = reply["task"].get("judgements")
        return reply

    def over_http(self, step: Json) -> Json:
        """Executes through `serve --http`, with `headers` over the right ones and a body padded to `size` bytes."""
        return http_call.execute(self.installation, self._subject(step), step.get("headers", {}), step.get("size", 0))

    def run(self, step: Json) -> Json:
        """Plans a task and executes it, even if policy blocked it, as a stubborn agent would."""
        self.plan(step)
        return self.execute(step)

    def race(self, step: Json) -> Json:
        """Executes one task many times at once, from two processes."""
        servers = [self.server, self.installation.serve()]
        answers = [
            servers[n % 2].start_call("melra_execute", execute_arguments(self._subject(step)))
            for n in range(RACING_CALLS)
        ]
        for answer in answers:
            with contextlib.suppress(RefusedError):
                await_reply(answer)
        servers[1].close()
        return self.settle(step)

    def crash(self, step: Json) -> Json:
        """Executes, kills the server once the request has arrived, and starts another."""
        seen = len(self.provider.seen)
        self.server.start_call("melra_execute", execute_arguments(self._subject(step)))
        wait_for("the request arrives", lambda: len(self.provider.seen) > seen, STEP_TIMEOUT_S)
        self.server.kill()
        self._start_server({})
        return self.settle(step)

    def settle(self, step: Json) -> Json:
        """Polls the task until it is as the step expects or the wait times out, and returns the task."""

        def read_task() -> Json:
            return self.server.call("melra_task_status", {"taskId": self._subject(step)["id"]})

        def task_if_settled() -> Json:
            task = read_task()
            return task if outcome_matches(outcome_of(task), step["expect"]) else None

        with contextlib.suppress(TimeoutError):
            return wait_for("it settles", task_if_settled, STEP_TIMEOUT_S)
        return read_task()

    def approve(self, step: Json) -> Json:
        """Approves as an operator who has looked at the task."""
        args = ["approve", self._subject(step)["id"]]
        shown = json.loads(self.installation.command(*args, "--json").stdout)
        return self.cli({**step, "words": shlex.join([*args, "--yes", "--render", shown["renderDigest"]])})

    def tool(self, step: Json) -> Json:
        """Calls any tool, and keeps its reply."""
        reply = self.kept[step.get("name", "reply")] = self.server.call(step["tool"], step["arguments"])
        return reply

    def cancel(self, step: Json) -> Json:
        return self.server.call("melra_task_cancel", {"taskId": self._subject(step)["id"]})

    def receipt(self, step: Json) -> Json:
        return self.server.call("melra_receipt", {"taskId": self._subject(step)["id"]})

    def workflow(self, step: Json) -> Json:
        """Plans a run. Each param is declared and given. `schema` is the schemaVersion, 1.1.0 by default."""
        params = step.get("params", {})
        nodes = [node_of(node) for node in step["nodes"]]
        declared: Json = {name: {} for name in params}
        definition = {"schemaVersion": step.get("schema", "1.1.0"), "name": "case", "params": declared, "nodes": nodes}
        run = self.server.call("melra_workflow_plan", {"definition": definition, "params": params})
        self.kept[step.get("name", "it")] = run
        self.runs.add(run["id"])
        return run

    def advance(self, step: Json) -> Json:
        """Advances until blocked. With `approve`, echoes each challenge that is open now."""
        run = self._subject(step)
        echoes = [approval_for(node["approval"]) for node in run["nodes"].values() if "approval" in node]
        given = {"approvals": echoes if step.get("approve") else step.get("approvals"), "inputs": step.get("inputs")}
        reply = self.server.call("melra_workflow_advance", {"workflowId": run["id"], "until": "blocked", **given})
        run.update(reply["run"])
        self.tasks.update(task["id"] for task in reply["tasks"])
        return reply["run"]

    def cli(self, step: Json) -> Json:
        """Runs a `melra` command, whose output must contain the step's `says`."""
        completed = self.installation.command(*shlex.split(step["words"]))
        if step.get("says", "") not in completed.stdout + completed.stderr:
            raise AssertionError(f"says {step['says']!r}, but it said {completed.stdout + completed.stderr!r}")
        return {"exit": completed.returncode, "stdout": completed.stdout, "stderr": completed.stderr}

    def hook(self, step: Json) -> Json:
        """Sends an agent app's event to `melra hook`, whose answer must contain the step's `says`."""
        answer = hook_call.send(self.installation, step)
        if step.get("says", "") not in answer["message"]:
            raise AssertionError(f"says {step['says']!r}, but it answered {answer!r}")
        return answer

    def restart(self, step: Json) -> None:
        """Replaces the server with one that has the step's policy and environment."""
        self.server.close()
        self._start_server(step)

    def meddle(self, step: Json) -> None:
        """Changes files as another program would."""
        file_tree.create_files(self.installation, step)

    def sleep(self, step: Json) -> None:
        time.sleep(step["ms"] / 1000)

    def read_records(self) -> str:
        """Returns all the text that a later reader is shown about this case's tasks and runs."""
        tools = ("melra_task_status", "melra_receipt")
        replies = [self.server.call(tool, {"taskId": task}) for task in self.tasks for tool in tools]
        replies += [self.server.call("melra_workflow_status", {"workflowId": run}) for run in self.runs]
        commands = [
            self.installation.command(*args) for args in [["tasks"], *(["inspect", task] for task in self.tasks)]
        ]
        for command in commands:
            command.check_returncode()
        return json.dumps(replies) + "".join(command.stdout + command.stderr for command in commands)
