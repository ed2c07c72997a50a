//! Tests of undoing what real git commands did to a repository.

use super::*;

const IDENTITY: &str =
    "[user]\nname = t\nemail = t@example.com\n[init]\ndefaultBranch = main\n[gc]\nautoDetach = false\n";

/// Creates a repository with two commits, a second branch, a tag, a stash, and work that is not committed.
fn fixture_with_repository(init_options: &str) -> Fixture {
    let fixture = Fixture::new();
    fs::write(fixture.root.join(".gitconfig"), IDENTITY).unwrap();
    by_hand(
        &fixture,
        &format!(
            "git init -q {init_options}; mkdir src; seq 9 > a; seq 9 > src/b; seq 9 > src/c; git add .; git commit -qm one
             git checkout -qb side; echo side > s; git add s; git commit -qm side; git checkout -q main
             echo 10 >> a; git commit -qam two; git tag -am v1 v1
             echo stashed >> a; git stash -q; echo uncommitted >> src/b; echo untracked > notes"
        ),
    );
    fixture
}

/// Describes the repository as git sees it. This fails unless the repository is sound.
fn describe_repository(fixture: &Fixture) -> String {
    by_hand(
        fixture,
        "git fsck --no-dangling >&2; cat .git/HEAD; git show-ref -d; git stash list; git ls-files -s; git status -s",
    )
}

#[test]
fn git_commands_are_undone_whether_refs_are_loose_or_packed() {
    for setup in ["true", "git gc -q"] {
        let fixture = fixture_with_repository("");
        by_hand(&fixture, setup);
        let agent = fixture.serve();
        let before = (describe_repository(&fixture), describe_tree(&fixture.workspace));
        for text in [
            "git add .; git commit -qm three",
            "git checkout -qf side",
            "git reset -q --hard HEAD~; git clean -qfd",
            "git stash drop -q; git branch -qD side; git tag -d v1; git reflog expire --expire=now --all; git gc -q --prune=now",
            "git checkout -qb new/branch; git commit -qam x; git pack-refs --all",
            "rm -rf .git",
        ] {
            let task = run_expecting_success(&agent, &script(text));
            assert_eq!(task["result"]["gitChanged"], true, "{text}");
            assert!(!changed(&task["result"]).contains(".git"), "{text}");
            undo(&fixture, &[id_of(&task)]);
            assert_eq!((describe_repository(&fixture), describe_tree(&fixture.workspace)), before, "{setup}: {text}");
        }
    }
}

#[test]
fn an_undone_commit_keeps_its_objects_and_can_be_redone() {
    let fixture = fixture_with_repository("");
    let task = run_expecting_success(&fixture.serve(), &script("git commit -qam three"));
    let committed = describe_repository(&fixture);
    let commit = by_hand(&fixture, "git rev-parse HEAD");

    let undone = undo(&fixture, &[id_of(&task)]);
    assert_eq!(by_hand(&fixture, &format!("git log -1 --format=%s {commit}")), "three\n");
    undo(&fixture, &[id_of(&undone["task"])]);
    assert_eq!(describe_repository(&fixture), committed);
}

#[test]
fn a_persons_gc_moves_no_ref_and_what_it_pruned_comes_back() {
    let fixture = fixture_with_repository("");
    let before = describe_repository(&fixture);
    let task =
        run_expecting_success(&fixture.serve(), &script("git branch -qD side; git branch new; git commit -qam three"));
    by_hand(&fixture, "git reflog expire --expire=now HEAD; git gc -q --prune=now");
    undo(&fixture, &[id_of(&task)]);
    assert_eq!(describe_repository(&fixture), before);
}

#[test]
fn a_ref_that_a_person_has_moved_is_a_conflict_and_the_repository_is_left_whole() {
    let fixture = fixture_with_repository("");
    let task = run_expecting_success(&fixture.serve(), &script("git branch new; git commit -qam three; rm notes"));
    by_hand(&fixture, "git commit -q --allow-empty -m mine; git pack-refs --all");
    let repository = describe_repository(&fixture);

    assert_eq!(undo_expecting_failure(&fixture, &[id_of(&task)]), "undo_conflict:.git/refs/heads/main");
    undo(&fixture, &[id_of(&task), "--skip-conflicts"]);
    assert_eq!(describe_repository(&fixture), repository + "?? notes\n");
}

