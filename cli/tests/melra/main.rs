//! End-to-end tests: each drives the real `melra` binary, and counts effects where they land.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers fail a test by panicking")]

mod allowances;
mod audit;
mod auto_approve;
mod browser;
mod coding;
mod commands;
mod computer;
mod conformance;
mod crashes;
mod doctor;
mod elicitation;
mod endings;
mod enforced;
mod everyday;
mod examples;
mod fleet;
mod harness;
mod input_limits;
mod judgements;
mod limits;
mod listeners;
mod mcp;
mod memory;
mod outer_repository;
mod project_tools;
mod protocol;
mod redaction;
mod removed_home;
mod sandbox;
mod schemas;
mod secrets;
mod setup;
mod startup;
mod support;
mod tasks;
mod terminal;
mod terminals;
mod upstream;
mod workflows;
