//! End-to-end tests. Each test drives the real `melra` binary and counts effects at their destination, such as a file
//! or a mock service. The shared helpers are in [`support`].

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers fail a test by panicking")]

mod artifacts;
mod audit;
mod auto_approve;
mod browser;
mod commands;
mod computer;
mod confined;
mod conformance;
mod crashes;
mod doctor;
mod elicitation;
mod enforced_mode;
mod everyday;
mod examples;
mod fleet;
mod harness_tools;
mod hooks;
mod input_limits;
mod interruptions;
mod judgements;
mod limits;
mod listeners;
mod mcp_adapter;
mod memory;
mod migration;
mod operator_wait;
mod outer_repository;
mod policy_files;
mod project_tools;
mod protocol;
mod pty_jobs;
mod reading_commands;
mod reconcile_schedule;
mod redaction;
mod released_api;
mod removed_home;
mod replay;
mod rules;
mod sandbox;
mod schemas;
mod secrets;
mod setup;
mod standing_approvals;
mod startup;
mod store;
mod support;
mod suspension;
mod tasks;
mod terminal_output;
mod undo;
mod upstream;
mod workflows;
