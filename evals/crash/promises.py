"""All that MELRA has told its clients. Whatever it says later must agree with it, and with the world."""

import threading

from evals.crash.findings import Findings, Violation
from evals.crash.world import World
from evals.mcp import Json

UNSTARTED = {"planned", "awaiting_approval"}
OPEN = {"running", "verifying", "recovery_required"}


def stage(task: Json) -> int:
    """A change only ever moves forward: unstarted, open, ended."""
    return 0 if task["status"] in UNSTARTED else 1 if task["status"] in OPEN else 2


def _outcome(task: Json) -> Json:
    return {field: task.get(field) for field in ["status", "error", "receiptIds", "certificateId", "updatedAt"]}


class Promises:
    def __init__(self, world: World, findings: Findings) -> None:
        # Each at the furthest that it was heard to have got. Replies from several processes arrive in any order.
        self.tasks: dict[str, Json] = {}
        self.runs: dict[str, Json] = {}
        self.run_names: dict[str, str] = {}
        # Receipts and the certificate, by task.
        self.proofs: dict[str, list[Json]] = {}
        self._versions: dict[tuple[str, int], Json] = {}
        self._world, self._findings, self._lock = world, findings, threading.Lock()

    def hear_task(self, task: Json) -> None:
        with self._lock:
            known = self.tasks.setdefault(task["id"], task)
            if stage(task) > stage(known):
                self.tasks[task["id"]] = task
        if stage(task) == stage(known) == 2 and _outcome(task) != _outcome(known):
            self._findings.add(Violation.LOST, f"task {task['id']} ended as {_outcome(known)}, then {_outcome(task)}")
        # Checked at once where that needs no disk, since an effect that comes later would hide the lie.
        name = task["request"]["goal"]
        if task["status"] == "verified_success" and task["request"]["operation"]["kind"] == "http":
            self._findings.require(name in self._world.provider.applied, Violation.FALSE_SUCCESS, name)

    def hear_execution(self, reply: Json) -> None:
        self.hear_task(task := reply["task"])
        if stage(task) == 2:
            proofs = [reply[part] for part in ["receipt", "certificate"] if part in reply]
            self.proofs.setdefault(task["id"], []).extend(proofs)

    def hear_run(self, run: Json) -> None:
        version = run["stateVersion"]
        state = (run["status"], {name: (node["status"], node["taskIds"]) for name, node in run["nodes"].items()})
        with self._lock:
            known = self._versions.setdefault((run["id"], version), state)
            if run["id"] not in self.runs or version >= self.runs[run["id"]]["stateVersion"]:
                self.runs[run["id"]] = run
        self._findings.require(state == known, Violation.LOST, f"run {run['id']} has two versions {version}")

    def hear_advance(self, reply: Json) -> None:
        self.hear_run(reply["run"])
        for task in reply["tasks"]:
            self.hear_task(task)
