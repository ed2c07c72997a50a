// Lints each page's scripts as one program, which is how they run. Only so can an undefined or unused name be seen.

import { spawnSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const source = (name) => readFileSync(join(import.meta.dirname, "../../server/pages", name), "utf8");
const folder = mkdtempSync(join(tmpdir(), "melra-lint-"));

for (const page of ["dashboard", "console"]) {
  const scripts = [...source(`${page}.html`).matchAll(/<script src="(.+)">/g)].map(([, name]) => source(name));
  writeFileSync(join(folder, `${page}.js`), scripts.join("").replaceAll('"use strict";', ""));
}

// The script that the browser adapter runs in other people's pages.
copyFileSync(join(import.meta.dirname, "../../../adapters/src/browser/page.js"), join(folder, "page.js"));

// The plugin that setup writes for OpenCode.
copyFileSync(join(import.meta.dirname, "../../src/agent_apps/hooks/opencode-plugin.js"), join(folder, "plugin.js"));

const config = join(import.meta.dirname, "pages.oxlintrc.json");
process.exitCode =
  spawnSync("oxlint", ["--deny-warnings", "-c", config], { cwd: folder, stdio: "inherit" }).status ?? 1;
rmSync(folder, { recursive: true });
