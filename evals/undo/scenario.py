"""Plays one seed in one workspace: rounds of work by agents and a person, each followed by undos that are checked."""

import json
import os
import random
import shlex
import subprocess
from collections import Counter
from dataclasses import dataclass

from evals.installation import Installation
from evals.mcp import Json, McpServer
from evals.undo import checks
from evals.undo.actions import GIT, GIT_INIT, NAMES, ActionMaker, is_utf8
from evals.undo.checks import Property, ViolationError
from evals.undo.model import Change, Prediction, allow_strict_conflicts, predict
from evals.undo.state import Kind, State, differing_paths, read_state, read_tree

POLICY = {"allowedCommands": ["git", "python3", "rm"]}
SESSIONS = ["first", "second", "third"]
ROUNDS = 3
UNDOS_PER_ROUND = 2
CONFLICT_PREFIX = "undo_conflict:"


@dataclass
class Task:
    id: str
    session: str
    change: Change
    is_file_operation: bool
    is_undone: bool = False

    @property
    def has_changes(self) -> bool:
        before, after = self.change.before, self.change.after
        return before.files != after.files or before.repository.refs != after.repository.refs


@dataclass(frozen=True)
class Selection:
    kind: str
    arguments: list[str]
    tasks: list[Task]
    paths: list[bytes]
    skips_conflicts: bool


