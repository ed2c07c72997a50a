//! Tests that the requests and the script in `examples/` do what they say.

use std::fs;

use serde_json::Value;

use crate::support::{
    fixture::{MELRA_BINARY, repository_path},
    process::Process,
    *,
};

#[test]
fn every_example_request_runs_with_and_without_the_example_policy() {
    let mut with_policy = Fixture::new();
    with_policy.set_env("MELRA_POLICY", repository_path("examples/policy.json"));
    for fixture in [Fixture::new(), with_policy] {
        for entry in fs::read_dir(repository_path("examples")).unwrap() {
            let file = entry.unwrap().path();
            let document: Value = serde_json::from_slice(&fs::read(&file).unwrap_or_default()).unwrap_or_default();
            if document.get("operation").is_none() {
                continue;
            }

            let mut output = fixture.run_melra(&["run", "--request", file.to_str().unwrap()]);
            if output.code == Some(3) {
                let id = as_str(&output.expect_json(3)["task"]["id"]).to_owned();
                fixture.run_melra(&["approve", &id, "--yes"]).expect_json(0);
                output = fixture.run_melra(&["execute", &id]);
            }
            output.expect_json(if file.ends_with("blocked-shell.json") { 4 } else { 0 });
        }
        assert!(
            fixture.read_file("hello-melra.txt").is_some() && fixture.read_file("scratch-repo/.git/HEAD").is_some()
        );
        assert_eq!(fixture.run_melra(&["status"]).expect_json(0)["tasks"]["policy_blocked"], 1);
    }
}

#[test]
fn first_receipt_shows_a_verified_write_and_leaves_the_users_home_alone() {
    let fixture = Fixture::new();
    let script = repository_path("examples/first-receipt.sh");
    let output = Process::start(fixture.command_for(script).env("MELRA_BIN", MELRA_BINARY)).finish();
    assert_eq!(output.code, Some(0), "{output:#?}");
    for shown in ["\"receiptId\"", "\"result\": \"VERIFIED_SUCCESS\"", "The file says: Written once, and verified."] {
        assert_contains(&output.stdout, shown);
    }
    assert!(!fixture.home.exists() && fixture.read_file("hello-melra.txt").is_none());
}
