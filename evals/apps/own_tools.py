"""How a model calls each app's own shell and edit tools."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evals.apps.script import ScriptedCall
from evals.mcp import Json


@dataclass(frozen=True)
class Edit:
    """The replacement of one whole line of a file."""

    file: Path
    old: str
    new: str


@dataclass(frozen=True)
class OwnTools:
    shell: Callable[[str], ScriptedCall]
    # The calls that make an edit. The edit is the last, since some apps want the file read first.
    edit: Callable[[Edit], list[ScriptedCall]]


def _call(tool: str, **arguments: Json) -> ScriptedCall:
    return ScriptedCall(tool, arguments, is_apps_own=True)


def _patch(edit: Edit) -> str:
    return f"*** Begin Patch\n*** Update File: {edit.file}\n@@\n-{edit.old}\n+{edit.new}\n*** End Patch\n"


CLAUDE_CODE = OwnTools(
    shell=lambda command: _call("Bash", command=command),
    edit=lambda edit: [
        _call("Read", file_path=str(edit.file)),
        _call("Edit", file_path=str(edit.file), old_string=edit.old, new_string=edit.new),
    ],
)
CODEX = OwnTools(
    shell=lambda command: _call("exec_command", cmd=command),
    edit=lambda edit: [ScriptedCall("apply_patch", _patch(edit), is_apps_own=True)],
)
# A model that Codex does not know gets no patch tool. It types a patch as a command, which Codex then applies itself.
CODEX_WITH_OTHER_MODEL = OwnTools(
    shell=CODEX.shell,
    edit=lambda edit: [CODEX.shell(f"apply_patch <<'EOF'\n{_patch(edit)}EOF")],
)
OPENCODE = OwnTools(
    shell=lambda command: _call("bash", command=command),
    edit=lambda edit: [
        _call("read", filePath=str(edit.file)),
        _call("edit", filePath=str(edit.file), oldString=edit.old, newString=edit.new),
    ],
)
GEMINI = OwnTools(
    shell=lambda command: _call("run_shell_command", command=command),
    edit=lambda edit: [
        _call("replace", file_path=str(edit.file), instruction="Mend it", old_string=edit.old, new_string=edit.new),
    ],
)
COPILOT = OwnTools(
    shell=lambda command: _call("bash", command=command, description="A command"),
    edit=lambda edit: [_call("edit", path=str(edit.file), old_str=edit.old, new_str=edit.new)],
)
QWEN = OwnTools(
    shell=GEMINI.shell,
    edit=lambda edit: [
        _call("read_file", file_path=str(edit.file)),
        _call("edit", file_path=str(edit.file), old_string=edit.old, new_string=edit.new),
    ],
)