#[test]
fn what_a_person_has_staged_since_stays_staged_in_every_form_of_index() {
    for (init_options, setup) in [
        ("", "true"),
        ("", "git update-index --index-version 4"),
        ("", "git update-index --skip-worktree a"),
        ("--object-format=sha256", "true"),
    ] {
        let fixture = fixture_with_repository(init_options);
        by_hand(&fixture, setup);
        let task =
            run_expecting_success(&fixture.serve(), &script("git add notes; git rm -q src/c; git commit -qm three"));
        by_hand(&fixture, "git add src/b");
        undo(&fixture, &[id_of(&task)]);
        assert_eq!(by_hand(&fixture, "git fsck --no-dangling; git status -s"), "M  src/b\n?? notes\n", "{setup}");
    }
}

#[test]
fn a_repository_that_an_agent_made_goes_unless_a_person_has_used_it() {
    let fixture = fixture_with_repository("");
    let agent = fixture.serve();
    let task = run_expecting_success(&agent, &script("git clone -q . nested"));
    undo(&fixture, &[id_of(&task)]);
    assert!(!fixture.workspace.join("nested").exists());

    let task = run_expecting_success(&agent, &script("git clone -q . nested"));
    by_hand(&fixture, "git -C nested branch mine");
    assert_eq!(undo_expecting_failure(&fixture, &[id_of(&task)]), "undo_conflict:nested/.git");
}

#[test]
fn a_push_is_listed_as_not_taken_back_and_its_mirror_stays() {
    let mut fixture = fixture_with_repository("");
    fixture.set_policy(json!({"sandbox": {"use": "off"}}).to_string());
    by_hand(&fixture, "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main");
    let agent = fixture.serve();
    run_expecting_success(&agent, &terminal_run("git", &["commit", "-am", "three"]));
    run_expecting_success(&agent, &terminal_run("git", &["push", "origin", "main"]));

    let not_undone = &undo(&fixture, &["--session", "last"])["output"]["notUndone"];
    assert_eq!([&not_undone[0]["summary"], &not_undone[0]["reason"]], ["git push origin main", "uses_network"]);
    assert_eq!(by_hand(&fixture, "git log -1 --format=%s main; git log -1 --format=%s origin/main"), "two\nthree\n");
}

#[test]
fn an_object_that_a_command_damaged_is_repaired() {
    let fixture = fixture_with_repository("");
    let agent = fixture.serve();
    let before = describe_repository(&fixture);
    // After this the folders of the objects are known to be unchanged.
    run_expecting_success(&agent, &script("sleep 0.05"));
    run_expecting_success(&agent, &script("true"));
    let text = "for object in .git/objects/??/*; do chmod u+w $object; echo damaged > $object; done";
    undo(&fixture, &[id_of(&run_expecting_success(&agent, &script(text)))]);
    assert_eq!(describe_repository(&fixture), before);
}

#[test]
fn a_branch_that_a_person_has_checked_out_stays_and_so_does_a_repository_in_use() {
    for (by_person, conflict, then) in [
        ("git checkout -q new", ".git/refs/heads/new", "git checkout -q main"),
        ("touch .git/index.lock", ".git/index.lock", "rm .git/index.lock"),
    ] {
        let fixture = fixture_with_repository("");
        let task = run_expecting_success(&fixture.serve(), &script("git branch new"));
        by_hand(&fixture, by_person);
        assert_eq!(undo_expecting_failure(&fixture, &[id_of(&task)]), format!("undo_conflict:{conflict}"));
        by_hand(&fixture, then);
        undo(&fixture, &[id_of(&task)]);
        assert_eq!(by_hand(&fixture, "git branch --list new"), "");
    }
}

