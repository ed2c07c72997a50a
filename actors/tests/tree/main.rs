//! Tests the supervision tree on a real store, with an adapter whose every answer the test gives.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a fixture fails its test by panicking")]

mod crashes;
mod doubles;
mod execution;
mod fixture;
mod policy_source;
mod startup;
mod stopping;
mod submitting;
mod unconfirmed_commits;
mod workflows;
