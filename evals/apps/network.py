"""A network namespace with only loopback, in which an app can reach nothing but what the eval started."""

import json
import os
import shutil
import subprocess
import sys
from typing import NoReturn

# After the restart, this environment variable names the namespace in which the eval was first started.
OUTER_NAMESPACE = "MELRA_EVAL_OUTER_NAMESPACE"


class NotIsolatedError(Exception):
    """This process could reach a network, so no app may start."""


def has_restarted() -> bool:
    """Returns whether this process was started by `restart_isolated`."""
    return OUTER_NAMESPACE in os.environ


def restart_isolated() -> NoReturn:
    """Runs this program again in new namespaces. The process id namespace ends every app when the eval ends."""
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    env = os.environ | {OUTER_NAMESPACE: _current_namespace()}
    os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], env)


def start_loopback() -> None:
    require_isolation()
    run_ip("link", "set", "lo", "up")


def require_isolation() -> None:
    """Raises `NotIsolatedError` unless this process is in the eval's own namespace, with only loopback up."""
    if os.environ.get(OUTER_NAMESPACE) in (None, _current_namespace()):
        raise NotIsolatedError("this is not a network namespace that the eval made")
    # Some kernels put tunnel devices in every namespace, but leave them down.
    others = [link["ifname"] for link in json.loads(run_ip("-json", "link", "show", "up")) if _is_not_loopback(link)]
    if others:
        raise NotIsolatedError(f"the network has more than loopback: {', '.join(others)}")


def _is_not_loopback(link: dict[str, object]) -> bool:
    # `ip` gives an empty object for each device that its filter leaves out.
    return bool(link) and link["link_type"] != "loopback"


def _current_namespace() -> str:
    return os.readlink("/proc/self/ns/net")


def run_ip(*args: str) -> str:
    program = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not program:
        raise NotIsolatedError("install iproute2, whose `ip` checks the network")
    return subprocess.run([program, *args], stdout=subprocess.PIPE, text=True, check=True).stdout
