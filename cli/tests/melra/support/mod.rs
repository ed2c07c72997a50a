//! The fixture, clients, mock service and assertions that the end-to-end tests share.

mod assertions;
pub(crate) mod client;
pub(crate) mod fixture;
mod json;
pub(crate) mod process;
pub(crate) mod provider;
pub(crate) mod pty;
pub(crate) mod requests;
mod wait;

pub(crate) use assertions::{assert_contains, assert_starts_with};
pub(crate) use client::{McpClient, execute_concurrently};
pub(crate) use fixture::Fixture;
pub(crate) use json::{as_str, id_of, sorted_keys};
pub(crate) use provider::MockProvider;
pub(crate) use wait::{WAIT_TIMEOUT, wait_for, wait_for_value, wait_until};
