// A temporary home and workspace, with the real binary as agent, dashboard and console. MELRA_BIN names the binary.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const MELRA = resolve(process.env.MELRA_BIN ?? join(import.meta.dirname, "../../../target/debug/melra"));
export const TIMEOUT_MS = 20_000;

/** Waits until `probe` gives something truthy, and returns that. */
export async function waitUntil(probe) {
  const deadline = Date.now() + TIMEOUT_MS;
  for (;;) {
    const found = await probe();
    if (found) return found;
    assert.ok(Date.now() < deadline, `never came true: ${probe}`);
    await sleep(25);
  }
}

export const writeRequest = (path, content = "text\n", goal = `Write ${path}`) => ({
  goal,
  operation: { kind: "file", action: "write", path, content },
});

export const run = (command, args, goal = `Run ${command}`) => ({
  goal,
  operation: { kind: "terminal", action: "run", command, args },
  requiredEvidence: [{ type: "exit_code", value: 0 }],
});

export const infoRequest = (goal = "Look at the machine") => ({ goal, operation: { kind: "system", action: "info" } });

/** A program that dies of a signal, which leaves the outcome of its task unknown. */
export const SELF_KILLING_SCRIPT = "process.kill(process.pid, 'SIGKILL')";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function stop(child) {
  if (child.exitCode === null && child.kill()) await once(child, "exit");
}

/** A temporary home and workspace. `close` stops the processes that were started in it and removes its files. */
export class Installation {
  root = mkdtempSync(join(tmpdir(), "melra-pages-"));
  workspace = join(this.root, "workspace");
  #children = [];
  #agent = null;
  #port = null;

  constructor({ policy, env } = {}) {
    const home = join(this.root, "home");
    for (const folder of [home, this.workspace]) mkdirSync(folder, { mode: 0o700 });
    if (policy) writeFileSync(join(home, "policy.json"), JSON.stringify(policy));
    this.env = { PATH: process.env.PATH, HOME: this.root, MELRA_HOME: home, MELRA_WORKSPACE: this.workspace, ...env };
  }

  async close() {
    for (const child of this.#children.splice(0)) await stop(child);
    rmSync(this.root, { recursive: true });
  }

  #start(program, args, env) {
    const child = spawn(program, args, { env: { ...this.env, ...env } });
    child.log = "";
    child.stderr.on("data", (text) => (child.log += text));
    this.#children.unshift(child);
    return child;
  }

  put(path, content) {
    const file = join(this.workspace, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
  }

  has(path) {
    return existsSync(join(this.workspace, path));
  }

  /** Runs a line that begins with `melra`, and returns the JSON that it prints. */
  async cli(line) {
    const [program, ...args] = line.split(" ");
    assert.equal(program, "melra");
    const { stdout, stderr } = await promisify(execFile)(MELRA, args, { env: this.env }).catch((exit) => exit);
    assert.ok(stdout, stderr);
    return JSON.parse(stdout);
  }

  /** Starts `melra serve` on stdio. Returns a function that calls a tool, given the tool's name without `melra_`. */
  async agent(...flags) {
    const child = this.#start(MELRA, ["serve", ...flags]);
    const waiting = new Map();
    const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
    const ask = (method, params) =>
      new Promise((answer) => {
        const id = waiting.size + 1;
        waiting.set(id, answer);
        send({ id, method, params });
      });
    createInterface(child.stdout).on("line", (line) => {
      const { id, result, error } = JSON.parse(line);
      waiting.get(id)?.(result ?? { isError: true, content: [{ text: error.message }] });
    });
    child.on("exit", () => waiting.forEach((answer) => answer({ isError: true, content: [{ text: child.log }] })));
    const clientInfo = { name: "pages-test", version: "1" };
    await ask("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
    send({ method: "notifications/initialized" });
    return async (tool, input) => {
      const { isError, content } = await ask("tools/call", { name: `melra_${tool}`, arguments: input });
      if (isError) throw new Error(content[0].text);
      return JSON.parse(content[0].text);
    };
  }

  async call(tool, input) {
    return (await (this.#agent ??= this.agent()))(tool, input);
  }

  /** Plans a request, and executes it with its phrase if it has one. Returns the task. */
  async perform(request) {
    const { id: taskId, approval: challenge } = await this.call("plan", request);
    const approval = challenge && { approvalId: challenge.approvalId, phrase: challenge.phrase };
    return (await this.call("execute", { taskId, approval })).task;
  }

  planRun(name, nodes) {
    return this.call("workflow_plan", { definition: { schemaVersion: "1.1.0", name, nodes } });
  }

  /** Starts `serve --http`, on the same port each time. */
  async dashboard(env) {
    this.#port ??= await freePort();
    const child = this.#start(MELRA, ["serve", "--http", "--port", this.#port], env);
    const [, url] = await waitUntil(() => {
      assert.equal(child.exitCode, null, child.log);
      return /Console:\s+(\S+)\s/.exec(child.log);
    });
    return { url, stop: () => stop(child) };
  }

  /** Starts `console` on a terminal, with an opener that only notes the address it is given. */
  async console(flags = "") {
    const folder = mkdtempSync(join(this.root, "opener-"));
    const note = join(folder, "url");
    writeFileSync(note, "");
    writeFileSync(join(folder, "xdg-open"), '#!/bin/sh\necho "$1" >"$URL_NOTE"\n', { mode: 0o755 });
    const env = { PATH: `${folder}:${this.env.PATH}`, URL_NOTE: note, BINARY: MELRA };
    const child = this.#start("script", ["-qefc", `exec "$BINARY" console ${flags}`, "/dev/null"], env);
    child.stdout.on("data", (text) => (child.log += text));
    const url = await waitUntil(() => {
      assert.equal(child.exitCode, null, child.log);
      return readFileSync(note, "utf8").trim();
    });
    // Ctrl-C, as a person would. Left to a signal, `script` takes seconds to go.
    child.kill = () => child.stdin.write("\x03");
    return { url, said: () => child.log, stop: () => stop(child) };
  }
}
