// Makes docs/dashboard.png: `npm run screenshot`. It needs pngquant, and looks best with Inter and JetBrains Mono.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { launch, visit } from "./browser.js";
import { createSampleProject } from "./sample-project.js";

/** The real workspace is a temporary folder of this machine. */
async function withInventedWorkspace(route) {
  const json = await (await route.fetch()).json();
  json.policy.workspaceRoot = "/home/ana/orchard";
  await route.fulfill({ json });
}

const [installation, browser] = await Promise.all([createSampleProject(), launch()]);
try {
  const { url } = await installation.dashboard();
  const prepare = (page) => page.route("**/api/capabilities", withInventedWorkspace);
  const { page, leave } = await visit(browser, url, {
    viewport: { width: 1200, height: 900 },
    deviceScaleFactor: 1.5,
    prepare,
  });
  await page.getByText("Recent activity").waitFor();
  const input = await page.screenshot({ caret: "initial" });
  const small = execFileSync("pngquant", ["--strip", "--nofs", "--speed", "1", "-"], { input });
  writeFileSync(join(import.meta.dirname, "../../../docs/dashboard.png"), small);
  await leave();
} finally {
  await Promise.all([installation.close(), browser.close()]);
}