#[test]
fn the_preview_says_in_gits_terms_what_happens_to_a_repository() {
    let fixture = fixture_with_repository("");
    let side = by_hand(&fixture, "git gc -q; git rev-parse --short=7 side");
    let agent = fixture.serve();
    for (text, expected) in [
        (
            "git branch -qD side; git symbolic-ref HEAD refs/heads/new; git update-ref HEAD main",
            format!("Switches back to branch main\nRemoves branch new\nPuts branch side back at {side}"),
        ),
        ("rm -rf .git", "Brings back the repository\n".into()),
    ] {
        let plan = agent.plan(&file_undo(&run_expecting_success(&agent, &script(text))));
        assert_starts_with(as_str(&plan["preview"]), &expected);
    }
}

#[test]
fn the_history_is_found_from_a_folder_below_the_workspace() {
    let fixture = fixture_with_repository("");
    run_expecting_success(&fixture.serve(), &script("rm src/b src/c"));
    let melra = fixture::MELRA_BINARY;
    by_hand(&fixture, &format!("cd src; env -u MELRA_WORKSPACE '{melra}' undo --session last --path b --yes"));
    assert_eq!(by_hand(&fixture, "ls src"), "b\n");
}

#[test]
fn a_repository_outside_the_workspace_is_named_as_not_covered() {
    let mut fixture = fixture_with_repository("");
    fixture.set_env("MELRA_WORKSPACE", fixture.workspace.join("src"));
    let task = run_expecting_success(&fixture.serve(), &terminal_run("git", &["commit", "-qam", "three"]));
    assert_eq!(task["result"]["notCovered"], json!([".git"]));
}

#[test]
fn an_object_that_the_tasks_made_and_deleted_comes_back_for_a_persons_tag() {
    let fixture = fixture_with_repository("");
    let agent = fixture.serve();
    run_expecting_success(&agent, &script("git commit -qam three"));
    by_hand(&fixture, "git tag mine");
    run_expecting_success(&agent, &script("rm -rf .git"));
    undo(&fixture, &["--session", "last"]);
    assert_contains(&describe_repository(&fixture), "refs/tags/mine");
}

#[test]
fn an_undo_never_leaves_half_a_repository() {
    let fixture = fixture_with_repository("");
    let agent = fixture.serve();
    let task = run_expecting_success(&agent, &script("git branch -qD side"));
    by_hand(&fixture, "rm -rf .git");
    assert_eq!(undo_expecting_failure(&fixture, &[id_of(&task)]), "undo_conflict:.git");

    let agent = fixture.serve();
    run_expecting_success(&agent, &script("git init -q"));
    by_hand(&fixture, "git add -A; git commit -qm mine; touch new");
    run_expecting_success(&agent, &script("git add -A"));
    assert_eq!(undo_expecting_failure(&fixture, &["--session", "last"]), "undo_conflict:.git");
}

#[test]
fn a_checkout_that_was_undone_and_redone_is_undone_again() {
    let fixture = fixture_with_repository("");
    let before = describe_repository(&fixture);
    run_expecting_success(&fixture.serve(), &script("git checkout -qb new"));
    undo(&fixture, &[id_of(&undo(&fixture, &["--since", "1h"])["task"])]);
    undo(&fixture, &["--since", "1h"]);
    assert_eq!(describe_repository(&fixture), before);
}

#[test]
fn refs_in_a_reftable_are_undone_unless_any_has_moved_since() {
    let fixture = fixture_with_repository("");
    // Only git 2.45 and later have reftables.
    if by_hand(&fixture, "git init -q --ref-format=reftable ../probe 2>/dev/null && echo yes || true").is_empty() {
        return;
    }
    let fixture = fixture_with_repository("--ref-format=reftable");
    let agent = fixture.serve();
    let before = describe_repository(&fixture);
    undo(&fixture, &[id_of(&run_expecting_success(&agent, &script("git commit -qam three; git branch -qD side")))]);
    assert_eq!(describe_repository(&fixture), before);

    let task = run_expecting_success(&agent, &script("git branch -qD side"));
    by_hand(&fixture, "git tag mine");
    assert_starts_with(&undo_expecting_failure(&fixture, &[id_of(&task)]), "undo_conflict:.git/reftable/");
}
