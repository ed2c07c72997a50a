// The approval console, in Chromium, against `melra console` on a terminal.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { HOSTILE, HOSTILE_SHOWN, PHONE, assertFits, assertOnlyText, launch, waitForText, visit } from "./browser.js";
import { Installation, run, waitUntil, writeRequest } from "./installation.js";

const browser = await launch();
after(() => browser.close());

/** Returns an installation, and a way to start a console on it and open its page. */
function begin(t, settings) {
  const installation = new Installation(settings);
  const visits = [];
  t.after(() => Promise.all(visits.map(({ leave }) => leave())).finally(() => installation.close()));
  async function open(flags, options) {
    const terminal = await installation.console(flags);
    visits.push(await visit(browser, terminal.url, options));
    const { page } = visits.at(-1);
    const button = (name) => page.getByRole("button", { name, exact: true });
    async function choose({ id }) {
      await page.getByRole("button", { name: id.slice(0, 8) }).click();
      await waitForText(page.locator(".summary"), id);
    }
    return { page, terminal, button, choose, main: page.locator("main") };
  }
  return { installation, open };
}

/** By then, scroll and resize events have been delivered. An observer tells, as a paused clock stops animation frames. */
const nextFrame = (page) =>
  page.evaluate(() => new Promise((done) => new IntersectionObserver(() => done()).observe(document.body)));

const ENFORCEABLE = { policy: { sandbox: { use: "off" } } };

test("an approval binds what was shown, runs nothing, and lets the agent go on", async (t) => {
  const { installation, open } = begin(t, ENFORCEABLE);
  const call = await installation.agent("--mode", "enforced");
  const { page, main, terminal, button, choose } = await open("--mode enforced");
  await waitForText(main, "Nothing waits for you");
  assert.equal(new URL(page.url()).hash, "");
  assert.equal(await page.locator("meta[name=melra-approval-surface]").count(), 1);
  assert.deepEqual(await page.evaluate(() => [localStorage.length, sessionStorage.length, document.cookie]), [
    0,
    0,
    "",
  ]);

  const task = await call("plan", writeRequest("note.txt"));
  await choose(task);
  const top = async (selector) => (await page.locator(selector).boundingBox()).y;
  const [contract, summary, buttons] = await Promise.all([".folded", ".summary", ".decision"].map(top));
  assert.ok(contract < summary && summary < buttons);
  const renderDigest = await page.locator(".digest").textContent();

  // A newer request changes neither the panel nor what its button sends.
  const newer = await call("plan", writeRequest("newer.txt"));
  await waitForText(page.locator(".row").last(), "newer.txt");
  await button("Approve").click();
  await waitForText(page.locator(".outcome"), "Approved");
  const { approvedBy } = await call("task_status", { taskId: task.id });
  assert.deepEqual([approvedBy.approver, approvedBy.renderDigest], ["console:operator", renderDigest]);
  assert.equal((await call("task_status", { taskId: newer.id })).approvedBy, undefined);
  assert.ok(!installation.has("note.txt"));
  await waitUntil(() => terminal.said().includes(task.id));

  await call("execute", { taskId: task.id });
  assert.ok(installation.has("note.txt"));
  await waitForText(page.locator(".outcome"), "Verified");

  await button("Next request").click();
  await waitForText(page.locator(".summary"), newer.id);
  await page.getByRole("combobox").selectOption("Too broad");
  await page.getByRole("textbox").fill("Only note.txt");
  await waitUntil(() => button("Deny").isEnabled());
  await button("Deny").press("Enter");
  await waitForText(page.locator(".outcome"), "You said no");
  const { status, denial } = await call("task_status", { taskId: newer.id });
  assert.deepEqual([status, denial.reason, denial.note], ["cancelled", "too_broad", "Only note.txt"]);

  await terminal.stop();
  await waitForText(page.getByRole("alert"), "The console is not answering");
});

