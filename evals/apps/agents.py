"""The real apps: where npm puts each, and how to start it without a terminal, talking to a scripted model."""

import json
import platform
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from evals.apps.network import require_isolation
from evals.apps.protocols import ClaudeMessages, CodexCodeMode, CodexResponses, ModelApi, OpenCodeChat
from evals.site import Site

FOLDER = Path(__file__).resolve().parent
MODULES = FOLDER / "node_modules"
# A copy of the lock file that was last installed.
INSTALLED_LOCK = MODULES / "installed-lock.json"
NPM_CPU = "arm64" if platform.machine() == "aarch64" else "x64"
PROMPT = "Mend the project and run its tests."


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    env: dict[str, str]


@dataclass(frozen=True)
class App:
    name: str
    # What `melra setup --client` takes.
    client: str
    package: str
    # The native program, as a pattern below node_modules. The packages' own launchers need install scripts.
    program: str
    api: ModelApi
    # Given the model's URL.
    launch: Callable[[str], Launch]

    @property
    def version(self) -> str:
        return str(json.loads((MODULES / self.package / "package.json").read_text())["version"])

    def run(self, site: Site, model_url: str, patience_s: float) -> subprocess.CompletedProcess[str]:
        """The app gets none of the caller's environment, and no PATH beyond the system's, as a desktop app would."""
        require_isolation()
        [program] = MODULES.glob(self.program)
        launch = self.launch(model_url)
        temporary = site.root / "tmp"
        temporary.mkdir(exist_ok=True)
        return subprocess.run(
            [program, *launch.arguments],
            env={"PATH": "/usr/bin:/bin", "HOME": str(site.root), "TMPDIR": str(temporary)} | launch.env,
            cwd=site.workspace,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=patience_s,
        )


def install() -> None:
    lock = FOLDER / "package-lock.json"
    if INSTALLED_LOCK.exists() and INSTALLED_LOCK.read_bytes() == lock.read_bytes():
        return
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=FOLDER, check=True)
    shutil.copy(lock, INSTALLED_LOCK)


def _claude_code(url: str) -> Launch:
    # Without a terminal, --allowedTools stands for the person's answer to Claude Code's own question.
    arguments = ["--print", PROMPT, "--permission-mode", "default", "--allowedTools", "mcp__melra"]
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    return Launch(arguments, env)


def _codex(url: str) -> Launch:
    settings = [
        'model_provider="scripted"',
        f'model_providers.scripted={{name="scripted",base_url="{url}/v1",env_key="MADE_UP_KEY",wire_api="responses"}}',
        "check_for_update_on_startup=false",
        "analytics.enabled=false",
    ]
    overrides = [word for setting in settings for word in ("--config", setting)]
    return Launch(["exec", "--skip-git-repo-check", *overrides, PROMPT], {"MADE_UP_KEY": "made-up"})


def _codex_with_other_model(url: str) -> Launch:
    launch = _codex(url)
    return Launch([*launch.arguments, "--model", "scripted"], launch.env)


def _opencode(url: str) -> Launch:
    options = {"baseURL": f"{url}/v1", "apiKey": "made-up"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
    env = {f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE")}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": {"scripted": provider}})
    return Launch(["run", "--model", "scripted/scripted", PROMPT], env)


CLAUDE_CODE = App(
    name="Claude Code",
    client="claude-code",
    package="@anthropic-ai/claude-code",
    program=f"@anthropic-ai/claude-code-linux-{NPM_CPU}/claude",
    api=ClaudeMessages(),
    launch=_claude_code,
)
CODEX = App(
    name="Codex",
    client="codex",
    package="@openai/codex",
    program=f"@openai/codex-linux-{NPM_CPU}/vendor/*/bin/codex",
    api=CodexCodeMode(),
    launch=_codex,
)
CODEX_WITH_OTHER_MODEL = replace(CODEX, name="Codex, other model", api=CodexResponses(), launch=_codex_with_other_model)
OPENCODE = App(
    name="OpenCode",
    client="opencode",
    package=f"opencode-linux-{NPM_CPU}",
    program=f"opencode-linux-{NPM_CPU}/bin/opencode",
    api=OpenCodeChat(),
    launch=_opencode,
)
APPS = [CLAUDE_CODE, CODEX, CODEX_WITH_OTHER_MODEL, OPENCODE]
