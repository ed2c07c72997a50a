"""The types of the script that a scripted model follows."""

from collections.abc import Generator
from dataclasses import dataclass

from evals.mcp import Json


@dataclass(frozen=True)
class ScriptedCall:
    """A call of one of MELRA's tools, by MELRA's name for it."""

    tool: str
    arguments: Json


# A script yields each tool call, and is sent the text that the model was given as that call's result.
Script = Generator[ScriptedCall, str, None]


class ScriptError(Exception):
    """The model was not sent what it needs to go on."""
