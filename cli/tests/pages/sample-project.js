// Fills a home with a morning's work on an invented project, for the README's screenshot.

import { SELF_KILLING_SCRIPT, Installation, run, writeRequest } from "./installation.js";

const RETRY = `export async function withRetry(send, attempts = 3) {
  for (let attempt = 1; ; attempt++) {
    const reply = await send();
    if (reply.ok || attempt === attempts) return reply;
    await sleep(500);
  }
}
`;

const file = (goal, action, path) => ({ goal, operation: { kind: "file", action, path } });
const step = (id, dependsOn, request) => ({ id, type: "operation", dependsOn, request });

export async function createSampleProject() {
  const installation = new Installation({
    policy: {
      allowedCommands: ["git", "node", "npm", "rg"],
      allowedDomains: ["api.orchard.example", "registry.npmjs.org"],
      credentials: {
        "orchard-api": {
          source: { env: "ORCHARD_TOKEN" },
          inject: { header: "Authorization", scheme: "Bearer" },
          hosts: ["api.orchard.example"],
          capability: "http.*:https://api.orchard.example/*",
        },
      },
      autoApprove: [
        { id: "tests", capability: "terminal.run", target: "command:node", argsPrefix: ["--test"] },
        { id: "build-output", capability: "file.write", target: "dist/*" },
      ],
    },
  });
  installation.put("src/checkout/retry.js", RETRY);
  installation.put("scripts/migrate.js", SELF_KILLING_SCRIPT);
  installation.put("CHANGELOG.md", "# Orchard\n");
  installation.put("package.json", "{}\n");
  const modules = ["cart", "checkout", "orders", "prices", "stock", "users"];
  for (const name of modules) installation.put(`test/${name}.test.js`, "");
  for (const name of modules) installation.put(`src/${name}/index.js`, "");
  for (const name of modules)
    await installation.perform(file(`Learn how ${name} works`, "read", `src/${name}/index.js`));

  const tests = (name) => run("node", ["--test", `test/${name}.test.js`], `Test ${name}`);
  const release = await installation.planRun("Release 2.4.0", [
    step("version", [], file("Read the version", "read", "package.json")),
    { id: "tests", type: "parallel", dependsOn: ["version"], branches: modules.map((name) => [tests(name)]) },
    step("bundle", ["version"], writeRequest("dist/orchard.js", "", "Bundle the shop")),
    step("changelog", ["version"], file("Read the changelog", "read", "CHANGELOG.md")),
    step("stage", ["tests", "bundle"], writeRequest("dist/staged.txt", "2.4.0", "Stage the bundle")),
    step("publish", ["stage", "changelog"], writeRequest("live.txt", "2.4.0", "Publish 2.4.0")),
    { id: "released", type: "checkpoint", dependsOn: ["publish"] },
    { id: "unstage", type: "compensation", forNodeId: "stage", request: file("Unstage", "delete", "dist/staged.txt") },
  ]);
  for (let wave = 0; wave < 3; wave++) await installation.call("workflow_advance", { workflowId: release.id });

  await installation.perform(
    run("node", ["scripts/migrate.js", "0042_order_keys"], "Add idempotency keys to the orders table"),
  );
  await installation.perform(file("Find out why checkout gives up so soon", "read", "src/checkout/retry.js"));
  await installation.perform(run("bash", ["scripts/reset-db.sh"], "Start from an empty database"));
  await installation.perform(tests("checkout"));
  const withBackoff = RETRY.replace("attempts = 3", "attempts = 5").replace("sleep(500)", "sleep(250 * 2 ** attempt)");
  await installation.call(
    "plan",
    writeRequest("src/checkout/retry.js", withBackoff, "Back off between payment retries"),
  );
  return installation;
}
