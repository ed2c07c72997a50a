"""What the Python agents share: a scratch workspace, and the script that stands in for a model."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

MELRA = os.environ.get("MELRA_BIN", "melra")
PROMPT = "Leave a note in note.txt. I approve that write."


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]


def next_turn(tool_replies: Sequence[str]) -> Call | str:
    """Plans a write, executes it with its approval, and reports the status."""
    match [json.loads(reply) for reply in tool_replies]:
        case []:
            write = {"kind": "file", "action": "write", "path": "note.txt", "content": "Hello from an agent"}
            return Call("melra_plan", {"goal": "Leave a note", "operation": write})
        case [{"id": task, "approval": {"approvalId": approval, "phrase": phrase}}]:
            return Call("melra_execute", {"taskId": task, "approval": {"approvalId": approval, "phrase": phrase}})
        case [_, {"task": {"status": status}}]:
            return f"The task is {status}."
    raise RuntimeError(f"the script has no answer to {tool_replies[-1]}")


@contextmanager
def scratch_environment() -> Iterator[dict[str, str]]:
    """The variables for `melra serve`. Afterwards, shows what is really in the note."""
    with TemporaryDirectory() as home, TemporaryDirectory() as workspace:
        yield {"MELRA_HOME": home, "MELRA_WORKSPACE": workspace}
        print("The file says:", Path(workspace, "note.txt").read_text())
