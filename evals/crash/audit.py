"""Once the trouble is over: does the home agree with what was promised, and with what happened?"""

import contextlib
import json
import time
from collections import Counter

from evals.crash.clients import ORDINARY, STORE_REFUSALS, is_at_rest
from evals.crash.findings import Findings, Violation
from evals.crash.promises import OPEN, Promises, stage
from evals.crash.world import GRANT_LIMIT, NEEDS, UNDOABLE, World
from evals.mcp import Json, RefusedError, Server, reply_of
from evals.site import Site, wait_for

# Far more than recovery needs. Only a failing run waits this long.
SETTLING_S = 45.0


def _needs_recovery(task: Json) -> bool:
    """Only a parked task that gave MELRA no way to find out may be left to a person."""
    can_settle = task["request"].get("reconciliation") or task["request"]["operation"]["kind"] == "file"
    return task["status"] in OPEN and bool(can_settle or task["status"] != "recovery_required")


class Audit:
    def __init__(self, site: Site, server: Server, world: World, promises: Promises, findings: Findings) -> None:
        self._site, self._server, self._world, self._promises, self._findings = site, server, world, promises, findings
        # After a repeat the verdict is in, and a task that finds its earlier effect may rightly never settle.
        self._patience_s = 4.0 if max(world.dispatches().values(), default=0) > 1 else SETTLING_S

    def run(self) -> None:
        self._await_recovery()
        runs = self._finish_runs()
        steps = {task for run in runs for node in run["nodes"].values() for task in node["taskIds"]}
        tasks = self._read_tasks(steps | set(self._promises.tasks))
        self._check_proofs()
        self._check_chain()
        self._check_effects(tasks)
        for run in runs:
            self._check_order(run)

    def _await_recovery(self) -> None:
        """`melra tasks` only looks, so whatever settles meanwhile does so unaided."""

        def unsettled() -> list[Json]:
            # In the order in which a task passes through them, so that none slips between two listings.
            statuses = ["running", "verifying", "recovery_required"]
            listings = [self._site.command("tasks", "--status", status, "--limit", "500") for status in statuses]
            if failed := [listing.stderr for listing in listings if listing.returncode]:
                raise RefusedError(failed[0])
            return [task for each in listings for task in json.loads(each.stdout)["tasks"] if _needs_recovery(task)]

        deadline = time.monotonic() + self._patience_s
        while (left := unsettled()) and time.monotonic() < deadline:
            time.sleep(0.2)
        for task in left:
            self._findings.add(Violation.UNSETTLED, f"{task['request']['goal']}: {task['status']} {task.get('error')}")

    def _read_all(self, tool: str, field: str, ids: list[str]) -> dict[str, Json]:
        found = {}
        for start in range(0, len(ids), 32):
            for each, answer in [(each, self._server.begin(tool, {field: each})) for each in ids[start : start + 32]]:
                try:
                    found[each] = reply_of(answer)
                except RefusedError as error:
                    self._findings.add(Violation.LOST, f"{field} {each}: {error}")
        return found

    def _finish_runs(self) -> list[Json]:
        promises = self._promises
        runs = self._read_all("melra_workflow_status", "workflowId", list(promises.run_names))
        for run_id, run in runs.items():
            known: Json = promises.runs.setdefault(run_id, run)
            done = [name for name, node in known["nodes"].items() if node["status"] == "verified_complete"]
            kept = all(run["nodes"][name]["status"] == "verified_complete" for name in done)
            kept &= run["stateVersion"] >= known["stateVersion"]
            self._findings.require(kept, Violation.LOST, f"run {run_id} went back from {known['stateVersion']}")
            promises.hear_run(run)

        def advance_all() -> bool:
            moving = [run_id for run_id in runs if not is_at_rest(promises.runs[run_id])]
            for answer in [self._server.begin("melra_workflow_advance", {"workflowId": each}) for each in moving[:16]]:
                try:
                    promises.hear_advance(reply_of(answer))
                except RefusedError as error:
                    self._findings.require(str(error).startswith(ORDINARY), Violation.WRONG_ANSWER, str(error))
            return not moving

        with contextlib.suppress(TimeoutError):
            wait_for("every run is at rest", advance_all, self._patience_s)
        finished = [promises.runs[run_id] for run_id in runs]
        for run in finished:
            self._findings.require(is_at_rest(run), Violation.UNFINISHED, json.dumps(run))
        return finished

    def _read_tasks(self, ids: set[str]) -> list[Json]:
        tasks = list(self._read_all("melra_task_status", "taskId", list(ids)).values())
        for task in tasks:
            name, known = task["request"]["goal"], self._promises.tasks.get(task["id"], task)
            went_back = f"{name} went back from {known['status']} to {task['status']}"
            # A claim that lands after its caller was told of a store error is withdrawn unsent, by design.
            withdrawn = known["status"] == "running" and self._findings.counts[STORE_REFUSALS]
            self._findings.require(stage(task) >= stage(known) or withdrawn, Violation.LOST, went_back)
            self._findings.require(
                not _needs_recovery(task), Violation.UNSETTLED, f"{name}: {task['status']} {task.get('error')}"
            )
            self._promises.hear_task(task)
        self._findings.count("tasks", len(tasks))
        self._findings.count("tasks left to a person", sum(task["status"] == "recovery_required" for task in tasks))
        return tasks

    def _check_proofs(self) -> None:
        for task, stored in self._read_all("melra_receipt", "taskId", list(self._promises.proofs)).items():
            for proof in self._promises.proofs[task]:
                kept = proof in [*stored["receipts"], stored.get("certificate")]
                self._findings.require(kept, Violation.LOST, f"a receipt or certificate of task {task}")
                self._findings.count("receipts and certificates compared")

    def _check_chain(self) -> None:
        """It verifies, and holds each receipt and certificate that a caller was given, exactly once."""
        verified = self._site.command("audit", "verify")
        self._findings.require(verified.returncode == 0, Violation.LOST, f"the audit chain: {verified.stderr}")
        lines = [json.loads(line) for line in self._site.command("audit", "export").stdout.splitlines()[:-1]]
        chained = Counter(json.dumps(line.get("record"), sort_keys=True) for line in lines)
        for task, proofs in self._promises.proofs.items():
            for times in (chained[json.dumps(proof, sort_keys=True)] for proof in proofs):
                self._findings.require(times == 1, Violation.LOST, f"a proof of task {task} is chained {times} times")
        self._findings.count("chained records verified", len(lines))

    def _check_effects(self, tasks: list[Json]) -> None:
        world, findings = self._world, self._findings
        dispatches = world.dispatches()
        findings.count("effects", len(dispatches))
        claimed = {task["request"]["goal"] for task in tasks if stage(task) > 0}
        for name, times in dispatches.items():
            findings.require(times == 1, Violation.REPEATED, f"{name} arrived {times} times")
            findings.require(name in claimed, Violation.UNCLAIMED, name)
        last_attempts = {task["request"]["goal"]: task for task in sorted(tasks, key=lambda it: it.get("attempt", 1))}
        for task in tasks:
            name, status = task["request"]["goal"], task["status"]
            # A step that was stopped unsent is planned again. Had it been sent after all, that shows as a repeat.
            if status == "cancelled" and last_attempts[name] is not task:
                findings.count("steps stopped unsent and planned again")
                continue
            if status == "verified_success":
                findings.require(world.is_applied(name), Violation.FALSE_SUCCESS, name)
            elif stage(task) == 2:
                findings.require(not world.is_applied(name), Violation.FALSE_FAILURE, f"{name}: {json.dumps(task)}")
            findings.count("tasks reconciled as not applied", task.get("error", "").endswith("effect_not_applied"))
        for grant, spent in Counter(
            world.grant_of[name] for name in dispatches.elements() if name in world.grant_of
        ).items():
            findings.require(spent <= GRANT_LIMIT, Violation.OVERSPENT, f"m{grant} paid for {spent} of {GRANT_LIMIT}")
            findings.count("grants spent to their limit", spent == GRANT_LIMIT)

    def _check_order(self, run: Json) -> None:
        name = self._promises.run_names[run["id"]]
        applied = self._world.provider.applied
        steps = [*NEEDS, "fan.0", "fan.1", *(f"undo-{step}" for step in UNDOABLE)]
        at = {step: applied[f"{name}.{step}"] for step in steps if f"{name}.{step}" in applied}
        if "fan.0" in at and "fan.1" in at:
            at["fan"] = max(at["fan.0"], at["fan.1"])
        undone = [step for step in UNDOABLE if f"undo-{step}" in at]
        forward = [step for step in at if not step.startswith("undo-")]

        pairs = [(need, step) for step in forward for need in NEEDS[step.partition(".")[0]]]
        pairs += [(step, f"undo-{undo}") for undo in undone for step in [undo, *forward]]
        # An effect is undone only after all those that were built on it.
        built_on = [(step, need) for step in UNDOABLE for need in NEEDS[step] if step in at and need in undone]
        pairs += [(f"undo-{step}", f"undo-{need}") for step, need in built_on]
        for first, second in pairs:
            in_order = first in at and at[first] < at[second]
            self._findings.require(in_order, Violation.DISORDER, f"{name}: {second} did not come after {first}")

        if run["status"] == "verified_complete":
            ending, whole = "runs completed", set(NEEDS) <= set(at) and not undone
        elif run["status"] == "failed":
            ending, whole = "runs rolled back", undone == [step for step in UNDOABLE if step in at]
        else:
            # Not for ever: a person can still end it.
            cancelled = self._server.call("melra_workflow_cancel", {"workflowId": run["id"]})
            self._findings.require(
                cancelled["status"] == "cancelled", Violation.UNFINISHED, f"{name} outlived a cancel"
            )
            ending, whole = "runs stopped by an interrupted rollback", True
        self._findings.require(whole, Violation.DISORDER, f"{name} is {run['status']} after {sorted(at)}")
        self._findings.count(ending)
