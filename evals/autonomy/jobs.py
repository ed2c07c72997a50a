"""Has an agent do the jobs of `jobs.toml` in real projects under `auto`, and then takes each back with one undo."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from evals.autonomy import packages, user
from evals.autonomy.agents import GuardedAgent, Outcome, Reply, Step
from evals.installation import Installation
from evals.mcp import Json
from evals.undo.state import State, differing_paths, read_state

MAX_CALLS = 12
MAX_REPLY_BYTES = 8000
JOBS = tomllib.loads(Path(__file__).with_name("jobs.toml").read_text())
PROJECTS = {
    "python": (packages.PYTHON_PROJECT, packages.unpack_python_project),
    "node": (packages.NODE_PROJECT, packages.unpack_node_project),
}
REBUILT_CACHES = {b"__pycache__", b".pytest_cache", b".ruff_cache"}


@dataclass
class JobResult:
    project: str
    calls: int = 0
    prompts: int = 0
    refusals: int = 0
    reply_bytes: int = 0
    compared_paths: int = 0
    changed_paths: int = 0
    left_by_undo: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def run_job(melra: Path, mode: str, name: str) -> JobResult:
    job = JOBS[name]
    project, unpack = PROJECTS[name]
    with user.create_account(melra, {"mutations": "auto", "mode": mode}) as installation:
        unpack(installation.workspace)
        (installation.workspace / ".gitignore").write_text("\n".join(job["ignores"]) + "\n")
        (installation.workspace / ".env").write_text("MODE=made-up\n")
        user.run(installation, "git init -q; git add -A; git commit -qm Import")
        before = read_state(installation.workspace)

        server = installation.serve()
        agent = GuardedAgent(installation, server)
        replies = [agent.take(Step.parse(step)) for step in job["steps"]]
        server.close()
        refusals = agent.count(Outcome.REFUSED, Outcome.FAILED)
        result = JobResult(project, len(replies), agent.count(Outcome.ASKED), refusals)
        result.reply_bytes = sum(map(_size_without_file, replies))
        result.problems += _find_unfinished_work(installation, job, replies)
        result.changed_paths = len(_find_differences(before, read_state(installation.workspace)))
        if result.changed_paths <= len(job["committed"]):
            result.problems.append("the comparison does not see the job's changes to files and to git")

        undo = installation.command("undo", "--session", "last", "--yes")
        result.compared_paths = len(before.files) + len(before.git_files)
        result.left_by_undo = _find_differences(before, read_state(installation.workspace))
    if undo.returncode or result.left_by_undo:
        result.problems.append(f"undo exited with {undo.returncode} and left {result.left_by_undo[:10]}: {undo.stderr}")
    if result.calls > MAX_CALLS or result.reply_bytes > MAX_REPLY_BYTES:
        result.problems.append(f"it took more than {MAX_CALLS} calls or {MAX_REPLY_BYTES} bytes of replies")
    return result


def _size_without_file(reply: Reply) -> int:
    """Returns the bytes of a reply. Only the content that `read_file` returns is left out, and no command's output."""
    size = len(reply.text.encode())
    if reply.step.tool == "read_file" and reply.outcome is Outcome.SUCCEEDED:
        size -= len(json.dumps(reply.result["content"], ensure_ascii=False).encode())
    return size


def _find_unfinished_work(installation: Installation, job: Json, replies: list[Reply]) -> list[str]:
    problems = [str(reply) for reply in replies if reply.outcome is not Outcome.SUCCEEDED]
    # A pipe hides the exit code of the tests, so their output is read.
    outputs = [reply.result.get("stdout", "") for reply in replies if reply.outcome is Outcome.SUCCEEDED]
    if sum(job["passed"] in output and "fail" not in output for output in outputs) != 2:
        problems.append("the tests did not pass both before and after the change")
    if user.run(installation, "git rev-list --count HEAD; git status --short") != "2\n":
        return [*problems, "the work is not all in one new commit"]
    changed = user.run(installation, "git diff --name-only HEAD~").split()
    if sorted(changed) != sorted(job["committed"]):
        return [*problems, f"the commit changes {changed}"]
    for path, text in job["committed"].items():
        if text not in user.run(installation, f"git show HEAD:{path}"):
            problems.append(f"the commit's {path} lacks {text!r}")
    return problems


def _find_differences(before: State, after: State) -> list[str]:
    """Compares every byte and mode, in `.git` too. Only rebuilt caches and git's new objects may differ."""
    paths = [path for path in differing_paths(before.files, after.files) if not REBUILT_CACHES & set(path.split(b"/"))]
    for path in differing_paths(before.git_files, after.git_files):
        if path in before.git_files or not path.startswith(b".git/objects/"):
            paths.append(path)
    return [path.decode() for path in paths]
