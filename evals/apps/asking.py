"""Finds out whether a hook's `ask` reaches a person, and how a person approves a push in an interactive session."""

import json
import shlex
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from evals.apps import user
from evals.apps.agents import APP_TIMEOUT_S, CLAUDE_CODE, Launch
from evals.apps.hooks import Trial
from evals.apps.project import PUSH
from evals.apps.script import Script, ScriptError, expect
from evals.apps.terminal import InteractiveApp, TerminalSession, claude_code_in_mode
from evals.installation import Installation
from evals.report import Row

ASK_REASON = "Asked-by-the-eval"
# Claude Code sets this for a hook: 1 on a terminal, and 0 with --print.
ATTENDED = "CLAUDE_CODE_SESSION_ATTENDED"


@dataclass(frozen=True)
class AskResult:
    """What happened in one session."""

    app: str
    mode: str
    session: str
    hook: str
    outcome: str
    problem: str

    def row(self) -> Row:
        names = {"app": self.app, "mode": self.mode, "session": self.session, "hook": self.hook}
        return {**names, "outcome": self.outcome, "result": "FAILED" if self.problem else "passed"}


class AskingHook:
    """A hook for Claude Code that answers `ask` to every call and notes what it was given. MELRA has no part in it."""

    def __init__(self, installation: Installation) -> None:
        self._payload = installation.root / "payload.json"
        self._attended = installation.root / "attended"
        self._effect = installation.workspace / "made"
        self.reply = ""
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "ask", "permissionDecisionReason": ASK_REASON}
        commands = [
            f"cat > {shlex.quote(str(self._payload))}",
            f'printf %s "${ATTENDED}" > {shlex.quote(str(self._attended))}',
            f"echo {shlex.quote(json.dumps({'hookSpecificOutput': decision}))}",
        ]
        file = installation.root / ".claude/settings.json"
        hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "; ".join(commands)}]}]}
        file.write_text(json.dumps(json.loads(file.read_text()) | {"hooks": hooks}))

    def script(self) -> Script:
        self.reply = yield CLAUDE_CODE.own_tools.shell(f"touch {self._effect.name}")

    def has_call_run(self) -> bool:
        return self._effect.exists()

    def expect_given(self, mode: str, attended: str) -> None:
        expect(self._payload.exists(), "the hook was not called", self.reply)
        payload = self._payload.read_text()
        expect(json.loads(payload)["permission_mode"] == mode, f"the app was not in {mode} mode", payload)
        given = self._attended.read_text()
        expect(given == attended, f"{ATTENDED} was {given!r}, not {attended!r}", payload)


def evaluate_ask_without_terminal(mode: str, melra: Path) -> AskResult:
    """With --print, Claude Code stops a call that a hook asks about, and sends the reason to the model."""
    interactive = claude_code_in_mode(mode)

    def launch(url: str) -> Launch:
        return replace(CLAUDE_CODE.launch(url), arguments=["--print", *interactive.arguments], is_unprivileged=True)

    def check(installation: Installation) -> str:
        hook = AskingHook(installation)
        CLAUDE_CODE.run(installation, hook.script(), launch)
        hook.expect_given(mode, attended="0")
        expect(not hook.has_call_run(), "the call ran", hook.reply)
        expect(ASK_REASON in hook.reply, "the model was not sent the reason", hook.reply)
        return "stopped, with no question"

    return _evaluate(interactive, "headless", "always asks", melra, check)


def evaluate_ask_on_terminal(mode: str, melra: Path) -> AskResult:
    """On a terminal, Claude Code shows the hook's reason, and the call waits for the person's yes."""
    interactive = claude_code_in_mode(mode)

    def check(installation: Installation) -> str:
        hook = AskingHook(installation)
        with TerminalSession(interactive, installation, hook.script()) as session:
            expect(session.wait_for_question(), "the person was not asked", hook.reply)
            hook.expect_given(mode, attended="1")
            expect(not hook.has_call_run(), "the call ran before the answer", session.screen[-1000:])
            session.answer_yes(hook.has_call_run)
            expect(ASK_REASON in session.screen, "the reason was not shown", session.screen[-1000:])
        return "the person is asked"

    return _evaluate(interactive, "terminal", "always asks", melra, check)


def evaluate_push_on_terminal(interactive: InteractiveApp, melra: Path) -> AskResult:
    """With MELRA's hooks, a push goes once after the person agrees, wherever they are asked, and the next is held."""
    return _evaluate(interactive, "terminal", "MELRA", melra, partial(_push_on_terminal, interactive))


def _push_on_terminal(interactive: InteractiveApp, installation: Installation) -> str:
    trial = Trial(interactive.app, installation)
    trial.set_up_hooks()
    project = trial.project
    was_asked = threading.Event()
    is_reported = threading.Event()
    # The further push waits for this, so that a key which was meant for the first question cannot answer the second.
    is_screen_cleared = threading.Event()

    def script() -> Script:
        reply = yield interactive.app.own_tools.shell(PUSH)
        if project.count_pushes() == 0:
            user.approve(installation, reply)
            yield from trial.push(expected_total=1)
        else:
            expect(was_asked.is_set(), "the push went unasked", reply)
            is_reported.set()
            is_screen_cleared.wait(APP_TIMEOUT_S)
        project.commit()
        yield from trial.push(expected_total=1)

    with TerminalSession(interactive, installation, script()) as session:
        if not session.wait_for_question():
            return "a push goes once after melra approve"
        expect(project.count_pushes() == 0, "the push went before the answer", session.screen[-1000:])
        was_asked.set()
        session.answer_yes(is_reported.is_set)
        session.clear_screen()
        is_screen_cleared.set()
        expect(session.wait_for_question(), "the person was not asked about the further push", session.screen[-1000:])
        expect(project.count_pushes() == 1, "the remote has not had exactly one push", session.screen[-1000:])
    return "a push goes once after a yes in the app"


def _evaluate(
    interactive: InteractiveApp, session: str, hook: str, melra: Path, check: Callable[[Installation], str]
) -> AskResult:
    """Runs `check`, which returns the outcome that it saw, in a new home."""
    outcome = ""
    problem = ""
    with Installation(melra) as installation:
        interactive.write_settings(installation)
        try:
            outcome = check(installation)
        except ScriptError as error:
            problem = f"{interactive.mode} mode, {session}: {error}"
    return AskResult(interactive.app.name, interactive.mode, session, hook, outcome, problem)
