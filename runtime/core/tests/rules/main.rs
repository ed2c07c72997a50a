//! The rules, tested as pure functions: no clock, socket or store.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a fixture fails its test by panicking")]

mod audit;
mod bench;
mod browser;
mod evidence;
mod fleet;
mod format;
mod grants;
mod input;
mod machine;
mod memory;
mod network;
mod policy;
mod receipts;
mod reconciliation;
mod redaction;
mod sequences;
mod size;
mod upstream;
