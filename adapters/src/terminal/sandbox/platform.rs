//! Chooses the sandbox mechanism of the system that MELRA is built for. Both versions have the same interface.

#[cfg(target_os = "linux")]
pub(crate) use super::linux::{RuleBuilder, SandboxEnforcer, probe_loopback, probe_masks, probe_support};
#[cfg(not(target_os = "linux"))]
pub(crate) use super::seatbelt::{RuleBuilder, SandboxEnforcer, probe_loopback, probe_masks, probe_support};
