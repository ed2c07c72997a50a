//! Workflows, with each command in a new process.

mod approvals;
mod control;
mod crashes;
mod examples;
mod large_values;
mod nodes;
mod surfaces;

use serde_json::{Value, json};

use crate::support::{
    process::{Process, Ran},
    requests::*,
    *,
};

fn node(id: &str, kind: &str, depends_on: &[&str], fields: Value) -> Value {
    with(json!({"id": id, "type": kind, "dependsOn": depends_on}), fields)
}

fn op(id: &str, depends_on: &[&str], request: Value) -> Value {
    node(id, "operation", depends_on, json!({"request": request}))
}

fn undo(target: &str, request: Value) -> Value {
    node(&format!("undo-{target}"), "compensation", &[], json!({"forNodeId": target, "request": request}))
}

/// A read that fails.
fn doomed() -> Value {
    read("absent")
}

fn definition(nodes: impl Into<Value>) -> Value {
    json!({"schemaVersion": "1.1.0", "name": "test", "nodes": nodes.into()})
}

/// A site where no change asks.
fn trusting(more: Value) -> Site {
    Site::with_policy(with(json!({"autoApprove": [{"id": "all", "capability": "*"}]}), more))
}

fn paths(provider: &Provider) -> Vec<String> {
    provider.effects().into_iter().map(|effect| effect.path).collect()
}

/// Each node's status, in the definition's order.
fn statuses(run: &Value) -> String {
    let nodes = run["nodes"].as_object().unwrap().values();
    nodes.map(|state| text(&state["status"]).replace("verified_complete", "done")).collect::<Vec<_>>().join(" ")
}

/// The value of `--approval` for the step that a node waits on.
fn phrase(run: &Value, node: &str) -> String {
    let approval = &run["nodes"][node]["approval"];
    format!("{}:{}", text(&approval["approvalId"]), text(&approval["phrase"]))
}

/// A planned run.
struct Flow<'a> {
    site: &'a Site,
    id: String,
}

impl<'a> Flow<'a> {
    #[track_caller]
    fn plan(site: &'a Site, nodes: impl Into<Value>) -> Self {
        Self::of(site, &definition(nodes), &[])
    }

    #[track_caller]
    fn of(site: &'a Site, definition: &Value, more: &[&str]) -> Self {
        site.write("flow.json", definition.to_string());
        Self::from_file(site, "flow.json", more)
    }

    #[track_caller]
    fn from_file(site: &'a Site, file: &str, more: &[&str]) -> Self {
        let run = site.melra(&[&["workflow", "plan", "--definition", file], more].concat()).json(0);
        Self { site, id: text(&run["id"]).into() }
    }

    fn start(&self, verb: &str, more: &[&str]) -> Process {
        Process::start(&mut self.site.command(&[&["workflow", verb, &self.id], more].concat()))
    }

    fn melra(&self, verb: &str, more: &[&str]) -> Ran {
        self.start(verb, more).finish()
    }

    /// The run after `melra workflow run`, given that it exits with `code`.
    #[track_caller]
    fn run(&self, more: &[&str], code: i32) -> Value {
        self.melra("run", more).json(code)["run"].take()
    }

    #[track_caller]
    fn inspect(&self) -> Value {
        self.melra("inspect", &[]).json(0)
    }

    #[track_caller]
    fn await_node(&self, node: &str, status: &str) -> Value {
        let look = || Some(self.inspect()).filter(|run| run["nodes"][node]["status"] == status);
        wait_for(&format!("{node} is {status}"), look)
    }
}
