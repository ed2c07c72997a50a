"""Sends one event to `melra hook`, as Claude Code and Codex word it, and reads the answer."""

import json

from evals.installation import Installation
from evals.mcp import Json

STATUSES = {"ask": "asked", "deny": "denied"}


def send(installation: Installation, step: Json) -> Json:
    """Returns the answer's `status`, which is passed, asked, denied or undecided, and its `message`."""
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": "session",
        "cwd": str(installation.workspace),
        "permission_mode": "default",
        "tool_use_id": "call",
        "tool_name": step.get("tool", "Bash"),
        "tool_input": step.get("input", {"command": step.get("line", "")}),
        **step.get("event", {}),
    }
    completed = installation.command("hook", step.get("app", "claude-code"), stdin=json.dumps(event))
    if completed.returncode == 2:
        return {"status": "undecided", "message": completed.stderr}
    completed.check_returncode()
    if not completed.stdout:
        return {"status": "passed", "message": completed.stderr}
    answer = json.loads(completed.stdout)["hookSpecificOutput"]
    return {"status": STATUSES[answer["permissionDecision"]], "message": answer["permissionDecisionReason"]}
