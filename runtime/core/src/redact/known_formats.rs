//! Finds keys and tokens by their well-known formats, such as JWTs and the prefixes of GitHub tokens.

use std::sync::{LazyLock, OnceLock};

use regex::Regex;

use super::{
    markers::URL_CREDENTIALS,
    private_keys,
    secret::{SecretSpan, compile_regex},
    words::{
        MAX_HARMLESS_BYTES, has_literal_value, is_one_of, is_placeholder, is_pronounceable, mentions_credential,
        name_parts, reads_as_words,
    },
};

/// A longer user in a URL may be a token, unless it is made of words.
const MAX_SHORT_USER_BYTES: usize = 12;
/// A longer run of letters after a key's prefix is taken for random characters, and not for a word.
const MAX_PLAIN_WORD_BYTES: usize = 14;
/// How far before a match to look for a word such as `key`.
const CONTEXT_BYTES: usize = 24;

/// A match of a format's pattern, with the text on each side of it.
struct Candidate<'a> {
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

/// One recognisable format of credential.
struct TokenFormat {
    marker: &'static str,
    /// A regular expression whose only group is the part to hide.
    pattern: &'static str,
    /// Tells whether a match is plainly not a credential, and so may stay readable.
    is_harmless: fn(&Candidate<'_>) -> bool,
}

/// The formats. If two match at the same place, the one that is listed first gives the marker.
const TOKEN_FORMATS: [TokenFormat; 7] = [
    TokenFormat {
        marker: "[REDACTED_JWT]",
        pattern: r"(eyJ[[:word:]-]{5,}\.[[:word:]-]{5,}\.[[:word:]-]*)",
        is_harmless: is_member_access,
    },
    TokenFormat {
        marker: "[REDACTED_TOKEN]",
        pattern: r"(?i-u:\bbearer) +([[:word:].~+/=-]{12,})",
        is_harmless: is_prose,
    },
    TokenFormat {
        marker: URL_CREDENTIALS,
        pattern: r"://([^[:space:]/:@]*:[^[:space:]/]+)@",
        is_harmless: has_no_password,
    },
    TokenFormat {
        marker: "[REDACTED_AWS_KEY_ID]",
        pattern: r"((?:AKIA|ASIA)[0-9A-Z]{16})(?-u:\b)",
        is_harmless: |_| false,
    },
    TokenFormat {
        marker: "[REDACTED_SLACK_TOKEN]",
        pattern: r"((?:xox[abeoprs]|xapp)-[[:alnum:]-]{10,})",
        is_harmless: is_made_of_words,
    },
    TokenFormat {
        marker: "[REDACTED_GITHUB_TOKEN]",
        pattern: r"(gh[oprsu]_[[:alnum:]]{20,}|github_pat_[[:word:]]{20,})",
        is_harmless: is_made_of_words,
    },
    TokenFormat {
        marker: "[REDACTED_API_KEY]",
        pattern: r"(?-u:\b)((?:sk-|[rs]k_live_|[rs]k_test_|glpat-|AIza)[[:word:]-]{16,}|(?:npm|hf)_[[:alnum:]]{30,})",
        is_harmless: is_made_of_words,
    },
];

/// Words that follow `Bearer` in prose, or make up the name of a variable that holds the token.
const WORDS_ABOUT_TOKENS: &[&str] = &[
    "access",
    "and",
    "api",
    "auth",
    "based",
    "basic",
    "challenge",
    "challenges",
    "credential",
    "credentials",
    "digest",
    "error",
    "format",
    "from",
    "handler",
    "header",
    "headers",
    "id",
    "jwt",
    "key",
    "middleware",
    "oauth",
    "or",
    "prefix",
    "prefixed",
    "provider",
    "realm",
    "refresh",
    "scheme",
    "schemes",
    "scope",
    "session",
    "string",
    "style",
    "token",
    "tokens",
    "type",
    "value",
];
/// The parameters that follow `Bearer` in a `WWW-Authenticate` header.
const CHALLENGE_PARAMETERS: &[&str] =
    &["authorization_uri", "error", "error_description", "error_uri", "realm", "resource_metadata", "scope"];
/// Endings that mark a long run of letters as an English word.
const ENGLISH_ENDINGS: &[&str] = &[
    "tion", "tions", "ment", "ments", "ility", "ities", "cate", "cates", "ated", "ating", "ator", "ators", "ically",
    "ance", "ship", "ships",
];

/// Matches wherever any format, or a private key's header, does.
static ANY_FORMAT: LazyLock<Regex> = LazyLock::new(|| {
    let patterns: Vec<_> =
        TOKEN_FORMATS.iter().map(|format| format.pattern).chain([private_keys::HEADER_PATTERN]).collect();
    compile_regex(&patterns.join("|"))
});

/// Finds the secrets in `text`, sorted by their starts.
///
/// Each format has a pass of its own, so a secret inside another format's harmless match is still found, in linear
/// time.
pub(super) fn find_secrets(text: &str) -> Vec<SecretSpan> {
    static PATTERNS: [OnceLock<Regex>; TOKEN_FORMATS.len()] = [const { OnceLock::new() }; TOKEN_FORMATS.len()];
    // Nearly all text is clean, and this test allocates nothing.
    if !ANY_FORMAT.is_match(text) {
        return Vec::new();
    }

    let keys = private_keys::find_keys(text).into_iter();
    let mut secrets: Vec<_> = keys.map(|range| SecretSpan { range, marker: "[REDACTED_PRIVATE_KEY]" }).collect();
    for (format, pattern) in TOKEN_FORMATS.iter().zip(&PATTERNS) {
        let pattern = pattern.get_or_init(|| compile_regex(format.pattern));
        for found in pattern.captures_iter(text).filter_map(|found| found.get(1)) {
            let candidate =
                Candidate { before: &text[..found.start()], text: found.as_str(), after: &text[found.end()..] };
            if found.len() > MAX_HARMLESS_BYTES || !(format.is_harmless)(&candidate) {
                secrets.push(SecretSpan { range: found.range(), marker: format.marker });
            }
        }
    }
    secrets.sort_by_key(|secret| secret.range.start);
    secrets
}

/// Whether what looks like a JWT is part of an expression such as `publicKeyJson.params.length`.
fn is_member_access(candidate: &Candidate<'_>) -> bool {
    candidate.before.ends_with(|character: char| character.is_ascii_alphabetic()) && reads_as_words(candidate.text)
}

/// Whether what follows `Bearer` is prose or a variable, as in `Bearer authentication` or `Bearer ACCESS_TOKEN`. Other
/// letters may be a token, even if they spell words.
fn is_prose(candidate: &Candidate<'_>) -> bool {
    let text = candidate.text.trim_end_matches('.');
    let is_known = |part: &str| {
        let has_english_ending = ENGLISH_ENDINGS.iter().any(|ending| part.to_ascii_lowercase().ends_with(ending));
        is_one_of(part, WORDS_ABOUT_TOKENS) || has_english_ending && is_pronounceable(part)
    };
    let is_variable = text.contains('_')
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        && (text.ends_with("_TOKEN") || text.ends_with("_KEY"))
        && reads_as_words(text);
    // This finds a challenge such as `Bearer resource_metadata="…"`.
    let is_parameter =
        text.split_once('=').is_some_and(|(name, value)| CHALLENGE_PARAMETERS.contains(&name) && reads_as_words(value));
    name_parts(text).all(is_known) || is_variable || is_parameter || is_placeholder(text)
}

/// Whether the text between a URL's `://` and its `@` only looks like a user and a password.
fn has_no_password(candidate: &Candidate<'_>) -> bool {
    let text = candidate.text;
    // This finds the grammar `[user[:password]@]`, and regular expressions for URLs.
    let is_notation = text.contains("[:password]") || text.starts_with("([^") && text.contains("([^@");
    is_credentials_template(text) || is_notation || is_host_and_port(text)
}

/// Whether `text` is a user and a password that are filled in later, such as `{user}:{password}`.
fn is_credentials_template(text: &str) -> bool {
    // A token may stand in the place of the user, so the user must be short or be made of words.
    let is_phrase = |user: &str| user.contains(['-', '_', '.']) && reads_as_words(user);
    let is_user = |user: &str| {
        is_placeholder(user) || !user.contains(':') && (user.len() <= MAX_SHORT_USER_BYTES || is_phrase(user))
    };

    // A placeholder may hold a colon itself, so each of the first few is tried as the divider.
    text.match_indices(':').take(3).any(|(colon, _)| {
        let user = &text[..colon];
        let password = &text[colon + 1..];
        is_user(user) && is_placeholder(password) || is_template_expression(user) && is_password_expression(password)
    })
}

/// Whether `text` is a host and a port that an email address follows, as in `localhost:3000?to=ana@a.example`.
fn is_host_and_port(text: &str) -> bool {
    let (_, after_host) = text.split_once(':').unwrap_or_default();
    let after_port = after_host.trim_start_matches(|character: char| character.is_ascii_digit());
    let has_port = (2..=5).contains(&(after_host.len() - after_port.len()));
    let starts_query = after_port.starts_with('?') && after_port.contains('=');
    let ends_string = after_port.starts_with("\",\"") || after_port.starts_with("','");
    has_port && (starts_query || ends_string) && reads_as_words(after_port)
}

/// Whether `text` has the form of `${DB_USER:-postgres}`, `{cfg["user"]}` or `$dbUser`.
fn is_template_expression(text: &str) -> bool {
    let is_variable = text
        .strip_prefix('$')
        .is_some_and(|name| name.chars().all(|character| character.is_alphabetic() || character == '_'));
    is_variable || text.trim_start_matches(['$', '#']).starts_with('{') && text.ends_with('}')
}

/// Whether `text` is an expression that names a credential. Beside a user that is filled in later, it is filled in too.
fn is_password_expression(text: &str) -> bool {
    is_template_expression(text) && mentions_credential(text) && !has_literal_value(text)
}

/// Whether the candidate has lower-case words where a key has random characters, as `sk-learn-pipeline-example` does.
fn is_made_of_words(candidate: &Candidate<'_>) -> bool {
    let Candidate { before, text, after } = *candidate;
    // OpenSSH names the types of security keys like this.
    if text.starts_with("sk-") && after.starts_with("@openssh.com") {
        return true;
    }
    let after_prefix = text.split_once(['-', '_']).map_or("", |(_, after_prefix)| after_prefix);
    let after_prefix =
        ["pat_", "live_", "test_"].iter().find_map(|kind| after_prefix.strip_prefix(kind)).unwrap_or(after_prefix);
    if is_placeholder(after_prefix) {
        return true;
    }

    let words: Vec<_> = after_prefix.split(['-', '_']).collect();
    let is_small_number = |word: &str| word.len() <= 2 && word.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain =
        |word: &str| word.len() <= MAX_PLAIN_WORD_BYTES && is_pronounceable(word) && !word.contains(char::is_uppercase);
    let are_words = words.iter().all(|word| is_plain(word) || is_small_number(word))
        && words.iter().filter(|word| word.len() > 2).count() >= 2;
    // Generated keys come in groups of one length.
    let is_grouped = words.iter().all(|word| word.len() == words[0].len());

    // People make up keys from words for their own servers. Such a key is told by a word like `key` in or before it.
    let context = &before[before.ceil_char_boundary(before.len().saturating_sub(CONTEXT_BYTES))..];
    let context = context.rsplit('\n').next().unwrap_or_default();
    are_words
        && !is_grouped
        && !before.ends_with('=')
        && !mentions_credential(after_prefix)
        && !mentions_credential(context)
}
