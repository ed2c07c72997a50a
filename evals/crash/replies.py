"""Records what MELRA has told its clients.

Whatever MELRA says later must agree with that, and with the real effects.
"""

import threading
from enum import IntEnum

from evals.crash.findings import Findings, Violation
from evals.crash.workload import Workload
from evals.mcp import Json

UNSTARTED_STATUSES = {"planned", "awaiting_approval"}
OPEN_STATUSES = {"running", "verifying", "recovery_required"}


class Stage(IntEnum):
    """How far a task has got. A task that makes a change only ever moves forward through these stages."""

    UNSTARTED = 0
    OPEN = 1
    ENDED = 2


def stage_of(task: Json) -> Stage:
    if task["status"] in UNSTARTED_STATUSES:
        return Stage.UNSTARTED
    if task["status"] in OPEN_STATUSES:
        return Stage.OPEN
    return Stage.ENDED


def _outcome(task: Json) -> Json:
    """Returns the fields that must never change once a task has ended."""
    return {field: task.get(field) for field in ["status", "error", "receiptIds", "certificateId", "updatedAt"]}


class ReplyLog:
    """The furthest state that any reply has shown of each task and run. Any thread may record a reply."""

    def __init__(self, workload: Workload, findings: Findings) -> None:
        # Tasks and runs by id. Replies from several processes arrive in any order, so only the furthest state is kept.
        self.tasks: dict[str, Json] = {}
        self.runs: dict[str, Json] = {}
        self.run_names: dict[str, str] = {}
        # The receipts and the certificate of each ended task, by task id.
        self.proofs: dict[str, list[Json]] = {}
        self._versions: dict[tuple[str, int], Json] = {}
        self._workload = workload
        self._findings = findings
        self._lock = threading.Lock()

    def record_task(self, task: Json) -> None:
        """Records a task, and checks it against earlier replies and against the provider."""
        with self._lock:
            known = self.tasks.setdefault(task["id"], task)
            if stage_of(task) > stage_of(known):
                self.tasks[task["id"]] = task
        if stage_of(task) == stage_of(known) == Stage.ENDED and _outcome(task) != _outcome(known):
            self._findings.add(Violation.LOST, f"task {task['id']} ended as {_outcome(known)}, then {_outcome(task)}")
        # A success is checked at once where that needs no disk, because an effect that came later would hide a false
        # one.
        name = task["request"]["goal"]
        if task["status"] == "verified_success" and task["request"]["operation"]["kind"] == "http":
            self._findings.require(name in self._workload.provider.applied, Violation.FALSE_SUCCESS, name)

    def record_execution(self, reply: Json) -> None:
        """Records a reply of `melra_execute`."""
        task = reply["task"]
        self.record_task(task)
        if stage_of(task) == Stage.ENDED:
            proofs = [reply[part] for part in ["receipt", "certificate"] if part in reply]
            self.proofs.setdefault(task["id"], []).extend(proofs)

    def record_run(self, run: Json) -> None:
        """Records a run, and checks that one version of it never has two different states."""
        version = run["stateVersion"]
        state = (run["status"], {name: (node["status"], node["taskIds"]) for name, node in run["nodes"].items()})
        with self._lock:
            known = self._versions.setdefault((run["id"], version), state)
            if run["id"] not in self.runs or version >= self.runs[run["id"]]["stateVersion"]:
                self.runs[run["id"]] = run
        self._findings.require(state == known, Violation.LOST, f"run {run['id']} has two versions {version}")

    def record_advance(self, reply: Json) -> None:
        """Records a reply of `melra_workflow_advance`."""
        self.record_run(reply["run"])
        for task in reply["tasks"]:
            self.record_task(task)
