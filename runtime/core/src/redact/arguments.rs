//! Finds a credential in a command's argument, from the option or header name that comes before it.

use super::key_names::names_a_secret;

/// Options whose value has the form `user:password`.
const USER_FLAGS: &[&str] = &["-u", "-U", "--user", "--proxy-user", "-a", "--auth"];
/// An option, variable or header whose name ends in one of these words takes a credential.
const CREDENTIAL_LAST_WORDS: &[&str] =
    &["auth", "authorization", "bearer", "cookie", "credential", "credentials", "key", "pass", "pwd"];

/// The byte offset at which a credential begins in `arg`, if it has one. `previous` is the argument before it.
pub(super) fn credential_start(previous: &str, arg: &str) -> Option<usize> {
    let offset_after = |separator: char| arg.find(separator).map(|offset| offset + 1);

    // `-u ana:secret`
    if USER_FLAGS.contains(&previous) && arg.contains(':') {
        return offset_after(':');
    }
    // `--password secret`
    if previous.starts_with('-') && is_credential_name(previous) {
        return Some(0);
    }
    // `--user=ana:secret` or `-uana:secret`
    let (name, value) = arg.split_once('=').unwrap_or((arg, ""));
    if USER_FLAGS.contains(&name) && value.contains(':') || arg.starts_with("-u") && arg.contains(':') {
        return offset_after(':');
    }
    // `--api-key=secret` or `NPM_TOKEN=secret`
    if !value.is_empty() && is_credential_name(name) {
        return offset_after('=');
    }
    header_value_start(arg)
}

/// The offset of the value of a header that carries a credential.
///
/// The header may stand alone or be the value of an option: `Authorization: x`, `--header=Cookie: x`, `-HX-Api-Key: x`.
fn header_value_start(arg: &str) -> Option<usize> {
    let (before_colon, value) = arg.split_once(':')?;
    let header = before_colon.rsplit('=').next().unwrap_or_default();
    if !is_credential_name(header.strip_prefix("-H").unwrap_or(header)) {
        return None;
    }
    let value = value.strip_prefix(' ').unwrap_or(value);
    Some(arg.len() - value.len())
}

/// Whether `name` is that of an option, a variable or a header which takes a credential.
fn is_credential_name(name: &str) -> bool {
    let name = name.trim_start_matches('-').to_ascii_lowercase();
    let last_word = name.rsplit(['-', '_', '.']).next().unwrap_or_default();
    let is_plain_name = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character));
    is_plain_name && (names_a_secret(&name) || CREDENTIAL_LAST_WORDS.contains(&last_word))
}
