"""Fills the disk of a home around commands.

This module is run in a mount namespace of its own, so that its file system goes with it however it ends.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from evals.crash.findings import Findings, Violation
from evals.faults import disks
from evals.installation import REPOSITORY, Installation
from evals.mcp import Json, McpServer, RefusedError, execute_arguments

DISK_MEGABYTES = 32
# The store needs a little over 4 MiB free to record a task, and snapshots leave 8 MiB free for that.
ROOM_BYTES = 6 << 20
NEW_FILE_BYTES = 32 << 10
CASES = "full-disk cases"


def run_in_own_namespace(melra: Path, findings: Findings) -> None:
    """Runs the cases and adds what they found. Raises `UnavailableError` if this machine cannot mount a disk."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--mount"]
    disks.run_setup_command(*unshare, "true")
    argv = [*unshare, sys.executable, "-m", __name__, str(melra)]
    report = json.loads(subprocess.run(argv, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout)
    if "unavailable" in report:
        raise disks.UnavailableError(report["unavailable"])
    violations = {Violation(kind): details for kind, details in report["violations"].items()}
    findings.merge(Counter(report["counts"]), violations)


class FullDiskCases:
    """Each case has a command delete a new file, which only a snapshot could bring back."""

    def __init__(self, installation: Installation, server: McpServer, disk: Path, findings: Findings) -> None:
        self._installation = installation
        self._server = server
        self._disk = disk
        self._findings = findings
        self._file = installation.workspace / "data"

    @contextlib.contextmanager
    def _nearly_full(self) -> Iterator[None]:
        room = self._disk / "room"
        room.write_bytes(bytes(ROOM_BYTES))
        with disks.no_free_space(self._disk):
            room.unlink()
            yield

    def _require(self, holds: object, detail: str, kind: Violation = Violation.WRONG_ANSWER) -> None:
        self._findings.require(holds, kind, f"full disk: {detail}")

    def _write_file(self) -> bytes:
        content = os.urandom(NEW_FILE_BYTES)
        self._file.write_bytes(content)
        return content

    def _plan_deletion(self) -> Json:
        operation = {"kind": "terminal", "action": "run", "command": "rm", "args": [self._file.name]}
        request = {"goal": "Delete the file", "operation": operation, "requiredEvidence": [{"type": "exit_code"}]}
        return self._server.call("melra_plan", request)

    def _execute(self, task: Json) -> Json:
        return self._server.call("melra_execute", execute_arguments(task))["task"]

    def full_before_the_plan(self) -> None:
        """The plan says that the command cannot be undone and why, and the command runs once it is approved."""
        self._write_file()
        with self._nearly_full():
            task = self._plan_deletion()
            self._require(task.get("undoable") is False, f"the plan has undoable: {task.get('undoable')}")
            warning = task.get("warning", "")
            self._require(warning.startswith("not_undoable:snapshot_disk_full"), f"the plan warns {warning!r}")
            self._require("approval" in task and self._file.exists(), "the command did not wait for an approval")
            status = self._execute(task)["status"]
            self._require(status == "verified_success" and not self._file.exists(), f"the command is {status}")
        undone = self._installation.command("undo", task["id"], "--yes")
        self._require("undo_unavailable" in undone.stdout, f"an undo without a snapshot said {undone.stdout}")

    def full_after_the_plan(self) -> None:
        """A command that was planned as undoable does not run without its snapshot."""
        self._file.write_text("small\n")
        task = self._plan_deletion()
        self._require(task.get("undoable"), f"the plan is not undoable: {task.get('warning')}")
        self._write_file()
        with self._nearly_full():
            error = self._execute(task).get("error", "")
        self._require(error.startswith("snapshot_disk_full"), f"the command's error is {error!r}")
        self._require(self._file.exists(), "the command ran without its snapshot", Violation.LOST)

    def no_byte_left_after_the_plan(self) -> None:
        """With no room even for the task's record, the call may be refused. Either way the command does not run."""
        self._file.write_text("small\n")
        task = self._plan_deletion()
        self._write_file()
        with disks.no_free_space(self._disk):
            try:
                error = self._execute(task).get("error", "")
            except RefusedError as refusal:
                error = str(refusal)
        self._require(error.startswith(("snapshot_disk_full", "store_full")), f"the command's error is {error!r}")
        self._require(self._file.exists(), "the command ran on a disk with no free byte", Violation.LOST)

    def with_room_again(self) -> None:
        """The same server's next command can be undone."""
        content = self._write_file()
        task = self._plan_deletion()
        self._require(task.get("undoable"), f"with room again, the plan warns {task.get('warning')}")
        status = self._execute(task)["status"]
        self._require(status == "verified_success" and not self._file.exists(), f"the next command is {status}")
        undone = self._installation.command("undo", task["id"], "--yes")
        is_back = self._file.exists() and self._file.read_bytes() == content
        self._require(undone.returncode == 0 and is_back, f"the file is not back: {undone.stdout}", Violation.LOST)


def run_cases(melra: Path, findings: Findings) -> None:
    with (
        Installation(melra, {"allowedCommands": ["rm"]}) as installation,
        disks.tmpfs(installation.root / "disk", DISK_MEGABYTES) as disk,
    ):
        installation.home = disk / "home"
        installation.env["MELRA_HOME"] = str(installation.home)
        with contextlib.closing(installation.serve()) as server:
            cases = FullDiskCases(installation, server, disk, findings)
            for case in [cases.full_before_the_plan, cases.full_after_the_plan, cases.no_byte_left_after_the_plan]:
                case()
                cases.with_room_again()
                findings.count(CASES)
        for args in [("store", "check"), ("audit", "verify")]:
            checked = installation.command(*args)
            findings.require(checked.returncode == 0, Violation.LOST, f"full disk: {args}: {checked.stdout}")


def main() -> None:
    findings = Findings()
    try:
        run_cases(Path(sys.argv[1]), findings)
    except disks.UnavailableError as reason:
        print(json.dumps({"unavailable": str(reason)}))
    else:
        print(json.dumps({"counts": findings.counts, "violations": findings.violations}))


if __name__ == "__main__":
    main()
