"""Clients that keep a home busy. They are careless: when a call goes unanswered they send it again, to anyone."""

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

from evals.crash.findings import Findings, Violation
from evals.crash.fleet import Fleet
from evals.crash.promises import Promises, stage
from evals.crash.world import GRANTS, World
from evals.mcp import PATIENCE_S, GoneError, Json, RefusedError, execution_of, reply_of
from evals.site import Site

TASK_CLIENTS = 4
# Somebody else has the work, or has done it.
ORDINARY = ("task_not_executable:", "workflow_lease_held", "workflow_lease_lost", "workflow_state_conflict")
STORE_TROUBLE = ("store_full", "store_unavailable", "store_unresponsive")
# What a process that has lost its session says until it has exited.
LEAVING = "shutting_down"
STORE_REFUSALS = "calls refused by the store"


@dataclass(frozen=True)
class Mix:
    # Commands and edits run only on a sound disk, since the marks that are their witness are made without a sync.
    sound_disk: bool = True
    # Whether a task is sometimes executed on two servers at once.
    races: bool = True


def is_at_rest(run: Json) -> bool:
    """Complete, rolled back, or stopped by a rollback that failed, which MELRA leaves to a person."""
    undos = {node["status"] for name, node in run["nodes"].items() if name.startswith("undo-")}
    rolled_back = run["status"] == "failed" and undos <= {"compensated", "skipped"}
    return run["status"] == "verified_complete" or rolled_back or "failed" in undos


class Clients:
    def __init__(
        self, site: Site, world: World, fleet: Fleet, promises: Promises, findings: Findings, mix: Mix
    ) -> None:
        self._site, self._world, self._fleet, self._promises, self._findings = site, world, fleet, promises, findings
        self._mix = mix
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._unfinished: deque[str] = deque()

    def start(self, seed: int) -> None:
        jobs = [*[self._task] * TASK_CLIENTS, self._run_by_server, self._run_by_command]
        for number, job in enumerate(jobs):
            self._threads.append(threading.Thread(target=self._repeat, args=(job, number, seed), daemon=True))
            self._threads[-1].start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(PATIENCE_S)
            self._findings.require(not thread.is_alive(), Violation.WRONG_ANSWER, "a call never returned")

    def _repeat(self, job: Callable[[str, random.Random], None], client: int, seed: int) -> None:
        for number in itertools.count():
            chance = random.Random(f"{seed} {client} {number}")
            if self._stopping.wait(chance.uniform(0, 0.02)):
                return
            try:
                job(f"{client}-{number}", chance)
            except Exception:
                return self._findings.add(Violation.WRONG_ANSWER, traceback.format_exc(-2))

    def _refused(self, error: str) -> None:
        excused = self._fleet.store_may_fail and error.startswith(STORE_TROUBLE)
        excused |= self._site.in_fleet and error.startswith(LEAVING)
        self._findings.count(STORE_REFUSALS, excused)
        self._findings.require(excused or error.startswith(ORDINARY), Violation.WRONG_ANSWER, error)

    def _reply(self, answer: Future[Json]) -> Json:
        """None if there was none, or it was a refusal."""
        try:
            return reply_of(answer)
        except GoneError:
            self._findings.count("calls cut short")
        except RefusedError as error:
            self._refused(str(error))
            self._stopping.wait(0.02)
        return None

    def _call(self, chance: random.Random, tool: str, arguments: Json) -> Json:
        return self._reply(self._fleet.any_server(chance).begin(tool, arguments))

    def _request(self, name: str, chance: random.Random) -> Json:
        world = self._world
        requests: list[Callable[[], Json]] = [
            lambda: world.post(name),
            lambda: world.post(name, reconciled=False),
            lambda: world.metered_post(name, int(GRANTS * chance.random() ** 2)),
            # The long one goes to a bulk file beside the database.
            lambda: world.write(name, chance.choice([1, 1, 500, 4000])),
            lambda: world.command(name, chance.choice(["meek", "stubborn"])),
            lambda: world.edit(name),
        ]
        return chance.choices(requests, [4, 2, 1, 2, 2 * self._mix.sound_disk, 2 * self._mix.sound_disk])[0]()

    def _task(self, name: str, chance: random.Random) -> None:
        request = {**self._request(f"task{name}", chance), "idempotencyKey": name}
        while not (task := self._call(chance, "melra_plan", request)):
            if self._stopping.is_set():
                return
        self._promises.hear_task(task)
        execution = execution_of(task)
        while stage(self._promises.tasks[task["id"]]) == 0 and not self._stopping.is_set():
            copies = 2 if self._mix.races and chance.random() < 0.1 else 1
            answers = [self._fleet.any_server(chance).begin("melra_execute", execution) for _ in range(copies)]
            for reply in filter(None, map(self._reply, answers)):
                self._promises.hear_execution(reply)
            if stage(self._promises.tasks[task["id"]]) > 0:
                return
            # Executing a parked task would reconcile it, and recovery is to do that unaided.
            if status := self._call(chance, "melra_task_status", {"taskId": task["id"]}):
                self._promises.hear_task(status)

    def _resumable(self, chance: random.Random) -> str | None:
        try:
            return self._unfinished.popleft() if chance.random() < 0.7 else None
        except IndexError:
            return None

    def _leave(self, run_id: str) -> None:
        run = self._promises.runs.get(run_id)
        if not (run and is_at_rest(run)):
            self._unfinished.append(run_id)

    def _run_by_server(self, name: str, chance: random.Random) -> None:
        if not (run_id := self._resumable(chance)):
            definition = self._world.workflow(f"run{name}", doomed=chance.random() < 0.5)
            if not (run := self._call(chance, "melra_workflow_plan", {"definition": definition})):
                return
            run_id = str(run["id"])
            self._promises.run_names[run_id] = definition["name"]
            self._promises.hear_run(run)
        while reply := self._call(chance, "melra_workflow_advance", {"workflowId": run_id}):
            self._promises.hear_advance(reply)
            if reply["run"]["status"] != "running" or self._stopping.is_set():
                break
        self._leave(run_id)

    def _run_by_command(self, name: str, chance: random.Random) -> None:
        if run_id := self._resumable(chance):
            code, out, err = self._fleet.command("workflow", "run", run_id)
        else:
            file = self._site.root / "definition.json"
            file.write_text(json.dumps(self._world.workflow(f"run{name}", doomed=chance.random() < 0.5)))
            code, out, err = self._fleet.command("workflow", "run", "--definition", str(file))
            if planned := re.search(r"Planned run ([0-9a-f-]{36})", err):
                run_id = planned[1]
                self._promises.run_names[run_id] = f"run{name}"
        if code in (0, 2):
            self._promises.hear_advance(json.loads(out))
        elif code != -signal.SIGKILL:
            self._refused(err.rpartition("melra: ")[2].strip() or f"a command exited with {code}")
        if run_id:
            self._leave(run_id)
