//! Tests of workflows, with each command in a new process. This file holds the helpers that the tests share.

mod approvals;
mod batch;
mod control;
mod crashes;
mod examples;
mod interfaces;
mod large_values;
mod nodes;

use serde_json::{Value, json};

use crate::support::{
    process::{Process, ProcessOutput},
    requests::*,
    *,
};

/// Builds a node of any type, with these further fields.
fn node(id: &str, kind: &str, depends_on: &[&str], fields: Value) -> Value {
    merge(json!({"id": id, "type": kind, "dependsOn": depends_on}), fields)
}

/// Builds the node `undo-<target>`, which compensates for the node `target`.
fn compensation_node(target: &str, request: Value) -> Value {
    node(&format!("undo-{target}"), "compensation", &[], json!({"forNodeId": target, "request": request}))
}

/// Builds a read that fails, because its file does not exist.
fn failing_read() -> Value {
    file_read("absent")
}

/// Creates a fixture in which changes are approved in advance, with `policy` merged in.
fn auto_approving_fixture(policy: Value) -> Fixture {
    Fixture::with_policy(merge(json!({"autoApprove": [{"id": "all", "capability": "*"}]}), policy))
}

/// Returns the path of each change that reached the provider, in order of arrival.
fn effect_paths(provider: &MockProvider) -> Vec<String> {
    provider.effects().into_iter().map(|effect| effect.path).collect()
}

/// Returns each node's status in the definition's order, joined by spaces. `done` stands for `verified_complete`.
fn node_statuses(run: &Value) -> String {
    let nodes = run["nodes"].as_object().unwrap().values();
    nodes.map(|state| as_str(&state["status"]).replace("verified_complete", "done")).collect::<Vec<_>>().join(" ")
}

/// Builds the value of `--approval` for the step that a node is waiting on.
fn approval_argument(run: &Value, node: &str) -> String {
    let approval = &run["nodes"][node]["approval"];
    format!("{}:{}", as_str(&approval["approvalId"]), as_str(&approval["phrase"]))
}

/// A planned run, which a test drives through `melra workflow` commands.
struct TestRun<'a> {
    fixture: &'a Fixture,
    id: String,
}

impl<'a> TestRun<'a> {
    /// Plans a run of these nodes.
    #[track_caller]
    fn plan(fixture: &'a Fixture, nodes: impl Into<Value>) -> Self {
        Self::from_definition(fixture, &workflow_definition(nodes), &[])
    }

    /// Plans a run of this definition, with further arguments for `melra workflow plan`.
    #[track_caller]
    fn from_definition(fixture: &'a Fixture, definition: &Value, arguments: &[&str]) -> Self {
        fixture.write_file("flow.json", definition.to_string());
        Self::from_file(fixture, "flow.json", arguments)
    }

    /// Plans a run of the definition in a workspace file, with further arguments for `melra workflow plan`.
    #[track_caller]
    fn from_file(fixture: &'a Fixture, file: &str, arguments: &[&str]) -> Self {
        let run = fixture.run_melra(&[&["workflow", "plan", "--definition", file], arguments].concat()).expect_json(0);
        Self { fixture, id: as_str(&run["id"]).into() }
    }

    /// Starts `melra workflow <verb>` on this run.
    fn start(&self, verb: &str, arguments: &[&str]) -> Process {
        Process::start(&mut self.fixture.melra_command(&[&["workflow", verb, &self.id], arguments].concat()))
    }

    /// Runs `melra workflow <verb>` on this run until the command ends.
    fn run_verb(&self, verb: &str, arguments: &[&str]) -> ProcessOutput {
        self.start(verb, arguments).finish()
    }

    /// Runs `melra workflow run`, which must exit with `code`, and returns the run.
    #[track_caller]
    fn run(&self, arguments: &[&str], code: i32) -> Value {
        self.run_verb("run", arguments).expect_json(code)["run"].take()
    }

    /// Returns the run as `melra workflow inspect` prints it.
    #[track_caller]
    fn inspect(&self) -> Value {
        self.run_verb("inspect", &[]).expect_json(0)
    }

    /// Waits until a node has this status, and returns the run.
    #[track_caller]
    fn await_node(&self, node: &str, status: &str) -> Value {
        wait_for_value(&format!("{node} is {status}"), || self.inspect(), |run| run["nodes"][node]["status"] == status)
    }
}
