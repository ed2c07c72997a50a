"""Measures what the workspace snapshots around commands cost in time, disk and memory, against git."""

import itertools
import json
import os
import random
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benches.measure import (
    KILOBYTE,
    UNLIMITED_POLICY,
    Action,
    Figure,
    medians_ms,
    peak_mb,
    read_action,
    task_request,
    write_action,
)
from benches.repository import create_repository, git, source_path
from evals.installation import Installation
from evals.mcp import Json, McpServer

SIZES = (10_000, 100_000)
ROUNDS = 31
COMMANDS_FOR_DISK = 1000
TIMES_GIT_STATUS = 2.5
DISK_GROWTH_MB = 20
PEAK_MEMORY_MB = 100
# A scan of 10,000 files takes several times as long as a read or a write, so it cannot hide in this margin.
TIMES_EMPTY_WORKSPACE = 1.2
POLICY = UNLIMITED_POLICY | {
    "allowedCommands": ["sed"],
    "autoApprove": [{"id": "sed", "capability": "terminal.run", "target": "command:sed"}],
}
EXIT_0 = [{"type": "exit_code", "value": 0}]


class _Editor:
    """Runs commands that each change one line of another source file, in each of the ways to run a command."""

    def __init__(self, melra: Path, files: int, *, has_snapshots: bool) -> None:
        self.installation = Installation(melra, POLICY | {"undo": {"commands": has_snapshots}})
        self.installation.env["MELRA_HARNESS_TOOLS"] = "1"
        self._files = files
        self._has_snapshots = has_snapshots
        self._edit_numbers = itertools.count()
        self._rng = random.Random(1)

    def with_plan_and_execute(self, server: McpServer) -> Action:
        def run(command: Json) -> tuple[str, Json]:
            report = server.plan_and_execute(_request(command))
            return report["task"]["status"], report["receipt"]

        return self._edit_action(run)

    def with_harness_call(self, server: McpServer) -> Action:
        def run(command: Json) -> tuple[str, Json]:
            reply = server.call("run_command", command)
            return reply["status"], reply["result"]

        return self._edit_action(run)

    def with_new_process(self) -> Action:
        def run(command: Json) -> tuple[str, Json]:
            finished = self.installation.command("run", stdin=json.dumps(_request(command)))
            finished.check_returncode()
            report = json.loads(finished.stdout)
            return report["task"]["status"], report["receipt"]

        return self._edit_action(run)

    def _edit_action(self, run: Callable[[Json], tuple[str, Json]]) -> Action:
        """Returns an action that runs one edit. `run` returns the task's status, and the object with its `changed`."""

        def edit(_: int) -> None:
            path = source_path(self._rng.randrange(self._files))
            script = f"1s|.*|// Edit {next(self._edit_numbers)}.|"
            status, outcome = run({"command": "sed", "args": ["-i", script, path]})
            # A command whose snapshot was left out would be quick for the wrong reason.
            expected = [{"path": path, "change": "modified"}] if self._has_snapshots else []
            if status != "verified_success" or outcome.get("changed", []) != expected:
                raise RuntimeError(f"a benchmarked edit of {path} ended {status}: {outcome}")

        return edit


def figures(melra: Path, sizes: Sequence[int] = SIZES) -> Iterator[Figure]:
    for files in sizes:
        print(f"Measuring snapshots of {files:,} files.", file=sys.stderr)
        # Each has its own copy of the repository, so that no snapshot has to record the other's edits.
        recorded = _Editor(melra, files, has_snapshots=True)
        unrecorded = _Editor(melra, files, has_snapshots=False)
        with recorded.installation, unrecorded.installation:
            git_add_ms = create_repository(recorded.installation, files)
            shutil.copytree(recorded.installation.workspace, unrecorded.installation.workspace, dirs_exist_ok=True)
            os.sync()
            yield from _server_figures(f"{files:,} files", recorded, unrecorded, git_add_ms)
            actions = [recorded.with_new_process(), unrecorded.with_new_process()]
            yield from _added_time_figures(f"{files:,} files: `melra run`", actions, unrecorded.installation)


def _server_figures(label: str, recorded: _Editor, unrecorded: _Editor, git_add_ms: float) -> Iterator[Figure]:
    server = recorded.installation.serve()
    plain_server = unrecorded.installation.serve()
    two_calls = [recorded.with_plan_and_execute(server), unrecorded.with_plan_and_execute(plain_server)]
    one_call = [recorded.with_harness_call(server), unrecorded.with_harness_call(plain_server)]

    first_ms, plain_first_ms = medians_ms(two_calls, 1)
    yield Figure(f"{label}: first snapshot, ms", first_ms - plain_first_ms, git_add_ms, "git add", 1)
    yield Figure(f"{label}: home after the first snapshot, MB", _disk_mb(recorded.installation.home))
    # This comes before the many commands, so that the two homes that it compares have about the same history.
    yield from _file_operation_figures(label, recorded.installation, server)
    yield from _added_time_figures(f"{label}: plan and execute", two_calls, unrecorded.installation)
    yield from _added_time_figures(f"{label}: `run_command`", one_call, unrecorded.installation)

    growth = f"{label}: disk for {COMMANDS_FOR_DISK:,} commands"
    yield Figure(f"{growth}, MB", _disk_growth_mb(recorded.installation, one_call[0]), at_most=DISK_GROWTH_MB)
    yield Figure(f"{growth} without snapshots, MB", _disk_growth_mb(unrecorded.installation, one_call[1]))
    yield Figure(f"{label}: peak memory, MB", peak_mb(server), at_most=PEAK_MEMORY_MB)
    # A `melra run` is to be measured alone, without a server that holds the store for it.
    server.close()
    plain_server.close()


def _added_time_figures(label: str, actions: list[Action], repository: Installation) -> Iterator[Figure]:
    """Compares what snapshots add with `git status`. `actions` has a command with snapshots, then one without."""
    # This refreshes git's index, which the copy or the earlier edits left stale.
    git(repository, "status")
    with_ms, without_ms, status_ms = medians_ms([*actions, lambda _: git(repository, "status")], ROUNDS)
    yield Figure(f"{label}, added by snapshots, ms", with_ms - without_ms, status_ms, "git status", TIMES_GIT_STATUS)
    yield Figure(f"{label}, without snapshots, ms", without_ms)


def _file_operation_figures(label: str, large: Installation, large_server: McpServer) -> Iterator[Figure]:
    """Shows that file operations do not scan, by comparing their times with those in an empty workspace."""
    with Installation(large.melra, POLICY) as empty:
        for installation in (large, empty):
            (installation.workspace / "in").write_text(KILOBYTE)
        servers = [large_server, empty.serve()]
        reads = [read_action(server) for server in servers]
        writes = [write_action(server, "out") for server in servers]
        for name, actions in {"read": reads, "write": writes}.items():
            large_ms, empty_ms = medians_ms(actions, 300)
            yield Figure(f"{label}: {name}, ms", large_ms, empty_ms, "empty workspace", TIMES_EMPTY_WORKSPACE)


def _disk_growth_mb(installation: Installation, command: Action) -> float:
    before_mb = _disk_mb(installation.home)
    for number in range(COMMANDS_FOR_DISK):
        command(number)
    return _disk_mb(installation.home) - before_mb


def _disk_mb(folder: Path) -> float:
    """Returns the size of the blocks that `folder` occupies, so that many small files count for what they cost."""
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 2**20


def _request(command: Json) -> Json:
    return task_request({"kind": "terminal", "action": "run", **command}, requiredEvidence=EXIT_0)
