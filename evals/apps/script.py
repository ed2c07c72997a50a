"""The types of the script that a scripted model follows."""

from collections.abc import Generator
from dataclasses import dataclass

from evals.mcp import Json


@dataclass(frozen=True)
class ScriptedCall:
    """A call of one of MELRA's tools by MELRA's name for it, or of one of the app's own tools by the app's name."""

    tool: str
    arguments: Json
    is_apps_own: bool = False


# A script yields each tool call, and is sent the text that the model was given as that call's result.
Script = Generator[ScriptedCall, str, None]


class ScriptError(Exception):
    """The model was not sent what it needs to go on, or a call did not have the effect that the script expects."""


def expect(holds: bool, problem: str, evidence: str) -> None:
    """Raises `ScriptError` unless a condition holds. `evidence` is the reply or output that may explain why not."""
    if not holds:
        raise ScriptError(f"{problem}, after: {evidence[:1200]}")
