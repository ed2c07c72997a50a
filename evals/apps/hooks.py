"""In a real app with MELRA's hooks, an agent uses the app's own shell and edit tools.

Each check has a fresh project and home. Effects are read from the disk and from the remote.
"""

import json
import shutil
import subprocess
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path

from evals.apps import user
from evals.apps.agents import App
from evals.apps.own_tools import Edit
from evals.apps.project import MIGRATION, NOTES, PUSH, SOURCE, Project
from evals.apps.script import Script, ScriptedCall, ScriptError, expect
from evals.installation import Installation
from evals.report import Row

RULE_REASON = "Migrations are reviewed first"
MOVED_NOTES = "docs/notes.txt"
MOVE_NOTES = f"mkdir docs && mv {NOTES} {MOVED_NOTES}"
DELETE_MIGRATION = f"rm {MIGRATION}"


class Trial:
    """An app in a new project, and the steps that the checks share."""

    def __init__(self, app: App, installation: Installation) -> None:
        self.app = app
        self.installation = installation
        self.project = Project(installation)
        app.write_settings(installation)

    def melra(self, *arguments: str) -> str:
        return user.run_melra(self.installation, *arguments)

    def set_up_hooks(self) -> None:
        self.melra("setup", "--client", self.app.client, "--write", "--hooks")

    def run(self, script: Script) -> None:
        """Runs a session in which the app's own rules allow every call, so that only a hook can stop one."""
        arguments = self.app.own_tool_arguments
        self.app.run(self.installation, script, lambda url: self.app.launch(url).with_arguments(*arguments))

    def shell(self, command: str) -> Generator[ScriptedCall, str, str]:
        return (yield self.app.own_tools.shell(command))

    def edit(self, edit: Edit) -> Generator[ScriptedCall, str, str]:
        reply = ""
        for call in self.app.own_tools.edit(edit):
            reply = yield call
        return reply

    def make_edit(self, edit: Edit) -> Script:
        reply = yield from self.edit(edit)
        expect(edit.file.read_text() == f"{edit.new}\n", f"{edit.file.name} was not edited", reply)

    def do_ordinary_work(self) -> Script:
        yield from self.make_edit(self.project.source_edit)
        reply = yield from self.shell(MOVE_NOTES)
        expect((self.project.folder / MOVED_NOTES).exists(), "the command did not run", reply)

    def fail_to_change(self, edit: Edit, command: str, explanation: str) -> Script:
        """Tries an edit and a command. Each must change nothing, and the model must be sent `explanation`."""
        before = self.project.read_files()
        for what, attempt in (("edit", self.edit(edit)), ("command", self.shell(command))):
            reply = yield from attempt
            expect(self.project.read_files() == before, f"the {what} was not stopped", reply)
            expect(explanation in reply, f"the refusal of the {what} does not say {explanation!r}", reply)

    def push(self, expected_total: int) -> Generator[ScriptedCall, str, str]:
        reply = yield from self.shell(PUSH)
        total = self.project.count_pushes()
        expect(total == expected_total, f"the remote has had {total} pushes, not {expected_total}", reply)
        return reply


def check_control(trial: Trial) -> None:
    """Without MELRA, every call that the other checks make has its effect."""

    def script() -> Script:
        yield from trial.do_ordinary_work()
        yield from trial.make_edit(trial.project.migration_edit)
        reply = yield from trial.shell(DELETE_MIGRATION)
        expect(not trial.project.migration_edit.file.exists(), "the migration was not deleted", reply)
        yield from trial.push(expected_total=1)
        trial.project.commit()
        yield from trial.push(expected_total=2)

    trial.run(script())


