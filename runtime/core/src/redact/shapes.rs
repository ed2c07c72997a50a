//! Finds the well-known forms of keys and tokens.

use std::sync::{LazyLock, OnceLock};

use regex::Regex;

use super::{
    Secret, URL_CREDENTIALS, compile, private_keys,
    words::{LONGEST_HARMLESS, has_literal, is_one_of, is_placeholder, is_word, is_words, mentions_credential, parts},
};

/// A match of a shape, with the text on each side of it.
struct Candidate<'a> {
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

struct Shape {
    marker: &'static str,
    /// Its only group is the part to hide.
    pattern: &'static str,
    is_harmless: fn(&Candidate<'_>) -> bool,
}

/// Of two that start at the same place, the earlier one names the marker.
const SHAPES: [Shape; 7] = [
    Shape {
        marker: "[REDACTED_JWT]",
        pattern: r"(eyJ[[:word:]-]{5,}\.[[:word:]-]{5,}\.[[:word:]-]*)",
        is_harmless: is_member_access,
    },
    Shape { marker: "[REDACTED_TOKEN]", pattern: r"(?i-u:\bbearer) +([[:word:].~+/=-]{12,})", is_harmless: is_prose },
    Shape { marker: URL_CREDENTIALS, pattern: r"://([^[:space:]/:@]*:[^[:space:]/]+)@", is_harmless: has_no_password },
    Shape { marker: "[REDACTED_AWS_KEY_ID]", pattern: r"((?:AKIA|ASIA)[0-9A-Z]{16})(?-u:\b)", is_harmless: |_| false },
    Shape {
        marker: "[REDACTED_SLACK_TOKEN]",
        pattern: r"((?:xox[abeoprs]|xapp)-[[:alnum:]-]{10,})",
        is_harmless: is_name,
    },
    Shape {
        marker: "[REDACTED_GITHUB_TOKEN]",
        pattern: r"(gh[oprsu]_[[:alnum:]]{20,}|github_pat_[[:word:]]{20,})",
        is_harmless: is_name,
    },
    Shape {
        marker: "[REDACTED_API_KEY]",
        pattern: r"(?-u:\b)((?:sk-|[rs]k_live_|[rs]k_test_|glpat-|AIza)[[:word:]-]{16,}|(?:npm|hf)_[[:alnum:]]{30,})",
        is_harmless: is_name,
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
const CHALLENGE_PARAMETERS: &[&str] =
    &["authorization_uri", "error", "error_description", "error_uri", "realm", "resource_metadata", "scope"];
const ENGLISH_ENDINGS: &[&str] = &[
    "tion", "tions", "ment", "ments", "ility", "ities", "cate", "cates", "ated", "ating", "ator", "ators", "ically",
    "ance", "ship", "ships",
];

static ANY_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns: Vec<_> = SHAPES.iter().map(|shape| shape.pattern).chain([private_keys::HEADER_PATTERN]).collect();
    compile(&patterns.join("|"))
});

/// Each shape has a pass of its own, so a secret inside another shape's harmless match is still found, in linear time.
pub(super) fn find(text: &str) -> Vec<Secret> {
    static PATTERNS: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];
    // Nearly all text is clean, and this test allocates nothing.
    if !ANY_SHAPE.is_match(text) {
        return Vec::new();
    }
    let keys = private_keys::find(text).into_iter();
    let mut secrets: Vec<_> = keys.map(|range| Secret { range, marker: "[REDACTED_PRIVATE_KEY]" }).collect();
    for (shape, pattern) in SHAPES.iter().zip(&PATTERNS) {
        let pattern = pattern.get_or_init(|| compile(shape.pattern));
        for found in pattern.captures_iter(text).filter_map(|found| found.get(1)) {
            let candidate =
                Candidate { before: &text[..found.start()], text: found.as_str(), after: &text[found.end()..] };
            if found.len() > LONGEST_HARMLESS || !(shape.is_harmless)(&candidate) {
                secrets.push(Secret { range: found.range(), marker: shape.marker });
            }
        }
    }
    secrets.sort_by_key(|secret| secret.range.start);
    secrets
}

/// As in `publicKeyJson.params.length`.
fn is_member_access(candidate: &Candidate<'_>) -> bool {
    candidate.before.ends_with(|letter: char| letter.is_ascii_alphabetic()) && is_words(candidate.text)
}

