//! Tests that what each kind says about itself agrees with its schema. A new kind or action is covered without an edit.

use std::collections::BTreeSet;

use melra_core::{
    operation::{ActionFields, Kind},
    request::Request,
};
use serde_json::json;

use crate::fixture::{policy_from, request_for};

#[test]
fn each_kinds_example_is_a_valid_request_with_one_of_its_capabilities() {
    for &kind in Kind::ALL {
        let operation = Request::read(request_for(kind.example().clone())).unwrap().operation;
        assert_eq!(operation.kind(), kind);
        let capability = operation.classify(&policy_from(json!({}))).capability;
        assert!(kind.capabilities().contains(&capability), "{capability}");
    }
}

#[test]
fn the_actions_and_their_fields_are_exactly_those_of_the_schema() {
    for &kind in Kind::ALL {
        let properties = kind.schema()["properties"].as_object().unwrap();
        assert_eq!(properties["action"]["enum"], json!(kind.actions()), "{kind}");

        let mut taken_fields = BTreeSet::from(["kind", "action"]);
        for action in kind.actions() {
            taken_fields.extend(ActionFields::find(kind, action).unwrap().names());
        }
        let schema_fields: BTreeSet<_> = properties.keys().map(String::as_str).collect();
        assert_eq!(taken_fields, schema_fields, "{kind}");
    }
}
