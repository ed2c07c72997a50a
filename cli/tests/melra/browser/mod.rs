//! The browser, with a real Chromium. Each start takes seconds, so each test covers a lot.

mod actions;
mod controls;
mod guards;
mod lifetime;
mod settings;
mod web;

use serde_json::{Value, json};

use crate::support::{requests::*, *};
use web::Web;

/// Whatever else a page or the browser may ask for is refused before any lookup.
fn site(more: Value) -> Site {
    Site::with_policy(with(
        json!({"allowedDomains": ["127.0.0.1", "frame.localhost"], "circuitBreaker": {"threshold": 0}}),
        more,
    ))
}

fn action(action: &str, fields: Value) -> Value {
    let operation = with(json!({"kind": "browser", "action": action, "settleQuietMs": 50}), fields);
    with(request(operation), json!({"budget": {"maxRetries": 0}}))
}

fn css(selector: &str) -> Value {
    json!({"target": {"selector": selector}})
}

impl Client {
    /// The result of a browser action that must succeed.
    #[track_caller]
    fn does(&self, name: &str, fields: Value) -> Value {
        let mut reply = self.run(&action(name, fields));
        assert_eq!(reply["task"]["status"], "verified_success", "{name}: {}", reply["task"]["error"]);
        reply["output"].take()
    }

    #[track_caller]
    fn visit(&self, url: &str) -> Value {
        self.does("navigate", json!({"url": url}))
    }

    /// Asserts how "<status> <error>" starts.
    #[track_caller]
    fn cannot(&self, name: &str, fields: Value, outcome: &str) {
        let task = self.run(&action(name, fields))["task"].take();
        assert_starts(&format!("{} {}", text(&task["status"]), task["error"].as_str().unwrap_or_default()), outcome);
    }

    #[track_caller]
    fn sees(&self, words: &str) -> Value {
        self.does("wait", json!({"value": words}))
    }
}

#[track_caller]
fn element<'p>(page: &'p Value, id: &str) -> &'p Value {
    let found = page["elements"].as_array().unwrap().iter().find(|element| element["id"] == id);
    found.unwrap_or_else(|| panic!("no #{id} in {page}"))
}
