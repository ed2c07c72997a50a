//! Checks that the records of store format 1 are still read and written the same way.
//!
//! People's stores hold records like those in `format-1.json`, so never edit one to make a test pass.

use melra_core::{
    adapter::Output,
    location::WorkspaceLocation,
    policy::{circuit::Circuit, grants::Usage},
    request::Plan,
    task::{
        Phase, Task,
        receipt::{Certificate, Receipt},
        records::{OpenReason, key},
    },
    to_json,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::fixture::TaskFixture;

/// The sample records of one kind in `format-1.json`.
fn sample_records(kind: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("format-1.json")).unwrap();
    all[kind].as_array().unwrap().clone()
}

/// Checks that each sample record of `kind` is unchanged by being read as a `T` and written again.
fn assert_round_trips<T: Serialize + DeserializeOwned>(kind: &str) {
    for record in sample_records(kind) {
        let opened: T = serde_json::from_slice(&to_json(&record)).unwrap();
        assert_eq!(serde_json::to_value(opened).unwrap(), record, "{kind}");
    }
}

#[test]
fn records_of_format_1_open_and_lose_nothing() {
    assert_round_trips::<Task>("task");
    assert_round_trips::<Phase>("phase");
    assert_round_trips::<Plan>("plan");
    assert_round_trips::<Output>("result");
    assert_round_trips::<Receipt>("receipt");
    assert_round_trips::<Certificate>("certificate");
    assert_round_trips::<Usage>("usage");
    assert_round_trips::<Circuit>("circuit");
    assert_round_trips::<OpenReason>("open");
}

/// Idempotency keys compare digests of these bytes, so a request must keep its exact spelling.
#[test]
fn a_request_is_digested_as_format_1_spelt_it() {
    for plan in sample_records("plan") {
        let planned = TaskFixture::new(plan["request"].clone()).world.plan;
        assert_eq!(serde_json::to_string(&planned.request).unwrap(), plan["request"].to_string());
    }
}

#[test]
fn keys_are_where_format_1_put_them() {
    let fixture = TaskFixture::new(sample_records("plan")[0]["request"].clone());
    let id = "00000000-0000-0000-0000-000000000001";
    let wanted = ["due/01a31860e3e0/", "plan/", "status/awaiting_approval/01a3185c5000/", "task/"];
    assert_eq!(Vec::from_iter(fixture.store.into_keys()), wanted.map(|prefix| format!("{prefix}{id}")));
    assert_eq!(Vec::from_iter(fixture.tallies.into_keys()), ["tally/pending/local", "tally/task/awaiting_approval"]);
    assert_eq!(key::usage("hello"), "usage/2cf24dba5fb0a30e26e83b2ac5b9e29e");
    assert_eq!(
        key::open(&WorkspaceLocation { host: None, workspace: "hello".into() }),
        "open/2cf24dba5fb0a30e26e83b2ac5b9e29e/"
    );
}
