//! The codes with which `melra` exits. Scripts depend on them, and each command's `--help` lists its own.

pub(crate) const SUCCESS: u8 = 0;
/// The command failed, or the person declined.
pub(crate) const FAILURE: u8 = 1;
/// The task or run did not end in a verified success.
pub(crate) const NOT_VERIFIED: u8 = 2;
/// A hook could not decide. Every agent app takes this code as a refusal of its call.
pub(crate) const UNDECIDED: u8 = 2;
pub(crate) const NEEDS_APPROVAL: u8 = 3;
/// The policy blocked the task. Workflow commands use this number for [`NEEDS_INPUT`].
pub(crate) const BLOCKED_BY_POLICY: u8 = 4;
/// The workflow run waits for a person's answer.
pub(crate) const NEEDS_INPUT: u8 = 4;
pub(crate) const NEEDS_JUDGE: u8 = 5;

// Shells report an end by a signal as 128 plus the signal's number.
pub(crate) const SIGHUP: u8 = 129;
pub(crate) const SIGINT: u8 = 130;
pub(crate) const SIGTERM: u8 = 143;

/// Returns [`SUCCESS`] if `succeeded`, and otherwise [`FAILURE`].
pub(crate) fn success_if(succeeded: bool) -> u8 {
    if succeeded { SUCCESS } else { FAILURE }
}
