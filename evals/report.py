"""What each eval and benchmark gives: a table on stdout, and the same as JSON in a file."""

import json
from collections.abc import Mapping, Sequence

from evals.mcp import Json
from evals.site import REPOSITORY

Row = Mapping[str, str | int | float]


def table(rows: Sequence[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [[_text(row.get(column, "")) for column in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(columns, *cells, strict=True)]
    lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in [columns, *cells])
    return "\n".join(lines)


def publish(name: str, rows: Sequence[Row], details: Json = None) -> None:
    """Prints the rows, and writes them with `details` to `target/evidence/<name>.json`."""
    file = REPOSITORY / "target/evidence" / f"{name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"name": name, "rows": rows, "details": details}, indent=2) + "\n")
    print(f"{table(rows)}\n\nWritten to {file.relative_to(REPOSITORY)}")


def _text(cell: str | int | float) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else str(cell)
