//! The adapters against real files, and servers on loopback.
#![allow(clippy::unwrap_used, clippy::panic, reason = "clippy.toml lifts these only inside #[test] functions")]

mod file;
mod http;
mod memory;
mod support;
mod system;
mod terminal;
