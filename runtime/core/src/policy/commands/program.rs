//! Names the program that a command runs, and checks it against the policy's `allowedCommands`.

use super::programs::{Released, released_class};

const PATH_SEPARATORS: [char; 2] = ['/', '\\'];
/// The extensions that Windows lets a command leave out.
const PROGRAM_EXTENSIONS: [&str; 5] = [".exe", ".cmd", ".bat", ".com", ".ps1"];

/// The name that policy knows a command by: its basename in lower case, without a Windows program extension.
pub fn program_name(command: &str) -> String {
    let base = command.rsplit(PATH_SEPARATORS).next().unwrap_or_default().to_lowercase();
    PROGRAM_EXTENSIONS.iter().find_map(|extension| base.strip_suffix(extension)).unwrap_or(&base).to_owned()
}

/// Whether `allowed`, the policy's `allowedCommands`, lets this command run.
pub fn is_allowed(command: &str, allowed: &[String]) -> bool {
    let program = program_name(command);
    // A name covers every spelling of that name. A path covers, and is covered by, only the very same text.
    let covers =
        |entry: &String| entry == command || !is_path(command) && !is_path(entry) && program_name(entry) == program;
    !is_never_allowed(command) && allowed.iter().any(covers)
}

/// Whether the command is a shell or its like, which no policy can allow.
pub(in crate::policy) fn is_never_allowed(command: &str) -> bool {
    matches!(released_class(command), Released::Shell | Released::NeverAllowed)
}

/// Whether the command is a POSIX shell, such as `sh`, `bash` or `zsh`.
pub fn is_shell(command: &str) -> bool {
    matches!(released_class(command), Released::Shell)
}

/// Whether the command is given as a path, and not as a name to look up in `PATH`.
pub(in crate::policy) fn is_path(command: &str) -> bool {
    command.contains(PATH_SEPARATORS)
}
