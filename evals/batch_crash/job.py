"""Takes one run of the batch example through the command line, as its user would, and kills the commands."""

import contextlib
import json
import random
import re
import signal
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from evals.batch_crash.api import Aim, Moment, WatchedApi
from evals.crash.findings import Findings
from evals.installation import REPOSITORY, Installation, wait_for
from evals.mcp import TIMEOUT_S, Json
from examples.workflows.batch_api import DEFAULT_PORT

EXAMPLE = REPOSITORY / "examples/workflows/batch.yaml"
# A kill after an answer comes up to this much later, so that it falls on each of the commits that follow.
MAX_LAG_S = 0.03
# On PostgreSQL, reconciliation waits out a task's whole budget, which is two minutes by default.
FLEET_BUDGET = "budget: { maxDurationMs: 4000 }"
MAX_LISTED_TASKS = 500


class UnexpectedReplyError(Exception):
    """A command ended in a way after which the scenario cannot go on."""


class Job:
    """One run of the example against `api`. `label` starts the name of each count that it adds to `findings`."""

    def __init__(
        self, installation: Installation, api: WatchedApi, rng: random.Random, findings: Findings, label: str
    ) -> None:
        self.installation = installation
        self.api = api
        self.rng = rng
        self.findings = findings
        self.label = label
        self.id = ""
        self.kills = 0
        # The wall-clock time at which each `workflow run` was started.
        self.started_at: list[float] = []

    def count(self, measure: str, by: int = 1) -> None:
        self.findings.count(f"{self.label}: {measure}", by)

    def plan(self, import_retry: Json = None) -> None:
        """Plans and approves the example. `import_retry` replaces the `retry` of its imports."""
        # A URL's port cannot hold a reference, so the run uses a copy of the file.
        text = EXAMPLE.read_text().replace(f"http://127.0.0.1:{DEFAULT_PORT}", self.api.url)
        if import_retry:
            text = _replace(r"retry: .*http_status:503.*", f"retry: {json.dumps(import_retry)}", text)
        if self.installation.in_fleet:
            text = _replace(r"( +)reconciliation:", rf"\1{FLEET_BUDGET}\n\g<0>", text)
        file = self.installation.root / "batch.yaml"
        file.write_text(text)
        self.id = self.command("workflow", "plan", "--definition", str(file))["id"]
        self.approve()

    def approve(self) -> None:
        self.command("workflow", "approve", self.id, "--with-references", "--yes")

    def status(self) -> str:
        return str(self.command("workflow", "inspect", self.id)["status"])

    def tasks(self) -> list[Json]:
        """Returns every task in the store, oldest first."""
        tasks = self.command("tasks", "--limit", str(MAX_LISTED_TASKS))["tasks"]
        if len(tasks) == MAX_LISTED_TASKS:
            raise UnexpectedReplyError("the job has more tasks than can be listed")
        return sorted(tasks, key=lambda task: task["createdAt"])

    def command(self, *args: str) -> Json:
        completed = self.installation.command(*args)
        if completed.returncode:
            raise UnexpectedReplyError(f"melra {' '.join(args)} exited with {completed.returncode}: {completed.stderr}")
        return json.loads(completed.stdout)

    def run(self, expected: str, aims: Iterable[Aim] = (), answer: str = "yes") -> None:
        """Runs the job again and again, with one kill for each aim, until it comes to rest as `expected`."""
        remaining = list(aims)
        inputs: list[str] = []

        def resting_run() -> Json:
            run = self._run_once(remaining[0] if remaining else None, inputs)
            inputs.clear()
            if run is None:
                remaining.pop(0)
            elif run["status"] == "awaiting_input":
                inputs.extend(["--input", f"confirm={answer}"])
            # A check that got no answer is made again by the next run. Nobody resolves anything.
            elif run["status"] != "recovery_required":
                return run
            return None

        run = wait_for("the run comes to rest", resting_run, poll_s=0.1)
        if run["status"] != expected:
            raise UnexpectedReplyError(f"the run should be {expected}, and is {json.dumps(run)}")

    def retry_with_kills(self) -> None:
        """Kills `workflow retry` after more and more of its writes, until one has reopened the run."""
        before = self.status()
        writes = self.rng.randint(1, 4)
        while True:
            # The API sees nothing of this command, so the kill is aimed by the command's own system calls.
            process = self._start("workflow", "retry", self.id)
            _kill_after_writes(process, writes)
            was_killed = self._was_killed(process, allowed_codes=(0,))
            is_reopened = self.status() != before
            if was_killed:
                self.count(f"kills of `workflow retry` {'after' if is_reopened else 'before'} its commit")
            if is_reopened:
                return
            if not was_killed:
                raise UnexpectedReplyError(f"`workflow retry` succeeded, and left the run {before}")
            writes += self.rng.randint(1, 2 + writes // 3)

    @property
    def _output(self) -> Path:
        return self.installation.root / "stdout"

    def _start(self, *args: str) -> subprocess.Popen[bytes]:
        with self._output.open("wb") as stdout, self.installation.log.open("wb") as stderr:
            return subprocess.Popen(
                [self.installation.melra, *args],
                env=self.installation.process_env(),
                cwd=self.installation.workspace,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

    def _run_once(self, aim: Aim | None, inputs: list[str]) -> Json:
        """Returns the run as one `workflow run` left it, or `None` if that command was killed."""
        self.started_at.append(time.time())
        # The lock keeps the API from answering the process before the aim is set.
        with self.api.lock:
            process = self._start("workflow", "run", self.id, "--brief", *inputs)
            self.api.aim_at(process, aim)
        try:
            reached = self.api.aim_reached
            wait_for("the run stops", lambda: reached.wait(0.01) or process.poll() is not None, poll_s=0)
            if aim and aim.moment == Moment.AFTER_ANSWER and reached.is_set():
                time.sleep(self.rng.uniform(0, MAX_LAG_S))
        finally:
            process.kill()
        if not self._was_killed(process, allowed_codes=(0, 2, 3, 4)):
            return json.loads(self._output.read_text())["run"]
        if aim is None or not reached.is_set():
            raise UnexpectedReplyError("`workflow run` was killed, and not by this eval")
        self.api.catch_up()
        self.count(f"kills while {aim.phase}")
        self.findings.count(f"all: kills {aim.moment}")
        return None

    def _was_killed(self, process: subprocess.Popen[bytes], allowed_codes: tuple[int, ...]) -> bool:
        code = process.wait(TIMEOUT_S)
        if code == -signal.SIGKILL:
            self.kills += 1
            self.findings.count("all: kills")
            return True
        if code not in allowed_codes:
            raise UnexpectedReplyError(f"{process.args!r} exited with {code}: {self.installation.log.read_text()}")
        return False


def _kill_after_writes(process: subprocess.Popen[bytes], writes: int) -> None:
    """Kills the process once it has made this many write calls, unless it ends first."""
    counters = Path(f"/proc/{process.pid}/io")

    def is_due() -> bool:
        # Linux may deny a look at a process that is exiting.
        with contextlib.suppress(PermissionError):
            return process.poll() is not None or int(counters.read_text().split("syscw:")[1].split()[0]) >= writes
        return False

    try:
        wait_for(f"the command has made {writes} writes", is_due, poll_s=0.0002)
    finally:
        process.kill()


def _replace(pattern: str, replacement: str, text: str) -> str:
    changed, count = re.subn(pattern, replacement, text)
    if not count:
        raise ValueError(f"{EXAMPLE.name} no longer has {pattern}")
    return changed
