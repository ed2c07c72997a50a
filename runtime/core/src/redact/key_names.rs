//! Tells from the name of a JSON key or of an option, in any case, whether its value must be hidden.

/// Keys whose values are always hidden, because they hold credentials or the content of files, pages and commands.
const SENSITIVE_KEYS: &[&str] = &[
    "arg",
    "authorization",
    "constraints",
    "content",
    "cookie",
    "env",
    "expectedSha256",
    "header",
    "headers",
    "html",
    "input",
    "new",
    "old",
    "pass",
    "screen",
    "stdout",
    "stderr",
    "text",
    "value",
    "values",
];
/// A name that ends in one of these, such as `accessToken`, names a secret.
const SENSITIVE_ENDINGS: &[&str] = &[
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "apikey",
    "api_key",
    "api-key",
    "privatekey",
    "private_key",
    "private-key",
];

/// Whether the value under the JSON key `key` must be hidden, whatever it looks like.
pub(super) fn is_sensitive_key(key: &str) -> bool {
    SENSITIVE_KEYS.iter().any(|sensitive| key.eq_ignore_ascii_case(sensitive)) || names_a_secret(key)
}

/// Whether `name` ends in a word such as `token` or `password`.
pub(super) fn names_a_secret(name: &str) -> bool {
    SENSITIVE_ENDINGS.iter().any(|ending| {
        let Some(start) = name.len().checked_sub(ending.len()) else { return false };
        name.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes())
    })
}
