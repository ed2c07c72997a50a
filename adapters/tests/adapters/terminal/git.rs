//! Tests that a git read runs no program that a repository's configuration names.

#![expect(clippy::unwrap_used, reason = "test support")]

use std::{fs, path::PathBuf, process::Command};

use melra_core::policy::commands::only_reads;

use super::fixture::*;

/// A script that makes one commit and then changes its file. The size stays the same, so git has to read the content.
const CREATE_REPOSITORY: &str = "
    git init -q . && echo one > file && echo 'file filter=Odd.name diff=driver' > .gitattributes
    git add file .gitattributes && git commit -qm first && echo two > file";

/// A script that gives the last commit a fake signature, which git would ask gpg to check.
const SIGN_HEAD: &str = r"
    git cat-file commit HEAD | while IFS= read -r line; do
        [ -z $seen$line ] 2>/dev/null && seen=1 && printf 'gpgsig -----BEGIN PGP SIGNATURE-----\n x\n'
        echo $line
    done | git hash-object -t commit -w --stdin > .git/signed && git update-ref HEAD $(cat .git/signed)";

/// Runs `script` without MELRA, and returns whether it succeeded. `$SPY` is the path of the program `spy`.
fn run_without_melra(fixture: &Fixture, script: &str) -> bool {
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", script])
        .current_dir(&fixture.workspace)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    shell.env("SPY", fixture.outside.join("spy")).env("GIT_CONFIG_NOSYSTEM", "1");
    shell.envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"].map(|name| (name, "a@example.com")));
    shell.output().unwrap().status.success()
}

/// Installs a program `spy` that creates a file when it is run, and returns the path of that file.
fn install_spy(fixture: &Fixture) -> PathBuf {
    let mark = fixture.outside.join("mark");
    write_program(&fixture.outside.join("spy"), &format!("#!/bin/sh\ntouch '{}'\n", mark.display()));
    mark
}

#[tokio::test]
async fn programs_named_by_a_repository_run_under_plain_git_and_not_in_a_read() {
    let signed = |config: &str| format!("{SIGN_HEAD}; git config gpg.program $SPY; git config {config}");
    let submodule = format!(
        "mkdir sub; (cd sub; {CREATE_REPOSITORY}); git add sub; git commit -qm second
        git -C sub config filter.Odd.name.clean $SPY"
    );
    let partial_clone = "blob=$(git rev-parse HEAD:file); rm -f .git/objects/$(echo $blob | cut -c-2)/${blob#??}
        git config remote.origin.url .; git config remote.origin.promisor true; git config remote.origin.uploadpack $SPY";
    // Each case has a setup script, the arguments of a read, and text that the read must print.
    let cases = [
        ("git config core.fsmonitor $SPY", "status -sb", " M file"),
        ("git config diff.external $SPY", "diff", "+two"),
        ("git config diff.driver.command $SPY", "diff HEAD -- file", "+two"),
        ("git config diff.driver.textconv $SPY", "log -p", "+one"),
        ("git config diff.driver.textconv $SPY", "show", "+one"),
        ("git config diff.driver.textconv $SPY", "blame file", "two"),
        ("git add file; git config diff.driver.textconv $SPY", "status -v", "+two"),
        ("git config filter.Odd.name.clean $SPY; git config filter.Odd.name.required true", "diff", "+two"),
        ("git config filter.Odd.name.process $SPY", "ls-files -m", "file"),
        ("git config -f more filter.Odd.name.clean $SPY; git config include.path ../more", "status -s", " M file"),
        ("echo one > file; touch -t 200001010000 file; cp $SPY .git/hooks/post-index-change", "diff", ""),
        (&signed("log.showSignature true"), "log --oneline", "first"),
        (&signed("format.pretty '%G? %s'"), "log", "first"),
        (&submodule, "status -s", " M file"),
        (&submodule, "diff", "+two"),
        (&submodule, "status -vv", "+two"),
        (partial_clone, "show HEAD:file", ""),
        (partial_clone, "cat-file -p HEAD:file", ""),
        (partial_clone, "grep one HEAD", ""),
        ("git config core.fsmonitor $SPY", "grep two", "file:two"),
        ("git config diff.external $SPY", "--no-pager diff", "+two"),
        ("git config diff.driver.textconv $SPY", "reflog -p", "+one"),
        ("git config diff.driver.textconv $SPY", "reflog show -p HEAD", "+one"),
        ("git stash -q; git config diff.driver.textconv $SPY", "stash list -p", "+two"),
    ];
    for (setup, read, expected) in cases {
        // The sandbox would keep the program from leaving its mark.
        let fixture = Fixture::unconfined(guard_config());
        let mark = install_spy(&fixture);
        assert!(run_without_melra(&fixture, &format!("{CREATE_REPOSITORY}; mkdir -p .git/hooks; {setup}")), "{setup}");
        assert!(!mark.exists(), "the setup left the mark: {setup}");

        let args: Vec<_> = read.split(' ').collect();
        assert!(only_reads("git", &args.iter().map(|arg| arg.to_string()).collect::<Vec<_>>()), "{read}");
        let result = fixture.result(run("git", &args)).await;
        assert!(!mark.exists(), "git {read} ran the program: {setup}");
        assert!(result["stdout"].as_str().unwrap().contains(expected), "{setup}: {result}");
        assert_eq!(result["args"], serde_json::json!(args));

        run_without_melra(&fixture, &format!("touch -t 200101010000 file; git {read}"));
        assert!(mark.exists(), "plain git {read} does not run the program, so this proves nothing: {setup}");
    }
}

