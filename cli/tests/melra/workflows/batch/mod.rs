//! Tests of what schema 1.2.0 adds to workflows. This file holds the helpers that the tests share.

mod failures;
mod results;
mod retries;
mod second_try;
mod watching;

use super::*;
use crate::support::provider::ResponseMode::{self, HangUp, Status};

fn batch_definition(nodes: impl Into<Value>) -> Value {
    merge(workflow_definition(nodes), json!({"schemaVersion": "1.2.0"}))
}

#[track_caller]
fn plan_batch(fixture: &Fixture, nodes: impl Into<Value>) -> TestRun<'_> {
    TestRun::from_definition(fixture, &batch_definition(nodes), &[])
}

/// Gives a request this many attempts with no delay, and has it sent again after a 503.
fn with_retry(request: Value, max_attempts: u32) -> Value {
    merge(request, json!({"retry": {"maxAttempts": max_attempts, "delayMs": 0, "on": ["http_status:503"]}}))
}

fn tolerant(node: Value) -> Value {
    merge(node, json!({"continueOnError": true}))
}

/// Builds the node `work`, which runs `body` for one of `items` at a time.
fn work_node(items: Value, body: impl Into<Value>) -> Value {
    node("work", "for_each", &[], json!({"items": items, "body": body.into(), "maxParallel": 1}))
}

/// Builds a POST to `/<prefix><item>`.
fn post_item(provider: &MockProvider, prefix: &str) -> Value {
    http_post(&provider.url(&format!("/{prefix}${{{{ item }}}}")))
}

/// Builds the node `report`, which writes the JSON of an expression to the file `report` after the node `after`.
fn report_node(after: &str, expression: &str) -> Value {
    operation_node("report", &[after], file_write("report", &format!("${{{{ {expression} | json }}}}")))
}

#[track_caller]
fn read_report(fixture: &Fixture) -> Value {
    serde_json::from_str(&fixture.read_file("report").unwrap()).unwrap()
}

/// Returns the path of each change that reached the provider, in order and joined by spaces.
fn sent(provider: &MockProvider) -> String {
    effect_paths(provider).join(" ")
}

fn waiting_task<'a>(run: &'a Value, node: &str) -> &'a str {
    as_str(&run["nodes"][node]["approval"]["taskId"])
}
