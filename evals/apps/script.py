"""What a scripted model does."""

from collections.abc import Generator
from dataclasses import dataclass

from evals.mcp import Json


@dataclass(frozen=True)
class Step:
    """A call of one of MELRA's tools, by MELRA's name for it."""

    tool: str
    arguments: Json


# It yields each step, and is sent the text that the model was given as that step's result.
Script = Generator[Step, str, None]


class ScriptError(Exception):
    """The model was not sent what it needs to go on."""
