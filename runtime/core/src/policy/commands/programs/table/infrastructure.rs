//! Programs that create and configure servers from a description in files.

use crate::policy::commands::programs::row::*;

pub(super) const ROWS: &[Row] = &[
    row("terraform tofu terragrunt", SERVICE)
        .single_dash_options()
        .options(&[
            lists("-chdir -var-file"),
            writes("-out"),
            text("-target -var"),
            switches("-h -help -v -version").help(),
        ])
        .subcommands(&[
            row("apply destroy", DEPLOY),
            row("plan get show output providers graph console", NETWORK),
            row("init", NETWORK).options(&[switches("-force-copy -migrate-state").raise_to(SERVICE)]),
            row("fmt validate version", FILES),
            row("state workspace", SERVICE)
                .subcommands(&[row("list show select", NETWORK), row("pull", NETWORK).prints_secret()]),
        ])
        .examples(&[
            "terraform -chdir=a apply -auto-approve => deploy; list a",
            "tofu plan -out a => network; write a",
            "terraform state rm a => service_change",
            "terraform fmt => files",
        ]),
    row("pulumi", SERVICE)
        .options(&[text("-s --stack"), lists("-C --cwd"), switches("--show-secrets").print_secret()])
        .subcommands(&[
            row("up|update destroy|down", DEPLOY),
            row("preview whoami about logs version", NETWORK),
            row("stack config", SERVICE).subcommands(&[row("ls get output history export", NETWORK)]),
        ])
        .examples(&["pulumi up => deploy", "pulumi stack output --show-secrets => network; secret"]),
    row("ansible ansible-playbook ansible-pull", DEPLOY)
        .options(&[
            lists("-i --inventory --private-key --vault-password-file"),
            text("-a -e -l -m -t -u --args --extra-vars --limit --tags --user"),
            switches("--list-hosts --list-tags --list-tasks --syntax-check").lower_to(FILES),
            switches("-C --check").routine(),
        ])
        .examples(&["ansible-playbook -i a b.yml => deploy; list a", "ansible-playbook --syntax-check b.yml => files"]),
    row("ansible-galaxy", NETWORK)
        .subcommands(&[row("collection role", NETWORK).subcommands(&[row("publish import delete", PUBLISH)])])
        .examples(&["ansible-galaxy collection publish a => publish"]),
    row("ansible-vault sops", FILES)
        .options(&[switches("-d --decrypt").print_secret()])
        .subcommands(&[row("view decrypt", FILES).prints_secret()])
        .examples(&["ansible-vault view a => files; mention a; secret"]),
    row("cdk|aws-cdk cdktf sam serverless|sls sst skaffold helmfile packer kamal", DEPLOY)
        .options(&[text("-s --profile --region --stage")])
        .subcommands(&[
            row("diff list|ls info logs status", NETWORK),
            row("synth|synthesize validate fmt init print package render template lint version", FILES),
            row("build local offline", DEPLOY).routine(),
        ])
        .examples(&["cdk deploy => deploy", "cdk synth => files"]),
    row("ko fastlane dbt", FILES)
        .subcommands(&[
            row("apply delete deliver pilot supply beta release deploy publish", DEPLOY),
            row("ios android mac", FILES).subcommands(&[row("beta release deploy publish", DEPLOY)]),
            row("run seed snapshot run-operation", SERVICE),
        ])
        .examples(&["ko apply => deploy", "dbt compile => files; mention compile"]),
    row("salt salt-call salt-ssh chef-client chromatic", DEPLOY).examples(&["salt a state.apply => deploy"]),
    row("forge cast", FILES)
        .options(&[switches("--broadcast").raise_to(SEND)])
        .subcommands(&[row("send publish", SEND)])
        .examples(&["cast send a => send"]),
    row("bw lpass", FILES)
        .subcommands(&[row("get list show export", FILES).prints_secret()])
        .examples(&["bw get a => files; mention a; secret"]),
    row("vault op", SERVICE)
        .subcommands(&[
            row("read", NETWORK).prints_secret(),
            row("status list version whoami", NETWORK),
            row("kv item", SERVICE).subcommands(&[row("get", NETWORK).prints_secret(), row("list", NETWORK)]),
        ])
        .examples(&["vault kv get a => network; secret"]),
];
