"""A network namespace with only loopback, in which an app can reach nothing but what the eval started."""

import json
import os
import shutil
import subprocess
import sys
from typing import NoReturn

# Holds the namespace that the eval was started in, once the eval has left it.
OUTER_NAMESPACE = "MELRA_EVAL_OUTER_NAMESPACE"


class NotIsolatedError(Exception):
    """This process could reach a network, so no app may start."""


def has_restarted() -> bool:
    return OUTER_NAMESPACE in os.environ


def restart_isolated() -> NoReturn:
    """Runs this program again in new namespaces. The one for process ids ends every app when the eval ends."""
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    env = os.environ | {OUTER_NAMESPACE: _namespace()}
    os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], env)


def start_loopback() -> None:
    require_isolation()
    _ip("link", "set", "lo", "up")


def require_isolation() -> None:
    if os.environ.get(OUTER_NAMESPACE) in (None, _namespace()):
        raise NotIsolatedError("this is not a network namespace that the eval made")
    # Some kernels put tunnel devices in every namespace, but leave them down.
    others = [link["ifname"] for link in json.loads(_ip("-json", "link", "show", "up")) if _is_not_loopback(link)]
    if others:
        raise NotIsolatedError(f"the network has more than loopback: {', '.join(others)}")


def _is_not_loopback(link: dict[str, object]) -> bool:
    # `ip` gives an empty object for each device that its filter leaves out.
    return bool(link) and link["link_type"] != "loopback"


def _namespace() -> str:
    return os.readlink("/proc/self/ns/net")


def _ip(*words: str) -> str:
    program = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not program:
        raise NotIsolatedError("install iproute2, whose `ip` checks the network")
    return subprocess.run([program, *words], stdout=subprocess.PIPE, text=True, check=True).stdout
