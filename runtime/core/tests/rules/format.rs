//! Records as format 1 wrote them. Homes hold these, so never edit one to make a test pass.

use melra_core::{
    adapter::Output,
    policy::{circuit::Circuit, grants::Usage},
    request::Plan,
    task::{
        Phase, Task,
        receipt::{Certificate, Receipt},
        records::{Open, key},
    },
    to_json,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::bench::Bench;

fn records(kind: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("format-1.json")).unwrap();
    all[kind].as_array().unwrap().clone()
}

fn assert_kept<T: Serialize + DeserializeOwned>(kind: &str) {
    for record in records(kind) {
        let opened: T = serde_json::from_slice(&to_json(&record)).unwrap();
        assert_eq!(serde_json::to_value(opened).unwrap(), record, "{kind}");
    }
}

#[test]
fn records_of_format_1_open_and_lose_nothing() {
    assert_kept::<Task>("task");
    assert_kept::<Phase>("phase");
    assert_kept::<Plan>("plan");
    assert_kept::<Output>("result");
    assert_kept::<Receipt>("receipt");
    assert_kept::<Certificate>("certificate");
    assert_kept::<Usage>("usage");
    assert_kept::<Circuit>("circuit");
    assert_kept::<Open>("open");
}

/// Idempotency keys compare digests of these bytes, so a request must keep its exact spelling.
#[test]
fn a_request_is_digested_as_format_1_spelt_it() {
    for plan in records("plan") {
        let planned = Bench::new(plan["request"].clone()).world.plan;
        assert_eq!(serde_json::to_string(&planned.request).unwrap(), plan["request"].to_string());
    }
}

#[test]
fn keys_are_where_format_1_put_them() {
    let bench = Bench::new(records("plan")[0]["request"].clone());
    let id = "00000000-0000-0000-0000-000000000001";
    let wanted = ["due/01a31860e3e0/", "plan/", "status/awaiting_approval/01a3185c5000/", "task/"];
    assert_eq!(Vec::from_iter(bench.store.into_keys()), wanted.map(|prefix| format!("{prefix}{id}")));
    assert_eq!(Vec::from_iter(bench.tallies.into_keys()), ["tally/pending/local", "tally/task/awaiting_approval"]);
    assert_eq!(key::usage("hello"), "usage/2cf24dba5fb0a30e26e83b2ac5b9e29e");
    assert_eq!(
        key::open(&melra_core::place::Place { host: None, workspace: "hello".into() }),
        "open/2cf24dba5fb0a30e26e83b2ac5b9e29e/"
    );
}
