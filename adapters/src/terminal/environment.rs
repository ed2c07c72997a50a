//! Builds the environment of a command from a few of MELRA's own variables and those that its request may set.

use std::{collections::BTreeMap, env, ffi::OsString};

use melra_core::operation::terminal::Invocation;

use super::error::TerminalError;

/// The variables that every command inherits from MELRA.
const BASIC_VARIABLES: [&str; 8] = ["PATH", "HOME", "USER", "TMPDIR", "PATHEXT", "SYSTEMROOT", "WINDIR", "COMSPEC"];
/// Inherited variables that say which environment or version of a language the user's shell has active.
const TOOLCHAIN_VARIABLES: [&str; 12] = [
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "NVM_BIN",
    "NVM_DIR",
    "VOLTA_HOME",
    "RBENV_ROOT",
    "RBENV_VERSION",
    "JAVA_HOME",
    "GOROOT",
];
/// Inherited variables that a request may also set.
const SETTABLE_VARIABLES: [&str; 5] = ["CI", "LANG", "LC_ALL", "NO_COLOR", "TERM"];
/// Values that every command gets, because nobody is there to page, edit or type a password.
const UNATTENDED_SETTINGS: [(&str, &str); 10] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];
/// The `TERM` of a command that has a terminal of its own. MELRA's `TERM` describes another terminal.
const PTY_TERM: &str = "xterm-256color";

/// Builds the environment of `invocation`, and refuses a variable that a request may not set.
///
/// `policy_variables` is the policy's `commandEnv`: further variables that are inherited and that a request may set.
pub(super) fn build_environment(
    invocation: &Invocation,
    policy_variables: &[String],
) -> Result<BTreeMap<String, OsString>, TerminalError> {
    let settable = || SETTABLE_VARIABLES.into_iter().chain(policy_variables.iter().map(String::as_str));
    for name in invocation.env.keys() {
        if !settable().any(|allowed| allowed == name) {
            return Err(TerminalError::VariableNotAllowed(name.clone()));
        }
    }

    // Each step below overrides the ones before it.
    let mut environment = BTreeMap::new();
    for name in BASIC_VARIABLES.into_iter().chain(TOOLCHAIN_VARIABLES).chain(settable()) {
        if let Some(value) = env::var_os(name) {
            environment.insert(name.to_owned(), value);
        }
    }
    if invocation.pty {
        environment.insert("TERM".into(), PTY_TERM.into());
    }
    for (name, value) in &invocation.env {
        environment.insert(name.clone(), value.into());
    }
    for (name, value) in UNATTENDED_SETTINGS {
        environment.insert(name.into(), value.into());
    }
    Ok(environment)
}
