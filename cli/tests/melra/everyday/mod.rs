//! Ordinary requests, files and agent apps: MELRA does exactly what was asked, or says why not.

mod advice;
mod fields;
mod lists;
mod replies;
mod slow;
mod text;

use std::fs;

use serde_json::{Value, json};

use crate::support::{requests::request, *};

/// A site with the harness tools, where nothing without a warning needs approval.
fn trusting() -> Site {
    let all = json!({"id": "all", "capability": "*", "effects": ["mutate", "destructive"]});
    let mut site = Site::with_policy(json!({"autoApprove": [all]}));
    site.set("MELRA_HARNESS_TOOLS", "1");
    site
}

fn asking() -> Site {
    let mut site = Site::new();
    site.set("MELRA_HARNESS_TOOLS", "1");
    site
}

/// A request for a file operation.
fn file(mut fields: Value) -> Value {
    fields["kind"] = "file".into();
    request(fields)
}

/// Makes the file's folders too.
fn put(site: &Site, path: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(site.workspace.join(path).parent().unwrap()).unwrap();
    site.write(path, content);
}

fn bytes(site: &Site, path: &str) -> Vec<u8> {
    fs::read(site.workspace.join(path)).unwrap()
}

/// The content items of a call's result.
fn items(agent: &Client, tool: &str, arguments: Value) -> Vec<Value> {
    agent.response(agent.begin(tool, arguments))["result"]["content"].as_array().unwrap().clone()
}
