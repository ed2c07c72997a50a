// MCP's own conformance suite, against `melra serve --http`. Every scenario must pass or be excluded here, with the reason.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import { listen } from "./listener.js";

const SUITE = join(import.meta.dirname, "node_modules/@modelcontextprotocol/conformance/dist/index.js");

const FIXTURE = "needs one of the suite's own tools";
const UNDECLARED = "tests an optional capability that MELRA does not declare; it offers only tools";
const EXCLUDED_SCENARIOS = [
  [/^(tools-call-|elicitation-)/, FIXTURE],
  [/^input-required-result-(?!unsupported-methods)/, FIXTURE],
  [/^(json-schema-2020-12|server-sse-polling|http-custom-header-server-validation)$/, FIXTURE],
  [/^(prompts-|resources-|sep-2164-resource-|logging-|completion-)/, UNDECLARED],
  [/^(tasks-|sep-2640-skills-)/, UNDECLARED],
];
// Of scenarios that otherwise apply.
const EXCLUDED_CHECKS = [
  [/^sep-2575-(server-rejects-undeclared-capability|missing-capability-http-400)$/, FIXTURE],
  [/^sep-2575-(http-server-no-independent-requests-on-stream|server-no-log-without-loglevel)$/, FIXTURE],
  [/^sep-2549-(prompts|resources)-/, UNDECLARED],
];

const reasonFor = (name, exclusions) => exclusions.find(([pattern]) => pattern.test(name))?.[1];

/** The suite cannot send a token, so this adds one. All else passes both ways as it was sent, `Host` included. */
async function relayTo(t, { url, token }) {
  const relay = createServer((asked, reply) => {
    const headers = [...asked.rawHeaders, "Authorization", `Bearer ${token}`];
    const onward = request(url, { method: asked.method, headers, setHost: false, agent: false }, (answer) => {
      reply.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
      answer.pipe(reply);
    });
    asked.pipe(onward).on("error", () => reply.destroy());
    reply.on("close", () => onward.destroy());
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  t.after(() => relay.close().closeAllConnections());
  return `http://127.0.0.1:${relay.address().port}/mcp`;
}

test("MCP conformance", async (t) => {
  const server = await listen(t);
  const results = join(server.root, "results");
  const words = ["server", "--suite", "all", "--url", await relayTo(t, server), "--output-dir", results];
  const node20 = join(import.meta.dirname, "node20.js");
  // Its exit code counts the excluded scenarios too, so the verdict comes from its reports.
  await once(spawn(process.execPath, ["--import", node20, SUITE, ...words], { stdio: "ignore" }), "exit");

  const scenarios = readdirSync(results).map((folder) => ({
    name: /^server-(.*)-\d{4}-\d\d-\d\dT/.exec(folder)[1],
    checks: JSON.parse(readFileSync(join(results, folder, "checks.json"), "utf8")),
  }));
  assert.equal(scenarios.length, 65, "the pinned suite has run to its end");
  let passed = 0;
  const judge = ({ name, checks }) =>
    t.test(name, { skip: reasonFor(name, EXCLUDED_SCENARIOS) ?? false }, () => {
      const counted = checks.filter(({ id }) => !reasonFor(id, EXCLUDED_CHECKS));
      const having = (...statuses) => counted.filter(({ status }) => statuses.includes(status));
      assert.deepEqual(having("FAILURE", "WARNING").map(({ id, errorMessage }) => `${id}: ${errorMessage}`), []);
      assert.notEqual(having("SUCCESS").length, 0);
      passed += having("SUCCESS").length;
    });
  await Promise.all(scenarios.map(judge));
  t.diagnostic(`${passed} checks passed`);
});
