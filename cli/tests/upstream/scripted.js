// An MCP server that prints what the file `script.json` in its working folder says, however wrong that is.
//
// The script's keys are `initialize`, `list`, `list <cursor>` and `call <tool>`. A value is a result, or `{lines}` to be
// printed as they are, with ID for the request's id. The file is read anew for each request, and each line that
// arrives is appended to `received`. With --late nothing is answered until the file `go` exists. With --http it serves a
// loopback port, which it writes to `port`.

import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const DEFAULT_SCRIPT = {
  initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "scripted", version: "1" } },
};

/** The id of the open `subscriptions/listen`, for which LISTEN stands in `lines`. */
let subscription = null;

/**
 * @param {string} received
 * @returns {Promise<string[]>}
 */
async function linesFor(received) {
  appendFileSync("received", `${received}\n`);
  const { id, method, params } = JSON.parse(received);
  if (id === undefined || method === undefined) return [];
  while (process.argv.includes("--late") && !existsSync("go")) await sleep(20);
  if (method === "subscriptions/listen") subscription = id;
  const key = [method.replace("tools/", ""), params?.cursor ?? params?.name].filter(Boolean).join(" ");
  const result = { ...DEFAULT_SCRIPT, ...JSON.parse(readFileSync("script.json", "utf8")) }[key];
  if (result?.lines) return result.lines.map((line) => line.replaceAll("ID", id).replaceAll("LISTEN", subscription));
  const outcome = result === undefined ? { error: { code: -32601, message: "not in the script" } } : { result };
  return [JSON.stringify({ jsonrpc: "2.0", id, ...outcome })];
}

if (process.argv.includes("--http")) {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const [line] = await linesFor(Buffer.concat(await request.toArray()).toString());
    return line ? response.writeHead(200, { "content-type": "application/json" }).end(line) : response.writeHead(202).end();
  });
  server.listen(0, "127.0.0.1", () => {
    writeFileSync("port.new", `${server.address().port}`);
    renameSync("port.new", "port");
  });
} else {
  for await (const received of createInterface({ input: process.stdin })) {
    for (const line of await linesFor(received)) console.log(line);
  }
}
