//! Names the program that a command runs, and checks it against the policy's `allowedCommands`.

use super::word_list::list_contains;

const PATH_SEPARATORS: [char; 2] = ['/', '\\'];
/// The extensions that Windows lets a command leave out.
const PROGRAM_EXTENSIONS: [&str; 5] = [".exe", ".cmd", ".bat", ".com", ".ps1"];

/// Shells, user switchers and script hosts. They never run, because listing one would allow every program.
const NEVER_ALLOWED: &str = "sh ash bash bash-static rbash dash ksh ksh93 rksh93 mksh mksh-static lksh rlksh rmksh \
    oksh pdksh zsh zsh-static rzsh yash csh bsd-csh tcsh fish elvish nu xonsh busybox toybox cmd powershell \
    powershell_ise pwsh pwsh-lts pwsh-preview wsl \
    sudo sudoedit sudo-rs su su-rs doas pkexec run0 systemd-run runuser ksu pfexec runas gsudo \
    osascript wscript cscript mshta";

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
    list_contains(NEVER_ALLOWED, &program_name(command))
}

/// Whether the command is given as a path, and not as a name to look up in `PATH`.
pub(in crate::policy) fn is_path(command: &str) -> bool {
    command.contains(PATH_SEPARATORS)
}

/// Whether the command is a shell whose scripts are read as bash reads them.
pub fn is_shell(command: &str) -> bool {
    list_contains("sh bash dash", &program_name(command))
}
