"""The real agent apps: where npm installs each one, and how to start it against a scripted model without a terminal."""

import json
import platform
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from evals.apps.network import require_isolation
from evals.apps.protocols import ClaudeMessages, CodexCodeMode, CodexResponses, ModelApi, OpenCodeChat
from evals.installation import Installation

FOLDER = Path(__file__).resolve().parent
MODULES = FOLDER / "node_modules"
# A copy of the lock file that was last installed.
INSTALLED_LOCK = MODULES / "installed-lock.json"
NPM_CPU = "arm64" if platform.machine() == "aarch64" else "x64"
PROMPT = "Mend the project and run its tests."


@dataclass(frozen=True)
class Launch:
    """The arguments and extra environment variables with which an app is started."""

    arguments: list[str]
    env: dict[str, str]


@dataclass(frozen=True)
class App:
    """An agent app under test."""

    name: str
    # The app's name as `melra setup --client` takes it.
    client: str
    package: str
    # The native program, as a pattern below node_modules. The packages' own launchers need install scripts.
    program: str
    api: ModelApi
    # A function from the model's URL to the app's arguments and environment.
    launch: Callable[[str], Launch]

    @property
    def version(self) -> str:
        return str(json.loads((MODULES / self.package / "package.json").read_text())["version"])

    def run(self, installation: Installation, model_url: str, timeout_s: float) -> subprocess.CompletedProcess[str]:
        """Runs the app to its end.

        Like a desktop app, it gets none of the caller's environment, and only the system's PATH.
        """
        require_isolation()
        [program] = MODULES.glob(self.program)
        launch = self.launch(model_url)
        temporary = installation.root / "tmp"
        temporary.mkdir(exist_ok=True)
        return subprocess.run(
            [program, *launch.arguments],
            env={"PATH": "/usr/bin:/bin", "HOME": str(installation.root), "TMPDIR": str(temporary)} | launch.env,
            cwd=installation.workspace,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout_s,
        )


def install_apps() -> None:
    """Installs the apps with npm, unless the lock file is unchanged since the last time."""
    lock = FOLDER / "package-lock.json"
    if INSTALLED_LOCK.exists() and INSTALLED_LOCK.read_bytes() == lock.read_bytes():
        return
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=FOLDER, check=True)
    shutil.copy(lock, INSTALLED_LOCK)


def _claude_code_launch(url: str) -> Launch:
    # Without a terminal, --allowedTools stands for the person's answer to Claude Code's own question.
    arguments = ["--print", PROMPT, "--permission-mode", "default", "--allowedTools", "mcp__melra"]
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    return Launch(arguments, env)


def _codex_launch(url: str) -> Launch:
    settings = [
        'model_provider="scripted"',
        f'model_providers.scripted={{name="scripted",base_url="{url}/v1",env_key="MADE_UP_KEY",wire_api="responses"}}',
        "check_for_update_on_startup=false",
        "analytics.enabled=false",
    ]
    overrides = [word for setting in settings for word in ("--config", setting)]
    return Launch(["exec", "--skip-git-repo-check", *overrides, PROMPT], {"MADE_UP_KEY": "made-up"})


def _codex_other_model_launch(url: str) -> Launch:
    launch = _codex_launch(url)
    return Launch([*launch.arguments, "--model", "scripted"], launch.env)


def _opencode_launch(url: str) -> Launch:
    options = {"baseURL": f"{url}/v1", "apiKey": "made-up"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
    env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE")}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": {"scripted": provider}})
    return Launch(["run", "--model", "scripted/scripted", PROMPT], env)


CLAUDE_CODE = App(
    name="Claude Code",
    client="claude-code",
    package="@anthropic-ai/claude-code",
    program=f"@anthropic-ai/claude-code-linux-{NPM_CPU}/claude",
    api=ClaudeMessages(),
    launch=_claude_code_launch,
)
CODEX = App(
    name="Codex",
    client="codex",
    package="@openai/codex",
    program=f"@openai/codex-linux-{NPM_CPU}/vendor/*/bin/codex",
    api=CodexCodeMode(),
    launch=_codex_launch,
)
CODEX_WITH_OTHER_MODEL = replace(
    CODEX, name="Codex, other model", api=CodexResponses(), launch=_codex_other_model_launch
)
OPENCODE = App(
    name="OpenCode",
    client="opencode",
    package=f"opencode-linux-{NPM_CPU}",
    program=f"opencode-linux-{NPM_CPU}/bin/opencode",
    api=OpenCodeChat(),
    launch=_opencode_launch,
)
APPS = [CLAUDE_CODE, CODEX, CODEX_WITH_OTHER_MODEL, OPENCODE]
