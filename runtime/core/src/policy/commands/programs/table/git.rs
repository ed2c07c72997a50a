//! Git. Its reader lowers a call to a read if the option tables in `commands/git` show it to be one.

use crate::policy::commands::{
    PathAction,
    programs::{
        readers::{copying, git, git_config, wrappers},
        row::*,
    },
};

const MESSAGE: &[OptionRow] = &[
    text("-C -c -m -s -X --author --cleanup --date --fixup --message --squash --strategy-option --trailer"),
    reads("-F -t --file --pathspec-from-file --template"),
];

const HISTORY: &[OptionRow] = &[
    text(
        "-G -I -L -n -S --after --author --before --committer --date --diff-filter --exclude --glob --grep \
        --max-count --since --skip --until",
    ),
    text("--format --pretty").optional(),
    writes("--output"),
    switches(
        "-c -p -U -u -W --binary --cc --color-words --patch --patch-with-raw --patch-with-stat --unified --word-diff",
    )
    .make_operands(PathAction::Read),
];

const TRANSFER: &[OptionRow] =
    &[helper("--exec --upload-pack"), text("-b -j -o --branch --depth --filter --jobs --origin --shallow-since")];

/// A subcommand whose operands are revisions, names or other text.
const fn local(names: &'static str) -> Row {
    row(names, FILES).operands(&[TEXT])
}

const SUBCOMMANDS: &[Row] = &[
    row("push", PUSH).abbreviations().reader(git::read_push).options(&[
        switches(
            "-d -f -q -u -v --all --atomic --delete --follow-tags --force --force-with-lease --force-if-includes \
            --mirror --no-verify --porcelain --progress --prune --quiet --set-upstream --tags --verbose",
        ),
        switches("-n --dry-run").lower_to(NETWORK),
        text("-o --push-option"),
        takes("--repo", Value::Other),
        helper("--exec --receive-pack"),
    ]),
    row("send-pack http-push review", PUSH),
    row("send-email imap-send", SEND),
    row("daemon", SYSTEM),
    row("fetch pull ls-remote fetch-pack request-pull", NETWORK).only_adds().options(TRANSFER),
    row("clone", NETWORK).only_adds().operands(&[Value::Other, WRITE]).reader(git_config::read_overrides).options(&[
        helper("-u --upload-pack"),
        text("-b -c -j -o --branch --config --depth --filter --jobs --origin --shallow-since"),
        lists("--reference --template"),
        writes("--separate-git-dir"),
    ]),
    local("remote").subcommands(&[
        row("update show prune", NETWORK),
        local("add").operands(&[TEXT, Value::Other]).options(&[switches("-f --fetch").raise_to(NETWORK)]),
        local("get-url set-url rename remove|rm set-head set-branches"),
    ]),
    local("submodule").subcommands(&[
        row("add update", NETWORK),
        local("foreach")
            .options_end_at_operand()
            .options(&[switches("-q --quiet --recursive")])
            .reader(wrappers::read_joined_script),
    ]),
    local("subtree").subcommands(&[row("push", PUSH), row("add pull", NETWORK)]).options(&[text("-m -P --prefix")]),
    local("lfs").subcommands(&[
        row("push pre-push lock unlock", PUSH),
        row("fetch pull clone locks", NETWORK),
        routine("install uninstall"),
    ]),
    row("svn p4", NETWORK).subcommands(&[row("dcommit submit set-tree branch tag", PUSH)]),
    local("config").reader(git_config::read_config).options(&[
        text("-f -t --blob --comment --default --file --type --value"),
        switches("--add --get --get-all --get-regexp --global --local --replace-all --system --unset --worktree"),
    ]),
    local("credential credential-*").prints_secret(),
    row("commit", FILES).only_adds().operands(&[READ]).options(&[
        text("-C -c -m --author --cleanup --date --fixup --message --squash --trailer"),
        reads("-F -t --file --pathspec-from-file --template"),
    ]),
    local("merge cherry-pick revert notes commit-tree").options(MESSAGE),
    local("tag").options(&[text("-m -u --message"), reads("-F --file")]),
    row("add|stage hash-object", FILES).only_adds().operands(&[READ]).options(&[reads("--pathspec-from-file")]),
    row("apply am", FILES).operands(&[READ]).options(&[text("-p --exclude --include"), writes("--directory")]),
    row("rm", FILES).operands(&[DELETE]).options(&[
        switches("-f -q --force --ignore-unmatch --quiet"),
        switches("-r").recursive(),
        switches("-n --cached --dry-run").make_operands(PathAction::List),
    ]),
    local("mv").reader(copying::read_move),
    local("clean").reader(git::read_clean).options(&[text("-e --exclude")]),
    row("restore", FILES).operands(&[TEXT]).reader(git::read_restore).options(&[text("-s --source")]),
    local("checkout").reader(git::read_checkout).options(&[text("-B -b --orphan")]),
    row("check-ignore", FILES).operands(&[TEXT]),
    row("reset status ls-files ls-tree check-attr update-index", FILES)
        .operands(&[LIST])
        .options(&[text("-x --exclude --format")]),
    row("log shortlog rev-list whatchanged", FILES)
        .only_adds()
        .operands(&[LIST])
        .options(HISTORY)
        .reader(git::read_revisions),
    row("diff show diff-tree diff-index diff-files blame annotate", FILES)
        .only_adds()
        .operands(&[READ])
        .options(HISTORY)
        .reader(git::read_revisions),
    row("cat-file", FILES).operands(&[READ]).reader(git::read_revisions),
    row("grep", FILES).operands(&[TEXT, READ]).recursive().reader(git::read_revisions).options(&[
        text("-e").replace_first_operand(),
        reads("-f").replace_first_operand(),
        text("-A -B -C -m --after-context --before-context --context --max-count --max-depth --threads"),
        helper("-O --open-files-in-pager").optional(),
    ]),
    local("stash")
        .options(&[text("-m --message")])
        .subcommands(&[row("push", FILES).operands(&[WRITE]), local("apply branch clear drop list pop save show")]),
    local("worktree").subcommands(&[
        row("add", FILES).only_adds().operands(&[WRITE, TEXT]).options(&[text("-B -b --reason")]),
        row("remove", FILES).operands(&[DELETE]).recursive(),
        local("move").reader(copying::read_move),
    ]),
    row("init", FILES).only_adds().operands(&[WRITE]).options(&[
        text("-b --initial-branch --object-format"),
        writes("--separate-git-dir"),
        lists("--template"),
    ]),
    local("rebase").abbreviations().options(&[takes("-x --exec", Value::Script), text("-s -X --onto --strategy")]),
    local("bisect").subcommands(&[runner("run", FILES)]),
    local("difftool mergetool").options(&[takes("-x --extcmd", Value::Script), text("-t --tool")]),
    local("filter-branch").options(&[takes(
        "--commit-filter --env-filter --index-filter --msg-filter --parent-filter --setup --tag-name-filter \
        --tree-filter",
        Value::Script,
    )]),
    row("archive format-patch", FILES).operands(&[READ]).reader(git::read_revisions).options(&[
        writes("-o --output --output-directory"),
        takes("--remote", Value::Other).raise_to(NETWORK),
        text("--format --prefix"),
    ]),
    local("bundle").subcommands(&[row("create", FILES).operands(&[WRITE, TEXT])]),
    local("maintenance").subcommands(&[row("start stop register unregister", SYSTEM)]),
    local("switch describe rev-parse merge-base").only_adds(),
    local(
        "branch name-rev reflog show-ref show-branch symbolic-ref update-ref \
        for-each-ref count-objects gc prune repack pack-refs fsck sparse-checkout cherry range-diff rerere replace \
        read-tree write-tree merge-tree verify-commit verify-tag var version help",
    ),
];

