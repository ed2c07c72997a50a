//! Programs that were written against the released Rust interface keep compiling and working.
//!
//! `embed.rs` is the released example, byte for byte. Do not edit it, and remove no name from `names.rs`.
#![allow(deprecated, reason = "these are the released names")]

mod embed;
mod names;
