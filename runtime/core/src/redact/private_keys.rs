//! Finds PEM private keys, and passes over text that only mentions their header.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{secret::compile_regex, words::reads_as_words};

/// The regular expression for the line that opens a private key.
pub(super) const HEADER_PATTERN: &str = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----";

/// How far past its header a key may start. Fields such as `Proc-Type`, and a prefix on each line, fit in that.
const MAX_BYTES_BEFORE_KEY: usize = 1024;
/// A run of base64 this long is taken for a line of a key. A real line has 64 characters or more.
const MIN_FULL_LINE_CHARS: usize = 40;
/// In a string that is written in pieces, a shorter run of base64 after the header is not taken for a key.
const MIN_JOINED_PIECE_CHARS: usize = 16;

static HEADER: LazyLock<Regex> = LazyLock::new(|| compile_regex(HEADER_PATTERN));
static FOOTER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"));
/// Matches how DER, OpenSSH's format and an encrypted key begin. It finds a key that was cut off in its first line.
static KEY_START: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?:(?-u:\b)|\\n)(?:MI[GHI][A-Za-z0-9+/]{5}|M[CEH][4AcEQY]CAQ|b3BlbnNz|Proc-Type: 4,)")
});
/// Captures as `run` the first base64 after white space and escaped line ends. `joint` holds any quotes and operators
/// before it, which join a string that is written in pieces.
static FIRST_BASE64_RUN: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r#"^(?:[[:space:]]|\\+[nr])*(?<joint>(?:[[:space:]"'`+,.]|\\+[nr]?)*)(?<run>[A-Za-z0-9+/=]+)"#)
});

/// Finds the byte range of each key. A key with no footer was cut short, so it takes the rest of the text.
pub(super) fn find_keys(text: &str) -> Vec<Range<usize>> {
    let mut keys = Vec::new();
    let mut search_from = 0;
    while let Some(header) = HEADER.find_at(text, search_from) {
        // The dashes that end one header may begin the next.
        search_from = header.end() - "-----".len();
        let char_before = text[..header.start()].trim_end_matches([' ', '\t']).chars().next_back();
        let starts_line = char_before.is_none_or(|before| before == '\n');
        if is_key_material(body_start(&text[header.end()..]), starts_line) {
            search_from = FOOTER.find_at(text, header.end()).map_or(text.len(), |footer| footer.end());
            keys.push(header.start()..search_from);
        }
    }
    keys
}

/// The start of what follows a header, up to the next header or footer.
fn body_start(after_header: &str) -> &str {
    let window = &after_header[..after_header.floor_char_boundary(MAX_BYTES_BEFORE_KEY)];
    for (offset, dashes) in window.match_indices("-----") {
        let label = &window[offset + dashes.len()..];
        if label.starts_with("BEGIN ") || label.starts_with("END ") {
            return &window[..offset];
        }
    }
    window
}

/// Whether the `body` that follows a header is a key, and not code or prose that goes on after mentioning the header.
fn is_key_material(body: &str, header_starts_line: bool) -> bool {
    let is_base64 = |character: char| character.is_ascii_alphanumeric() || "+/=".contains(character);
    let has_full_line = body.split(|character| !is_base64(character)).any(|run| {
        let is_hash = run.bytes().all(|byte| byte.is_ascii_hexdigit());
        run.len() >= MIN_FULL_LINE_CHARS && run.contains(char::is_uppercase) && !is_hash && !reads_as_words(run)
    });
    if has_full_line || KEY_START.is_match(body) {
        return true;
    }

    // What is left is shorter than a real key, and counts only if it stands where a key would.
    let Some(found) = FIRST_BASE64_RUN.captures(body) else { return false };
    let run = &found["run"];
    if !found["joint"].is_empty() {
        return run.len() >= MIN_JOINED_PIECE_CHARS && !reads_as_words(run);
    }
    let header_fills_line = header_starts_line && body.starts_with(['\n', '\r']);
    let rest = &body[found.get_match().end()..];
    let is_whole_body = !body.starts_with(' ') && rest.replace("\\n", "").trim().is_empty();
    header_fills_line || is_whole_body || !reads_as_words(run)
}
