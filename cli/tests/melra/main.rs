//! End-to-end tests: each drives the real `melra` binary, and counts effects where they land.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers fail a test by panicking")]

mod auto_approve;
mod commands;
mod crashes;
mod endings;
mod examples;
mod limits;
mod protocol;
mod secrets;
mod startup;
mod support;
mod tasks;
mod terminal;
mod workflows;