/// As in `Bearer authentication` or `Bearer ACCESS_TOKEN`. Other letters may be a token, even if they spell words.
fn is_prose(candidate: &Candidate<'_>) -> bool {
    let text = candidate.text.trim_end_matches('.');
    let is_known = |part: &str| {
        let has_english_ending = ENGLISH_ENDINGS.iter().any(|ending| part.to_ascii_lowercase().ends_with(ending));
        is_one_of(part, WORDS_ABOUT_TOKENS) || has_english_ending && is_word(part)
    };
    let is_variable = text.contains('_')
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        && (text.ends_with("_TOKEN") || text.ends_with("_KEY"))
        && is_words(text);
    // As in the challenge `Bearer resource_metadata="…"`.
    let is_parameter =
        text.split_once('=').is_some_and(|(name, value)| CHALLENGE_PARAMETERS.contains(&name) && is_words(value));
    parts(text).all(is_known) || is_variable || is_parameter || is_placeholder(text)
}

/// As in `{user}:{password}`, or a port that an address follows, as in `localhost:3000?to=ana@a.example`.
fn has_no_password(candidate: &Candidate<'_>) -> bool {
    let text = candidate.text;
    // A placeholder may hold a colon itself, so each one is tried as the divider.
    let mut splits = text.match_indices(':').take(3).map(|(at, _)| (&text[..at], &text[at + 1..]));
    // A token may stand in the place of the user.
    let is_phrase = |user: &str| user.contains(['-', '_', '.']) && is_words(user);
    let is_user = |user: &str| is_placeholder(user) || !user.contains(':') && (user.len() <= 12 || is_phrase(user));
    let is_template = splits.any(|(user, password)| {
        is_user(user) && is_placeholder(password) || is_expression(user) && names_a_password(password)
    });
    // As in the grammar `[user[:password]@]`, or in a regex.
    let is_notation = text.contains("[:password]") || text.starts_with("([^") && text.contains("([^@");

    let (_, password) = text.split_once(':').unwrap_or_default();
    let after_port = password.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let has_port = (2..=5).contains(&(password.len() - after_port.len()));
    let starts_query = after_port.starts_with('?') && after_port.contains('=');
    let ends_string = after_port.starts_with("\",\"") || after_port.starts_with("','");
    is_template || is_notation || has_port && (starts_query || ends_string) && is_words(after_port)
}

/// As in `${DB_USER:-postgres}`, `{cfg["user"]}` or `$dbUser`.
fn is_expression(text: &str) -> bool {
    let is_variable = text.strip_prefix('$').is_some_and(|name| name.chars().all(|it| it.is_alphabetic() || it == '_'));
    is_variable || text.trim_start_matches(['$', '#']).starts_with('{') && text.ends_with('}')
}

/// Beside a user that is filled in later, an expression that names a credential is filled in too.
fn names_a_password(text: &str) -> bool {
    is_expression(text) && mentions_credential(text) && !has_literal(text)
}

/// As in `sk-learn-pipeline-example`: lower-case words where a key has random characters.
fn is_name(candidate: &Candidate<'_>) -> bool {
    let Candidate { before, text, after } = *candidate;
    if text.starts_with("sk-") && after.starts_with("@openssh.com") {
        return true;
    }
    let rest = text.split_once(['-', '_']).map_or("", |(_, rest)| rest);
    let rest = ["pat_", "live_", "test_"].iter().find_map(|kind| rest.strip_prefix(kind)).unwrap_or(rest);
    if is_placeholder(rest) {
        return true;
    }
    let words: Vec<_> = rest.split(['-', '_']).collect();
    let is_small_number = |word: &str| word.len() <= 2 && word.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = |word: &str| word.len() <= 14 && is_word(word) && !word.contains(char::is_uppercase);
    let are_words = words.iter().all(|word| is_plain(word) || is_small_number(word))
        && words.iter().filter(|word| word.len() > 2).count() >= 2;
    // Generated keys come in groups of one length.
    let is_grouped = words.iter().all(|word| word.len() == words[0].len());
    // People make up keys from words for their own servers, and then call them keys.
    let context = &before[before.ceil_char_boundary(before.len().saturating_sub(24))..];
    let context = context.rsplit('\n').next().unwrap_or_default();
    are_words && !is_grouped && !before.ends_with('=') && !mentions_credential(rest) && !mentions_credential(context)
}
