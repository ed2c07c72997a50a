//! How command lines are judged. None of them is run.

use super::*;
use crate::operation::Trait;

/// Splits a command line at its spaces into the program and its arguments.
fn split_command_line(line: &str) -> (&str, Vec<String>) {
    let mut words = line.split(' ');
    (words.next().unwrap(), words.map(str::to_owned).collect())
}

/// Asserts that every command line in `lines` only reads. They are separated by `|` or a line break.
fn assert_reads(lines: &str) {
    assert_only_reads(true, lines);
}

/// Asserts that every command line in `lines` counts as a change.
fn assert_changes(lines: &str) {
    assert_only_reads(false, lines);
}

fn assert_only_reads(expected: bool, lines: &str) {
    for line in lines.split(['|', '\n']).map(str::trim).filter(|line| !line.is_empty()) {
        let (command, args) = split_command_line(line);
        assert_eq!(only_reads(command, &args), expected, "{line}");
    }
}

#[test]
fn a_name_is_the_lowercase_basename_without_a_program_extension() {
    let cases = [("git", "git"), ("/usr/bin/Git", "git"), (r"C:\bin\NPM.CMD", "npm"), ("a.sh", "a.sh"), ("bin/", "")];
    for (command, expected) in cases {
        assert_eq!(program_name(command), expected);
    }
}

#[test]
fn a_command_needs_its_own_entry_and_a_shell_is_never_allowed() {
    let allowed = ["git", "Node.exe", "./tools/build", "bash", "/bin/sh", "sudo", "osascript"].map(str::to_owned);
    for command in ["git", "GIT.exe", "node", "./tools/build"] {
        assert!(is_allowed(command, &allowed), "{command}");
    }
    for command in
        ["./git", r"bin\git", "build", "tools/build", "ls", "bash", "BASH.exe", "/bin/sh", "sudo", "osascript"]
    {
        assert!(!is_allowed(command, &allowed), "{command}");
    }
}

#[test]
fn common_commands_that_change_nothing_count_as_reads() {
    assert_reads(
        r"cat a | head -n 5 a | ls -la /etc | pwd | tail -f log | where git | wc -l a | CAT.exe a
        findstr /S /I /C:d:f a | findstr /OFFLINE a | tasklist /SVC /FO csv
        rg -n -i -g *.rs foo | rg -uu --hidden -tjs -C3 foo src | rg --files | rg --max-count=2 --json a\.b -
        git status | git status -sb | git status --porcelain=v2 -uall | git status --ignore-submodules
        git log --oneline -5 | git log -S foo --format=%h | git log -n 3 --graph --all --since yesterday
        git log -p --follow -- a | git log -L1,5:a | git log --pretty=format:%an --date short --submodule=log
        git diff --stat HEAD~1 -- src | git diff --cached -U0 -M50% -w | git show HEAD:a | git show -s --format=%H
        git rev-parse --abbrev-ref HEAD | git rev-parse --short=7 HEAD | git ls-files -mo --exclude-standard
        git blame -L 1,5 -w a | git branch | git branch -avv | git branch --show-current
        git branch --sort -committerdate --contains HEAD | git branch --list f* | git tag | git tag -n3 -l v*",
    );
}

#[test]
fn whatever_writes_or_runs_a_program_is_a_change() {
    assert_changes(
        r"echo a | npm ls | node -v | ./cat a | /bin/ls | cat //host/share | cat a\/b | ls \??\C: | wc --files0-from=a
        findstr /f:a b | findstr -D:a b | findstr /SF:a b | tasklist /s host | tasklist -U me | tasklist /P:x
        rg --pre x a | rg --pre-glob=* a | rg --hostname-bin x a | rg --search-zip a | rg --follow a | rg -nz a
        rg a -Li | git | git push | git -c a=b log | git -C a status | git --paginate log | git LOG
        git diff --output=a | git log --output a | git show --ext-diff | git blame --textconv a | git diff --no-index
        git log --exec=a | git log --upload-pack=a | git log --receive-pack=a | git status --help
        git log --show-signature | git log --format=%G? | git show --pretty=format:%+GS | git log --remerge-diff
        git branch --format %(signature:grade) | git tag --sort=-signature | git log --alternate-refs
        git diff --submodule=diff | git status --ignore-submodules=none
        git branch a | git branch -D a | git branch -l a | git branch -v a | git branch --unset-upstream
        git branch --list --no-list a | git branch --color always | git branch -- a | git branch --contains HEAD a
        git tag v1 | git tag -d v1 | git tag -l -v v1 | git tag -n v1 | git tag -la v1 | git tag --sort=a v1",
    );
}

