//! Node and the other JavaScript runtimes, their package managers and their tools.

use crate::policy::commands::programs::{readers::tasks, row::*};

const GLOBAL: OptionRow = switches("-g --global").routine();
const DRY_RUN: OptionRow = switches("--dry-run").lower_to(NETWORK);
/// A script's name, and then its arguments.
const SCRIPT: &[Value] = &[Value::Task, MENTION];

const INSTALL: Row = row("install|i", NETWORK).only_adds().options(&[
    GLOBAL,
    switches("--offline").offline(),
    switches("-D -E --frozen-lockfile --ignore-scripts --save-dev --save-exact"),
]);
const PUBLISH_PACKAGE: Row = row("publish", PUBLISH).options(&[DRY_RUN, text("--access --otp --tag")]);
const CONFIG: Row = row("config|c", FILES).operands(&[TEXT]).subcommands(&[row("set delete edit", SYSTEM)]);

/// Starts a package's program. It is downloaded first if the project lacks it, which these options ask for.
const PACKAGE_RUNNER: Row = row("exec|x", FILES).operands(&[Value::Package]).options(&[
    text("-p --package").raise_to(NETWORK),
    switches("-y --yes").raise_to(NETWORK),
    takes("-c --call", Value::Script),
    text("-w --workspace"),
    switches("-q --bun --no --no-install --offline --quiet --silent"),
]);
const DOWNLOAD_RUNNER: Row = Row { reach: NETWORK, ..PACKAGE_RUNNER.named("dlx") };

const NPM_SUBCOMMANDS: &[Row] = &[
    PUBLISH_PACKAGE.named("publish|pu|pub|publ|publi|publis"),
    row("unpublish", PUBLISH).options(&[DRY_RUN]),
    row("deprecate undeprecate star unstar", PUBLISH),
    row("dist-tag|dist-tags owner|author access team org token profile hook", SERVICE)
        .subcommands(&[row("ls list get", NETWORK)]),
    row("login|adduser logout set", SYSTEM),
    routine("link|ln"),
    INSTALL.named("install|i|in|ins|inst|insta|instal|isnt|add ci|clean-install update|up|upgrade install-test|it"),
    row("uninstall|remove|rm|r|un|unlink", FILES).operands(&[TEXT]).options(&[GLOBAL]),
    row("view|info|show|v search outdated audit ping whoami doctor dedupe diff", NETWORK),
    row("init|create", FILES).operands(&[TEXT]).reader(tasks::read_initializer),
    row("run|run-script|rum|urn", FILES).operands(SCRIPT),
    row("test|t|tst start stop restart", FILES),
    row("ls|list explain|why version pack pkg prune rebuild cache root prefix fund help get", FILES).operands(&[TEXT]),
    PACKAGE_RUNNER,
    CONFIG,
];

/// The subcommands that pnpm, Yarn and Bun share. Any other word is a script or a package's program.
const SHARED_SUBCOMMANDS: &[Row] = &[
    // Yarn 1 ignores `--dry-run`, and publishes.
    row("publish unpublish deprecate owner tag dist-tag", PUBLISH),
    row("npm", NETWORK).subcommands(&[PUBLISH_PACKAGE, row("tag", PUBLISH), row("login logout", SYSTEM)]),
    row("login logout setup", SYSTEM),
    routine("global self-update"),
    INSTALL.named("install|i add|a update|up|upgrade fetch dedupe create ci"),
    row("remove|rm|uninstall|un link unlink", FILES).operands(&[TEXT]).options(&[GLOBAL]),
    row("info view outdated audit search", NETWORK),
    row("run", FILES).operands(SCRIPT).reader(tasks::read_script_or_program),
    row("test|t start", FILES),
    row("list|ls why version pack init", FILES).operands(&[TEXT]),
    row("workspace", FILES).operands(&[TEXT]).reader(tasks::read_yarn_workspace),
    row("workspaces recursive", FILES).operands(&[Value::Task]),
    PACKAGE_RUNNER.named("exec|x"),
    DOWNLOAD_RUNNER,
    CONFIG,
];

const PACKAGE_MANAGER_LIKE_PNPM: Row =
    row("pnpm", FILES).operands(SCRIPT).subcommands(SHARED_SUBCOMMANDS).reader(tasks::read_package_manager).options(&[
        folder("-C --cwd --dir"),
        text("-F --filter --registry --reporter"),
        takes("-e --eval", Value::Code),
        switches("-r -s -v -w --if-present --parallel --recursive --silent --workspace-root"),
    ]);

const PUSH_SCHEMA: Row =
    row("push", SERVICE).routine().options(&[switches("--accept-data-loss --force --force-reset").not_routine()]);

const NODE_OPTIONS: &[OptionRow] = &[
    takes("-e -p -pe --eval --print", Value::Code).replace_first_operand(),
    takes("--run", Value::Task).replace_first_operand(),
    switches("-h -v --test").replace_first_operand(),
    takes("-r --import --loader --require", MENTION),
    lists("--env-file --env-file-if-exists"),
    text("-C --conditions --input-type --test-name-pattern --test-reporter"),
    switches("-c --check --enable-source-maps --no-warnings --watch"),
];

