// The dashboard, in Chromium, against `melra serve --http`.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { HOSTILE, HOSTILE_SHOWN, PHONE, assertFits, assertOnlyText, launch, waitForText, visit } from "./browser.js";
import { SELF_KILLING_SCRIPT, Installation, infoRequest, run, waitUntil, writeRequest } from "./installation.js";

const browser = await launch();
after(() => browser.close());

/** Returns an installation, and a way to open its dashboard at a hash. */
function begin(t, settings) {
  const installation = new Installation(settings);
  const visits = [];
  t.after(() => Promise.all(visits.map(({ leave }) => leave())).finally(() => installation.close()));
  async function open(hash = "", options = {}) {
    const server = await installation.dashboard();
    visits.push(await visit(browser, server.url + hash, options));
    const { page } = visits.at(-1);
    return { page, server, main: page.locator("main") };
  }
  return { installation, open };
}

async function copied(page, purpose) {
  const command = page.locator(".command", { has: page.getByText(purpose, { exact: true }) }).first();
  await command.getByRole("button").click();
  await command.locator("[data-said=Copied]").waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}

const go = (page, hash) => page.evaluate((to) => (location.hash = to), hash);
const step = (id, dependsOn, request = infoRequest()) => ({ id, type: "operation", dependsOn, request });

test("the overview puts an unknown outcome first, and its copied command settles it", async (t) => {
  const { installation, open } = begin(t, { policy: { allowedCommands: ["node"], allowedDomains: ["shop.example"] } });
  const parked = await installation.perform(run("node", ["-e", SELF_KILLING_SCRIPT]));
  await installation.perform(infoRequest());
  await installation.perform(run("bash", ["x.sh"]));
  const held = await installation.call("plan", writeRequest("note.txt"));
  const { page, main } = await open();

  await waitForText(page.locator("h1"), "2 tasks need you");
  const totals = ["2 Needing attention", "1 Verified", "1 Blocked", "4 Recorded"];
  assert.deepEqual(await page.locator(".totals a").allTextContents(), totals);
  assert.deepEqual(await page.locator(".call .badge").allTextContents(), ["Outcome unknown", "Needs approval"]);
  await waitForText(main, "shop.example");
  assert.equal(await page.title(), "(2) Overview · MELRA");

  const settled = await installation.cli(await copied(page, "It did not"));
  assert.deepEqual([settled.task.id, settled.task.status], [parked.id, "failed"]);
  await waitForText(page.locator("h1"), "1 task needs you");
  assert.equal(await copied(page, "Approve"), `melra approve ${held.id}`);

  await page.locator(".call a").click();
  await waitForText(main, "The redacted record");
  const html = await page.content();
  for (const part of ["phrase", "approvalId", "actionDigest"]) assert.ok(!html.includes(held.approval[part]), part);

  await installation.cli(`melra approve ${held.id} --yes`);
  await installation.cli(await copied(page, "Run it now"));
  await waitForText(page.locator(".evidence li", { hasText: "file_exists" }), "state");
  const { certificate, receipts } = await installation.call("receipt", { taskId: held.id });
  await waitForText(main, certificate.digest);
  await waitForText(main, receipts[0].receiptId);
  await waitForText(main, "explicit_approval_required");
});

test("the commands for an enforced task carry its mode, and work", async (t) => {
  const { installation, open } = begin(t, { policy: { sandbox: { use: "off" } } });
  const call = await installation.agent("--mode", "enforced");
  const question = "Is this the right machine?";
  const { id: taskId } = await call("plan", { ...infoRequest(), requiredEvidence: [{ type: "semantic", question }] });
  await call("execute", { taskId });
  const held = await call("plan", writeRequest("note.txt"));
  const { page, main } = await open();

  await waitForText(main, question);
  assert.equal(await copied(page, "Approve"), `melra approve ${held.id} --mode enforced`);
  assert.equal((await installation.cli(await copied(page, "Yes"))).task.status, "verified_success");
});

