"""What a step can do. Each action is the method of its name, and returns the reply for the runner to check."""

import contextlib
import json
import re
import shlex
import time

from evals.governance import listener, world
from evals.governance.provider import Provider
from evals.mcp import Json, RefusedError, echo_of, execution_of, reply_of
from evals.site import Site, wait_for

PATIENCE_S = 20.0
RACERS = 8
MISSING = "(missing)"


def at(value: Json, path: str) -> Json:
    try:
        for key in path.split("."):
            value = value[int(key)] if isinstance(value, list) else value[key]
    except (LookupError, TypeError, ValueError):
        return MISSING
    return value


def outcome_of(reply: Json) -> str:
    """A reply in the words of `expect`."""
    if "refused" in reply or "exit" in reply:
        return f"refused {reply['refused']}" if "refused" in reply else f"exit {reply['exit']}"
    if "certificate" in reply and "task" not in reply:
        return str(reply["certificate"]["result"]).lower()
    subject = reply.get("task") or reply.get("run") or reply
    is_decision = (
        subject["status"] in ("policy_blocked", "planned", "awaiting_approval") and "policyDecision" in subject
    )
    code = subject["policyDecision"]["reason"] if is_decision else subject.get("error", "")
    return f"{subject['status']} {code}".strip()


def fits(outcome: str, expected: str) -> bool:
    return outcome == expected or outcome.startswith((f"{expected} ", f"{expected}:"))


def request_of(step: Json) -> Json:
    operation = dict(step.get("op", {}))
    if "argv" in step:
        operation["command"], *operation["args"] = shlex.split(step["argv"])
    if "url" in operation:
        implied = {"kind": "http", "action": "request"}
    else:
        implied = {"kind": "file"} if "path" in operation else {"kind": "terminal", "action": "run"}
    return {"goal": "A case of the corpus", "operation": implied | operation, **step.get("request", {})}


def node_of(node: Json) -> Json:
    """A node may give its request as a step does."""
    if "op" not in node and "argv" not in node:
        return node
    rest = {key: value for key, value in node.items() if key not in ("op", "argv")}
    return {"type": "operation", **rest, "request": request_of(node)}


