//! Tests of the policy's limits on snapshots, and of the space that snapshots take and give back.

use melra_core::store::{Scan, Store};

use super::*;

/// Counts the stored keys that start with each prefix, and reads the tally of bytes that are kept for undo.
fn stored<const N: usize>(fixture: &Fixture, prefixes: [&str; N]) -> ([usize; N], i64) {
    fixture.with_store(async |store| {
        let mut counts = [0; N];
        for (count, prefix) in counts.iter_mut().zip(prefixes) {
            *count = store.scan(Scan::first(prefix, usize::MAX)).await.unwrap().len();
        }
        (counts, store.get("tally/undo-bytes").await.unwrap().map_or(0, |tally| tally.count().unwrap()))
    })
}

#[test]
fn a_plan_says_when_and_why_a_command_could_not_be_undone() {
    let fixture = Fixture::with_policy(json!({"undo": {"maxBytes": 20_000}}));
    let agent = fixture.serve();
    let planned_as_undoable = agent.plan(&script("touch a"));
    assert_eq!(planned_as_undoable["undoable"], true);

    fixture.write_file("large", vec![0; 30_000]);
    assert_starts_with(as_str(&agent.execute(&planned_as_undoable)["task"]["error"]), "snapshot_too_large");
    assert_eq!(fixture.read_file("a"), None);

    let plan = agent.plan(&script("touch a"));
    assert_eq!(plan["undoable"], false);
    assert_starts_with(as_str(&plan["warning"]), "not_undoable:snapshot_too_large");
    assert_eq!(agent.execute(&plan)["task"]["status"], "verified_success");
    assert_starts_with(&undo_expecting_failure(&fixture, &[id_of(&plan)]), "undo_unavailable");
}

#[test]
fn a_command_that_writes_more_than_fits_can_still_be_undone() {
    let fixture = Fixture::with_policy(json!({"undo": {"maxBytes": 50_000}}));
    fixture.write_file("a", "precious");
    let task = run_expecting_success(&fixture.serve(), &script("head -c 90000 /dev/urandom > a"));
    undo(&fixture, &[id_of(&task)]);
    assert_eq!(fixture.read_file("a").unwrap(), "precious");
}

#[test]
fn no_snapshot_is_taken_if_they_are_off_or_the_command_is_denied() {
    for (policy, undoable) in
        [(json!({"undo": {"commands": false}}), json!(false)), (json!({"mutations": "deny"}), json!(null))]
    {
        let fixture = Fixture::with_policy(policy);
        fixture.write_file("a", "x");
        let agent = fixture.serve();
        let plan = agent.plan(&script("rm a"));
        assert_eq!(plan["undoable"], undoable);
        agent.execute(&plan);
        assert_eq!(stored(&fixture, ["snapshot", "content"]), ([0, 0], 0));
    }
}

#[test]
fn a_bad_pattern_fails_at_load_and_is_named() {
    let fixture = Fixture::with_policy(json!({"undo": {"exclude": ["build/", "[a"]}}));
    assert_contains(fixture.run_melra(&["log"]).expect_error(), "undo.exclude[1]");
}

#[test]
fn content_is_stored_once_and_all_of_it_goes_when_it_expires_or_is_pruned() {
    for is_pruned in [false, true] {
        let mut fixture = Fixture::new();
        by_hand(&fixture, "seq 9000 > a; mkdir d; for n in $(seq 100); do cp a d/$n; done");
        let agent = fixture.serve();
        run_expecting_success(&agent, &script("cp a b; rm -r d"));
        run_expecting_success(&agent, &file_delete("b"));
        run_expecting_success(&agent, &file_write("a", &"new\n".repeat(2000)));
        run_expecting_success(&agent, &script("true"));
        agent.close();
        assert_eq!(stored(&fixture, ["content/"]).0, [2]);

        let is_all_gone = |fixture: &Fixture| stored(fixture, ["content", "snapshot", "undo"]) == ([0, 0, 0], 0);
        if is_pruned {
            fixture.run_melra(&["prune", "--older-than", "0s"]).expect_json(0);
            assert!(is_all_gone(&fixture));
        } else {
            fixture.set_policy(json!({"undo": {"maxAgeDays": 0}}).to_string());
            let _agent = fixture.serve();
            wait_until("everything is evicted", || is_all_gone(&fixture));
        }
    }
}

#[test]
fn old_changes_make_room_and_the_workspace_stays_undoable() {
    let fixture = Fixture::with_policy(json!({"undo": {"maxBytes": 100_000}}));
    by_hand(&fixture, "head -c 20000 /dev/urandom > constant");
    let agent = fixture.serve();
    let rewrite = || run_expecting_success(&agent, &script("head -c 20000 /dev/urandom > changing"));
    let tasks: Vec<_> = (0..6).map(|_| rewrite()).collect();
    wait_until("the total fits", || stored(&fixture, []).1 <= 100_000);
    assert_starts_with(&undo_expecting_failure(&fixture, &[id_of(&tasks[0])]), "undo_unavailable");

    let before = describe_tree(&fixture.workspace);
    let task = run_expecting_success(&agent, &script("rm constant changing"));
    undo(&fixture, &[id_of(&task)]);
    assert_eq!(describe_tree(&fixture.workspace), before);
}

#[test]
fn a_snapshot_does_not_push_out_that_of_another_workspace_in_use() {
    let mut fixture = Fixture::with_policy(json!({"undo": {"maxBytes": 100_000}}));
    by_hand(&fixture, "mkdir ../other; head -c 60000 /dev/urandom > a; head -c 60000 /dev/urandom > ../other/a");
    run_expecting_success(&fixture.serve(), &script("true"));
    fixture.set_env("MELRA_WORKSPACE", fixture.root.join("other"));
    assert_contains(as_str(&fixture.serve().plan(&script("true"))["warning"]), "the others that are in use");
}

#[test]
fn a_pattern_matches_an_accent_in_either_unicode_form() {
    let fixture = Fixture::with_policy(json!({"undo": {"exclude": ["caf\u{e9}", "the\u{301}"]}}));
    let task = run_expecting_success(&fixture.serve(), &script("touch cafe\u{301} th\u{e9}"));
    assert_eq!(task["result"]["notCovered"], json!(["cafe\u{301}", "th\u{e9}"]));
}
