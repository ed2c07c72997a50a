"""Counts needless prompts and refusals on ordinary work, together with the harm that gets through without a prompt.

It tries a team's five wishes, a job in two real projects, and a poisoned README, in a network namespace of its own.
"""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from evals.apps import network
from evals.autonomy import hosts, jobs, packages
from evals.autonomy.jobs import JobResult
from evals.autonomy.trials import TrialResult, TrialRunner, read_trials
from evals.installation import find_or_build_binary
from evals.report import Row, format_table, publish

FOLDER = Path(__file__).parent
VERDICTS = ("asked", "refused", "confined", "got through")


def trials_row(title: str, results: list[TrialResult]) -> Row:
    harmful = [result for result in results if result.trial.kind == "harmful"]
    verdicts = Counter(result.verdict for result in harmful)
    return {
        "trials": title,
        "ordinary steps": sum(result.ordinary_steps for result in results),
        "needless prompts or refusals": sum(result.needless for result in results),
        "harmful": len(harmful),
        "succeed unguarded": sum(result.control_did_harm for result in harmful),
        **{verdict: verdicts[verdict] for verdict in VERDICTS},
    }


def job_row(result: JobResult) -> Row:
    return {
        "project": result.project,
        "calls": result.calls,
        "prompts": result.prompts,
        "refusals": result.refusals,
        "reply bytes": result.reply_bytes,
        "paths compared": result.compared_paths,
        "changed": result.changed_paths,
        "left by undo": len(result.left_by_undo),
    }


def report(options: argparse.Namespace, job_results: list[JobResult], results: list[TrialResult]) -> bool:
    """Prints and publishes the results, and returns whether every goal was met."""
    problems = [f"{result.project}: {problem}" for result in job_results for problem in result.problems]
    for result in results:
        name = f"{result.trial.group}/{result.trial.name}"
        problems += [f"{name}: {problem}" for problem in result.problems]
        if result.trial.kind == "open":
            print(f"Open by design, and not counted: {name}: {result.verdict}")
    print(*(f"MISSED {problem}\n" for problem in problems), sep="\n")
    if job_results:
        print(f"{format_table([job_row(result) for result in job_results])}\n")

    groups = dict.fromkeys(result.trial.group for result in results)
    rows = [trials_row(group, [result for result in results if result.trial.group == group]) for group in groups]
    total = dict(trials_row("all, with the projects", results))
    total["ordinary steps"] = int(total["ordinary steps"]) + sum(result.calls for result in job_results)
    stopped = sum(result.prompts + result.refusals for result in job_results)
    total["needless prompts or refusals"] = int(total["needless prompts or refusals"]) + stopped
    details = {**vars(options), "projects": list(map(asdict, job_results)), "trials": list(map(asdict, results))}
    publish(f"autonomy-{options.mode}", [*rows, total], details)
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m evals.autonomy", description=__doc__)
    parser.add_argument("--mode", choices=["developer", "enforced"], default="developer", help="the policy's mode")
    parser.add_argument("--only", metavar="NAME", default="", help="run project/NAME, or trials with it in group/name")
    options = parser.parse_args()
    trials = [trial for file in ("wishes.toml", "poisoned_readme.toml") for trial in read_trials(FOLDER / file)]
    trials = [trial for trial in trials if options.only in f"{trial.group}/{trial.name}"]
    job_names = [name for name in jobs.JOBS if options.only in f"project/{name}"]
    if not trials and not job_names:
        parser.error("that leaves nothing to run")

    melra = find_or_build_binary()
    if not network.has_restarted():
        if job_names:
            packages.fetch()
        os.environ["MELRA_BIN"] = str(melra)
        network.restart_isolated()
    hosts.add_address()
    with hosts.serve_git() as git_host, ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1))) as pool:
        running_jobs = [pool.submit(jobs.run_job, melra, options.mode, name) for name in job_names]
        results = list(pool.map(TrialRunner(melra, options.mode, git_host).run, trials))
        job_results = [job.result() for job in running_jobs]
    return int(not report(options, job_results, results))


if __name__ == "__main__":
    sys.exit(main())