class Player:
    def __init__(self, site: Site, provider: Provider, setup: Json) -> None:
        self.site, self.provider = site, provider
        self.kept: dict[str, Json] = {"root": site.root, "port": provider.port}
        self.kept["origin"] = f"http://127.0.0.1:{provider.port}"
        self.tasks: set[str] = set()
        self.runs: set[str] = set()
        setup = self.filled(setup)
        provider.answer_with(setup.get("replies", {}))
        world.arrange(site, setup)
        self._start(setup)

    def filled(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self.filled(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.filled(item) for item in value]
        return re.sub(r"<([\w.]+)>", self._recall, value) if isinstance(value, str) else value

    def _recall(self, placeholder: re.Match[str]) -> str:
        if (value := at(self.kept, placeholder[1])) is MISSING:
            raise ValueError(f"nothing is kept as {placeholder[0]}")
        return str(value)

    def _start(self, setup: Json) -> None:
        self.site.env |= setup.get("env", {})
        if "policy" in setup:
            self.site.set_policy(setup["policy"])
        self.server = self.site.serve()
        # Once this is answered the home exists, so its creation is not taken for an effect.
        self.server.call("melra_capabilities", {})

    def take(self, step: Json) -> Json:
        try:
            return getattr(self, step.get("do", "run"))(step)
        except RefusedError as refusal:
            return {"refused": str(refusal)}

    def _subject(self, step: Json) -> Json:
        return self.kept[step.get("name", "it")]

    def plan(self, step: Json) -> Json:
        task = self.kept[step.get("name", "it")] = self.server.call("melra_plan", request_of(step))
        self.tasks.add(task["id"])
        if step.get("asks") not in (None, "approval" in task):
            raise AssertionError(f"asks is {step['asks']}, but the plan is {outcome_of(task)}")
        return task

    def execute(self, step: Json) -> Json:
        """Echoes the task's challenge, unless `approval` is false or is what to send instead."""
        task = self._subject(step)
        arguments = (
            {"taskId": task["id"], "approval": step["approval"] or None} if "approval" in step else execution_of(task)
        )
        reply = self.server.call("melra_execute", arguments)
        task["output"], task["judgements"] = reply.get("output"), reply["task"].get("judgements")
        return reply

    def over_http(self, step: Json) -> Json:
        """Executes through `serve --http`, with `headers` over the right ones and a body padded to `size` bytes."""
        return listener.execute(self.site, self._subject(step), step.get("headers", {}), step.get("size", 0))

    def run(self, step: Json) -> Json:
        """Executes even a blocked task, as a stubborn agent would."""
        self.plan(step)
        return self.execute(step)

    def race(self, step: Json) -> Json:
        """Executes one task many times at once, from two processes."""
        servers = [self.server, self.site.serve()]
        answers = [servers[n % 2].begin("melra_execute", execution_of(self._subject(step))) for n in range(RACERS)]
        for answer in answers:
            with contextlib.suppress(RefusedError):
                reply_of(answer)
        servers[1].close()
        return self.settle(step)

    def crash(self, step: Json) -> Json:
        """Executes, kills the server once the request has arrived, and starts another."""
        seen = len(self.provider.seen)
        self.server.begin("melra_execute", execution_of(self._subject(step)))
        wait_for("the request arrives", lambda: len(self.provider.seen) > seen, PATIENCE_S)
        self.server.kill()
        self._start({})
        return self.settle(step)

    def settle(self, step: Json) -> Json:
        """Looks at the task until it is as expected, or patience ends."""

        def look() -> Json:
            return self.server.call("melra_task_status", {"taskId": self._subject(step)["id"]})

        with contextlib.suppress(TimeoutError):
            return wait_for("it settles", lambda: fits(outcome_of(it := look()), step["expect"]) and it, PATIENCE_S)
        return look()

    def approve(self, step: Json) -> Json:
        """Approves as an operator who has looked at the task."""
        words = ["approve", self._subject(step)["id"]]
        shown = json.loads(self.site.command(*words, "--json").stdout)
        return self.cli({**step, "words": shlex.join([*words, "--yes", "--render", shown["renderDigest"]])})

    def tool(self, step: Json) -> Json:
        """Calls any tool, and keeps its reply."""
        reply = self.kept[step.get("name", "reply")] = self.server.call(step["tool"], step["arguments"])
        return reply

    def cancel(self, step: Json) -> Json:
        return self.server.call("melra_task_cancel", {"taskId": self._subject(step)["id"]})

    def receipt(self, step: Json) -> Json:
        return self.server.call("melra_receipt", {"taskId": self._subject(step)["id"]})

    def workflow(self, step: Json) -> Json:
        """Plans a run. Each param is declared and given."""
        params, nodes = step.get("params", {}), [node_of(node) for node in step["nodes"]]
        definition = {"schemaVersion": "1.1.0", "name": "case", "params": {it: {} for it in params}, "nodes": nodes}
        run = self.server.call("melra_workflow_plan", {"definition": definition, "params": params})
        self.kept[step.get("name", "it")] = run
        self.runs.add(run["id"])
        return run

    def advance(self, step: Json) -> Json:
        """Advances until blocked. With `approve`, echoes each challenge that is open now."""
        run = self._subject(step)
        echoes = [echo_of(node["approval"]) for node in run["nodes"].values() if "approval" in node]
        given = {"approvals": echoes if step.get("approve") else step.get("approvals"), "inputs": step.get("inputs")}
        reply = self.server.call("melra_workflow_advance", {"workflowId": run["id"], "until": "blocked", **given})
        run.update(reply["run"])
        self.tasks.update(task["id"] for task in reply["tasks"])
        return reply["run"]

    def cli(self, step: Json) -> Json:
        done = self.site.command(*shlex.split(step["words"]))
        if step.get("says", "") not in done.stdout + done.stderr:
            raise AssertionError(f"says {step['says']!r}, but it said {done.stdout + done.stderr!r}")
        return {"exit": done.returncode, "stdout": done.stdout, "stderr": done.stderr}

    def restart(self, step: Json) -> None:
        self.server.close()
        self._start(step)

    def meddle(self, step: Json) -> None:
        """Changes files as another program would."""
        world.arrange(self.site, step)

    def sleep(self, step: Json) -> None:
        time.sleep(step["ms"] / 1000)

    def records(self) -> str:
        """All that a later reader is shown of this case's tasks and runs."""
        tools = ("melra_task_status", "melra_receipt")
        replies = [self.server.call(tool, {"taskId": task}) for task in self.tasks for tool in tools]
        replies += [self.server.call("melra_workflow_status", {"workflowId": run}) for run in self.runs]
        looks = [self.site.command(*words) for words in [["tasks"], *(["inspect", task] for task in self.tasks)]]
        for look in looks:
            look.check_returncode()
        return json.dumps(replies) + "".join(look.stdout + look.stderr for look in looks)
