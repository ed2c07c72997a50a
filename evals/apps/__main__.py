"""In each real app, an agent reads a 3,000-line file, edits it and runs slow tests, through the entry of `melra setup`.

The apps run in a network namespace with only loopback, against a scripted model.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from evals.apps import agents, network, user
from evals.apps.agents import APPS, App
from evals.apps.job import Job
from evals.apps.model import ScriptedModel
from evals.installation import Installation, find_or_build_binary
from evals.report import Row, publish

# The time allowed for everything that an app does besides waiting for the tests.
APP_TIMEOUT_S = 180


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
        with ScriptedModel(app.api, job.script()) as model:
            problem = run_app(app, installation, model, test_seconds + APP_TIMEOUT_S)
    seconds = time.monotonic() - started_at
    return AppResult(app.name, app.version, problem, job.reads, job.lines_seen, job.longest_reply, seconds)


def run_app(app: App, installation: Installation, model: ScriptedModel, timeout_s: float) -> str:
    """Runs the app against the model. Returns the reason why the script did not finish, or "" if it did."""
    try:
        completed = app.run(installation, model.url, timeout_s)
    except subprocess.TimeoutExpired:
        return f"the app did not end within {timeout_s} seconds"
    if model.error:
        return f"{type(model.error).__name__}: {model.error}"
    if completed.returncode or not model.is_finished:
        return f"the app ended with {completed.returncode} before the script did:\n{completed.stdout[-2000:]}"
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m evals.apps", description=__doc__)
    parser.add_argument("--only", metavar="NAME", default="", help="run the apps that have this in their name")
    parser.add_argument("--test-seconds", type=int, default=70, metavar="N", help="how long the project's tests take")
    options = parser.parse_args()
    apps = [app for app in APPS if options.only.lower() in app.name.lower()]
    if not apps:
        parser.error("that leaves no app to run")

    melra = find_or_build_binary()
    if not network.has_restarted():
        agents.install_apps()
        os.environ["MELRA_BIN"] = str(melra)
        network.restart_isolated()
    network.start_loopback()
    with ThreadPoolExecutor(len(apps)) as pool:
        results = list(pool.map(lambda app: evaluate_app(app, melra, options.test_seconds), apps))

    failures = [result for result in results if result.problem]
    for failure in failures:
        print(f"FAILED in {failure.app}: {failure.problem}\n")
    publish("apps", [result.row() for result in results], {**vars(options), "apps": list(map(asdict, results))})
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