test("what an agent wrote stays text, and every view fits a phone", async (t) => {
  const { installation, open } = begin(t);
  const task = await installation.call(
    "plan",
    writeRequest(`${HOSTILE}${"x".repeat(150)}`, "text", `${HOSTILE}\n${"y".repeat(900)}`),
  );
  const flow = await installation.planRun(HOSTILE, [{ id: "n".repeat(128), type: "human_input", prompt: HOSTILE }]);
  await installation.call("workflow_advance", { workflowId: flow.id });
  const { page } = await open("", { ...PHONE, colorScheme: "dark" });

  for (const [hash, ...places] of [
    ["#/", ".call .subject", ".call .why", ".advice q"],
    ["#/tasks", ".row .subject", ".row .why"],
    [`#/tasks/${task.id}`, "h1", ".goal"],
    ["#/workflows", ".row .name"],
    [`#/workflows/${flow.id}`, "h1", ".inspector"],
  ]) {
    await go(page, hash);
    for (const place of places) await waitForText(page.locator(place), HOSTILE_SHOWN);
    await assertOnlyText(page);
    await assertFits(page);
  }

  const background = () => page.locator("html").evaluate((html) => getComputedStyle(html).backgroundColor);
  const brightness = async () => Number(/\d+/.exec(await background())[0]);
  assert.ok((await brightness()) < 50);
  await page.emulateMedia({ colorScheme: "light" });
  assert.ok((await brightness()) > 200);
});

test("a change is shown as a diff, whatever its lines pose as", async (t) => {
  const { installation, open } = begin(t);
  installation.put("notes.txt", "one\r\n-- a/other\r\nthree\r\nwait 3 days\r\n");
  await installation.call("plan", writeRequest("notes.txt", `one\r\n++ b/${HOSTILE}\r\nthree\r\nwait 5 days\r\n`));
  const { page } = await open();

  await waitForText(page.locator(".diff figcaption"), "notes.txt+2−2");
  assert.deepEqual(await page.locator(".removed code").allTextContents(), ["-- a/other", "wait 3 days"]);
  assert.deepEqual(await page.locator(".added code").allTextContents(), [`++ b/${HOSTILE_SHOWN}`, "wait 5 days"]);
  assert.deepEqual(await page.locator(".change b").allTextContents(), ["3", "5"]);
  assert.equal(await page.locator(".added").last().getAttribute("data-new"), "4");
  await assertOnlyText(page);
});

test("the list filters, pages, and searches past its first page", async (t) => {
  const { installation, open } = begin(t);
  const blocked = await installation.perform(run("bash", ["deploy.sh"]));
  await Promise.all(Array.from({ length: 60 }, () => installation.call("plan", infoRequest())));
  const { page, main } = await open("#/tasks");
  const [rows, pager] = [page.locator(".row"), page.locator(".pager")];

  await waitForText(pager, "50 of 61");
  await page.getByRole("button", { name: "Older" }).click();
  await waitForText(pager, "11 of 61");
  await waitForText(rows.last(), "bash deploy.sh");

  for (const words of ["command_not_allowlisted", blocked.id, blocked.id.slice(0, 8), "TERMINAL.run command:bash"]) {
    await page.getByRole("searchbox").fill(words);
    await waitUntil(() => new URLSearchParams(page.url().split("#/tasks")[1]).get("q") === words);
    await waitForText(pager, "1 found");
    await waitForText(rows, "bash deploy.sh");
  }
  await page.getByRole("button", { name: "Verified" }).click();
  await waitForText(main, "No task matches");
  await page.keyboard.press("/");
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.press("Backspace");
  await page.getByRole("button", { name: "Blocked" }).click();
  await waitForText(pager, "1 of 1");

  await rows.press("Enter");
  await waitForText(main, "The program is not in allowedCommands");
  await page.goBack();
  await waitForText(pager, "1 of 1");
  await go(page, "#/tasks/no-such-task");
  await waitForText(main, "All tasks");
});

