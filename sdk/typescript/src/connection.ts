// The ways to reach a server: start one, or connect to its port or socket.

import { setTimeout as delay } from "node:timers/promises";

import { type FetchLike, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Agent, fetch, type RequestInit } from "undici";

import { endpoint } from "./endpoint.js";
import type { MelraClientOptions, MelraStdioOptions } from "./options.js";

const STDERR_KEPT = 4096;
const TIME_TO_END_SESSION_MS = 2000;
// The MCP SDK's own limit is less than the reply to a large file's read.
const LONGEST_REPLY = 256 * 1024 * 1024;

export interface Connection {
  transport: Transport;
  /** What the server said on stderr last, if it is this process's child. */
  lastWords(): string;
  close(): Promise<void>;
}

export function open(options: MelraClientOptions): Connection {
  if ("socketPath" in options) {
    if (process.platform === "win32") throw new Error("socket_transport_unsupported_on_windows");
    // With no path, the token would go to port 80.
    if (!options.socketPath) throw new Error("melra_socket_path_required");
    return listener(new URL("http://localhost/mcp"), options.token, options.socketPath);
  }
  return "url" in options ? listener(endpoint(options.url, options.allowInsecureHttp), options.token) : child(options);
}

function child({ command = "melra", args = ["serve"], cwd, env }: MelraStdioOptions): Connection {
  // Inherited by accident, these would turn off every guardrail, take the server off stdio, or outrank `cwd`.
  const dropped = ["MELRA_UNHINGED", "MELRA_SOCKET", ...(cwd === undefined ? [] : ["MELRA_WORKSPACE"])];
  const inherited = Object.entries(process.env).filter(([name]) => !dropped.includes(name));
  const transport = new StdioClientTransport({
    command,
    args: [...args],
    cwd,
    env: { ...(Object.fromEntries(inherited) as Record<string, string>), ...env },
    stderr: "pipe",
    maxBufferSize: LONGEST_REPLY,
  });
  let said = Buffer.alloc(0);
  transport.stderr?.on("data", (chunk: Buffer) => (said = Buffer.concat([said, chunk]).subarray(-STDERR_KEPT)));
  return { transport, lastWords: () => said.toString().trim(), close: () => transport.close() };
}

function listener(url: URL, token: string | undefined, socketPath?: string): Connection {
  const bearer = token?.trim() ?? "";
  // `fetch` would quote a token that is no valid header in its error.
  if (!/^[ -~]+$/.test(bearer)) throw new Error("melra_token_required: pass the token that `melra serve` printed");
  // Node's own `fetch` reaches no socket, and gives up on a reply after five minutes.
  const dispatcher = new Agent({ connect: { socketPath }, headersTimeout: 0, bodyTimeout: 0 });
  const send: FetchLike = async (target, init) => {
    const response = await fetch(target, { ...(init as RequestInit), dispatcher });
    if (response.status !== 401) return response as unknown as Response;
    await response.body?.cancel();
    throw new Error("melra_unauthorized: the server refused the token");
  };
  const requestInit = { headers: { authorization: `Bearer ${bearer}` } };
  const transport = new StreamableHTTPClientTransport(url, { fetch: send, requestInit });
  async function close() {
    // A server that is gone has no session left to end.
    const ended = transport.terminateSession().catch(() => {});
    await Promise.race([ended, delay(TIME_TO_END_SESSION_MS, undefined, { ref: false })]);
    await transport.close();
    await dispatcher.destroy();
  }
  return { transport, lastWords: () => "", close };
}
