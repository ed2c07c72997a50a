//! Tests of the rules of workflows. They run the real coordinator driver over a fake host and a store in memory.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a fixture fails its test by panicking")]

mod batch_definitions;
mod definitions;
mod fake_host;
mod harness;
mod memory_store;
mod planning;
mod random_runs;
mod references;