#[tokio::test]
async fn no_pager_or_editor_holds_git_up_with_or_without_a_terminal() {
    let fixture = Fixture::new();
    write_program(&fixture.outside.join("spy"), "#!/bin/sh\nsleep 600\n");
    let setup = "git add file; git config user.name a; git config user.email a@b
        for key in core.pager pager.log pager.shortlog core.editor sequence.editor; do git config $key $SPY; done";
    assert!(run_without_melra(&fixture, &format!("{CREATE_REPOSITORY}; {setup}")));
    for pty in [false, true] {
        let git = async |args: &[&str]| {
            let result = fixture.result(with_fields(run("git", args), serde_json::json!({"pty": pty}))).await;
            (result["exitCode"].as_i64().unwrap(), format!("{}{}", result["stdout"], result["stderr"]))
        };
        // The first is a read. The second counts as a change, and so is not started with --no-pager.
        for args in [&["log"][..], &["--paginate", "log"]] {
            let (code, printed) = git(args).await;
            assert!(code == 0 && printed.contains("first"), "{args:?}: {printed}");
        }
        let (code, printed) = git(&["commit"]).await;
        assert!(code == 1 && printed.contains("empty commit message"), "{printed}");
    }
}

#[tokio::test]
async fn a_driver_that_cannot_be_disabled_refuses_the_read() {
    let fixture = Fixture::new();
    assert!(run_without_melra(&fixture, &format!("{CREATE_REPOSITORY}; git config filter.a=b.clean $SPY")));
    assert_eq!(fixture.refusal_code(run("git", &["status"])).await, "terminal_git_config_unusable");
}

#[tokio::test]
async fn status_leaves_the_index_alone_and_an_approved_change_keeps_its_hooks() {
    let fixture = Fixture::new();
    let setup = "echo one > file; touch -t 200001010000 file; git config user.name a; git config user.email a@b";
    assert!(run_without_melra(&fixture, &format!("{CREATE_REPOSITORY}; mkdir -p .git/hooks; {setup}")));
    let index = || fs::read(fixture.workspace.join(".git/index")).unwrap();
    let before = index();
    assert_eq!(fixture.result(run("git", &["status"])).await["success"], true);
    assert_eq!(index(), before);

    write_program(&fixture.workspace.join(".git/hooks/pre-commit"), "#!/bin/sh\ntouch hooked\nexit 1\n");
    fixture.result(run("git", &["commit", "--allow-empty", "-m", "second"])).await;
    assert!(fixture.workspace.join("hooked").exists());
}

#[tokio::test]
async fn a_read_prints_what_plain_git_does_and_runs_no_driver() {
    let fixture = Fixture::unconfined(guard_config());
    let mark = install_spy(&fixture);
    let setup = "git stash -q; git tag v1; git remote add origin ../elsewhere; git config core.hooksPath own";
    assert!(run_without_melra(&fixture, &format!("{CREATE_REPOSITORY}; {setup}")));
    let reads = "--version|grep -n one|remote -v|remote get-url origin|stash list|stash show|stash show -p|reflog -1|\
        reflog --author delete HEAD|ls-tree -r HEAD|describe --tags|merge-base HEAD v1|worktree list|name-rev HEAD|\
        rev-list --count HEAD|cat-file -p HEAD:file|shortlog -sn HEAD|show-ref|for-each-ref|symbolic-ref HEAD|\
        count-objects|diff-tree --root -p HEAD|config core.hooksPath";
    let mut printed = Vec::new();
    for read in reads.split('|') {
        assert!(run_without_melra(&fixture, &format!("git {read} > ../outside/printed")), "{read}");
        printed.push(fs::read_to_string(fixture.outside.join("printed")).unwrap());
    }
    let drivers = "diff.external diff.driver.command diff.driver.textconv filter.Odd.name.smudge core.fsmonitor";
    assert!(run_without_melra(&fixture, &format!("for key in {drivers}; do git config $key $SPY; done")));
    for (read, expected) in reads.split('|').zip(printed) {
        let result = fixture.result(run("git", &read.split(' ').collect::<Vec<_>>())).await;
        assert_eq!(result["stdout"], expected, "{read}: {result}");
        assert!(!mark.exists(), "git {read} ran a driver");
    }
}
