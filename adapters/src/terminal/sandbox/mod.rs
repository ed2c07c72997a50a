//! The command sandbox. The adapter works out its rules, and the guard applies them between fork and exec.

mod caches;
mod command_sandbox;
mod denied_paths;
mod git_view;
pub(super) mod hint;
mod layers;
#[cfg(target_os = "linux")]
mod linux;
mod masks;
mod path_access;
mod platform;
pub(super) mod scratch;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "built here only so that its types are checked"))]
mod seatbelt;

pub(super) use command_sandbox::{Sandbox, can_mask};
pub use command_sandbox::{can_confine_unasked_commands, sandbox_gaps, sandbox_support};
pub use layers::SandboxGap;
pub(super) use layers::SandboxLayers;
pub(super) use masks::MountPlan;
pub(super) use path_access::ExtraPaths;
pub(super) use platform::SandboxEnforcer;
