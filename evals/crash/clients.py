"""Clients that keep a home busy. When a call goes unanswered, a client sends it again to any server."""

import itertools
import json
import random
import re
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from evals.crash import processes
from evals.crash.findings import Findings, Violation
from evals.crash.old_history import OldHistory
from evals.crash.pool import ProcessPool
from evals.crash.replies import ReplyLog, Stage, stage_of
from evals.crash.workload import GRANTS, Workload
from evals.installation import Installation
from evals.mcp import TIMEOUT_S, Json, RefusedError, ServerExitedError, await_reply, execute_arguments

TASK_CLIENTS = 4
# A client that has nothing to do looks this often whether the trial is over.
IDLE_WAIT_S = 0.2
# These refusals are expected: they mean that another process has the work, or has done it.
EXPECTED_REFUSALS = ("task_not_executable:", "workflow_lease_held", "workflow_lease_lost", "workflow_state_conflict")
STORE_ERRORS = ("store_full", "store_unavailable", "store_unresponsive")
# A process that has lost its database session gives this refusal until it has exited.
SHUTTING_DOWN = "shutting_down"
# The label under which excused store errors are counted.
STORE_REFUSALS = "calls refused by the store"


@dataclass(frozen=True)
class WorkloadMix:
    """Options for the kinds of work that the clients send."""

    # Commands and edits run only on a sound disk, because the marks that show their effects are written without a sync.
    sound_disk: bool = True
    # Whether a task is sometimes executed on two servers at once.
    races: bool = True
    # Whether the home starts with tasks that are old enough to be pruned.
    old_history: bool = False


def is_run_finished(run: Json) -> bool:
    """Returns whether a run is complete, rolled back, or stopped by a failed rollback that is left to a person."""
    undos = {node["status"] for name, node in run["nodes"].items() if name.startswith("undo-")}
    rolled_back = run["status"] == "failed" and undos <= {"compensated", "skipped"}
    return run["status"] == "verified_complete" or rolled_back or "failed" in undos


