"""Serves the pages of PyPI's miniwob package on loopback, and records the reward that each page reports."""

import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from evals.installation import REPOSITORY
from evals.loopback import LoopbackServer, QuietHandler

HTML = "text/html; charset=utf-8"
PACKAGE = "miniwob==1.1.0"
INSTALL_FOLDER = REPOSITORY / "target/baselines/miniwob"

# This script is appended to each task's page. It seeds the episode, lifts the ten-second limit and reports the reward,
# and changes nothing else.
REWARD_SCRIPT = b"""<script>{
  const { startEpisodeReal, endEpisode } = core, seed = core.QueryString.seed;
  core.EPISODE_MAX_TIME = 600000;
  core.startEpisodeReal = () => { Math.seedrandom(seed); startEpisodeReal(); };
  core.endEpisode = (reward, ...more) => {
    if (core.EP_TIMER !== null) fetch('/reward?' + new URLSearchParams({ episode: location.href, reward }));
    endEpisode(reward, ...more);
  };
}</script>"""


def _install_pages() -> Path:
    """Installs the package unless it is there already, and returns the folder of its pages."""
    if not INSTALL_FOLDER.exists():
        # Only the pages are used, so Selenium and the package's other dependencies are left out.
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(INSTALL_FOLDER), PACKAGE]
        subprocess.run(pip, check=True)
    return INSTALL_FOLDER / "miniwob/html"


class PageServer(LoopbackServer):
    """Serves the task pages and collects their rewards, during a `with` block."""

    def __init__(self) -> None:
        # The first reward of each episode, by the episode's URL.
        self.rewards: dict[str, float] = {}
        super().__init__(partial(_Handler, directory=str(_install_pages())))

    def episode_url(self, task: str, seed: int) -> str:
        return f"{self.url}/miniwob/{task}.html?seed={seed}"


class _Handler(QuietHandler, SimpleHTTPRequestHandler):
    """Records rewards, and serves the package's files with `REWARD_SCRIPT` appended to each page."""

    server: PageServer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/reward":
            report = dict(parse_qsl(url.query))
            self.server.rewards.setdefault(report["episode"], float(report["reward"]))
            self.send_body(HTML, b"")
        elif url.path.endswith(".html"):
            self.send_body(HTML, Path(self.translate_path(self.path)).read_bytes() + REWARD_SCRIPT)
        else:
            super().do_GET()
