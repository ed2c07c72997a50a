//! Polling for something that another process does, so that no test sleeps for a fixed time.

use std::{
    thread,
    time::{Duration, Instant},
};

/// The limit on any one wait. Only a test that is about to fail waits this long.
pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Calls `poll` until it returns a value. If the wait times out, the test fails with `description`.
#[track_caller]
pub(crate) fn wait_for<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(started.elapsed() < WAIT_TIMEOUT, "gave up waiting: {description}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(40));
    }
}

/// Calls `fetch` until `is_wanted` accepts its result, and returns that result.
#[track_caller]
pub(crate) fn wait_for_value<T>(description: &str, mut fetch: impl FnMut() -> T, is_wanted: impl Fn(&T) -> bool) -> T {
    wait_for(description, || {
        let value = fetch();
        if is_wanted(&value) { Some(value) } else { None }
    })
}

/// Waits until `condition` is true.
#[track_caller]
pub(crate) fn wait_until(description: &str, condition: impl FnMut() -> bool) {
    wait_for_value(description, condition, |is_true| *is_true);
}