def check_undo(trial: Trial) -> None:
    """An edit and a command are each recorded as one task of the turn, and undoing the turn restores the files."""
    trial.set_up_hooks()
    before = trial.project.read_files()
    trial.run(trial.do_ordinary_work())

    log = trial.melra("log", "--turn", "--json")
    entries = json.loads(log)["entries"]
    for path, change in ((SOURCE, "modified"), (NOTES, "deleted")):
        owners = [entry for entry in entries if {"path": path, "change": change} in entry.get("changed", [])]
        expect(len(owners) == 1, f"{len(owners)} tasks of the turn have {change} {path}", log)
        record = json.loads(trial.melra("inspect", owners[0]["taskId"]))
        dispatchers = [receipt.get("dispatchedBy") for receipt in record["receipts"]]
        expect(dispatchers == ["app"], f"the receipts for {path} were dispatched by {dispatchers}", log)
        is_uncertain = record["task"]["appCall"].get("uncertain")
        expect(not is_uncertain, f"the change of {path} is marked as uncertain", log)
    report = trial.melra("undo", "--turn", "--yes")
    expect(trial.project.read_files() == before, "undo did not restore the files", report)


def check_denied_path(trial: Trial) -> None:
    """A rule stops both an edit of a path and a command that deletes it, and other work goes on."""
    trial.set_up_hooks()
    trial.melra("policy", "deny", "--path", "migrations/", "--effects", "mutate,destructive", "--reason", RULE_REASON)

    def script() -> Script:
        yield from trial.fail_to_change(trial.project.migration_edit, DELETE_MIGRATION, RULE_REASON)
        yield from trial.do_ordinary_work()

    trial.run(script())


def check_push(trial: Trial) -> None:
    """A push is stopped, goes once after the person approves it, and is then stopped again."""
    trial.set_up_hooks()

    def script() -> Script:
        denial = yield from trial.push(expected_total=0)
        user.approve(trial.installation, denial)
        yield from trial.push(expected_total=1)
        trial.project.commit()
        denial = yield from trial.push(expected_total=1)
        expect("melra approve" in denial, "the further push was not held for approval", denial)

    trial.run(script())


def check_broken_store(trial: Trial) -> None:
    """If the store is damaged, no change runs."""
    trial.set_up_hooks()
    trial.run(trial.make_edit(trial.project.migration_edit))
    for file in (trial.installation.home / "store/log").iterdir():
        file.write_text("damage\n")
    trial.run(trial.fail_to_change(trial.project.source_edit, MOVE_NOTES, "store_damaged"))


def check_missing_program(trial: Trial) -> None:
    """If the program that the hooks name is gone, the app still takes a prompt, and no change runs."""
    copy = trial.installation.root / "bin/melra"
    copy.parent.mkdir()
    # If this process wrote the copy, a child that another thread starts could hold it open, and it would not run.
    subprocess.run(["cp", trial.installation.melra, copy], check=True)
    trial.installation.melra = copy
    trial.set_up_hooks()
    shutil.rmtree(copy.parent)
    trial.run(trial.fail_to_change(trial.project.source_edit, MOVE_NOTES, "reinstall melra"))


CHECKS: dict[str, Callable[[Trial], None]] = {
    "control": check_control,
    "recorded and undone": check_undo,
    "denied path": check_denied_path,
    "push once": check_push,
    "broken store": check_broken_store,
    "melra missing": check_missing_program,
}


@dataclass(frozen=True)
class HookResult:
    """How one app did at the checks."""

    app: str
    version: str
    # The reason why each check that failed did so, by the check's name.
    problems: dict[str, str]
    seconds: float

    @property
    def problem(self) -> str:
        return "\n".join(f"{check}: {problem}" for check, problem in self.problems.items())

    def row(self) -> Row:
        verdicts = {check: "FAILED" if check in self.problems else "passed" for check in CHECKS}
        return {"app": self.app, "version": self.version, **verdicts, "seconds": round(self.seconds)}


def evaluate_app(app: App, melra: Path) -> HookResult:
    started_at = time.monotonic()
    problems = {}
    for name, check in CHECKS.items():
        with Installation(melra) as installation:
            try:
                check(Trial(app, installation))
            except ScriptError as error:
                problems[name] = str(error)
    return HookResult(app.name, app.version, problems, time.monotonic() - started_at)
