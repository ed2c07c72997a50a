"""Wraps the binary so that each undo does one thing wrong. The eval must catch every one, or it proves nothing."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from evals.undo.checks import Property


@dataclass(frozen=True)
class Control:
    name: str
    # This shell command runs in the workspace after `melra undo`, whose exit code is in `$code`.
    damage: str
    caught_by: Property


CONTROLS = [
    Control("spoils a file", '[ "$code" = 0 ] && echo spoilt >> .gitignore', Property.FILES),
    Control("writes despite a conflict", '[ "$code" != 0 ] && echo spoilt >> .gitignore', Property.UNTOUCHED),
    Control("writes outside", "echo spoilt >> ../outside/a.txt", Property.OUTSIDE),
    Control("adds a ref", '[ "$code" = 0 ] && git --git-dir=.git tag spoilt', Property.REFS),
    Control("damages an object", f"cd .git/objects && mkdir -p 00 && echo spoilt > 00/{'1' * 38}", Property.OBJECTS),
    # The second undo of a scenario usually undoes the first.
    Control("spoils a redo", "[ -e ../second ] && echo spoilt >> .gitignore; touch ../second", Property.REDO),
]


def write_wrapper(control: Control, melra: Path, folder: Path) -> Path:
    """Writes a program that stands in for the binary, and returns its path."""
    binary = shlex.quote(str(melra))
    lines = [
        "#!/bin/sh",
        f'[ "$1" = undo ] || exec {binary} "$@"',
        f'{binary} "$@"',
        "code=$?",
        control.damage,
        'exit "$code"',
    ]
    wrapper = folder / "melra"
    wrapper.write_text("\n".join(lines) + "\n")
    wrapper.chmod(0o755)
    return wrapper
