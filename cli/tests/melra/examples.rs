//! The examples do what they say.

use std::fs;

use serde_json::Value;

use crate::support::{
    process::Process,
    site::{MELRA, in_repository},
    *,
};

#[test]
fn every_example_request_runs_with_and_without_the_example_policy() {
    let mut with_policy = Site::new();
    with_policy.set("MELRA_POLICY", in_repository("examples/policy.json"));
    for site in [Site::new(), with_policy] {
        for entry in fs::read_dir(in_repository("examples")).unwrap() {
            let file = entry.unwrap().path();
            let document: Value = serde_json::from_slice(&fs::read(&file).unwrap_or_default()).unwrap_or_default();
            if document.get("operation").is_none() {
                continue;
            }
            let mut ran = site.melra(&["run", "--request", file.to_str().unwrap()]);
            if ran.code == Some(3) {
                let id = text(&ran.json(3)["task"]["id"]).to_owned();
                site.melra(&["approve", &id, "--yes"]).json(0);
                ran = site.melra(&["execute", &id]);
            }
            ran.json(if file.ends_with("blocked-shell.json") { 4 } else { 0 });
        }
        assert!(site.read("hello-melra.txt").is_some() && site.read("scratch-repo/.git/HEAD").is_some());
        assert_eq!(site.melra(&["status"]).json(0)["tasks"]["policy_blocked"], 1);
    }
}

#[test]
fn first_receipt_shows_a_verified_write_and_leaves_the_users_home_alone() {
    let site = Site::new();
    let script = in_repository("examples/first-receipt.sh");
    let ran = Process::start(site.program(script).env("MELRA_BIN", MELRA)).finish();
    assert_eq!(ran.code, Some(0), "{ran:#?}");
    for shown in ["\"receiptId\"", "\"result\": \"VERIFIED_SUCCESS\"", "The file says: Written once, and verified."] {
        assert_has(&ran.stdout, shown);
    }
    assert!(!site.home.exists() && site.read("hello-melra.txt").is_none());
}