class Scenario:
    def __init__(self, installation: Installation, seed: int) -> None:
        # What has been done so far, for the report of a failure.
        self.steps: list[str] = []
        # How many undos had each outcome, by the kind of selection.
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self.tasks: list[Task] = []
        self._installation = installation
        self._rng = random.Random(seed)
        self._outside = installation.root / "outside"
        self._actions = ActionMaker(self._rng, self._outside)
        self._servers: dict[str, McpServer] = {}
        self._state = read_state(installation.workspace)
        # Links lead here. It has some of the workspace's names, so a restore that follows one can overwrite or create.
        (self._outside / "lib").mkdir(parents=True)
        for name in NAMES[:3]:
            (self._outside / name.decode()).write_text("outside\n")
        self._outside_files = read_tree(self._outside)

    def play(self) -> None:
        """Raises `ViolationError` at the first thing that differs from the model."""
        self._run_as_person(self._actions.first_files())
        uses_git = self._rng.random() < 0.75
        if uses_git:
            for command in [GIT_INIT, [*GIT, "add", "-A"], [*GIT, "commit", "-m", "First"], [*GIT, "branch", "topic"]]:
                self._run_as_person(command)
        git_share = self._rng.choice([0.2, 0.6]) if uses_git else 0
        for _ in range(ROUNDS):
            for _ in range(self._rng.randint(3, 7)):
                self._take_step(git_share)
            for _ in range(UNDOS_PER_ROUND):
                if any(task.has_changes and not task.is_undone for task in self.tasks):
                    self._undo_and_check(self._choose_selection())

    def _take_step(self, git_share: float) -> None:
        is_git = self._rng.random() < git_share
        is_person = self._rng.random() < 0.35
        if not is_git and not is_person and self._rng.random() < 0.4:
            operation = self._actions.file_operation(self._state.files)
            self._run_as_agent(operation, json.dumps(operation))
            return
        if is_git:
            command = self._actions.git_command(self._state.repository)
        else:
            command = self._actions.file_command(self._state.files)
        if is_person:
            self._run_as_person(command)
        else:
            operation = {"kind": "terminal", "action": "run", "command": command[0], "args": command[1:]}
            self._run_as_agent(operation, _describe(command))

    def _observe(self) -> Change:
        """Reads the workspace, and returns how it has changed since it was last read."""
        before = self._state
        self._state = read_state(self._installation.workspace, before)
        checks.check_equal(Property.OUTSIDE, self._outside_files, read_tree(self._outside))
        return Change(before, self._state)

    def _run_as_person(self, command: list[str]) -> None:
        self.steps.append(f"person: {_describe(command)}")
        installation = self._installation
        may_fail = command[0] == "git"
        subprocess.run(
            command, cwd=installation.workspace, env=installation.env, capture_output=True, check=not may_fail
        )
        self._observe()

    def _run_as_agent(self, operation: Json, description: str) -> None:
        session = self._rng.choice(SESSIONS)
        self.steps.append(f"task {len(self.tasks)}, session {session}: {description}")
        request = {"goal": "Change the workspace", "operation": operation}
        if operation["kind"] == "terminal":
            request["requiredEvidence"] = [{"type": "exit_code", "value": 0}]
        report = self._server(session).plan_and_execute(request)
        change = self._observe()
        # Git refuses some commands, and MELRA refuses a file operation on a link that leads outside.
        may_fail = operation.get("command") == "git" or self._names_link(operation, change.before)
        if report["task"]["status"] != "verified_success" and not may_fail:
            raise ViolationError(Property.OUTCOME, f"the task ended as {report['task']}")
        checks.check_changed(change, report.get("receipt", {}))
        self.tasks.append(Task(report["task"]["id"], session, change, operation["kind"] == "file"))

    @staticmethod
    def _names_link(operation: Json, state: State) -> bool:
        entry = state.files.get(operation.get("path", "").encode())
        return entry is not None and entry.kind is Kind.LINK

    def _server(self, session: str) -> McpServer:
        if session not in self._servers:
            self._installation.env["MELRA_SESSION"] = session
            self._servers[session] = self._installation.serve()
            del self._installation.env["MELRA_SESSION"]
        return self._servers[session]

    def _choose_selection(self) -> Selection:
        remaining = [task for task in self.tasks if not task.is_undone]
        chosen = self._rng.choice([task for task in remaining if task.has_changes])
        kind = self._rng.choice(["task id", "--session", "--since"])
        if kind == "task id":
            arguments, tasks = [chosen.id], [chosen]
        elif kind == "--since":
            # A shorter time would make the selection depend on the speed of the machine.
            arguments, tasks = ["--since", "1d"], remaining
        else:
            latest = self.tasks[-1]
            is_last = latest.session == chosen.session and latest.has_changes and not latest.is_undone
            arguments = ["--session", "last" if is_last else chosen.session]
            tasks = [task for task in remaining if task.session == chosen.session]
        paths = []
        changed = differing_paths(chosen.change.before.files, chosen.change.after.files)
        candidates = sorted({path for path in [*changed, *map(os.path.dirname, changed)] if path and is_utf8(path)})
        if candidates and self._rng.random() < 0.3:
            paths = self._rng.sample(candidates, min(len(candidates), self._rng.randint(1, 2)))
            arguments += [f"--path={path.decode()}" for path in paths]
            kind += " --path"
        skips_conflicts = self._rng.random() < 0.4
        if skips_conflicts:
            arguments.append("--skip-conflicts")
        return Selection(kind, arguments, tasks, paths, skips_conflicts)

    def _undo_and_check(self, selection: Selection) -> None:
        prediction = predict([task.change for task in selection.tasks], self._state, selection.paths)
        first = selection.tasks[0]
        if first.is_file_operation and selection.arguments == [first.id]:
            allow_strict_conflicts(prediction.files, first.change, self._state.files)
        numbers = [self.tasks.index(task) for task in selection.tasks]
        self.steps.append(f"melra undo {shlex.join(selection.arguments)}  (tasks {numbers})")
        task = self._undo(selection.arguments)
        change = self._observe()
        error = task.get("error", "")
        if error.startswith(CONFLICT_PREFIX) and not selection.skips_conflicts:
            checks.check_conflicts(prediction, [error.removeprefix(CONFLICT_PREFIX)], is_complete=False)
            checks.check_untouched(change.before, change.after)
            self.outcomes[selection.kind, "conflicting" if prediction.has_conflict else "unspecified"] += 1
            return
        if task["status"] != "verified_success":
            raise ViolationError(Property.OUTCOME, f"the undo ended as {task['status']}: {error}")
        skipped = task["result"].get("skipped", [])
        checks.check_conflicts(prediction, skipped, is_complete=True)
        checks.check_undone(prediction, change.after)
        checks.check_repository(self._installation.workspace, change.before, change.after)
        checks.check_changed(change, task["result"])
        self.outcomes[selection.kind, _classify(prediction, change)] += 1
        if not selection.paths and not skipped and self._rng.random() < 0.2 and _has_effect(change):
            # This undo stays, so later selections must leave its tasks out.
            for undone in selection.tasks:
                undone.is_undone = True
        elif _has_effect(change):
            self._redo_and_check(task["id"], change.before)

    def _redo_and_check(self, undo_id: str, original: State) -> None:
        self.steps.append("melra undo (that undo)")
        task = self._undo([undo_id])
        change = self._observe()
        if task["status"] != "verified_success":
            raise ViolationError(Property.REDO, f"it ended as {task['status']}: {task.get('error')}")
        checks.check_redone(original, change.after)
        checks.check_repository(self._installation.workspace, change.before, change.after)

    def _undo(self, arguments: list[str]) -> Json:
        """Runs `melra undo`, and returns its task."""
        done = self._installation.command("undo", *arguments, "--yes")
        try:
            task = json.loads(done.stdout)["task"]
        except (ValueError, KeyError):
            raise ViolationError(Property.OUTCOME, f"the undo printed no task: {done.stdout}{done.stderr}") from None
        if (done.returncode == 0) != (task["status"] == "verified_success"):
            raise ViolationError(Property.OUTCOME, f"an undo that is {task['status']} exited with {done.returncode}")
        return task


def _describe(command: list[str]) -> str:
    if command[0] == "python3":
        return f"python: {command[-1]}"
    return shlex.join(["git", *command[len(GIT) :]] if command[0] == "git" else command)


def _has_effect(change: Change) -> bool:
    return change.before != change.after


def _classify(prediction: Prediction, change: Change) -> str:
    """Names the outcome of an undo that succeeded."""
    if prediction.has_unspecified:
        return "unspecified"
    if prediction.has_conflict:
        return "skipped"
    if prediction.files.merged:
        return "merged"
    return "clean" if _has_effect(change) else "nothing to do"
