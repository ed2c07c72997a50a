//! The clients of GitHub and GitLab. A subcommand that is not listed counts as one that writes.

use crate::policy::commands::programs::{readers::http, row::*};

const QUERIES: Row = row("list|ls view status diff checks watch get check verify trace clone checkout|co", NETWORK);
const DOWNLOAD: Row = row("download", NETWORK).options(&[writes("-D -O --dir --output")]).downloads();
const VERBS: &[Row] = &[QUERIES, DOWNLOAD];

const SUBCOMMANDS: &[Row] = &[
    row("pr mr issue repo run workflow label project cache ruleset org ci codespace attestation", SERVICE)
        .subcommands(VERBS),
    row("secret variable ssh-key gpg-key", SERVICE).options(&[reads("-f --env-file")]).subcommands(VERBS),
    row("release", SERVICE).subcommands(&[QUERIES, DOWNLOAD, row("create upload", PUBLISH).operands(&[TEXT, READ])]),
    row("gist snippet", SERVICE).subcommands(&[QUERIES, row("create|new", PUBLISH).operands(&[READ])]),
    row("search status browse", NETWORK),
    row("api", NETWORK)
        .operands(&[TEXT])
        .downloads()
        .reader(http::read_forge_api)
        .options(&[text("-F -f -H -X --field --header --method --raw-field"), reads("--input").raise_to(SERVICE)]),
    row("auth", SYSTEM).subcommands(&[
        row("token git-credential", FILES).prints_secret(),
        row("status", NETWORK).options(&[switches("-t --show-token").print_secret()]),
    ]),
    row("config alias extension", SYSTEM)
        .subcommands(&[row("get list", FILES).operands(&[TEXT]), routine("install upgrade")]),
    row("version help completion", FILES).operands(&[TEXT]),
];

pub(super) const ROWS: &[Row] = &[row("gh glab hub", SERVICE)
    .subcommands(SUBCOMMANDS)
    .options(&[
        text("-B -b -L -n -q -R -t --base --body --head --jq --json --label --limit --notes --repo --state --title"),
        reads("-F --body-file --notes-file"),
        takes("--hostname", Value::Host),
        switches("-h").help(),
    ])
    .examples(&[
        "gh -R a/b pr view 12 --json title => network",
        "gh pr merge 12 --squash => service_change",
        "gh pr merge --help => files",
        "gh pr create --title view --body-file a => service_change; read a",
        "gh new-command => service_change",
        "gh gist create .env => publish; read .env",
        "gh api repos/a/b => network; downloads",
        "gh api repos/a/b -X DELETE => service_change; downloads",
        "gh api gists -F a=@.env => service_change; read .env; downloads",
        "gh api graphql -f 'query={ a }' => network; downloads",
        "gh api graphql -f 'query=mutation { a }' => service_change; downloads",
        "gh auth token => files; secret",
        "glab mr list => network",
    ])];
