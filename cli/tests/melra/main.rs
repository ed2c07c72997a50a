//! End-to-end tests: each drives the real `melra` binary, and counts effects where they land.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers fail a test by panicking")]

mod support;
mod tasks;
