"""Damages a copy of a home in one way, and checks all that MELRA then says and does."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evals.damage.answers import Answers, Refusal, ask_commands, ask_server
from evals.damage.cases import Case, Harm
from evals.damage.homes import History
from evals.installation import Installation


@dataclass(frozen=True)
class Original:
    """An undamaged home, and its answers."""

    melra: Path
    home: Path
    workspace: Path
    history: History
    answers: Answers


@dataclass(frozen=True)
class CaseResult:
    answered: int
    refused: int
    violations: list[str]


def copy_home(melra: Path, home: Path, workspace: Path) -> Installation:
    """Returns an installation with a copy of `home`. It shares the workspace, in which no question changes anything."""
    installation = Installation(melra)
    shutil.copytree(home, installation.home)
    installation.env["MELRA_WORKSPACE"] = str(workspace)
    return installation


def run_case(original: Original, case: Case, check_first: bool, server_first: bool) -> CaseResult:
    """Runs one case. The first process to meet a damaged index mends it, so the flags vary which one that is."""
    with copy_home(original.melra, original.home, original.workspace) as installation:
        case.apply(installation.home)
        damaged_log = _read_log(installation.home)

        violations = list(_check_violations(installation, case)) if check_first else []
        answers: Answers = {}
        for ask in [ask_server, ask_commands] if server_first else [ask_commands, ask_server]:
            answers |= ask(installation, original.history)
        violations += _answer_violations(original.answers, answers, case)
        violations += _check_violations(installation, case)

        if _read_log(installation.home) != damaged_log:
            violations.append("the log was changed")
        if installation.log.exists() and "panicked at" in installation.log.read_text():
            violations.append("the server panicked")
    refused = sum(isinstance(answer, Refusal) for answer in answers.values())
    return CaseResult(len(answers) - refused, refused, violations)


def _read_log(home: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (home / "store/log").iterdir()}


def _answer_violations(expected: Answers, answers: Answers, case: Case) -> Iterator[str]:
    for question, answer in answers.items():
        is_excused = case.loses_records and isinstance(answer, Refusal) and answer.reports_damage()
        if answer != expected[question] and not is_excused:
            yield f"{question} gave {answer!s:.200}"


def _check_violations(installation: Installation, case: Case) -> Iterator[str]:
    """Yields what is wrong with the verdict of `melra store check`."""
    checked = installation.command("store", "check")
    if not case.loses_records:
        if checked.returncode != 0:
            yield f"the check failed though no record is lost: {checked.stderr}"
        return
    if checked.returncode != 1 or not checked.stdout:
        yield f"the check exited with {checked.returncode}: {checked.stderr}"
        return

    file = str(installation.home / case.file)
    damage = json.loads(checked.stdout)["damage"]
    # The offset is that of the first byte which cannot be trusted, so it may lie before the harm but never after it.
    last_offset = 0 if case.harm == Harm.DELETE else case.offset
    if [each["file"] for each in damage] != [file] or damage[0]["offset"] > last_offset:
        yield f"the check named {damage}"
    if f"store_damaged: {file}" not in checked.stderr:
        yield f"the check said {checked.stderr}"
