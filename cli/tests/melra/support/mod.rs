//! What the end-to-end tests share.

pub(crate) mod client;
pub(crate) mod process;
pub(crate) mod provider;
pub(crate) mod requests;
pub(crate) mod screen;
pub(crate) mod site;

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

pub(crate) use {client::Client, provider::Provider, site::Site};

/// Only a test that is about to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `look` finds something.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting: {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(40));
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// An object's keys, sorted and joined by spaces.
#[track_caller]
pub(crate) fn keys(object: &Value) -> String {
    let mut keys: Vec<_> = object.as_object().expect("an object").keys().map(String::as_str).collect();
    keys.sort_unstable();
    keys.join(" ")
}

#[track_caller]
pub(crate) fn assert_starts(text: &str, start: &str) {
    assert!(text.starts_with(start), "expected {start:?} at the start of: {text}");
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in: {text}");
}
