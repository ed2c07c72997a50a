"""The ways to reach a server: start one, or connect to its port or socket."""

import ipaddress
import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp import StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

StrPath = str | os.PathLike[str]

# Inherited by accident, the first would turn off every guardrail and the second would take the server off stdio.
_NOT_INHERITED = ("MELRA_UNHINGED", "MELRA_SOCKET")
# A reply takes as long as its task, which the server's budget bounds.
_TIMEOUT = httpx2.Timeout(30, read=None)


def child(
    command: StrPath,
    args: Sequence[str],
    workspace: StrPath | None,
    data_directory: StrPath | None,
    environment: Mapping[str, str],
) -> StdioServerParameters:
    env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED} | dict(environment)
    for name, folder in (("MELRA_WORKSPACE", workspace), ("MELRA_HOME", data_directory)):
        if folder is not None:
            env[name] = os.fspath(folder)
    return StdioServerParameters(command=os.fspath(command), args=list(args), env=env)


@dataclass
class Listener:
    url: str
    token: str = field(repr=False)
    socket: str | None = None
    may_use_proxy: bool = False
    # The MCP SDK reports every HTTP error alike, so a 401 is noted here.
    refused_token: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.token = (self.token or "").strip()
        # The HTTP library would quote a token that is no valid header in its error.
        if not (self.token and self.token.isascii() and self.token.isprintable()):
            raise ValueError("melra_token_required: pass the token that `melra serve` printed")

    @classmethod
    def at_url(cls, url: str, token: str, allow_insecure_http: bool) -> "Listener":
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("melra_unsupported_url: expected an http or https URL")
        is_remote = not _is_loopback(parts.hostname)
        if parts.scheme == "http" and is_remote and not allow_insecure_http:
            raise ValueError("melra_insecure_url: the token would travel in clear; use https or allow_insecure_http")
        path = parts.path.rstrip("/").removesuffix("/mcp") + "/mcp"
        endpoint = parts._replace(path=path, fragment="").geturl()
        return cls(endpoint, token, may_use_proxy=is_remote and parts.scheme == "https")

    @classmethod
    def at_socket(cls, path: StrPath, token: str) -> "Listener":
        if sys.platform == "win32":
            raise OSError("socket_transport_unsupported_on_windows")
        return cls("http://localhost/mcp", token, socket=os.fspath(path))

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            self.refused_token = response.status_code == httpx2.codes.UNAUTHORIZED

        async with (
            httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {self.token}"},
                timeout=_TIMEOUT,
                trust_env=self.may_use_proxy,
                transport=None if self.socket is None else httpx2.AsyncHTTPTransport(uds=self.socket),
                event_hooks={"response": [note]},
            ) as http,
            streamable_http_client(
                self.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
