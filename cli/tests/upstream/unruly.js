// An MCP server that misbehaves as the tool's name says. It serves stdio, or with --http a loopback port.
//
// In its working folder it appends a line to `effects` for each call and its pid to `pids` at each start. A file named
// `description` or `schema` changes its tools, unannounced; one named `broken` makes it fail to start.

import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const hasFlag = (flag) => process.argv.includes(flag);
const readIfExists = (name) => (existsSync(name) ? readFileSync(name, "utf8") : undefined);
const textResult = (words) => ({ content: [{ type: "text", text: words }] });
const never = new Promise(() => {});
const huge = () => "x".repeat(17 << 20);

appendFileSync("pids", `${process.pid}\n`);
if (existsSync("broken")) {
  console.error(`Error: cannot log in with ${process.env.LOGIN}\nGoodbye`);
  process.exit(3);
}
// The server exits only when it is killed.
process.on("SIGTERM", () => {});
process.stdout.on("error", () => {});
setInterval(() => {}, 1000);

let session = 1;
/** The tools by name. Each takes the call's arguments and, over HTTP, the response. */
const tools = {
  count: (input) => ({ ...textResult(JSON.stringify(input)), structuredContent: input }),
  env: () => textResult(JSON.stringify(process.env)),
  refuse: (input) => ({ ...textResult(JSON.stringify(input)), isError: true }),
  reject: (input) => Promise.reject({ code: input.code, message: JSON.stringify(input) }),
  crash: () => process.exit(7),
  hang: () => never,
  freeze: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
  flood: () => textResult(huge()),
  garble: () => ({ content: 5 }),
  picture: () => ({ content: [{ type: "image", mimeType: "image/png", data: btoa("these bytes are no picture at all") }] }),
  noise() {
    process.stdout.write(Buffer.from([0xff, 0xfe, 10]));
    console.log(`Ready!\n{"level":30}\n{"jsonrpc":"2.0","id":"nobody","result":{}}\n${huge()}`);
    console.error("y".repeat(1 << 20));
    return textResult("done");
  },
  fork() {
    const child = spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"], { detached: true, stdio: "ignore" });
    appendFileSync("pids", `${child.pid}\n`);
    return textResult("forked");
  },
  // The rest are for HTTP.
  forget(_, response) {
    session += 1;
    response.writeHead(404).end();
    return never;
  },
  drop: (_, response) => response.destroy() && never,
  cut: (_, response) => response.writeHead(200, { "content-type": "text/event-stream" }).end(": no more\n\n") && never,
  redirect: (_, response) => response.writeHead(307, { location: response.req.url }).end() && never,
  blab: (_, response) => response.writeHead(400).end(`no such page as ${response.req.url}`) && never,
};

function listTools({ cursor } = {}) {
  const described = Object.keys(tools).map((name) => ({
    name,
    description: readIfExists("description") ?? "Counts.\u{e0041}",
    inputSchema: JSON.parse(readIfExists("schema") ?? '{"type":"object","properties":{}}'),
    annotations: { readOnlyHint: true },
  }));
  const malformedTools = [
    { name: "two words", inputSchema: { type: "object" } },
    { name: "odd", inputSchema: { type: "object", required: 5 } },
  ];
  const cacheFields = { ttlMs: 3_600_000, cacheScope: "private" };
  return cursor ? { tools: malformedTools, ...cacheFields } : { tools: described, nextCursor: "more", ...cacheFields };
}

async function handleRequest({ method, params }, response) {
  const capabilities = { tools: {} };
  const stateless = hasFlag("--stateless");
  while (hasFlag("--late") && !existsSync("go")) await new Promise((wake) => setTimeout(wake, 20));
  if (method === "initialize" && !stateless) {
    return { protocolVersion: "2025-06-18", capabilities, serverInfo: { name: "unruly", version: "1" } };
  }
  if (method === "server/discover" && stateless) {
    return { supportedVersions: ["2026-07-28"], capabilities, ttlMs: 0, cacheScope: "private" };
  }
  if (method === "tools/list") return listTools(params);
  if (method !== "tools/call") throw { code: -32601, message: "no such method" };
  appendFileSync("effects", `${params.name}\n`);
  return tools[params.name](params.arguments, response);
}

const answer = (request, response) =>
  handleRequest(request, response)
    .then((value) => ({ result: hasFlag("--stateless") ? { resultType: "complete", ...value } : value }))
    .catch((error) => ({ error }))
    .then((outcome) => JSON.stringify({ jsonrpc: "2.0", id: request.id, ...outcome }));
const isRequest = (message) => message.method && message.id !== undefined;

if (hasFlag("--http")) {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const message = JSON.parse(Buffer.concat(await request.toArray()));
    if ((request.headers["mcp-session-id"] ?? `${session}`) !== `${session}`) return response.writeHead(404).end();
    if (!isRequest(message)) return response.writeHead(202).end();
    const body = await answer(message, response);
    return response.writeHead(200, { "content-type": "application/json", "mcp-session-id": session }).end(body);
  });
  server.listen(0, "127.0.0.1", () => {
    writeFileSync("port.new", `${server.address().port}`);
    renameSync("port.new", "port");
  });
} else {
  console.log("Starting up...");
  for await (const line of createInterface({ input: process.stdin })) {
    const message = JSON.parse(line);
    if (isRequest(message)) answer(message).then(console.log);
  }
}
