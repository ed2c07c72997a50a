//! The clients of services that host an application. A subcommand that is not listed counts as one that writes.

use crate::policy::commands::programs::row::*;

const QUERIES: Row = row("list|ls get info show status logs tail inspect whoami view", NETWORK);
const LOCAL: Row = row("dev build serve init help version docs types completion", FILES);
const LOGIN: Row = row("login logout", SYSTEM);
/// Any other word, which may be a group of subcommands such as `domains`.
const GROUP: Row = row("*", SERVICE).subcommands(&[QUERIES, row("deploy publish", DEPLOY)]);

const ON_THIS_MACHINE: OptionRow = switches("--local").routine();

pub(super) const ROWS: &[Row] = &[
    row("vercel|vc", DEPLOY)
        .options(&[text("-S -t --scope --token"), lists("--cwd"), switches("-h -v").help()])
        .subcommands(&[
            row("deploy redeploy promote rollback", DEPLOY),
            QUERIES,
            LOCAL,
            LOGIN,
            row("pull link", NETWORK),
            row("env", SERVICE).subcommands(&[QUERIES, row("pull", NETWORK).prints_secret()]),
            GROUP.named("alias certs dns domains project teams remove|rm"),
        ])
        .examples(&[
            "vercel --prod => deploy",
            "vercel env ls => network",
            "vercel build => files",
            "vercel --version => files",
        ]),
    row("netlify|ntl|netlify-cli firebase|firebase-tools", SERVICE)
        .options(&[text("-P --project --site")])
        .subcommands(&[
            row("deploy hosting:channel:deploy", DEPLOY),
            QUERIES,
            LOCAL,
            LOGIN,
            row("sites:list projects:list apps:list functions:list functions:log", NETWORK),
            row("env:get env:list functions:secrets:access", NETWORK).prints_secret(),
            row("emulators:start", FILES),
            row("functions:serve functions:build functions:shell", SERVICE).routine(),
            row("emulators:exec", FILES).operands(&[Value::Script]),
        ])
        .examples(&["netlify deploy --prod => deploy", "firebase firestore:delete a => service_change"]),
    row("wrangler", SERVICE)
        .options(&[text("-e --env"), lists("-c --config"), ON_THIS_MACHINE])
        .subcommands(&[
            row("deploy publish", DEPLOY).options(&[switches("--dry-run").lower_to(FILES)]),
            QUERIES,
            LOCAL,
            LOGIN,
            GROUP,
        ])
        .examples(&[
            "wrangler pages deploy a => deploy",
            "wrangler deploy --dry-run => files",
            "wrangler d1 execute a --local => service_change; routine",
        ]),
    row("fly|flyctl railway supabase amplify eb eas|eas-cli render stripe", SERVICE)
        .options(&[text("-a -e --app --env"), lists("-c --config"), ON_THIS_MACHINE])
        .subcommands(&[
            row("deploy publish up launch", DEPLOY),
            row("start stop gen listen", SERVICE).routine().options(&[switches("--no-backup").not_routine()]),
            row("migration", SERVICE).subcommands(&[QUERIES, row("new", SERVICE).routine()]),
            QUERIES,
            LOCAL,
            LOGIN,
            row("auth", SYSTEM).subcommands(&[QUERIES, row("token", FILES).prints_secret()]),
            GROUP,
        ])
        .examples(&["fly deploy => deploy", "fly apps list => network", "fly apps destroy list => service_change"]),
    row("heroku", SERVICE)
        .options(&[text("-a -r --app --remote")])
        .subcommands(&[
            row("container:push container:release releases:rollback", DEPLOY),
            row("apps apps:info addons domains logs pg:info ps releases status whoami version", NETWORK),
            row("auth:token config config:get", NETWORK).prints_secret(),
            LOGIN,
        ])
        .examples(&["heroku ps:scale web=0 => service_change", "heroku config -a b => network; secret"]),
    row("surge", DEPLOY).examples(&["surge dist => deploy"]),
    row("hf|huggingface-cli", SERVICE)
        .subcommands(&[row("upload*", PUBLISH), row("download whoami env version", NETWORK), LOGIN])
        .examples(&["hf upload a b => publish"]),
];
