"""Runs real agent apps with MELRA's MCP tools and with its hooks, each set up by `melra setup` alone.

The apps run in a network namespace with only loopback, against a scripted model.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from evals.apps import agents, asking, hooks, mcp_tools, network
from evals.apps.agents import APPS, CLAUDE_CODE, FULL_EVAL_APPS, App
from evals.apps.terminal import CLAUDE_CODE_MODES, INTERACTIVE_APPS
from evals.installation import find_or_build_binary
from evals.report import publish

Result = mcp_tools.AppResult | hooks.HookResult | asking.AskResult
PARTS = ["tools", "hooks", "ask"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m evals.apps", description=__doc__)
    parser.add_argument("--full", action="store_true", help="add three more apps, and sessions on a pseudo-terminal")
    parser.add_argument("--only", metavar="NAME", default="", help="run the apps that have this in their name")
    parser.add_argument("--part", choices=PARTS, help="run only MELRA's MCP tools, its hooks, or the checks of ask")
    parser.add_argument("--test-seconds", type=int, default=70, metavar="N", help="how long the project's tests take")
    return parser.parse_args()


def submit_ask_checks(pool: ThreadPoolExecutor, apps: list[App], melra: Path, is_full: bool) -> list[Future[Result]]:
    futures: list[Future[Result]] = []
    if CLAUDE_CODE in apps:
        futures += [pool.submit(asking.evaluate_ask_without_terminal, mode, melra) for mode in CLAUDE_CODE_MODES]
    if is_full and CLAUDE_CODE in apps:
        futures += [pool.submit(asking.evaluate_ask_on_terminal, mode, melra) for mode in CLAUDE_CODE_MODES]
    if is_full:
        chosen = [interactive for interactive in INTERACTIVE_APPS if interactive.app in apps]
        futures += [pool.submit(asking.evaluate_push_on_terminal, interactive, melra) for interactive in chosen]
    return futures


def evaluate(apps: list[App], melra: Path, options: argparse.Namespace) -> dict[str, list[Result]]:
    """Runs the chosen parts. Returns the results of each, by the name under which they are published."""
    parts = [options.part] if options.part else PARTS
    futures: dict[str, list[Future[Result]]] = {}
    # The jobs with MELRA's tools mostly wait for the slow tests, so they all run at once, beside the rest.
    with ThreadPoolExecutor(len(APPS)) as waiting, ThreadPoolExecutor(os.cpu_count()) as busy:
        if "tools" in parts:
            chosen = [app for app in apps if app in APPS]
            seconds = options.test_seconds
            futures["apps"] = [waiting.submit(mcp_tools.evaluate_app, app, melra, seconds) for app in chosen]
        if "hooks" in parts:
            futures["apps-hooks"] = [busy.submit(hooks.evaluate_app, app, melra) for app in apps]
        if "ask" in parts:
            futures["apps-ask"] = submit_ask_checks(busy, apps, melra, options.full)
    return {name: [future.result() for future in group] for name, group in futures.items() if group}


def report(name: str, results: Sequence[Result], options: argparse.Namespace) -> None:
    for result in results:
        if result.problem:
            print(f"FAILED in {result.app}: {result.problem}\n")
    publish(name, [result.row() for result in results], {**vars(options), "apps": list(map(asdict, results))})
    print()


def main() -> int:
    options = parse_options()
    candidates = APPS + FULL_EVAL_APPS if options.full else APPS
    apps = [app for app in candidates if options.only.lower() in app.name.lower()]

    melra = find_or_build_binary()
    if not network.has_restarted():
        for folder in {app.npm_folder for app in apps}:
            agents.install_apps(folder)
        os.environ["MELRA_BIN"] = str(melra)
        network.restart_isolated()
    network.start_loopback()
    results = evaluate(apps, melra, options)
    if not results:
        sys.exit("These options leave nothing to run. Some apps need --full; see --help.")

    for name, group in results.items():
        report(name, group, options)
    return int(any(result.problem for group in results.values() for result in group))


if __name__ == "__main__":
    sys.exit(main())
