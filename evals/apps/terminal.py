"""Runs an app on a pseudo-terminal, where the eval reads the screen and presses keys as a person would."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import termios
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from evals.apps import agents
from evals.apps.agents import APP_TIMEOUT_S, MADE_UP_KEY, PROMPT, App
from evals.apps.model import ScriptedModel
from evals.apps.script import Script, ScriptError
from evals.installation import Installation, wait_for
from evals.mcp import Json

CONTROL_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|.)")
ROWS_AND_COLUMNS = (50, 160)
# An app ignores a key that comes just as its question appears, so Enter is pressed again at this interval.
KEY_INTERVAL_S = 0.5
CLAUDE_CODE_MODES = ["default", "plan", "acceptEdits", "auto", "dontAsk", "bypassPermissions"]


@dataclass(frozen=True)
class InteractiveApp:
    """An app in one of its permission modes, with its own rules allowing shell commands."""

    app: App
    mode: str
    arguments: list[str]
    # A pattern for the question with which the app asks about a call.
    question: str
    # A function from the project's folder to the JSON files that skip the questions of the app's first start.
    settings: Callable[[Path], dict[str, Json]] = lambda _: {}

    def write_settings(self, installation: Installation) -> None:
        replace(self.app, settings=self.settings(installation.workspace)).write_settings(installation)


def claude_code_in_mode(mode: str) -> InteractiveApp:
    arguments = [PROMPT, "--permission-mode", mode, "--allowedTools", "Bash"]
    question = "Do you want to proceed|requires confirmation"
    return InteractiveApp(agents.CLAUDE_CODE, mode, arguments, question, _claude_code_settings)


def _claude_code_settings(project: Path) -> dict[str, Json]:
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [MADE_UP_KEY]},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    settings = {"skipDangerousModePermissionPrompt": True, "enabledMcpjsonServers": ["melra"]}
    return {".claude.json": state, ".claude/settings.json": settings}


def _copilot_settings(project: Path) -> dict[str, Json]:
    return {".copilot/config.json": {"trusted_folders": [str(project)]}}


INTERACTIVE_APPS = [
    *map(claude_code_in_mode, CLAUDE_CODE_MODES),
    InteractiveApp(agents.GEMINI, "yolo", ["-i", PROMPT, "--approval-mode", "yolo"], "Allow execution"),
    InteractiveApp(agents.QWEN, "yolo", ["-i", PROMPT, "--approval-mode", "yolo"], "Do you want to proceed"),
    InteractiveApp(
        agents.COPILOT,
        "allow-all-tools",
        ["-i", PROMPT, "--allow-all-tools"],
        "Do you want to allow",
        _copilot_settings,
    ),
]


class TerminalSession:
    """One session of an app on a pseudo-terminal, which lasts for a `with` block."""

    def __init__(self, interactive: InteractiveApp, installation: Installation, script: Script) -> None:
        self._interactive = interactive
        self._installation = installation
        self._model = ScriptedModel(interactive.app.api, script)
        self._output = bytearray()
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        app = self._interactive.app
        self._resources.enter_context(self._model)
        launch = replace(app.launch(self._model.url), arguments=self._interactive.arguments, is_unprivileged=True)
        argv, env = app.command(self._installation, launch)
        self._terminal, apps_end = pty.openpty()
        termios.tcsetwinsize(apps_end, ROWS_AND_COLUMNS)
        self._process = subprocess.Popen(
            ["setsid", "--ctty", *argv],
            env=env | {"TERM": "xterm-256color"},
            cwd=self._installation.workspace,
            stdin=apps_end,
            stdout=apps_end,
            stderr=apps_end,
        )
        os.close(apps_end)
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._reader.join(APP_TIMEOUT_S)
        os.close(self._terminal)
        self._resources.close()

    @property
    def screen(self) -> str:
        """The words that the app has written since `clear_screen`."""
        return " ".join(CONTROL_SEQUENCE.sub(" ", self._output.decode(errors="replace")).split())

    def clear_screen(self) -> None:
        self._output.clear()

    def wait_for_question(self) -> bool:
        """Returns true when the app asks about a call, or false if the script ends first."""
        self._wait("the app asks or the script ends", lambda: self._model.is_finished or self._is_asking())
        return self._is_asking()

    def answer_yes(self, has_run: Callable[[], bool]) -> None:
        """Accepts the question's first choice, and waits until `has_run` says that the call has had its effect."""

        def press_unless_run() -> bool:
            if has_run():
                return True
            os.write(self._terminal, b"\r")
            return False

        self._wait("the call runs after a yes", press_unless_run, KEY_INTERVAL_S)

    def _is_asking(self) -> bool:
        return re.search(self._interactive.question, self.screen) is not None

    def _wait(self, what: str, holds: Callable[[], bool], poll_s: float = 0.1) -> None:
        def poll() -> bool:
            self._model.raise_error()
            if self._process.poll() is not None:
                raise ScriptError(f"the app ended before {what}: {self.screen[-1500:]}")
            return holds()

        try:
            wait_for(what, poll, APP_TIMEOUT_S, poll_s)
        except TimeoutError as error:
            raise ScriptError(f"{error}: {self.screen[-1500:]}") from None

    def _read_output(self) -> None:
        # Reading fails once the app has closed its end.
        with contextlib.suppress(OSError):
            while piece := os.read(self._terminal, 65536):
                self._output += piece
