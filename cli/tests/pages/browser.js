// Starts Chromium, and holds the checks that every visit to a page must pass.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

import { TIMEOUT_MS } from "./installation.js";

const OFFLINE_FLAGS = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--no-first-run",
  "--disable-quic",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export const PHONE = { viewport: { width: 360, height: 740 } };

/**
 * `HOSTILE` has markup, a reversal of direction, an invisible character and a stack of accents. A page must show it as
 * `HOSTILE_SHOWN`.
 */
export const HOSTILE = "<img src=x onerror=alert(1)><b>a\u202Eb\u200Bc\u0301\u0302\u0303";
export const HOSTILE_SHOWN = "<img src=x onerror=alert(1)><b>a\\u202eb\\u200bc\u0301\u0302\\u0303";

export function launch() {
  const inFolder = (folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name));
  const executablePath = process.env.PATH.split(delimiter).flatMap(inFolder).find(existsSync);
  assert.ok(executablePath, "These tests need chromium on PATH.");
  return chromium.launch({ executablePath, args: OFFLINE_FLAGS, chromiumSandbox: process.getuid() !== 0 });
}

/**
 * Opens a page at `url`, after passing the page to `prepare`.
 * `leave` closes the page, and fails if it broke its security policy, threw, raised a dialog or asked another origin.
 */
export async function visit(browser, url, { prepare, ...options } = {}) {
  const permissions = ["clipboard-read", "clipboard-write"];
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, permissions, ...options });
  context.setDefaultTimeout(TIMEOUT_MS);
  const page = await context.newPage();
  const faults = [];
  await page.exposeFunction("reportViolation", (directive) => faults.push(`violated ${directive}`));
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) => window.reportViolation(event.violatedDirective)),
  );
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`dialog ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`asked for ${request.url()}`);
  });
  await prepare?.(page);
  const response = await page.goto(url);
  assert.match(response.headers()["content-security-policy"], /default-src 'none'.*script-src 'sha256-/);
  async function leave() {
    await context.close();
    assert.deepEqual(faults, []);
  }
  return { page, leave };
}

/** Waits until the text is within what `locator` finds, with its case and its hidden characters as they are. */
export const waitForText = (locator, text) =>
  locator
    .filter({
      hasText: new RegExp(text.replace(/[^\w\s\P{ASCII}]/gu, (sign) => `\\x${sign.charCodeAt(0).toString(16)}`)),
    })
    .first()
    .waitFor();

/**
 * Asserts that no agent text became markup, and that none of its hidden characters reached the page, even in an
 * attribute.
 */
export async function assertOnlyText(page) {
  assert.equal(await page.locator("main img, main [onerror]").count(), 0);
  assert.doesNotMatch(await page.content(), /[\u202E\u200B]|\u0303/);
}

export async function assertFits(page) {
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert.ok(overflow <= 0, `${page.url()} is ${overflow} px too wide`);
}
