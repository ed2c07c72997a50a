// The dashboard, in Chromium, against `melra serve --http`.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { HOSTILE, HOSTILE_SHOWN, PHONE, assertFits, assertOnlyText, launch, shows, visit } from "./browser.js";
import { DYING, Site, look, run, until, write } from "./site.js";

const browser = await launch();
after(() => browser.close());

/** A site, and a way to open its dashboard at a hash. */
function begin(t, settings) {
  const site = new Site(settings);
  const visits = [];
  t.after(() => Promise.all(visits.map(({ leave }) => leave())).finally(() => site.close()));
  async function open(hash = "", options = {}) {
    const server = await site.dashboard();
    visits.push(await visit(browser, server.url + hash, options));
    const { page } = visits.at(-1);
    return { page, server, main: page.locator("main") };
  }
  return { site, open };
}

async function copied(page, purpose) {
  const command = page.locator(".command", { has: page.getByText(purpose, { exact: true }) }).first();
  await command.getByRole("button").click();
  await command.locator("[data-said=Copied]").waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}

const go = (page, hash) => page.evaluate((to) => (location.hash = to), hash);
const step = (id, dependsOn, request = look()) => ({ id, type: "operation", dependsOn, request });

test("the overview puts an unknown outcome first, and its copied command settles it", async (t) => {
  const { site, open } = begin(t, { policy: { allowedCommands: ["node"], allowedDomains: ["shop.example"] } });
  const parked = await site.perform(run("node", ["-e", DYING]));
  await site.perform(look());
  await site.perform(run("bash", ["x.sh"]));
  const held = await site.call("plan", write("note.txt"));
  const { page, main } = await open();

  await shows(page.locator("h1"), "2 tasks need you");
  const totals = ["2 Needing attention", "1 Verified", "1 Blocked", "4 Recorded"];
  assert.deepEqual(await page.locator(".totals a").allTextContents(), totals);
  assert.deepEqual(await page.locator(".call .badge").allTextContents(), ["Outcome unknown", "Needs approval"]);
  await shows(main, "shop.example");
  assert.equal(await page.title(), "(2) Overview · MELRA");

  const settled = await site.cli(await copied(page, "It did not"));
  assert.deepEqual([settled.task.id, settled.task.status], [parked.id, "failed"]);
  await shows(page.locator("h1"), "1 task needs you");
  assert.equal(await copied(page, "Approve"), `melra approve ${held.id}`);

  await page.locator(".call a").click();
  await shows(main, "The redacted record");
  const html = await page.content();
  for (const part of ["phrase", "approvalId", "actionDigest"]) assert.ok(!html.includes(held.approval[part]), part);

  await site.cli(`melra approve ${held.id} --yes`);
  await site.cli(await copied(page, "Run it now"));
  await shows(page.locator(".evidence li", { hasText: "file_exists" }), "state");
  const { certificate, receipts } = await site.call("receipt", { taskId: held.id });
  await shows(main, certificate.digest);
  await shows(main, receipts[0].receiptId);
  await shows(main, "explicit_approval_required");
});

test("the commands for an enforced task carry its mode, and work", async (t) => {
  const { site, open } = begin(t, { policy: { sandbox: { use: "off" } } });
  const call = await site.agent("--mode", "enforced");
  const question = "Is this the right machine?";
  const { id: taskId } = await call("plan", { ...look(), requiredEvidence: [{ type: "semantic", question }] });
  await call("execute", { taskId });
  const held = await call("plan", write("note.txt"));
  const { page, main } = await open();

  await shows(main, question);
  assert.equal(await copied(page, "Approve"), `melra approve ${held.id} --mode enforced`);
  assert.equal((await site.cli(await copied(page, "Yes"))).task.status, "verified_success");
});

