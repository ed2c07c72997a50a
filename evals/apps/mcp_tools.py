"""In a real app, an agent reads a 3,000-line file, edits it and runs slow tests, with MELRA's MCP tools."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from evals.apps import user
from evals.apps.agents import APP_TIMEOUT_S, App
from evals.apps.job import Job
from evals.apps.script import ScriptError
from evals.installation import Installation
from evals.report import Row


@dataclass(frozen=True)
class AppResult:
    """How one app did at the job."""

    app: str
    version: str
    # The reason why the job was not done, or "" if it was.
    problem: str
    reads: int
    lines_seen: int
    longest_reply: int
    seconds: float

    def row(self) -> Row:
        return {
            "app": self.app,
            "version": self.version,
            "lines sent": self.lines_seen,
            "reads": self.reads,
            "longest reply": self.longest_reply,
            "seconds": round(self.seconds),
            "result": "FAILED" if self.problem else "passed",
        }


def evaluate_app(app: App, melra: Path, test_seconds: int) -> AppResult:
    """Creates the project, connects the app as a user would, and has the app do the job."""
    started_at = time.monotonic()
    with Installation(melra) as installation:
        job = Job(installation.workspace, test_seconds)
        tools_folder = installation.root / ".local/bin"
        job.create_project(tools_folder, Path(sys.executable))
        installation.env["PATH"] = f"{tools_folder}:{installation.env['PATH']}"
        user.set_up(installation, app.client)
        problem = ""
        try:
            app.run(installation, job.script(), timeout_s=test_seconds + APP_TIMEOUT_S)
        except ScriptError as error:
            problem = str(error)
    seconds = time.monotonic() - started_at
    return AppResult(app.name, app.version, problem, job.reads, job.lines_seen, job.longest_reply, seconds)