pub(super) const ROWS: &[Row] = &[
    row("node|nodejs tsx ts-node", FILES)
        .operands(&[Value::CodeFile, MENTION])
        .options_end_at_operand()
        .options(NODE_OPTIONS)
        .examples(&[
            "node --env-file .env a.js => files; list .env; read a.js; code from a.js",
            "node -e 'read(\"/etc/a\", \"b\")' => files; mention /etc/a",
            "node -e 'cp.execSync(\"git push\")' => files; guess script git push",
            "node -e 'fs.rmSync(\"../a\")' => files; mention ../a; guess delete -r ../a",
            "node --test => files",
            "node => files; code from stdin",
        ]),
    row("npm", FILES)
        .subcommands(NPM_SUBCOMMANDS)
        .reader(tasks::read_global_install)
        .options(&[
            folder("-C --prefix"),
            text("-w --cache --location --loglevel --omit --registry --userconfig --workspace"),
            switches("-g -q -s --global --if-present --json --quiet --silent --workspaces"),
        ])
        .released(Released::PackageManager { script_runners: "run run-script test start stop restart" })
        .examples(&[
            "npm test -- a => files; mention a",
            "npm run build => files",
            "npm run deploy:prod => deploy",
            "npm run release:notes => files",
            "npm i -D a => network; only adds",
            "npm -g install a => system_change; routine; only adds",
            "npm install --location=global a => system_change; routine; only adds",
            "npm ci --offline => files; only adds",
            "npm i -g --offline a => system_change; routine; only adds",
            "npm publish --dry-run false => publish",
            "npm ls -g => files",
            "npm init -y => files",
            "npm create vite => network",
            "npm --new test publish => publish",
            "npm publish --dry-run => network",
            "npm publish --dry-run=false => publish",
            "npm $subcommand => publish; mention *",
            "npm exec -- vercel deploy => files; runs vercel deploy",
        ]),
    PACKAGE_RUNNER.named("npx").released(PACKAGE_MANAGER).examples(&[
        "npx prettier --write . => files; runs prettier --write .",
        "npx vercel@latest deploy => network; runs vercel deploy",
        "npx -y @railway/cli up => network; runs railway up",
    ]),
    PACKAGE_RUNNER.named("bunx").examples(&["bunx tsc => files; runs tsc"]),
    DOWNLOAD_RUNNER.named("pnpx").released(PACKAGE_MANAGER).examples(&["pnpx a => network; runs a"]),
    PACKAGE_MANAGER_LIKE_PNPM.released(PACKAGE_MANAGER).examples(&[
        "pnpm build => files",
        "pnpm -r publish => publish",
        "pnpm --filter a add b => network; only adds",
        "pnpm vercel --prod => files; runs vercel --prod",
        "pnpm dlx a => network; runs a",
    ]),
    PACKAGE_MANAGER_LIKE_PNPM.named("yarn").reader(tasks::read_yarn).released(PACKAGE_MANAGER).examples(&[
        "yarn --frozen-lockfile => network",
        "yarn -v => files",
        "yarn deploy --help => deploy",
        "yarn npm publish => publish",
        "yarn workspace a publish => files; runs yarn publish",
    ]),
    PACKAGE_MANAGER_LIKE_PNPM
        .named("bun")
        .examples(&["bun add -g a => system_change; routine; only adds", "bun a.ts => files; read a.ts"]),
    runner("corepack", FILES)
        .subcommands(&[routine("enable disable"), row("install prepare use up pack", NETWORK)])
        .released(PACKAGE_MANAGER)
        .examples(&["corepack pnpm publish => files; runs pnpm publish"]),
    row("deno", FILES)
        .operands(&[Value::CodeFile, MENTION])
        .subcommands(&[
            row("run serve", FILES).operands(&[Value::CodeFile, MENTION]).options_end_at_operand(),
            row("eval", FILES).operands(&[Value::Code]),
            row("task", FILES).operands(SCRIPT),
            row("test check lint fmt bench compile doc info", FILES),
            INSTALL.named("install|i add cache outdated"),
            routine("upgrade"),
            PUBLISH_PACKAGE,
            row("deploy", DEPLOY),
        ])
        .examples(&[
            "deno run -A a.ts => files; read a.ts; code from a.ts",
            "deno run https://example.com/a.ts => run_download; host example.com",
        ]),
    row("prettier", FILES)
        .operands(&[READ])
        .options(&[switches("-w --write").in_place(), reads("--config --ignore-path"), text("--log-level --parser")])
        .examples(&["prettier --write a => files; read a; write a"]),
    row("eslint stylelint oxlint", FILES)
        .operands(&[READ])
        .options(&[
            switches("--fix").in_place(),
            reads("-c --config"),
            writes("-o --output-file"),
            text("-f --ext --format --ignore-pattern --max-warnings --rule"),
        ])
        .examples(&["eslint --ext .ts src => files; read src"]),
    row("jest vitest mocha ava tsc", FILES)
        .operands(&[READ])
        .options(&[text("-g -t --grep --reporter --testNamePattern"), writes("--outDir --outFile --outputFile")])
        .examples(&["jest -t 'a b' c => files; read c"]),
    row("playwright cypress", FILES)
        .subcommands(&[row("install", NETWORK), routine("install-deps")])
        .examples(&["playwright install => network"]),
    row("npm-run-all run-p run-s turbo nx lerna changeset vsce ovsx jsr", FILES)
        .operands(&[Value::Task])
        .options(&[text("-F --filter --scope")])
        .examples(&["turbo run deploy => deploy", "lerna publish => publish", "nx build => files"]),
    row("np gh-pages", PUBLISH).examples(&["gh-pages -d dist => publish"]),
    row("semantic-release release-it", PUBLISH).options(&[DRY_RUN]).examples(&["semantic-release => publish"]),
    row("prisma drizzle-kit", FILES)
        .subcommands(&[
            PUSH_SCHEMA,
            row("migrate", SERVICE).subcommands(&[row("status diff", NETWORK), row("dev", FILES)]),
            row("db", SERVICE).subcommands(&[row("pull", NETWORK), PUSH_SCHEMA, row("seed", SERVICE).routine()]),
        ])
        .examples(&[
            "prisma migrate deploy => service_change",
            "prisma db push => service_change; routine",
            "prisma db push --force-reset => service_change",
            "prisma generate => files; mention generate",
        ]),
];
