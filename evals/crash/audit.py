"""The checks at the end of a trial, which compare the store with MELRA's replies and with the real effects."""

import contextlib
import json
import time
from collections import Counter

from evals.crash.clients import EXPECTED_REFUSALS, STORE_REFUSALS, is_run_finished
from evals.crash.findings import Findings, Violation
from evals.crash.old_history import OldHistory
from evals.crash.replies import OPEN_STATUSES, ReplyLog, Stage, stage_of
from evals.crash.workload import DEPENDENCIES, GRANT_LIMIT, UNDOABLE, Workload
from evals.installation import Installation, wait_for
from evals.mcp import Json, McpServer, RefusedError, await_reply

# This is far more time than recovery needs, so only a failing run waits this long.
RECOVERY_TIMEOUT_S = 45.0
# The number of reads that are in flight at once.
READ_BATCH = 32


def _needs_recovery(task: Json) -> bool:
    """Returns whether MELRA still has to settle this task.

    Only a `recovery_required` task that gave MELRA no way to find out its outcome may be left to a person.
    """
    can_settle = task["request"].get("reconciliation") or task["request"]["operation"]["kind"] == "file"
    return task["status"] in OPEN_STATUSES and bool(can_settle or task["status"] != "recovery_required")


class Audit:
    """Reads everything back through a new server, and adds each broken guarantee to the findings."""

    def __init__(
        self, installation: Installation, server: McpServer, workload: Workload, replies: ReplyLog, findings: Findings
    ) -> None:
        self._installation = installation
        self._server = server
        self._workload = workload
        self._replies = replies
        self._findings = findings
        # After a repeated effect the trial has already failed, and a task that finds its earlier effect may rightly
        # never settle.
        self._timeout_s = 4.0 if max(workload.dispatch_counts().values(), default=0) > 1 else RECOVERY_TIMEOUT_S

    def run(self, old_history: OldHistory | None) -> None:
        self._await_recovery()
        runs = self._finish_runs()
        steps = {task for run in runs for node in run["nodes"].values() for task in node["taskIds"]}
        tasks = self._read_tasks(steps | set(self._replies.tasks))
        self._check_proofs()
        chain = self._check_chain()
        if old_history:
            old_history.audit(self._server, chain, self._findings)
        if not self._installation.in_fleet:
            checked = self._installation.command("store", "check")
            self._findings.require(checked.returncode == 0, Violation.LOST, f"the store's check: {checked.stderr}")
        self._check_effects(tasks)
        for run in runs:
            self._check_order(run)

    def _await_recovery(self) -> None:
        """Waits for interrupted tasks to settle. `melra tasks` only reads, so whatever settles does so unaided."""

        def list_unsettled() -> list[Json]:
            # The statuses are listed in the order in which a task passes through them, so that no task slips between
            # two listings.
            statuses = ["running", "verifying", "recovery_required"]
            listings = [
                self._installation.command("tasks", "--status", status, "--limit", "500") for status in statuses
            ]
            if failed := [listing.stderr for listing in listings if listing.returncode]:
                raise RefusedError(failed[0])
            return [
                task for listing in listings for task in json.loads(listing.stdout)["tasks"] if _needs_recovery(task)
            ]

        deadline = time.monotonic() + self._timeout_s
        while (remaining := list_unsettled()) and time.monotonic() < deadline:
            time.sleep(0.2)
        for task in remaining:
            self._findings.add(Violation.UNSETTLED, f"{task['request']['goal']}: {task['status']} {task.get('error')}")

    def _read_all(self, tool: str, field: str, ids: list[str]) -> dict[str, Json]:
        """Calls `tool` with each id as its `field`, and returns the replies by id. A refusal is a lost record."""
        found = {}
        for start in range(0, len(ids), READ_BATCH):
            batch = ids[start : start + READ_BATCH]
            answers = [self._server.start_call(tool, {field: record_id}) for record_id in batch]
            for record_id, answer in zip(batch, answers, strict=True):
                try:
                    found[record_id] = await_reply(answer)
                except RefusedError as error:
                    self._findings.add(Violation.LOST, f"{field} {record_id}: {error}")
        return found

    def _finish_runs(self) -> list[Json]:
        """Checks that no workflow run has lost progress, advances each to its end, and returns their final states."""
        replies = self._replies
        runs = self._read_all("melra_workflow_status", "workflowId", list(replies.run_names))
        for run_id, run in runs.items():
            known: Json = replies.runs.setdefault(run_id, run)
            done = [name for name, node in known["nodes"].items() if node["status"] == "verified_complete"]
            kept = all(run["nodes"][name]["status"] == "verified_complete" for name in done)
            kept &= run["stateVersion"] >= known["stateVersion"]
            self._findings.require(kept, Violation.LOST, f"run {run_id} went back from {known['stateVersion']}")
            replies.record_run(run)

        def advance_all() -> bool:
            unfinished = [run_id for run_id in runs if not is_run_finished(replies.runs[run_id])]
            for answer in [
                self._server.start_call("melra_workflow_advance", {"workflowId": run_id}) for run_id in unfinished[:16]
            ]:
                try:
                    replies.record_advance(await_reply(answer))
                except RefusedError as error:
                    self._findings.require(str(error).startswith(EXPECTED_REFUSALS), Violation.WRONG_ANSWER, str(error))
            return not unfinished

        with contextlib.suppress(TimeoutError):
            wait_for("every run is at rest", advance_all, self._timeout_s)
        finished = [replies.runs[run_id] for run_id in runs]
        for run in finished:
            self._findings.require(is_run_finished(run), Violation.UNFINISHED, json.dumps(run))
        return finished

    def _read_tasks(self, ids: set[str]) -> list[Json]:
        """Reads and returns the tasks, checking that each is settled and no further back than a client was told."""
        tasks = list(self._read_all("melra_task_status", "taskId", list(ids)).values())
        for task in tasks:
            name = task["request"]["goal"]
            known = self._replies.tasks.get(task["id"], task)
            went_back = f"{name} went back from {known['status']} to {task['status']}"
            # A claim that lands after its caller was told of a store error is withdrawn unsent, by design.
            withdrawn = known["status"] == "running" and self._findings.counts[STORE_REFUSALS]
            self._findings.require(stage_of(task) >= stage_of(known) or withdrawn, Violation.LOST, went_back)
            self._findings.require(
                not _needs_recovery(task), Violation.UNSETTLED, f"{name}: {task['status']} {task.get('error')}"
            )
            self._replies.record_task(task)
        self._findings.count("tasks", len(tasks))
        self._findings.count("tasks left to a person", sum(task["status"] == "recovery_required" for task in tasks))
        return tasks

    def _check_proofs(self) -> None:
        """Checks that each receipt and certificate that a client was given is still stored."""
        for task, stored in self._read_all("melra_receipt", "taskId", list(self._replies.proofs)).items():
            for proof in self._replies.proofs[task]:
                kept = proof in [*stored["receipts"], stored.get("certificate")]
                self._findings.require(kept, Violation.LOST, f"a receipt or certificate of task {task}")
                self._findings.count("receipts and certificates compared")

    def _check_chain(self) -> list[Json]:
        """Returns the audit chain's lines, after checking that it verifies and has each proof given out once."""
        verified = self._installation.command("audit", "verify")
        self._findings.require(verified.returncode == 0, Violation.LOST, f"the audit chain: {verified.stderr}")
        lines = [json.loads(line) for line in self._installation.command("audit", "export").stdout.splitlines()[:-1]]
        chained = Counter(json.dumps(line.get("record"), sort_keys=True) for line in lines)
        for task, proofs in self._replies.proofs.items():
            for times in (chained[json.dumps(proof, sort_keys=True)] for proof in proofs):
                self._findings.require(times == 1, Violation.LOST, f"a proof of task {task} is chained {times} times")
        self._findings.count("chained records verified", len(lines))
        return lines

    def _check_effects(self, tasks: list[Json]) -> None:
        """Checks that each effect happened once, under a stored claim and within its grant, as its task says."""
        workload = self._workload
        findings = self._findings
        dispatch_counts = workload.dispatch_counts()
        findings.count("effects", len(dispatch_counts))
        claimed = {task["request"]["goal"] for task in tasks if stage_of(task) > Stage.UNSTARTED}
        for name, times in dispatch_counts.items():
            findings.require(times == 1, Violation.REPEATED, f"{name} arrived {times} times")
            findings.require(name in claimed, Violation.UNCLAIMED, name)
        last_attempts = {
            task["request"]["goal"]: task for task in sorted(tasks, key=lambda task: task.get("attempt", 1))
        }
        for task in tasks:
            name = task["request"]["goal"]
            status = task["status"]
            # A step that was stopped unsent is planned again. Had it been sent after all, that shows as a repeat.
            if status == "cancelled" and last_attempts[name] is not task:
                findings.count("steps stopped unsent and planned again")
                continue
            if status == "verified_success":
                findings.require(workload.is_applied(name), Violation.FALSE_SUCCESS, name)
            elif stage_of(task) == Stage.ENDED:
                findings.require(not workload.is_applied(name), Violation.FALSE_FAILURE, f"{name}: {json.dumps(task)}")
            findings.count("tasks reconciled as not applied", task.get("error", "").endswith("effect_not_applied"))

        spending = Counter(workload.grant_of[name] for name in dispatch_counts.elements() if name in workload.grant_of)
        for grant, spent in spending.items():
            findings.require(spent <= GRANT_LIMIT, Violation.OVERSPENT, f"m{grant} paid for {spent} of {GRANT_LIMIT}")
            findings.count("grants spent to their limit", spent == GRANT_LIMIT)

    def _check_order(self, run: Json) -> None:
        """Checks that a run's effects and compensations happened in dependency order, and fit its final status."""
        name = self._replies.run_names[run["id"]]
        applied = self._workload.provider.applied
        steps = [*DEPENDENCIES, "fan.0", "fan.1", *(f"undo-{step}" for step in UNDOABLE)]
        position = {step: applied[f"{name}.{step}"] for step in steps if f"{name}.{step}" in applied}
        if "fan.0" in position and "fan.1" in position:
            position["fan"] = max(position["fan.0"], position["fan.1"])
        undone = [step for step in UNDOABLE if f"undo-{step}" in position]
        forward = [step for step in position if not step.startswith("undo-")]

        # In each pair, the first effect must have happened before the second.
        pairs = [(need, step) for step in forward for need in DEPENDENCIES[step.partition(".")[0]]]
        pairs += [(step, f"undo-{undo}") for undo in undone for step in [undo, *forward]]
        # An effect is undone only after all those that were built on it.
        built_on = [
            (step, need) for step in UNDOABLE for need in DEPENDENCIES[step] if step in position and need in undone
        ]
        pairs += [(f"undo-{step}", f"undo-{need}") for step, need in built_on]
        for first, second in pairs:
            in_order = first in position and position[first] < position[second]
            self._findings.require(in_order, Violation.OUT_OF_ORDER, f"{name}: {second} did not come after {first}")

        if run["status"] == "verified_complete":
            ending = "runs completed"
            is_consistent = set(DEPENDENCIES) <= set(position) and not undone
        elif run["status"] == "failed":
            ending = "runs rolled back"
            is_consistent = undone == [step for step in UNDOABLE if step in position]
        else:
            # A run whose rollback was interrupted is not stuck for ever, because a person can still cancel it.
            cancelled = self._server.call("melra_workflow_cancel", {"workflowId": run["id"]})
            self._findings.require(
                cancelled["status"] == "cancelled", Violation.UNFINISHED, f"{name} outlived a cancel"
            )
            ending = "runs stopped by an interrupted rollback"
            is_consistent = True
        self._findings.require(
            is_consistent, Violation.OUT_OF_ORDER, f"{name} is {run['status']} after {sorted(position)}"
        )
        self._findings.count(ending)