test("what an agent wrote stays text, and every view fits a phone", async (t) => {
  const { site, open } = begin(t);
  const task = await site.call("plan", write(`${HOSTILE}${"x".repeat(150)}`, "text", `${HOSTILE}\n${"y".repeat(900)}`));
  const flow = await site.planRun(HOSTILE, [{ id: "n".repeat(128), type: "human_input", prompt: HOSTILE }]);
  await site.call("workflow_advance", { workflowId: flow.id });
  const { page } = await open("", { ...PHONE, colorScheme: "dark" });

  for (const [hash, ...places] of [
    ["#/", ".call .subject", ".call .why", ".advice q"],
    ["#/tasks", ".row .subject", ".row .why"],
    [`#/tasks/${task.id}`, "h1", ".goal"],
    ["#/workflows", ".row .name"],
    [`#/workflows/${flow.id}`, "h1", ".inspector"],
  ]) {
    await go(page, hash);
    for (const place of places) await shows(page.locator(place), HOSTILE_SHOWN);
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
  const { site, open } = begin(t);
  site.put("notes.txt", "one\r\n-- a/other\r\nthree\r\nwait 3 days\r\n");
  await site.call("plan", write("notes.txt", `one\r\n++ b/${HOSTILE}\r\nthree\r\nwait 5 days\r\n`));
  const { page } = await open();

  await shows(page.locator(".diff figcaption"), "notes.txt+2−2");
  assert.deepEqual(await page.locator(".removed code").allTextContents(), ["-- a/other", "wait 3 days"]);
  assert.deepEqual(await page.locator(".added code").allTextContents(), [`++ b/${HOSTILE_SHOWN}`, "wait 5 days"]);
  assert.deepEqual(await page.locator(".change b").allTextContents(), ["3", "5"]);
  assert.equal(await page.locator(".added").last().getAttribute("data-new"), "4");
  await assertOnlyText(page);
});

test("the list filters, pages, and searches past its first page", async (t) => {
  const { site, open } = begin(t);
  const blocked = await site.perform(run("bash", ["deploy.sh"]));
  await Promise.all(Array.from({ length: 60 }, () => site.call("plan", look())));
  const { page, main } = await open("#/tasks");
  const [rows, pager] = [page.locator(".row"), page.locator(".pager")];

  await shows(pager, "50 of 61");
  await page.getByRole("button", { name: "Older" }).click();
  await shows(pager, "11 of 61");
  await shows(rows.last(), "bash deploy.sh");

  for (const words of ["command_not_allowlisted", blocked.id, blocked.id.slice(0, 8), "TERMINAL.run command:bash"]) {
    await page.getByRole("searchbox").fill(words);
    await until(() => new URLSearchParams(page.url().split("#/tasks")[1]).get("q") === words);
    await shows(pager, "1 found");
    await shows(rows, "bash deploy.sh");
  }
  await page.getByRole("button", { name: "Verified" }).click();
  await shows(main, "No task matches");
  await page.keyboard.press("/");
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.press("Backspace");
  await page.getByRole("button", { name: "Blocked" }).click();
  await shows(pager, "1 of 1");

  await rows.press("Enter");
  await shows(main, "The program is not in allowedCommands");
  await page.goBack();
  await shows(pager, "1 of 1");
  await go(page, "#/tasks/no-such-task");
  await shows(main, "All tasks");
});

test("live updates move neither the focus nor the selection", async (t) => {
  const { site, open } = begin(t);
  const first = await site.call("plan", write("first.txt"));
  await site.call("plan", write("second.txt"));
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

  await site.cli(`melra approve ${first.id} --yes`);
  await site.call("plan", write("third.txt"));
  await shows(row("first.txt"), "Approved");
  await row("third.txt").waitFor();
  assert.deepEqual(await held(), before);

  // It leaves the filter, but stays until the focus does.
  await site.call("execute", { taskId: first.id });
  await shows(page.locator("[data-gone]"), "first.txt");
  assert.deepEqual(await held(), before);
  await page.keyboard.press("/");
  await row("first.txt").waitFor({ state: "detached" });
});

test("a run's graph follows its events, and leads to its tasks", async (t) => {
  const { site, open } = begin(t);
  const { id } = await site.planRun("Ship", [
    step("look", []),
    step("left", ["look"]),
    step("write", ["look"], write("shipped.txt")),
    { id: "constructor", type: "checkpoint", dependsOn: ["left", "write"] },
    { id: "undo", type: "compensation", forNodeId: "write", request: write("undone.txt") },
  ]);
  const { page, main } = await open("#/workflows");
  const node = (name) => page.getByRole("button", { name, exact: true });

  await page.getByRole("link", { name: "Ship" }).click();
  const top = async (name) => (await node(`${name}: Pending`).boundingBox()).y;
  const [root, left, right, undo, end] = await Promise.all(["look", "left", "write", "undo", "constructor"].map(top));
  assert.ok(root < left && left === right && right === undo && undo < end);

  const advance = await copied(page, "One wave");
  await site.cli(advance);
  await node("look: Verified").press("ArrowDown");
  const { run: waiting } = await site.cli(advance);
  await node("write: Needs approval").waitFor();
  assert.equal(await page.locator(".node:focus").getAttribute("aria-label"), "write: Needs approval");
  await until(async () => (await page.locator(".events li").count()) === waiting.stateVersion);

  await shows(page.locator(".inspector"), `melra approve ${waiting.nodes.write.taskIds[0]}`);
  await page.locator(".inspector .row").click();
  await shows(page.locator("h1"), "shipped.txt");
  await shows(main, `Run ${id.slice(0, 8)}`);
});

test("of a huge run only what is in view is drawn, and any node can be found", async (t) => {
  const { site, open } = begin(t);
  // A chain of 5,000, whose first node also fans out to 5,000.
  const parentOf = (at) => (at < 5000 ? at - 1 : 0);
  const checkpoint = (_, at) => ({ id: `n${at}`, type: "checkpoint", dependsOn: at ? [`n${parentOf(at)}`] : [] });
  const { id } = await site.planRun("Huge", Array.from({ length: 10_000 }, checkpoint));
  const { page } = await open(`#/workflows/${id}`);

  await page.getByRole("button", { name: "n0: Pending" }).waitFor();
  await page.getByRole("searchbox").fill("n4321");
  await page.getByRole("button", { name: "n4322: Pending" }).click();
  await shows(page.locator(".inspector"), "Aftern4321");
  assert.ok((await page.locator(".node").count()) < 200);
});

test("an empty home, a stopped server, a new token and unsafe-local each say so", async (t) => {
  const { site, open } = begin(t, { env: { MELRA_HTTP_TOKEN: "the-first-token" } });
  const { page, main, server } = await open();
  const banners = page.getByRole("alert");

  await shows(main, "No tasks yet");
  await server.stop();
  await shows(banners, "MELRA is not answering");
  await shows(main, "Nothing needs you");

  const stranger = await site.dashboard({ MELRA_HTTP_TOKEN: "the-second-token" });
  await shows(banners, "The server has a new token");
  await stranger.stop();

  await site.dashboard({ MELRA_UNHINGED: "1" });
  await shows(banners, "Unsafe-local mode");
  await shows(page.locator("header"), "Live");
});
