// A scratch home and workspace, and real servers in them. MELRA_BIN names the binary.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";

import { MelraClient, type MelraClientOptions } from "@melra/sdk";

const binary = resolve(process.env.MELRA_BIN!);
const { PATH } = process.env;

export class Site {
  readonly root = mkdtempSync(join(tmpdir(), "melra-sdk-"));
  readonly workspace = join(this.root, "workspace");
  readonly #endings: (() => unknown)[] = [() => rmSync(this.root, { recursive: true })];

  constructor(t: TestContext) {
    mkdirSync(this.workspace);
    symlinkSync(binary, join(this.root, "melra"));
    for (const name of Object.keys(process.env)) if (name.startsWith("MELRA_")) delete process.env[name];
    process.env.PATH = this.root + delimiter + PATH;
    process.env.MELRA_HOME = join(this.root, "home");
    process.env.MELRA_WORKSPACE = this.workspace;
    t.after(async () => {
      for (const end of this.#endings.toReversed()) await end();
    });
  }

  async connect(options?: MelraClientOptions) {
    const client = await MelraClient.connect(options);
    this.#endings.push(() => client.close());
    return client;
  }

  async listen(transport: "http" | "socket") {
    const socketPath = join(this.root, "melra.sock");
    const flags = transport === "http" ? ["--http", "--port", "0"] : ["--socket", socketPath];
    const server = spawn("melra", ["serve", ...flags], { stdio: ["ignore", "ignore", "pipe"] });
    const exited = once(server, "exit");
    this.#endings.push(() => (server.kill("SIGKILL"), exited));
    let said = "";
    for await (const line of createInterface(server.stderr)) {
      said += `${line}\n`;
      const [, url, token] = /MCP: +(\S+)\s+Token: +(\S+)/.exec(said) ?? [];
      if (token) return { server, url, options: transport === "http" ? { url, token } : { socketPath, token } };
    }
    throw new Error(`the server did not start: ${said}`);
  }
}
