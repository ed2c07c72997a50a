//! The rules of workflows, with a pretend world behind the `Host` trait.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a fixture fails its test by panicking")]

mod build;
mod planning;
mod random_runs;
mod references;
mod simulation;
mod world;
