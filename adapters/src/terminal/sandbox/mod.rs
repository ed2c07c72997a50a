//! The command sandbox. The adapter works out its rules, and the guard applies them between fork and exec.

mod caches;
mod command_sandbox;
pub(super) mod hint;
mod layers;
#[cfg(target_os = "linux")]
mod linux;
mod path_access;
mod platform;
pub(super) mod scratch;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "built here only so that its types are checked"))]
mod seatbelt;

pub(super) use command_sandbox::Sandbox;
pub use command_sandbox::{can_confine_unasked_commands, sandbox_support};
pub(super) use layers::SandboxLayers;
pub(super) use platform::SandboxEnforcer;
