"""Asks a home for all that it knows, through commands and through a server. None of the questions needs a commit."""

import contextlib
import json
from dataclasses import dataclass

from evals.damage.homes import History
from evals.installation import Installation
from evals.mcp import Json, RefusedError, ServerExitedError, await_reply

# The rest of `melra status` tells of paths and file sizes, which differ between copies of a home.
STATUS_FIELDS = ["tasks", "workflows", "awaitingApproval", "lastActivity"]
COMMANDS = [
    ["status"],
    ["tasks", "--limit", "500"],
    ["tasks", "--limit", "500", "--status", "awaiting_approval"],
    ["workflow", "list"],
    ["audit", "verify"],
    ["audit", "export"],
]


@dataclass(frozen=True)
class Refusal:
    """A question was not answered. `error` is the message."""

    error: str

    def reports_damage(self) -> bool:
        return self.error.startswith("store_damaged")


# By question, the answer or the refusal.
Answers = dict[str, Json | Refusal]


def ask_commands(installation: Installation, history: History) -> Answers:
    inspections = [["inspect", task] for task in [history.task_ids[0], history.task_ids[-1]]]
    answers: Answers = {}
    for args in [*COMMANDS, *inspections]:
        completed = installation.command(*args)
        answer: Json | Refusal = completed.stdout
        if completed.returncode:
            answer = Refusal(_last_error(completed.stderr))
        elif args == ["status"]:
            status = json.loads(completed.stdout)
            answer = {name: status[name] for name in STATUS_FIELDS}
        answers[f"melra {' '.join(args)}"] = answer
    return answers


def ask_server(installation: Installation, history: History) -> Answers:
    """Reads every task and run, and plans every change again, which must give the task that has made it."""
    calls: dict[str, tuple[str, Json]] = {}
    for tool in ["melra_task_status", "melra_receipt"]:
        calls |= {f"{tool} {task}": (tool, {"taskId": task}) for task in history.task_ids}
    for run in history.run_ids:
        calls[f"melra_workflow_status {run}"] = ("melra_workflow_status", {"workflowId": run})
    for request in history.spent_requests:
        calls[f"melra_plan {request['idempotencyKey']}"] = ("melra_plan", request)

    server = installation.spawn()
    with contextlib.suppress(ServerExitedError):
        server.initialize()
    futures = {question: server.start_call(*call) for question, call in calls.items()}
    answers: Answers = {}
    for question, future in futures.items():
        try:
            answers[question] = await_reply(future)
        except RefusedError as error:
            answers[question] = Refusal(str(error))
        except ServerExitedError:
            answers[question] = Refusal(_last_error(installation.log.read_text()))
    server.close()
    return answers


def _last_error(stderr: str) -> str:
    return stderr.rpartition("melra: ")[2]
