//! Tests of the browser adapter with a real Chromium. Each start takes seconds, so each test covers a lot.

mod actions;
mod controls;
mod guards;
mod lifetime;
mod settings;
mod web_server;

use serde_json::{Value, json};

use crate::support::{requests::*, *};
use web_server::WebServer;

/// Creates a fixture that allows only the two test hosts, with `policy` merged in. Any other host that a page or the
/// browser asks for is refused before a DNS lookup.
fn browser_fixture(policy: Value) -> Fixture {
    Fixture::with_policy(merge(
        json!({"allowedDomains": ["127.0.0.1", "frame.localhost"], "circuitBreaker": {"threshold": 0}}),
        policy,
    ))
}

/// Builds the request for a browser action, with a short settling time and no retries.
fn browser_action(action: &str, fields: Value) -> Value {
    let operation = merge(json!({"kind": "browser", "action": action, "settleQuietMs": 50}), fields);
    merge(task_request(operation), json!({"budget": {"maxRetries": 0}}))
}

/// Builds the `target` field that picks an element by CSS selector.
fn css_target(selector: &str) -> Value {
    json!({"target": {"selector": selector}})
}

impl McpClient {
    /// Runs a browser action that must succeed, and returns its output.
    #[track_caller]
    fn perform(&self, name: &str, fields: Value) -> Value {
        let mut reply = self.run(&browser_action(name, fields));
        assert_eq!(reply["task"]["status"], "verified_success", "{name}: {}", reply["task"]["error"]);
        reply["output"].take()
    }

    /// Navigates to `url`, and returns the page.
    #[track_caller]
    fn navigate(&self, url: &str) -> Value {
        self.perform("navigate", json!({"url": url}))
    }

    /// Runs a browser action, and asserts that `<status> <error>` of its task starts with `outcome`.
    #[track_caller]
    fn assert_action_fails(&self, name: &str, fields: Value, outcome: &str) {
        let task = self.run(&browser_action(name, fields))["task"].take();
        assert_starts_with(
            &format!("{} {}", as_str(&task["status"]), task["error"].as_str().unwrap_or_default()),
            outcome,
        );
    }

    /// Waits until the page shows `words`, and returns the page.
    #[track_caller]
    fn await_text(&self, words: &str) -> Value {
        self.perform("wait", json!({"value": words}))
    }
}

/// Returns the element with this HTML id from a page's list of elements.
#[track_caller]
fn element_by_id<'p>(page: &'p Value, id: &str) -> &'p Value {
    let found = page["elements"].as_array().unwrap().iter().find(|element| element["id"] == id);
    found.unwrap_or_else(|| panic!("no #{id} in {page}"))
}
