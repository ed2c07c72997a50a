//! How far MELRA trusts the agent.

use crate::names::named;

named!(
    /// How strict a process is, or the work that was planned in one. The stricter mode compares as the greater.
    #[derive(Default)]
    Mode {
        // The agent is trusted to pass a person's approval on.
        #[default]
        Developer = "developer",
        // The agent is not trusted, so approvals must come from an operator by a channel that the agent cannot reach.
        Enforced = "enforced",
    }
);

/// What people are told while the policy's `unhinged` is on, which the command line calls unsafe-local mode.
pub const UNSAFE_LOCAL_WARNING: &str = "unsafe-local mode is on. Nothing asks for approval, and files, commands and \
    requests are not confined: an agent can do whatever you can.";
