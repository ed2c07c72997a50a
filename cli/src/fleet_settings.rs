//! Reads the environment variables that choose the store: the URL of a fleet's database, the key and this machine's
//! name.
//!
//! A fleet is a group of processes, on several machines, that share a store in PostgreSQL.

use melra_core::location::Host;

use crate::{environment::variable, failure::Failure};

pub(crate) const STORE_VARIABLE: &str = "MELRA_STORE";
pub(crate) const KEY_VARIABLE: &str = "MELRA_PAYLOAD_KEY";
const HOST_VARIABLE: &str = "MELRA_HOSTNAME";
const MAX_HOST_NAME_BYTES: usize = 253;

/// Returns the URL of the fleet's database, or `None` if this process uses the store in its home.
pub(crate) fn fleet_url() -> Option<String> {
    variable(STORE_VARIABLE)
}

/// Returns the store's secret key, if the environment gives it.
pub(crate) fn payload_key() -> Option<String> {
    variable(KEY_VARIABLE)
}

/// Returns this machine's name in a fleet: `MELRA_HOSTNAME`, or else the system's host name.
pub(crate) fn host_name() -> Result<String, Failure> {
    let Some(name) = variable(HOST_VARIABLE) else {
        return Ok(rustix::system::uname().nodename().to_string_lossy().into_owned());
    };
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if name.len() > MAX_HOST_NAME_BYTES || !name.chars().all(is_allowed) {
        return Err(Failure::VariableInvalid { name: HOST_VARIABLE, expected: "1 to 253 letters, digits or ._-" });
    }
    Ok(name)
}

/// Describes this machine as far as is possible without asking the fleet's store. Returns `None` outside a fleet.
pub(crate) fn host() -> Result<Option<Host>, Failure> {
    if fleet_url().is_none() {
        return Ok(None);
    }
    // Only the store knows whether it began as a copy of this machine's own, which is what `founder` says.
    Ok(Some(Host { name: host_name()?, founder: false }))
}
