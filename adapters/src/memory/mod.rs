//! The adapter of the `memory` kind, which keeps an agent's notes in the home's store.
//!
//! The rules are in `melra_core::memory`. This module reads what they need, and commits what they decide.

mod adapter;
mod error;
mod index;
mod read;
mod scope_store;
mod scopes;
mod sharing;
mod stop;
mod write;

pub use adapter::MemoryAdapter;
