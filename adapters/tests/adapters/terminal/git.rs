//! A git read runs no program that a repository names.

#![expect(clippy::unwrap_used, reason = "test support")]

use std::{fs, process::Command};

use melra_core::policy::commands::only_reads;

use super::site::*;

/// One commit, and a change to its file that keeps the size, so that git has to read the content.
const REPOSITORY: &str = "
    git init -q . && echo one > file && echo 'file filter=Odd.name diff=driver' > .gitattributes
    git add file .gitattributes && git commit -qm first && echo two > file";

const SIGNED_HEAD: &str = r"
    git cat-file commit HEAD | while IFS= read -r line; do
        [ -z $seen$line ] 2>/dev/null && seen=1 && printf 'gpgsig -----BEGIN PGP SIGNATURE-----\n x\n'
        echo $line
    done | git hash-object -t commit -w --stdin > .git/signed && git update-ref HEAD $(cat .git/signed)";

/// Runs `script` with plain git. `$SPY` is a program that leaves a mark.
fn plainly(site: &Site, script: &str) -> bool {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&site.workspace).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    shell.env("SPY", site.outside.join("spy")).env("GIT_CONFIG_NOSYSTEM", "1");
    shell.envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"].map(|name| (name, "a@example.com")));
    shell.output().unwrap().status.success()
}

#[tokio::test]
async fn programs_named_by_a_repository_run_under_plain_git_and_not_in_a_read() {
    let signed = |config: &str| format!("{SIGNED_HEAD}; git config gpg.program $SPY; git config {config}");
    let submodule = format!(
        "mkdir sub; (cd sub; {REPOSITORY}); git add sub; git commit -qm second
        git -C sub config filter.Odd.name.clean $SPY"
    );
    let partial_clone = "blob=$(git rev-parse HEAD:file); rm -f .git/objects/$(echo $blob | cut -c-2)/${blob#??}
        git config remote.origin.url .; git config remote.origin.promisor true; git config remote.origin.uploadpack $SPY";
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
        let site = Site::unconfined(guard());
        let mark = site.outside.join("mark");
        write_program(&site.outside.join("spy"), &format!("#!/bin/sh\ntouch '{}'\n", mark.display()));
        assert!(plainly(&site, &format!("{REPOSITORY}; mkdir -p .git/hooks; {setup}")), "{setup}");
        assert!(!mark.exists(), "the setup left the mark: {setup}");

        let args: Vec<_> = read.split(' ').collect();
        assert!(only_reads("git", &args.iter().map(|arg| arg.to_string()).collect::<Vec<_>>()), "{read}");
        let result = site.result(run("git", &args)).await;
        assert!(!mark.exists(), "git {read} ran the program: {setup}");
        assert!(result["stdout"].as_str().unwrap().contains(expected), "{setup}: {result}");
        assert_eq!(result["args"], serde_json::json!(args));

        plainly(&site, &format!("touch -t 200101010000 file; git {read}"));
        assert!(mark.exists(), "plain git {read} does not run the program, so this proves nothing: {setup}");
    }
}

#[tokio::test]
async fn no_pager_or_editor_holds_git_up_with_or_without_a_terminal() {
    let site = Site::new();
    write_program(&site.outside.join("spy"), "#!/bin/sh\nsleep 600\n");
    let setup = "git add file; git config user.name a; git config user.email a@b
        for key in core.pager pager.log pager.shortlog core.editor sequence.editor; do git config $key $SPY; done";
    assert!(plainly(&site, &format!("{REPOSITORY}; {setup}")));
    for pty in [false, true] {
        let git = async |args: &[&str]| {
            let result = site.result(with(run("git", args), serde_json::json!({"pty": pty}))).await;
            (result["exitCode"].as_i64().unwrap(), format!("{}{}", result["stdout"], result["stderr"]))
        };
        // A read, and a change, which is not started with --no-pager.
        for args in [&["log"][..], &["--paginate", "log"]] {
            let (code, said) = git(args).await;
            assert!(code == 0 && said.contains("first"), "{args:?}: {said}");
        }
        let (code, said) = git(&["commit"]).await;
        assert!(code == 1 && said.contains("empty commit message"), "{said}");
    }
}

#[tokio::test]
async fn a_driver_that_cannot_be_disabled_refuses_the_read() {
    let site = Site::new();
    assert!(plainly(&site, &format!("{REPOSITORY}; git config filter.a=b.clean $SPY")));
    assert_eq!(site.refusal(run("git", &["status"])).await, "terminal_git_config_unusable");
}

#[tokio::test]
async fn status_leaves_the_index_alone_and_an_approved_change_keeps_its_hooks() {
    let site = Site::new();
    let setup = "echo one > file; touch -t 200001010000 file; git config user.name a; git config user.email a@b";
    assert!(plainly(&site, &format!("{REPOSITORY}; mkdir -p .git/hooks; {setup}")));
    let index = || fs::read(site.workspace.join(".git/index")).unwrap();
    let before = index();
    assert_eq!(site.result(run("git", &["status"])).await["success"], true);
    assert_eq!(index(), before);

    write_program(&site.workspace.join(".git/hooks/pre-commit"), "#!/bin/sh\ntouch hooked\nexit 1\n");
    site.result(run("git", &["commit", "--allow-empty", "-m", "second"])).await;
    assert!(site.workspace.join("hooked").exists());
}

#[tokio::test]
async fn a_read_prints_what_plain_git_does_and_runs_no_driver() {
    let site = Site::unconfined(guard());
    let mark = site.outside.join("mark");
    write_program(&site.outside.join("spy"), &format!("#!/bin/sh\ntouch '{}'\n", mark.display()));
    let setup = "git stash -q; git tag v1; git remote add origin ../elsewhere; git config core.hooksPath own";
    assert!(plainly(&site, &format!("{REPOSITORY}; {setup}")));
    let reads = "--version|grep -n one|remote -v|remote get-url origin|stash list|stash show|stash show -p|reflog -1|\
        reflog --author delete HEAD|ls-tree -r HEAD|describe --tags|merge-base HEAD v1|worktree list|name-rev HEAD|\
        rev-list --count HEAD|cat-file -p HEAD:file|shortlog -sn HEAD|show-ref|for-each-ref|symbolic-ref HEAD|\
        count-objects|diff-tree --root -p HEAD|config core.hooksPath";
    let mut printed = Vec::new();
    for read in reads.split('|') {
        assert!(plainly(&site, &format!("git {read} > ../outside/printed")), "{read}");
        printed.push(fs::read_to_string(site.outside.join("printed")).unwrap());
    }
    let drivers = "diff.external diff.driver.command diff.driver.textconv filter.Odd.name.smudge core.fsmonitor";
    assert!(plainly(&site, &format!("for key in {drivers}; do git config $key $SPY; done")));
    for (read, expected) in reads.split('|').zip(printed) {
        let result = site.result(run("git", &read.split(' ').collect::<Vec<_>>())).await;
        assert_eq!(result["stdout"], expected, "{read}: {result}");
        assert!(!mark.exists(), "git {read} ran a driver");
    }
}