test("live updates move neither the focus nor the selection", async (t) => {
  const { installation, open } = begin(t);
  const first = await installation.call("plan", writeRequest("first.txt"));
  await installation.call("plan", writeRequest("second.txt"));
  const { page } = await open("#/tasks?outcome=attention");
  const row = (name) => page.locator("li", { hasText: name });
  const held = () => page.evaluate(() => [document.activeElement.hash, getSelection().toString()]);

  await row("second.txt").locator("a").press("ArrowDown");
  await row("second.txt")
    .locator(".subject")
    .evaluate((subject) => getSelection().setBaseAndExtent(subject.firstChild, 0, subject.firstChild, 6));
  await row("first.txt").locator("a").focus();
  const before = await held();
  assert.deepEqual(before, [`#/tasks/${first.id}`, "second"]);

  await installation.cli(`melra approve ${first.id} --yes`);
  await installation.call("plan", writeRequest("third.txt"));
  await waitForText(row("first.txt"), "Approved");
  await row("third.txt").waitFor();
  assert.deepEqual(await held(), before);

  // It leaves the filter, but stays until the focus does.
  await installation.call("execute", { taskId: first.id });
  await waitForText(page.locator("[data-gone]"), "first.txt");
  assert.deepEqual(await held(), before);
  await page.keyboard.press("/");
  await row("first.txt").waitFor({ state: "detached" });
});

test("a run's graph follows its events, and leads to its tasks", async (t) => {
  const { installation, open } = begin(t);
  const { id } = await installation.planRun("Ship", [
    step("look", []),
    step("left", ["look"]),
    step("write", ["look"], writeRequest("shipped.txt")),
    { id: "constructor", type: "checkpoint", dependsOn: ["left", "write"] },
    { id: "undo", type: "compensation", forNodeId: "write", request: writeRequest("undone.txt") },
  ]);
  const { page, main } = await open("#/workflows");
  const node = (name) => page.getByRole("button", { name, exact: true });

  await page.getByRole("link", { name: "Ship" }).click();
  const top = async (name) => (await node(`${name}: Pending`).boundingBox()).y;
  const [root, left, right, undo, end] = await Promise.all(["look", "left", "write", "undo", "constructor"].map(top));
  assert.ok(root < left && left === right && right === undo && undo < end);

  const advance = await copied(page, "One wave");
  await installation.cli(advance);
  await node("look: Verified").press("ArrowDown");
  const { run: waiting } = await installation.cli(advance);
  await node("write: Needs approval").waitFor();
  assert.equal(await page.locator(".node:focus").getAttribute("aria-label"), "write: Needs approval");
  await waitUntil(async () => (await page.locator(".events li").count()) === waiting.stateVersion);

  await waitForText(page.locator(".inspector"), `melra approve ${waiting.nodes.write.taskIds[0]}`);
  await page.locator(".inspector .row").click();
  await waitForText(page.locator("h1"), "shipped.txt");
  await waitForText(main, `Run ${id.slice(0, 8)}`);
});

test("of a huge run only what is in view is drawn, and any node can be found", async (t) => {
  const { installation, open } = begin(t);
  // A chain of 5,000, whose first node also fans out to 5,000.
  const parentOf = (at) => (at < 5000 ? at - 1 : 0);
  const checkpoint = (_, at) => ({ id: `n${at}`, type: "checkpoint", dependsOn: at ? [`n${parentOf(at)}`] : [] });
  const { id } = await installation.planRun("Huge", Array.from({ length: 10_000 }, checkpoint));
  const { page } = await open(`#/workflows/${id}`);

  await page.getByRole("button", { name: "n0: Pending" }).waitFor();
  await page.getByRole("searchbox").fill("n4321");
  await page.getByRole("button", { name: "n4322: Pending" }).click();
  await waitForText(page.locator(".inspector"), "Aftern4321");
  assert.ok((await page.locator(".node").count()) < 200);
});

test("an empty home, a stopped server, a new token and unsafe-local each say so", async (t) => {
  const { installation, open } = begin(t, { env: { MELRA_HTTP_TOKEN: "the-first-token" } });
  const { page, main, server } = await open();
  const banners = page.getByRole("alert");

  await waitForText(main, "No tasks yet");
  await server.stop();
  await waitForText(banners, "MELRA is not answering");
  await waitForText(main, "Nothing needs you");

  const stranger = await installation.dashboard({ MELRA_HTTP_TOKEN: "the-second-token" });
  await waitForText(banners, "The server has a new token");
  await stranger.stop();

  await installation.dashboard({ MELRA_UNHINGED: "1" });
  await waitForText(banners, "Unsafe-local mode");
  await waitForText(page.locator("header"), "Live");
});