class Clients:
    """The threads that send tasks and workflow runs to MELRA, and record every reply."""

    def __init__(
        self,
        installation: Installation,
        workload: Workload,
        pool: ProcessPool,
        replies: ReplyLog,
        findings: Findings,
        mix: WorkloadMix,
        old_history: OldHistory | None,
    ) -> None:
        # While this is set, one client writes large values.
        self.large_values_wanted = threading.Event()
        # Setting this has one client run `melra prune`. It clears the event when that command has ended.
        self.prune_wanted = threading.Event()
        self._old_history = old_history
        self._installation = installation
        self._workload = workload
        self._pool = pool
        self._replies = replies
        self._findings = findings
        self._mix = mix
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        # The ids of the runs that any client may resume.
        self._unfinished: deque[str] = deque()

    def start(self, seed: int) -> None:
        jobs: list[Callable[[str, random.Random], None]] = [
            *[self._run_random_task] * TASK_CLIENTS,
            self._run_by_server,
            self._run_by_command,
        ]
        jobs += [self._write_large_value_if_wanted, self._prune_if_wanted]
        for number, job in enumerate(jobs):
            self._threads.append(threading.Thread(target=self._repeat, args=(job, number, seed), daemon=True))
            self._threads[-1].start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(TIMEOUT_S)
            self._findings.require(not thread.is_alive(), Violation.WRONG_ANSWER, "a call never returned")

    def _repeat(self, job: Callable[[str, random.Random], None], client: int, seed: int) -> None:
        """Runs `job` until the clients stop, each time with a new name and a generator seeded for that round."""
        for number in itertools.count():
            rng = random.Random(f"{seed} {client} {number}")
            if self._stopping.wait(rng.uniform(0, 0.02)):
                return
            try:
                job(f"{client}-{number}", rng)
            except Exception:
                self._findings.add(Violation.WRONG_ANSWER, traceback.format_exc(-2))
                return

    def _check_refusal(self, error: str) -> None:
        """Records a violation, unless the refusal is an expected one or the current fault excuses it."""
        excused = self._pool.store_may_fail and error.startswith(STORE_ERRORS)
        excused |= processes.blames_a_stopped_child(error)
        excused |= self._installation.in_fleet and error.startswith(SHUTTING_DOWN)
        self._findings.count(STORE_REFUSALS, excused)
        self._findings.require(excused or error.startswith(EXPECTED_REFUSALS), Violation.WRONG_ANSWER, error)

    def _await_reply(self, answer: Future[Json]) -> Json:
        """Waits for a call's reply. Returns `None` if the server died or refused the call."""
        try:
            return await_reply(answer)
        except ServerExitedError:
            self._findings.count("calls cut short")
        except RefusedError as error:
            self._check_refusal(str(error))
            self._stopping.wait(0.02)
        return None

    def _call_any_server(self, rng: random.Random, tool: str, arguments: Json) -> Json:
        return self._await_reply(self._pool.any_server(rng).start_call(tool, arguments))

    def _random_request(self, name: str, rng: random.Random) -> Json:
        """Returns the request for a randomly chosen kind of change."""
        workload = self._workload
        requests: list[Callable[[], Json]] = [
            lambda: workload.post_request(name),
            lambda: workload.post_request(name, reconciled=False),
            lambda: workload.metered_post_request(name, int(GRANTS * rng.random() ** 2)),
            lambda: workload.write_request(name, rng.choice([1, 1, 500, 4000])),
            lambda: workload.command_request(name, rng.choice(["meek", "stubborn"])),
            lambda: workload.edit_request(name),
        ]
        mark_weight = 2 if self._mix.sound_disk else 0
        [make_request] = rng.choices(requests, [4, 2, 1, 2, mark_weight, mark_weight])
        return make_request()

    def _run_random_task(self, name: str, rng: random.Random) -> None:
        self._run_task(self._random_request(f"task{name}", rng), rng)

    def _write_large_value_if_wanted(self, name: str, rng: random.Random) -> None:
        if self.large_values_wanted.wait(IDLE_WAIT_S):
            self._run_task(self._workload.large_deletion_request(f"task{name}"), rng)

    def _prune_if_wanted(self, _name: str, _rng: random.Random) -> None:
        """Prunes the old history. Without one nothing is removed, but the log is still rewritten."""
        if not self.prune_wanted.wait(IDLE_WAIT_S):
            return
        age = self._old_history.age() if self._old_history else "1d"
        code, _, stderr = self._pool.command("prune", "--older-than", age)
        self.prune_wanted.clear()
        if code not in (0, -signal.SIGKILL):
            self._check_failed_command(code, stderr)

    def _check_failed_command(self, code: int, stderr: str) -> None:
        self._check_refusal(stderr.rpartition("melra: ")[2].strip() or f"a command exited with {code}")

    def _run_task(self, request: Json, rng: random.Random) -> None:
        """Plans one task, and keeps executing it until some reply shows that it has started."""
        request = {**request, "idempotencyKey": request["goal"]}
        while not (task := self._call_any_server(rng, "melra_plan", request)):
            if self._stopping.is_set():
                return
        self._replies.record_task(task)
        execution = execute_arguments(task)
        while stage_of(self._replies.tasks[task["id"]]) == Stage.UNSTARTED and not self._stopping.is_set():
            copies = 2 if self._mix.races and rng.random() < 0.1 else 1
            answers = [self._pool.any_server(rng).start_call("melra_execute", execution) for _ in range(copies)]
            for answer in answers:
                if reply := self._await_reply(answer):
                    self._replies.record_execution(reply)
            if stage_of(self._replies.tasks[task["id"]]) > Stage.UNSTARTED:
                return
            # Only read the status here. Executing a `recovery_required` task would reconcile it, and recovery must do
            # that unaided.
            if status := self._call_any_server(rng, "melra_task_status", {"taskId": task["id"]}):
                self._replies.record_task(status)

    def _take_unfinished_run(self, rng: random.Random) -> str | None:
        """Usually takes an unfinished run from the queue. `None` means that the caller should plan a new run."""
        try:
            return self._unfinished.popleft() if rng.random() < 0.7 else None
        except IndexError:
            return None

    def _requeue_if_unfinished(self, run_id: str) -> None:
        """Queues the run for any client to resume, unless it has finished."""
        run = self._replies.runs.get(run_id)
        if not (run and is_run_finished(run)):
            self._unfinished.append(run_id)

    def _run_by_server(self, name: str, rng: random.Random) -> None:
        """Advances a new or resumed workflow run through MCP calls."""
        if not (run_id := self._take_unfinished_run(rng)):
            definition = self._workload.workflow_definition(f"run{name}", must_roll_back=rng.random() < 0.5)
            if not (run := self._call_any_server(rng, "melra_workflow_plan", {"definition": definition})):
                return
            run_id = str(run["id"])
            self._replies.run_names[run_id] = definition["name"]
            self._replies.record_run(run)
        while reply := self._call_any_server(rng, "melra_workflow_advance", {"workflowId": run_id}):
            self._replies.record_advance(reply)
            if reply["run"]["status"] != "running" or self._stopping.is_set():
                break
        self._requeue_if_unfinished(run_id)

    def _run_by_command(self, name: str, rng: random.Random) -> None:
        """Advances a new or resumed workflow run with `melra workflow run`."""
        if run_id := self._take_unfinished_run(rng):
            code, stdout, stderr = self._pool.command("workflow", "run", run_id)
        else:
            file = self._installation.root / "definition.json"
            file.write_text(
                json.dumps(self._workload.workflow_definition(f"run{name}", must_roll_back=rng.random() < 0.5))
            )
            code, stdout, stderr = self._pool.command("workflow", "run", "--definition", str(file))
            if planned := re.search(r"Planned run ([0-9a-f-]{36})", stderr):
                run_id = planned[1]
                self._replies.run_names[run_id] = f"run{name}"
        if code in (0, 2):
            self._replies.record_advance(json.loads(stdout))
        elif code != -signal.SIGKILL:
            self._check_failed_command(code, stderr)
        if run_id:
            self._requeue_if_unfinished(run_id)