pub(super) const ROWS: &[Row] = &[
    row("git", FILES)
        .options_end_at_operand()
        .options(&[
            folder("-C --work-tree"),
            text("-c --config-env --git-dir --namespace"),
            text("--exec-path").optional(),
            switches(
                "-P -p -v --bare --literal-pathspecs --no-optional-locks --no-pager --no-replace-objects --paginate",
            ),
        ])
        .subcommands(SUBCOMMANDS)
        .reader(git::read)
        .released(Released::Git)
        .examples(&[
            "git status -sb => read",
            "git --no-pager log --oneline -n 5 -- .env => read; list .env",
            "git log -p main..topic a => read; read a",
            "git -C a diff b => read; read a/b; list a",
            "git diff $base => files; read *; only adds",
            "git diff --output=a => files; write a",
            "git log -L1,5:.env => read; read .env",
            "git show HEAD:.env => read; read .env",
            "git grep -n a -- src => read; read -r src",
            "git add -A a => files; read a; only adds",
            "git commit -am 'git push .env' => files; only adds",
            "git -C ../a commit -F b => files; read ../a/b; write ../a; only adds",
            "git checkout -b a => files; only adds",
            "git -C ../a switch -f b => files; write ../a",
            "git worktree add ../a => files; write ../a; only adds",
            "git checkout main -- a => files; write a",
            "git restore --staged a => files; list a",
            "git restore a => files; write a",
            "git rm -r --cached a => files; list -r a",
            "git mv a b.txt => files; read -r a; delete -r a; write -r b.txt",
            "git clean -fd => files; delete -r .",
            "git clean -n a => files; list -r a",
            "git rebase --exec 'git push' main => files; script git push",
            "git submodule foreach git push -f => files; script git push -f",
            "git bisect run make test => files; runs make test",
            "git clone --depth 1 git@example.com:a/b c => network; write c; host example.com; only adds",
            "git fetch --upload-pack=a => network; script a; redefined; only adds",
            "git remote add a https://example.com/b => files; host example.com",
            "git push -u origin main => push",
            "git push --dry-run => network",
            "git push -o --dry-run => push",
            "git push -n --no-dry-run => push",
            "git push --help => files",
            "git $subcommand => push; mention *",
            "git --new a push => push",
            "git -c alias.x=push x -f => files; mention x; runs git push -f; redefined",
            "git -c 'alias.x=!git push' x => files; mention x; script git push; redefined",
            "git -c $setting x => push; mention x; redefined",
            "git --config-env=alias.x=A x => push; mention x; redefined",
            "git -c core.sshCommand=a fetch => network; script a; redefined; only adds",
            "git -c user.name=a commit => files; only adds",
            "git -c color.ui=never log => read",
            "git config user.name => read",
            "git config --list => files",
            "git config user.name a => files",
            "git config core.hooksPath a => files; write .git/config",
            "git config set alias.x push => files; write .git/config",
            "git config -f a b.c d => files; write a",
            "git config --global user.name a => system_change",
            "git flow publish => files; mention flow; mention publish; guess publish",
            "git credential fill => files; secret",
        ]),
    row("svn fossil", FILES)
        .subcommands(&[row("commit|ci import push sync", PUSH)])
        .examples(&["svn commit -m a => push"]),
    row("git-push git-send-pack git-http-push", PUSH).examples(&["/usr/lib/git-core/git-push => push"]),
];
