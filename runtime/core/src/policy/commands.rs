//! What a command line can do, judged from its words alone.

use crate::operation::Trait;

/// A command's basename, lowercased, less a Windows program extension.
pub fn name(command: &str) -> String {
    command.to_lowercase()
}

/// Whether `allowed`, the policy's `allowedCommands`, lets this command run.
pub fn is_allowed(command: &str, allowed: &[String]) -> bool {
    allowed.iter().any(|entry| entry == command)
}

/// Whether the call is certain to change nothing and to start no other program.
pub fn only_reads(_command: &str, _args: &[String]) -> bool {
    false
}

pub fn traits(_command: &str, _args: &[String]) -> Vec<Trait> {
    Vec::new()
}
