// The official MCP SDK drives `melra serve --http`, with the operator's token and through OAuth.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

import { listen, melra } from "./listener.js";

const ERAS = [
  ["legacy", "legacy"],
  ["auto", "modern"],
  [{ pin: "2026-07-28" }, "modern"],
];
const NOTE = { goal: "Leave a note", operation: { kind: "file", action: "write", path: "note.txt", content: "sent" } };

function newClient(t, mode, capabilities = {}) {
  const client = new Client({ name: "sdk-test", version: "1" }, { capabilities, versionNegotiation: { mode } });
  t.after(() => client.close());
  return client;
}

function asOperator({ url, token }) {
  return new StreamableHTTPClientTransport(url, { requestInit: { headers: { authorization: `Bearer ${token}` } } });
}

async function call(client, name, input, options) {
  const { isError, content } = await client.callTool({ name, arguments: input }, options);
  if (isError) throw new Error(content[0].text);
  return JSON.parse(content[0].text);
}

async function leaveNote(client, workspace) {
  const { id: taskId, approval } = await call(client, "melra_plan", NOTE);
  await call(client, "melra_execute", { taskId, approval: { approvalId: approval.approvalId, phrase: approval.phrase } });
  assert.equal(readFileSync(join(workspace, "note.txt"), "utf8"), "sent");
  return call(client, "melra_receipt", { taskId });
}

/** An app that has never met this server. It notes where it would have sent the person's browser. */
function newApp() {
  const kept = {};
  const slot = (name, Name) => ({ [name]: () => kept[name], [`save${Name}`]: (value) => void (kept[name] = value) });
  return {
    kept,
    redirectUrl: "app://callback",
    clientMetadata: { client_name: "SDK app", redirect_uris: ["app://callback"] },
    state: () => "the app's state",
    redirectToAuthorization: (url) => void (kept.consentUrl = url),
    ...slot("clientInformation", "ClientInformation"),
    ...slot("tokens", "Tokens"),
    ...slot("codeVerifier", "CodeVerifier"),
    ...slot("discoveryState", "DiscoveryState"),
  };
}

/** Fills in the consent page as a person would. Returns what the app is called back with. */
async function consent(url, token) {
  const page = await (await fetch(url)).text();
  const carried = [...page.matchAll(/type="hidden" name="(\w+)" value="([^"]*)"/g)];
  const fields = carried.map(([, name, value]) => [name, value.replaceAll("&#39;", "'")]);
  const body = new URLSearchParams([...fields, ["decision", "approve"], ["operator_token", token]]);
  const reply = await fetch(new URL(/action="([^"]*)"/.exec(page)[1], url), { method: "POST", body, redirect: "manual" });
  return new URL(reply.headers.get("location")).searchParams;
}

for (const [mode, era] of ERAS) {
  const when = `when negotiation is ${JSON.stringify(mode)}`;

  test(`the operator's write goes from plan to receipt, and a run tells its progress, ${when}`, async (t) => {
    const [server, client] = [await listen(t), newClient(t, mode)];
    const transport = asOperator(server);
    await client.connect(transport);
    assert.equal(client.getProtocolEra(), era);
    assert.equal(transport.sessionId !== undefined, era === "legacy");
    const { receipts, certificate } = await leaveNote(client, server.workspace);
    assert.deepEqual([receipts[0].principal, certificate.result], ["agent:local", "VERIFIED_SUCCESS"]);

    const request = { goal: "Look", operation: { kind: "system", action: "info" } };
    const definition = { schemaVersion: "1.1.0", name: "look", nodes: [{ id: "look", type: "operation", request }] };
    const [{ id: workflowId }, heard] = [await call(client, "melra_workflow_plan", { definition }), []];
    const onprogress = (progress) => heard.push(progress);
    const { run } = await call(client, "melra_workflow_advance", { workflowId, until: "blocked" }, { onprogress });
    assert.deepEqual([run.status, heard.length > 0], ["verified_complete", true]);
  });

  test(`the person is asked in their app during a call, ${when}`, async (t) => {
    const [server, client] = [await listen(t), newClient(t, mode, { elicitation: { form: {} } })];
    const asked = [];
    client.setRequestHandler("elicitation/create", ({ params }) => {
      asked.push(params.message);
      return { action: "accept", content: { approve: true } };
    });
    await client.connect(asOperator(server));
    const { id: taskId } = await call(client, "melra_plan", NOTE);
    await call(client, "melra_execute", { taskId });
    assert.deepEqual([asked.length, readFileSync(join(server.workspace, "note.txt"), "utf8")], [1, "sent"]);
    assert.match(asked[0], /note\.txt/);
  });

  test(`an app finds OAuth, is let in by the operator and is shut out by revocation, ${when}`, async (t) => {
    const [server, app] = [await listen(t), newApp()];
    const transport = () => new StreamableHTTPClientTransport(server.url, { authProvider: app });
    const first = transport();
    await assert.rejects(newClient(t, mode).connect(first), UnauthorizedError);
    const callback = await consent(app.kept.consentUrl, server.token);
    assert.equal(callback.get("state"), app.state());
    await first.finishAuth(callback);

    const [client, id] = [newClient(t, mode), app.kept.clientInformation.client_id];
    await client.connect(transport());
    const { receipts } = await leaveNote(client, server.workspace);
    assert.equal(receipts[0].principal, `harness:SDK app#${id.slice(0, 8)}`);

    execFileSync(melra, ["clients", "--revoke", id], { env: server.env });
    await assert.rejects(call(client, "melra_capabilities", {}), UnauthorizedError);
  });
}
