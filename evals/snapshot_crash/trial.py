"""A trial is one project, one command, its undo and the undo of that, with kills in each."""

import contextlib
import fcntl
import functools
import json
import random
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from evals.crash import processes
from evals.crash.findings import Findings, Violation
from evals.crash.killer import KILLS
from evals.crash.replies import OPEN_STATUSES
from evals.installation import Installation, wait_for
from evals.mcp import TIMEOUT_S, Json, McpServer, RefusedError, await_reply, execute_arguments
from evals.snapshot_crash import aiming
from evals.snapshot_crash.landings import Landing
from evals.snapshot_crash.project import Project, ProjectState, differences, without_temporary_files

COMMAND_SCRIPT = Path(__file__).with_name("command.py")
# Successive seeds aim at these in turn. With `None` the command is left to finish.
COMMAND_AIMS = [None, Landing.COMMAND, Landing.SNAPSHOT_AFTER]
MAX_KILLS_IN_A_ROW = 3
MERGED_EDITS = "edits of a person that an undo had to merge"
TEMPORARY_FILES = "kills that left a temporary file to clear away"


class TrialFailedError(Exception):
    """A violation has been recorded, and the trial's later steps would only repeat it."""


class SnapshotTrial:
    def __init__(self, installation: Installation, seed: int, findings: Findings) -> None:
        self._installation = installation
        self._seed = seed
        self._findings = findings
        self._rng = random.Random(seed)
        # Large files take most of a debug build's time, so only every other trial has them.
        self._project = Project(installation, self._rng, with_large_files=seed % 2 == 0)
        self._marks = installation.root / "marks"
        self._marks.mkdir()
        # A killed server can leave a command's temporary folder behind, and this way it goes with the installation.
        temporary = installation.root / "tmp"
        temporary.mkdir()
        installation.env["TMPDIR"] = str(temporary)
        installation.set_policy({"allowedCommands": [sys.executable], "sandbox": {"writable": [str(self._marks)]}})

    def run(self) -> None:
        original = self._project.read_state()
        aim = COMMAND_AIMS[self._seed % len(COMMAND_AIMS)]
        task = self._run_command(aim)

        # With no server, the undo is the first process after a crash, and has to record the command's end itself.
        server = None
        persons_paths = {}
        if aim is None or self._rng.random() < 0.5:
            server = self._installation.serve()
            self._execute_again(server, task)
            persons_paths = self._project.edit_as_person()
            self._findings.count(MERGED_EDITS)
            if self._rng.random() < 0.5:
                server.close()
        else:
            self._await_no_process()

        before_undo = self._project.read_state()
        undo_id = self._undo_despite_kills(task["id"], original | persons_paths, Landing.RESTORE)
        self._check_repository()
        # Taking back the undo that finished also takes back what the killed ones had done.
        self._undo_despite_kills(undo_id, before_undo, Landing.RESTORE_OF_UNDO)
        self._check_repository()

        if server:
            server.close()
        self._audit(task)

    def _require(self, holds: object, kind: Violation, detail: str) -> None:
        if not holds:
            self._findings.add(kind, f"seed {self._seed}: {detail}")
            raise TrialFailedError

    def _count_kill(self, landing: Landing) -> None:
        self._findings.count(KILLS)
        self._findings.count(landing)

    def _count_marks(self, event: str) -> int:
        file = self._marks / event
        return file.stat().st_size if file.exists() else 0

    def _list_tasks(self) -> list[Json]:
        listing = self._installation.command("tasks", "--limit", "500")
        self._require(listing.returncode == 0, Violation.UNEXPECTED_EXIT, f"tasks said {listing.stderr}")
        return list(json.loads(listing.stdout)["tasks"])

    def _start_server(self) -> McpServer:
        server = self._installation.serve()
        # Once this is answered the store is open.
        server.call("melra_capabilities", {})
        return server

    def _stop_in_scan(self, pid: int, is_over: Callable[[], bool]) -> bool:
        """Lets a stopped process run into a scan. The first few reads of a folder list it, and the rest read files."""
        folder = self._rng.choice(self._project.packages)
        has_read = aiming.stop_after(pid, folder, aiming.READS, self._rng.randint(1, 12), is_over)
        aiming.maybe_run_on(pid, self._rng)
        return has_read

    def _kill_first_snapshot(self, request: Json) -> None:
        tasks_before = len(self._list_tasks())
        server = self._start_server()
        processes.freeze(server.process.pid)
        answer = server.start_call("melra_plan", request)
        has_read = self._stop_in_scan(server.process.pid, answer.done)
        server.kill()
        # The task is stored only once its snapshot is whole.
        is_unfinished = len(self._list_tasks()) == tasks_before
        self._count_kill(Landing.FIRST_SNAPSHOT if has_read and is_unfinished else Landing.TOO_LATE)

    def _run_command(self, aim: Landing | None) -> Json:
        """Plans the command despite kills, executes it, and returns its task. No server is left running."""
        share_before_wait = self._rng.random() if aim == Landing.COMMAND else 1
        manner = self._rng.choice(["meek", "stubborn"])
        args = [str(arg) for arg in ["-IS", COMMAND_SCRIPT, self._marks, self._seed, share_before_wait, manner]]
        operation = {"kind": "terminal", "action": "run", "command": sys.executable, "args": args}
        request = {"goal": "Change it all", "operation": operation, "requiredEvidence": [{"type": "exit_code"}]}
        for _ in range(self._rng.randint(1, MAX_KILLS_IN_A_ROW)):
            self._kill_first_snapshot(request)

        server = self._start_server()
        task = server.call("melra_plan", request)
        self._require(task.get("undoable"), Violation.WRONG_ANSWER, f"the plan is not undoable: {task.get('warning')}")
        with (self._marks / "gate").open("w") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            answer = server.start_call("melra_execute", execute_arguments(task))
            wait_for("the command waits", lambda: self._count_marks("waiting") or answer.done())
            if answer.done():
                reply = await_reply(answer)
                outcome = f"{reply['task'].get('error')} {reply.get('output', {}).get('stderr', '')[-400:]}"
                self._require(False, Violation.WRONG_ANSWER, f"the command ended early: {outcome}")
            if aim:
                processes.freeze(server.process.pid)
            if aim == Landing.COMMAND:
                server.kill()

        if aim is None:
            status = await_reply(answer)["task"]["status"]
            self._require(status == "verified_success", Violation.WRONG_ANSWER, f"the command is {status}")
            server.close()
            return task
        if aim == Landing.COMMAND:
            self._count_kill(Landing.COMMAND)
            return task

        wait_for("the command has ended", lambda: self._count_marks("ended"))
        has_read = self._stop_in_scan(server.process.pid, answer.done)
        server.kill()
        (status,) = (stored["status"] for stored in self._list_tasks() if stored["id"] == task["id"])
        self._count_kill(Landing.SNAPSHOT_AFTER if has_read and status in OPEN_STATUSES else Landing.TOO_LATE)
        return task

    def _execute_again(self, server: McpServer, task: Json) -> None:
        """Waits until the task has been taken over, and retries it as an agent would. It must not run again."""

        def is_taken_over() -> bool:
            return server.call("melra_task_status", {"taskId": task["id"]})["status"] not in ("running", "verifying")

        wait_for("the command's task is taken over", is_taken_over)
        with contextlib.suppress(RefusedError):
            server.call("melra_execute", execute_arguments(task))

    def _run_undo(self, task_id: str, with_kill: bool) -> subprocess.CompletedProcess[str]:
        """Runs `melra undo`. With `with_kill`, it is killed at a seeded step unless it ends before that."""
        installation = self._installation
        if not with_kill:
            return installation.command("undo", task_id, "--yes")
        argv = [str(installation.melra), "undo", task_id, "--yes"]
        # A pipe could fill while nobody reads it.
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(
                argv,
                env=installation.process_env(),
                cwd=installation.workspace,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                self._stop_in_undo(process.pid)
            finally:
                process.kill()
                process.wait(TIMEOUT_S)
            output.seek(0)
            return subprocess.CompletedProcess(argv, process.returncode, output.read(), "")

    def _stop_in_undo(self, pid: int) -> None:
        has_exited = functools.partial(aiming.has_exited, pid)
        processes.freeze(pid)
        choice = self._rng.random()
        if choice < 0.15:
            self._stop_in_scan(pid, has_exited)
            return
        if choice < 0.35:
            folder = self._project.root / self._rng.choice([".git", ".git/refs/heads"])
            writes = self._rng.randint(1, 3)
        else:
            folder = self._rng.choice(self._project.packages)
            writes = self._rng.randint(1, 40)
        aiming.stop_after(pid, folder, aiming.WRITES, writes, has_exited)
        aiming.maybe_run_on(pid, self._rng)

    def _undo_despite_kills(self, task_id: str, goal: ProjectState, landing: Landing) -> str:
        """Runs the same undo until one run is not killed, after which the project must be as `goal` says.

        Returns the id of the last undo that changed something.
        """
        undos: list[str] = []
        known_tasks = {task["id"] for task in self._list_tasks()}
        state = self._project.read_state()
        for kills_left in range(self._rng.randint(2, MAX_KILLS_IN_A_ROW), -1, -1):
            state_before = state
            completed = self._run_undo(task_id, with_kill=kills_left > 0)
            state = self._project.read_state()
            new_tasks = {task["id"] for task in self._list_tasks()} - known_tasks
            known_tasks |= new_tasks
            if without_temporary_files(state) != without_temporary_files(state_before):
                self._require(len(new_tasks) == 1, Violation.UNCLAIMED, f"an undo's changes have the tasks {new_tasks}")
                undos.append(new_tasks.pop())
            if completed.returncode != -signal.SIGKILL:
                break
            self._findings.count(TEMPORARY_FILES, state != without_temporary_files(state))
            if state == goal:
                self._count_kill(Landing.AFTER_RESTORE)
            elif state == state_before:
                self._count_kill(Landing.BEFORE_RESTORE)
            else:
                self._count_kill(landing)
                self._findings.count(Landing.RESUMED_RESTORE, len(undos) > 1)

        what = "the undo" if landing == Landing.RESTORE else "the undo of the undo"
        errors = re.findall(r'"error": (.*)', completed.stdout) or completed.stdout + completed.stderr
        self._require(completed.returncode == 0, Violation.UNFINISHED, f"{what} failed: {errors}")
        wrong = differences(state, goal)
        self._require(not wrong, Violation.LOST, f"after {what}, {len(wrong)} paths differ: {wrong[:5]}")
        return undos[-1]

    def _check_repository(self) -> None:
        checked = self._project.git("fsck", "--full", check=False)
        self._require(checked.returncode == 0, Violation.LOST, f"git fsck said {checked.stdout + checked.stderr!r}")

    def _await_no_process(self) -> None:
        workspace = self._installation.workspace
        with contextlib.suppress(TimeoutError):
            wait_for("every process has gone", lambda: not processes.working_in(workspace), 15)
        orphans = processes.working_in(workspace)
        self._require(not orphans, Violation.ORPHAN, str(orphans))

    def _audit(self, command: Json) -> None:
        runs = self._count_marks("started")
        self._require(runs == 1, Violation.REPEATED, f"the command ran {runs} times")
        # Only a person can say whether an interrupted command did its work, so its task may stay open.
        undos = [task for task in self._list_tasks() if task["id"] != command["id"]]
        unsettled = [(task["status"], task.get("error")) for task in undos if task["status"] in OPEN_STATUSES]
        self._require(not unsettled, Violation.UNSETTLED, f"interrupted undos are still open: {unsettled}")
        checks = [("audit", "verify")] if self._installation.in_fleet else [("audit", "verify"), ("store", "check")]
        for args in checks:
            checked = self._installation.command(*args)
            self._require(checked.returncode == 0, Violation.LOST, f"{args}: {checked.stdout}{checked.stderr}")
        self._await_no_process()
        log = self._installation.log.read_text()
        self._require("panicked at" not in log and "store_damaged" not in log, Violation.UNEXPECTED_EXIT, log)
