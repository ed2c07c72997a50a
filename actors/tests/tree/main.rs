//! The supervision tree on a real store, with adapters that the tests answer by hand.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a fixture fails its test by panicking")]

mod crashes;
mod doubles;
mod doubt;
mod execution;
mod rig;
mod stopping;
mod workflows;
