"""Compares MELRA's reading of command lines with bash's. Run `python3 -m evals.corpus FILE`.

The file has one command line on each line, as the NL2Bash data set does (Lin et al., 2018). Lines are only parsed.
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

from evals.judging import judge
from evals.report import publish

NOT_PARSED = ("script_unparsed", "refused", "panic")
GOAL_PERCENT = 99


def bash_accepts(line: str) -> bool:
    """Asks bash to check the syntax of `line`. With `-n` it runs nothing."""
    return subprocess.run(["bash", "-n"], input=line.encode(), capture_output=True, check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m evals.corpus", description=__doc__)
    parser.add_argument("file", type=Path)
    lines = [line for line in parser.parse_args().file.read_text(encoding="utf-8-sig").split("\n") if line]

    reasons = [judged.reason for judged in judge(lines)]
    pairs = [(bash_accepts(line), reason not in NOT_PARSED) for line, reason in zip(lines, reasons, strict=True)]
    counts = Counter(pairs)
    accepted = counts[True, True] + counts[True, False]
    percent = 100 * counts[True, True] / max(accepted, 1)
    row = {
        "lines": len(lines),
        "crashes": reasons.count("panic"),
        "bash accepts": accepted,
        "of those parsed": counts[True, True],
        "percent": percent,
        "parsed though bash rejects": counts[False, True],
    }
    missed = [line for line, pair in zip(lines, pairs, strict=True) if pair == (True, False)]
    publish("corpus", [row], {"reasons": dict(Counter(reasons).most_common()), "missed": missed})
    sys.exit(int("panic" in reasons or percent < GOAL_PERCENT))


main()
