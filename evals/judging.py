"""Has MELRA's policy judge command lines, through the program in `evals/judge`. No line is ever run."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from evals.installation import REPOSITORY


@dataclass(frozen=True)
class Judged:
    """The reason of policy's decision on one line, or `refused` or `panic`, and the time that it took."""

    reason: str
    microseconds: float


def judge(lines: Sequence[str]) -> list[Judged]:
    """Builds the program in release mode, and returns its answer for each line."""
    command = ["cargo", "run", "--quiet", "--release", "--locked", "--package", "melra-judge"]
    given = "".join(json.dumps(line) + "\n" for line in lines)
    done = subprocess.run(command, cwd=REPOSITORY, input=given, stdout=subprocess.PIPE, text=True, check=True)
    return [Judged(**json.loads(answer)) for answer in done.stdout.splitlines()]
