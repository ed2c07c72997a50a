//! The commands of `melra`, one module for each, and the two helpers that several of them share.

pub(crate) mod allow;
mod approval_request;
pub(crate) mod approve;
pub(crate) mod audit;
pub(crate) mod clients;
pub(crate) mod completions;
pub(crate) mod conformance;
pub(crate) mod console;
pub(crate) mod doctor;
pub(crate) mod history;
pub(crate) mod hook;
pub(crate) mod inspect;
pub(crate) mod judge;
pub(crate) mod policy;
pub(crate) mod prune;
pub(crate) mod recover;
pub(crate) mod request_source;
pub(crate) mod resolve;
pub(crate) mod run;
pub(crate) mod serve;
pub(crate) mod setup;
pub(crate) mod status;
pub(crate) mod store;
pub(crate) mod tasks;
pub(crate) mod version;
pub(crate) mod watch;
pub(crate) mod workflow;
