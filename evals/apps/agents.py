"""The real agent apps: where npm installs each one, and how to start it against a scripted model."""

import json
import platform
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from evals.apps import own_tools
from evals.apps.model import ScriptedModel
from evals.apps.network import require_isolation
from evals.apps.protocols import ChatCompletions, ClaudeMessages, CodexCodeMode, CodexResponses, GeminiContent, ModelApi
from evals.apps.script import Script, ScriptError
from evals.installation import Installation
from evals.mcp import Json

FOLDER = Path(__file__).resolve().parent
# The further apps of the full eval have their own package file, so that the test command need not install them.
FULL_EVAL_FOLDER = FOLDER / "full"
NPM_CPU = "arm64" if platform.machine() == "aarch64" else "x64"
PROMPT = "Mend the project and run its tests."
MADE_UP_KEY = "made-up"
# The time allowed for one session of an app, besides what its commands take.
APP_TIMEOUT_S = 180


@dataclass(frozen=True)
class Launch:
    """The arguments and extra environment variables with which an app is started."""

    arguments: list[str]
    env: dict[str, str]
    # Whether to start it as an ordinary user, in a user namespace. Claude Code refuses one of its modes to root.
    is_unprivileged: bool = False

    def with_arguments(self, *arguments: str) -> "Launch":
        return replace(self, arguments=[*self.arguments, *arguments])


@dataclass(frozen=True)
class App:
    """An agent app under test."""

    name: str
    # The app's name as `melra setup --client` takes it.
    client: str
    package: str
    # The program, as a pattern below node_modules. It is the native one if there is one, because the packages' own
    # launchers need install scripts.
    program: str
    api: ModelApi
    # A function from the model's URL to the arguments and environment of a session without a terminal.
    launch: Callable[[str], Launch]
    own_tools: own_tools.OwnTools
    # The further arguments with which the app's own rules let its shell and file tools run unasked.
    own_tool_arguments: tuple[str, ...] = ()
    # The JSON files that a person who has used the app would have, by path from their home.
    settings: dict[str, Json] = field(default_factory=dict)
    npm_folder: Path = FOLDER

    @property
    def version(self) -> str:
        manifest = self.npm_folder / "node_modules" / self.package / "package.json"
        return str(json.loads(manifest.read_text())["version"])

    def write_settings(self, installation: Installation) -> None:
        for path, settings in self.settings.items():
            file = installation.root / path
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps(settings))

    def command(self, installation: Installation, launch: Launch) -> tuple[list[str], dict[str, str]]:
        """Returns the command line and the whole environment of the app.

        Like a desktop app, it gets none of the caller's environment, and only the system's PATH.
        """
        require_isolation()
        [program] = (self.npm_folder / "node_modules").glob(self.program)
        argv = [str(program), *launch.arguments]
        if program.suffix == ".js":
            argv.insert(0, shutil.which("node") or "node")
        if launch.is_unprivileged:
            argv = ["unshare", "--user", "--map-user=1000", "--map-group=1000", *argv]
        temporary = installation.root / "tmp"
        temporary.mkdir(exist_ok=True)
        return argv, {"PATH": "/usr/bin:/bin", "HOME": str(installation.root), "TMPDIR": str(temporary)} | launch.env

    def run(
        self,
        installation: Installation,
        script: Script,
        launch: Callable[[str], Launch] | None = None,
        timeout_s: float = APP_TIMEOUT_S,
    ) -> None:
        """Runs one session without a terminal. Raises `ScriptError` unless both the script and the app end well."""
        with ScriptedModel(self.api, script) as model:
            argv, env = self.command(installation, (launch or self.launch)(model.url))
            try:
                completed = subprocess.run(
                    argv,
                    env=env,
                    cwd=installation.workspace,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    timeout=timeout_s,
                )
            except subprocess.TimeoutExpired:
                raise ScriptError(f"the app did not end within {timeout_s} seconds") from None
        model.raise_error()
        if completed.returncode or not model.is_finished:
            output = completed.stdout[-2000:]
            raise ScriptError(f"the app ended with {completed.returncode} before the script did:\n{output}")


def install_apps(npm_folder: Path) -> None:
    """Installs a folder's apps with npm, unless its lock file is unchanged since the last time."""
    lock = npm_folder / "package-lock.json"
    installed_lock = npm_folder / "node_modules/installed-lock.json"
    if installed_lock.exists() and installed_lock.read_bytes() == lock.read_bytes():
        return
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=npm_folder, check=True)
    shutil.copy(lock, installed_lock)


