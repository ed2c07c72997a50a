// A `melra serve --http` in a scratch home, for the length of one test. MELRA_BIN names the binary.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

export const melra = resolve(process.env.MELRA_BIN ?? join(import.meta.dirname, "../../../target/debug/melra"));

/** Starts the server, and returns its URL, token and folders. The server is stopped when the test `t` ends. */
export async function listen(t) {
  const root = mkdtempSync(join(tmpdir(), "melra-http-"));
  const workspace = join(root, "workspace");
  mkdirSync(workspace);
  const env = { MELRA_HOME: join(root, "home"), MELRA_WORKSPACE: workspace };
  const server = spawn(melra, ["serve", "--http", "--port", "0"], { env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(server, "exit");
  t.after(async () => {
    server.kill();
    await exited;
    rmSync(root, { recursive: true });
  });
  let stderr = "";
  for await (const line of createInterface(server.stderr)) {
    stderr += `${line}\n`;
    const [, url, token] = /MCP: +(\S+)\s+Token: +(\S+)/.exec(stderr) ?? [];
    if (token) return { url: new URL(url), token, root, workspace, env };
  }
  throw new Error(`the server did not start: ${stderr}`);
}