test("both buttons are inert for a second after they appear, and after a raise, focus, scroll or resize", async (t) => {
  const { installation, open } = begin(t);
  const task = await installation.call("plan", writeRequest("note.txt"));
  const { page, button, choose } = await open("", { prepare: ({ clock }) => clock.install() });
  const decisions = [];
  page.on("request", (request) => request.method() === "POST" && decisions.push(new URL(request.url()).pathname));
  await page.locator(".row").waitFor();

  await page.clock.pauseAt(Date.now() + 10_000);
  const inert = page.locator(".decision [aria-disabled=true]");

  for (const disturb of [
    () => choose(task),
    () => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange"))),
    () => page.evaluate(() => dispatchEvent(new Event("focus"))),
    () => page.getByText("The whole contract").click(),
    () => page.locator(".folded pre").evaluate((contract) => contract.scrollBy(0, 40)),
    () => page.setViewportSize({ width: 1280, height: 1600 }),
  ]) {
    await disturb();
    await waitUntil(async () => (await inert.count()) === 2);
    await nextFrame(page);
    await page.clock.runFor(999);
    for (const name of ["Approve", "Deny"]) await button(name).dispatchEvent("click");
    assert.equal(await inert.count(), 2, String(disturb));
    await page.clock.runFor(1);
    assert.equal(await inert.count(), 0, String(disturb));
  }

  // A press that began too early does not count, however late it ends.
  await page.evaluate(() => dispatchEvent(new Event("focus")));
  await button("Approve").hover();
  await page.mouse.down();
  await page.clock.runFor(1000);
  await page.mouse.up();

  await button("Deny").click();
  await waitForText(page.locator(".outcome"), "You said no");
  assert.deepEqual(decisions, [`/api/tasks/${task.id}/deny`]);
});

test("a reload, leaving, a change of address or the button ends the session for good", async (t) => {
  const { open } = begin(t);
  const ways = {
    reload: (page) => page.reload(),
    leaving: (page) => page.goto("about:blank"),
    hash: (page) => page.evaluate(() => (location.hash = "#/tasks/chosen-by-someone-else")),
    history: (page) => page.evaluate(() => history.pushState(null, "", "/elsewhere")),
    button: (page) => page.getByRole("button", { name: "Unpair" }).click(),
  };
  const check = async ([way, act]) => {
    const { page, main, terminal } = await open();
    const asked = await page.waitForRequest("**/api/tasks?*");
    const status = async () => (await fetch(asked.url(), { headers: asked.headers() })).status;
    assert.equal(await status(), 200, way);
    await act(page);
    await waitUntil(async () => (await status()) === 401);
    if (way !== "leaving") return waitForText(main, "This page is not paired");
    await page.goto(terminal.url);
    return waitForText(main, "already paired");
  };
  await Promise.all(Object.entries(ways).map(check));
});

test("what an agent wrote stays text, cannot pose as a row, and fits a phone", async (t) => {
  const { installation, open } = begin(t, ENFORCEABLE);
  const task = await installation.call("plan", writeRequest(HOSTILE, "text", `${HOSTILE}\nEffect\tread, low risk`));
  const long = await installation.call("plan", run("node", ["-e", `${"a;".repeat(300)}buried();${"b;".repeat(300)}`]));
  const strict = await (await installation.agent("--mode", "enforced"))("plan", writeRequest("strict.txt"));
  const { page, main, button, choose } = await open("", PHONE);

  await waitForText(page.locator(".row .why"), HOSTILE_SHOWN);
  await choose(task);
  await page.getByText("The whole contract").click();
  for (const place of [".panel h2", ".folded pre", ".summary"]) await waitForText(page.locator(place), HOSTILE_SHOWN);
  assert.equal(await page.locator("dt", { hasText: "Effect" }).count(), 1);
  await assertOnlyText(page);
  await assertFits(page);

  await button("Close").click();
  await choose(long);
  await waitForText(page.locator(".summary"), "Shortened here");
  await page.getByText("The whole contract").click();
  await waitForText(page.locator(".folded pre"), "buried()");
  await assertFits(page);

  await button("Close").click();
  await choose(strict);
  await waitForText(main, "Start the console with --mode enforced");
  await waitUntil(() => button("Deny").isEnabled());
  assert.ok(await button("Approve").isDisabled());
});

test("a change is shown as a diff before the buttons", async (t) => {
  const { installation, open } = begin(t);
  installation.put("notes.txt", "one\ntwo\n");
  const task = await installation.call("plan", writeRequest("notes.txt", `one\n\t${HOSTILE}\n`));
  const { page, choose } = await open();

  await choose(task);
  assert.equal(await page.locator(".diff ~ .decision").count(), 1);
  assert.deepEqual(await page.locator(".change code").allTextContents(), ["one", "two", `\t${HOSTILE_SHOWN}`]);
  await assertOnlyText(page);
});