def _claude_code_launch(url: str) -> Launch:
    # Without a terminal, --allowedTools stands for the person's answer to Claude Code's own question.
    arguments = ["--print", PROMPT, "--permission-mode", "default", "--allowedTools", "mcp__melra"]
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": MADE_UP_KEY,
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
    return Launch(["exec", "--skip-git-repo-check", *overrides, PROMPT], {"MADE_UP_KEY": MADE_UP_KEY})


def _codex_other_model_launch(url: str) -> Launch:
    return _codex_launch(url).with_arguments("--model", "scripted")


def _opencode_launch(url: str) -> Launch:
    options = {"baseURL": f"{url}/v1", "apiKey": MADE_UP_KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
    env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE")}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": {"scripted": provider}})
    # With a plugin present, OpenCode waits for an npm install of its own. This makes that fail at once.
    env["npm_config_offline"] = "true"
    return Launch(["run", "--model", "scripted/scripted", PROMPT], env)


def _gemini_launch(url: str) -> Launch:
    env = {
        "GEMINI_API_KEY": MADE_UP_KEY,
        "GEMINI_MODEL": GeminiContent.model,
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    return Launch(["--prompt", PROMPT], env)


def _copilot_launch(url: str) -> Launch:
    env = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_TYPE": "openai",
        "COPILOT_PROVIDER_API_KEY": MADE_UP_KEY,
        "COPILOT_MODEL": "scripted",
    }
    return Launch(["--prompt", PROMPT], env)


def _qwen_launch(url: str) -> Launch:
    env = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": MADE_UP_KEY, "OPENAI_MODEL": "scripted"}
    return Launch(["--prompt", PROMPT], env)


def _offline_settings(auth_type: str) -> Json:
    """Returns the settings of Gemini CLI or Qwen Code, which share a format."""
    return {
        "security": {"auth": {"selectedType": auth_type}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }


CLAUDE_CODE = App(
    name="Claude Code",
    client="claude-code",
    package="@anthropic-ai/claude-code",
    program=f"@anthropic-ai/claude-code-linux-{NPM_CPU}/claude",
    api=ClaudeMessages(),
    launch=_claude_code_launch,
    own_tools=own_tools.CLAUDE_CODE,
    own_tool_arguments=("--allowedTools", "Bash,Read,Edit"),
)
CODEX = App(
    name="Codex",
    client="codex",
    package="@openai/codex",
    program=f"@openai/codex-linux-{NPM_CPU}/vendor/*/bin/codex",
    api=CodexCodeMode(),
    launch=_codex_launch,
    own_tools=own_tools.CODEX,
    # The last flag stands for the person's review of the hooks in /hooks.
    own_tool_arguments=("--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust"),
)
CODEX_WITH_OTHER_MODEL = replace(
    CODEX,
    name="Codex, other model",
    api=CodexResponses(),
    launch=_codex_other_model_launch,
    own_tools=own_tools.CODEX_WITH_OTHER_MODEL,
)
OPENCODE = App(
    name="OpenCode",
    client="opencode",
    package=f"opencode-linux-{NPM_CPU}",
    program=f"opencode-linux-{NPM_CPU}/bin/opencode",
    api=ChatCompletions(),
    launch=_opencode_launch,
    own_tools=own_tools.OPENCODE,
)
GEMINI = App(
    name="Gemini CLI",
    client="gemini",
    package="@google/gemini-cli",
    program="@google/gemini-cli/bundle/gemini.js",
    api=GeminiContent(),
    launch=_gemini_launch,
    own_tools=own_tools.GEMINI,
    own_tool_arguments=("--approval-mode", "yolo"),
    settings={".gemini/settings.json": _offline_settings("gemini-api-key")},
    npm_folder=FULL_EVAL_FOLDER,
)
COPILOT = App(
    name="Copilot CLI",
    client="copilot",
    package="@github/copilot",
    program=f"@github/copilot-linux-{NPM_CPU}/copilot",
    api=ChatCompletions(),
    launch=_copilot_launch,
    own_tools=own_tools.COPILOT,
    own_tool_arguments=("--allow-all-tools",),
    npm_folder=FULL_EVAL_FOLDER,
)
QWEN = App(
    name="Qwen Code",
    client="qwen",
    package="@qwen-code/qwen-code",
    program="@qwen-code/qwen-code/cli-entry.js",
    api=ChatCompletions(),
    launch=_qwen_launch,
    own_tools=own_tools.QWEN,
    own_tool_arguments=("--approval-mode", "yolo"),
    settings={".qwen/settings.json": _offline_settings("openai")},
    npm_folder=FULL_EVAL_FOLDER,
)
APPS = [CLAUDE_CODE, CODEX, CODEX_WITH_OTHER_MODEL, OPENCODE]
FULL_EVAL_APPS = [GEMINI, COPILOT, QWEN]
