//! Tests of `melra-core`. Its rules are pure functions, so no test here uses a clock, a socket or a real store.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a fixture fails its test by panicking")]

mod audit;
mod browser;
mod decisions;
mod evidence;
mod fixture;
mod fleet;
mod format;
mod grants;
mod input;
mod kinds;
mod machine;
mod memory;
mod network;
mod observation;
mod policy;
mod receipts;
mod reconciliation;
mod redaction;
mod sequences;
mod size;
mod typed_text;
mod upstream;
