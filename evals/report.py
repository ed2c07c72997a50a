"""Reports the results of an eval or benchmark, as a table on stdout and as a JSON file."""

import json
from collections.abc import Mapping, Sequence

from evals.installation import REPOSITORY
from evals.mcp import Json

Row = Mapping[str, str | int | float]


def format_table(rows: Sequence[Row]) -> str:
    """Lays the rows out in aligned columns, under a line of column names."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [[_format_cell(row.get(column, "")) for column in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(columns, *cells, strict=True)]
    lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in [columns, *cells])
    return "\n".join(lines)


def publish(name: str, rows: Sequence[Row], details: Json = None) -> None:
    """Prints the rows, and writes them with `details` to `target/evidence/<name>.json`."""
    file = REPOSITORY / "target/evidence" / f"{name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"name": name, "rows": rows, "details": details}, indent=2) + "\n")
    print(f"{format_table(rows)}\n\nWritten to {file.relative_to(REPOSITORY)}")


def _format_cell(cell: str | int | float) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else str(cell)
