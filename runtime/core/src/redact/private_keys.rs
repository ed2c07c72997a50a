//! Finds PEM private keys, and passes over text that only mentions their header.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{compile, words::is_words};

pub(super) const HEADER_PATTERN: &str = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----";

/// How far past its header a key may start. Fields such as `Proc-Type`, and a prefix on each line, fit in that.
const LOOKAHEAD: usize = 1024;
/// A full line of a key has 64 or more.
const DIGITS_OF_A_LINE: usize = 40;

static HEADER: LazyLock<Regex> = LazyLock::new(|| compile(HEADER_PATTERN));
static FOOTER: LazyLock<Regex> = LazyLock::new(|| compile(r"-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"));
/// How DER, OpenSSH's format and an encrypted key begin. It finds a key that was cut off within its first line.
static KEY_START: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?:(?-u:\b)|\\n)(?:MI[GHI][A-Za-z0-9+/]{5}|M[CEH][4AcEQY]CAQ|b3BlbnNz|Proc-Type: 4,)"));
/// The first base64 after white space and escaped line ends, and after the joints of a string that is written in pieces.
static FIRST_RUN: LazyLock<Regex> = LazyLock::new(|| {
    compile(r#"^(?:[[:space:]]|\\+[nr])*(?<joint>(?:[[:space:]"'`+,.]|\\+[nr]?)*)(?<run>[A-Za-z0-9+/=]+)"#)
});

/// A key with no footer was cut short, so it takes the rest of the text.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut keys = Vec::new();
    let mut from = 0;
    while let Some(header) = HEADER.find_at(text, from) {
        // The dashes that end one header may begin the next.
        from = header.end() - "-----".len();
        let starts_line = text[..header.start()].trim_end_matches([' ', '\t']).chars().next_back();
        let starts_line = starts_line.is_none_or(|before| before == '\n');
        if is_key_material(body_start(&text[header.end()..]), starts_line) {
            from = FOOTER.find_at(text, header.end()).map_or(text.len(), |footer| footer.end());
            keys.push(header.start()..from);
        }
    }
    keys
}

/// What follows a header, up to the next header or footer.
fn body_start(after_header: &str) -> &str {
    let window = &after_header[..after_header.floor_char_boundary(LOOKAHEAD)];
    let fences = window.match_indices("-----").map(|(at, dashes)| (at, &window[at + dashes.len()..]));
    let mut fences = fences.filter(|(_, label)| label.starts_with("BEGIN ") || label.starts_with("END "));
    fences.next().map_or(window, |(at, _)| &window[..at])
}

fn is_key_material(body: &str, header_starts_line: bool) -> bool {
    let is_base64 = |letter: char| letter.is_ascii_alphanumeric() || "+/=".contains(letter);
    let has_full_line = body.split(|letter| !is_base64(letter)).any(|run| {
        let is_hash = run.bytes().all(|byte| byte.is_ascii_hexdigit());
        run.len() >= DIGITS_OF_A_LINE && run.contains(char::is_uppercase) && !is_hash && !is_words(run)
    });
    if has_full_line || KEY_START.is_match(body) {
        return true;
    }
    // What is left is shorter than a real key, and counts only if it stands where a key would.
    let Some(found) = FIRST_RUN.captures(body) else { return false };
    let run = &found["run"];
    if !found["joint"].is_empty() {
        return run.len() >= 16 && !is_words(run);
    }
    let header_fills_line = header_starts_line && body.starts_with(['\n', '\r']);
    let rest = &body[found.get_match().end()..];
    let is_whole_body = !body.starts_with(' ') && rest.replace("\\n", "").trim().is_empty();
    header_fills_line || is_whole_body || !is_words(run)
}
