//! End-to-end tests: each drives the real `melra` binary, and counts effects where they land.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers fail a test by panicking")]

mod allowances;
mod audit;
mod auto_approve;
mod coding;
mod commands;
mod crashes;
mod elicitation;
mod endings;
mod enforced;
mod examples;
mod harness;
mod judgements;
mod limits;
mod listeners;
mod memory;
mod protocol;
mod sandbox;
mod secrets;
mod startup;
mod support;
mod tasks;
mod terminal;
mod terminals;
mod workflows;