#[test]
fn the_other_read_only_forms_of_git_are_reads_without_traits() {
    let lines = "git --version|git version|git --no-pager log -3|git -P diff|git grep -n -i a -- src|git grep -e -O HEAD|\
        git remote|git remote -v|git remote get-url origin|git stash list|git stash show -p stash@{0}|git reflog -5|\
        git reflog show main|git ls-tree -r HEAD|git describe --tags --always|git merge-base a b|git worktree list|\
        git rev-list --count HEAD|git cat-file -p HEAD|git shortlog -sn HEAD|git show-ref --tags|git name-rev HEAD|\
        git for-each-ref --sort -refname|git symbolic-ref --short HEAD|git check-ignore -v a|git count-objects -vH|\
        git diff-tree --no-commit-id -r HEAD|git config user.name|git config --get remote.origin.url|grep -rn a .";
    for line in lines.split('|') {
        let (command, args) = split_command_line(line);
        assert!(only_reads(command, &args) && traits(command, &args).is_empty(), "{line}");
    }
    assert_changes(
        "git --version --help | git --no-pager | git --no-pager push | git --no-pager -c a=b log | git grep -O a
        git grep -nOvi a | git grep --open-files-in-pager a | git grep --open a | git grep --textconv a
        git grep --no-index a | git grep --recurse-submodules a | git remote add a b | git remote -v update
        git remote show origin | git stash | git stash pop | git stash list --output=a | git stash show --ext-diff
        git stash list -- --output=a | git reflog expire --all | git reflog -n 1 delete HEAD | git worktree add a
        git describe --dirty | git describe --broken | git cat-file --filters HEAD:a | git cat-file --textconv HEAD:a
        git for-each-ref --format=%(signature) | git shortlog --format=%G? | git shortlog --output=a
        git rev-list --output=a HEAD | git symbolic-ref HEAD refs/heads/a | git symbolic-ref -d HEAD
        git config user.name a | git config user.name --get | git config user.name -- | git config --unset user.name
        git config --list | git config edit | git config http.extraHeader | git config -f a user.name | grep -R a .",
    );
}

#[test]
fn a_pattern_is_not_a_path() {
    let cases: [(&str, &[&str], &[&str]); 10] = [
        ("rg", &["// TODO", "src"], &["src"]),
        ("rg", &["-n", "--", "//host/share"], &[]),
        ("rg", &["src", "-e", "https://a/b", "-r", "//x/y"], &["src"]),
        ("rg", &["-f", "patterns", "src"], &["patterns", "src"]),
        ("rg", &["--files", "src"], &["src"]),
        ("grep", &["-r", r"\/\/", "src"], &["src"]),
        ("git", &["grep", "// TODO", "HEAD", "--", "src"], &["HEAD", "src"]),
        ("git", &["log", "-S", "// TODO", "--grep=https://a", "-Oorder"], &["order"]),
        ("git", &["blame", "-S", "revisions", "a"], &["revisions", "a"]),
        ("cat", &["-n", "a"], &["-n", "a"]),
    ];
    for (command, args, paths) in cases {
        let args: Vec<_> = args.iter().map(|arg| arg.to_string()).collect();
        assert_eq!(path_arguments(command, &args), paths);
        assert!(only_reads(command, &args) && traits(command, &args).is_empty(), "{args:?}");
    }
    assert_changes("rg a //host/share | rg -e a //host/share | rg --files //host/share | git grep -f //host/share");
}

#[test]
fn only_a_search_succeeds_with_exit_code_1() {
    let cases = [
        ("rg a", [true, true, false]),
        ("/bin/grep a", [true, true, false]),
        ("git --no-pager -C sub grep a", [true, true, false]),
        ("git log grep", [true, false, false]),
        ("git -C grep diff --quiet", [true, false, false]),
        ("cat a", [true, false, false]),
    ];
    for (line, expected) in cases {
        let (command, args) = split_command_line(line);
        assert_eq!([0, 1, 2].map(|code| is_success(command, &args, code)), expected, "{line}");
    }
}

#[test]
fn arguments_are_read_the_way_the_program_reads_them() {
    assert_reads(
        "rg -e --pre | rg -ez | rg -tzig a | rg -- --pre | rg -ne -L | wc -- --files0-from=a | wc --lines a
        git log -- --output=a | git log -S--output | git log --grep=--output | git status --shor --porc
        git branch --lis a | git tag --li a | git tag --format --delete | git ls-files -x --output",
    );
    assert_changes(
        "wc --f=a | wc a --files0 b | rg -e -- --pre=a | rg -t --pre=a b | rg --new-option | rg -é | rg --fixed a
        git diff --outp=a | git blame --text a | git log --new-option | git log -pY | git branch --del a
        git branch -aD | git branch --m a | git tag --l a | git branch --format --list a | git tag --sort -l a
        git log --decorate-refs -- --output=a | git log -S --decorate-refs -- a --output=b
        git log --format --output=a | git log -U --output=a | git branch --=a",
    );
}

#[test]
fn traits_follow_the_program_and_its_arguments() {
    let cases: [(&[Trait], &str); 3] = [
        (
            &[Trait::PackageInstall, Trait::Network],
            "npm|npm install|npm --silent test|pnpm test|pip3.12 list|go1.22rc1 build|/usr/bin/Cargo.exe build",
        ),
        (
            &[Trait::Network],
            r"curl a|nc.openbsd a|git|git fetch|git config a|git rebase|git grep -O a|git -C a fetch|cat \\host\share",
        ),
        (&[], "npm test|npm run a|git status|git commit -m a|gofmt a|pipenv a|echo https://a/b|rg //todo|ls a//b/c"),
    ];
    let shares = (&[Trait::Network][..], r"ls //h/s|rg --file=//h/s|rg -f//h/s|findstr /G:\\h\s|npm test \??\UNC\h\s");
    for (expected, lines) in cases.into_iter().chain([shares]) {
        for line in lines.split('|') {
            let (command, args) = split_command_line(line);
            assert_eq!(traits(command, &args), expected, "{line}");
        }
    }
}

#[test]
fn a_command_may_send_unless_it_is_known_only_to_fetch() {
    let sending = "git push|git -c a=b push|git my-alias|npm publish|cargo +nightly publish|curl -d a b";
    let others = "git rebase main|git -c user.name=a commit|git -C a pull|npm install|cargo test|ls";
    for (lines, expected) in [(sending, true), (others, false)] {
        for line in lines.split('|') {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            assert_eq!(may_send(&words[0], &words[1..]), expected, "{line}");
        }
    }
}
