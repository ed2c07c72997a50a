"""Serves the pages of PyPI's miniwob package on loopback, and hears the reward that each gives itself."""

import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from evals.site import REPOSITORY

PACKAGE = "miniwob==1.1.0"
INSTALLED = REPOSITORY / "target/baselines/miniwob"

# Added to each task. It seeds the episode, lifts the ten-second limit and reports the reward, and changes nothing else.
REFEREE = b"""<script>{
  const { startEpisodeReal, endEpisode } = core, seed = core.QueryString.seed;
  core.EPISODE_MAX_TIME = 600000;
  core.startEpisodeReal = () => { Math.seedrandom(seed); startEpisodeReal(); };
  core.endEpisode = (reward, ...more) => {
    if (core.EP_TIMER !== null) fetch('/reward?' + new URLSearchParams({ episode: location.href, reward }));
    endEpisode(reward, ...more);
  };
}</script>"""


def _installed() -> Path:
    if not INSTALLED.exists():
        # Only its pages are used, so not Selenium and the rest that it depends on.
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(INSTALLED), PACKAGE]
        subprocess.run(pip, check=True)
    return INSTALLED / "miniwob/html"


class Pages(ThreadingHTTPServer):
    """Use it in a `with`."""

    def __init__(self) -> None:
        # By the episode's URL. Only its first reward counts.
        self.rewards: dict[str, float] = {}
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=str(_installed())))

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def url(self, task: str, seed: int) -> str:
        return f"http://127.0.0.1:{self.server_port}/miniwob/{task}.html?seed={seed}"


class _Handler(SimpleHTTPRequestHandler):
    server: Pages

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/reward":
            told = dict(parse_qsl(url.query))
            self.server.rewards.setdefault(told["episode"], float(told["reward"]))
            self._send(b"")
        elif url.path.endswith(".html"):
            self._send(Path(self.translate_path(self.path)).read_bytes() + REFEREE)
        else:
            super().do_GET()

    def _send(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
