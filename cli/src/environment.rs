//! Reads the environment variables that configure MELRA. A variable that is blank counts as unset.

use std::{env, ffi::OsString, path::PathBuf};

use melra_actors::Kernel;
use melra_core::task::session::Session;
use melra_server::{Handler, ReplyLimit};

use crate::failure::Failure;

pub(crate) const REPLY_LIMIT_VARIABLE: &str = "MELRA_MAX_REPLY_CHARS";
const MAX_APPROVER_CHARS: usize = 64;

/// Returns a variable's value without the spaces around it.
pub(crate) fn variable(name: &str) -> Option<String> {
    raw_variable(name).map(|value| value.to_string_lossy().trim().to_owned())
}

/// Whether a variable is set to a word that means yes.
pub(crate) fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

/// Returns a variable's value as a path, with a leading `~` replaced by the user's home folder.
///
/// An agent app's settings pass through no shell, so a `~` in them arrives as it was typed.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(raw_variable(name)?);
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(user_home) = env::home_dir()
    {
        return Some(user_home.join(rest));
    }
    Some(path)
}

fn raw_variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}

/// Builds the handler of MCP tool calls, with the tools and the reply limit that the environment asks for.
pub(crate) fn tool_handler(kernel: &Kernel) -> Result<Handler, Failure> {
    let limit = parse_reply_limit(&variable(REPLY_LIMIT_VARIABLE).unwrap_or_default())?;
    Ok(Handler::new(kernel.clone(), is_on("MELRA_HARNESS_TOOLS")).with_reply_limit(limit))
}

/// Parses a value of [`REPLY_LIMIT_VARIABLE`]. Blank and 0 mean no limit.
pub(crate) fn parse_reply_limit(text: &str) -> Result<Option<ReplyLimit>, Failure> {
    let invalid = || Failure::VariableInvalid {
        name: REPLY_LIMIT_VARIABLE,
        expected: "a number from 1000 up, or 0 for no limit",
    };
    match text.trim().parse() {
        Ok(0) => Ok(None),
        Ok(characters) => ReplyLimit::new(characters).map(Some).ok_or_else(invalid),
        Err(_) if text.trim().is_empty() => Ok(None),
        Err(_) => Err(invalid()),
    }
}

/// Returns the session that the environment names, if it does. Claude Code names its own for the servers that it
/// starts.
pub(crate) fn named_session() -> Option<Session> {
    ["MELRA_SESSION", "CLAUDE_CODE_SESSION_ID"].into_iter().find_map(variable).map(|id| Session::named(&id))
}

/// Returns the name under which a decision made on the command line is recorded, such as `cli:operator`.
pub(crate) fn operator() -> Result<String, Failure> {
    Ok(format!("cli:{}", approver()?))
}

/// Returns the name of the person who approves: `MELRA_APPROVER`, or else `operator`.
pub(crate) fn approver() -> Result<String, Failure> {
    let name = variable("MELRA_APPROVER").unwrap_or_else(|| "operator".into());
    let is_allowed = |letter: char| letter.is_alphanumeric() || "._@-".contains(letter);
    if name.chars().count() > MAX_APPROVER_CHARS || !name.chars().all(is_allowed) {
        return Err(Failure::VariableInvalid { name: "MELRA_APPROVER", expected: "1 to 64 letters, digits or ._@-" });
    }
    Ok(name)
}
