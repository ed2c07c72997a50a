//! Tells what people and programs write about a credential from a credential.

use std::sync::LazyLock;

use regex::Regex;

use super::compile;

/// Longer text is always masked. That also bounds the time spent on each candidate.
pub(super) const LONGEST_HARMLESS: usize = 200;
const LONGEST_WORD: usize = 16;

const CREDENTIAL_WORDS: &[&str] = &[
    "apikey",
    "auth",
    "credential",
    "credentials",
    "creds",
    "jwt",
    "key",
    "pass",
    "passphrase",
    "passwd",
    "password",
    "pat",
    "pswd",
    "pw",
    "pwd",
    "secret",
    "token",
];

/// Common in identifiers, though they fail the test of [`is_word`].
const ABBREVIATIONS: &[&str] = &[
    "aws",
    "b64decode",
    "b64encode",
    "base64",
    "cfg",
    "cmd",
    "csrf",
    "ctx",
    "dst",
    "fmt",
    "hmac",
    "html",
    "http",
    "https",
    "jwk",
    "jwt",
    "md5",
    "msg",
    "npm",
    "oauth2",
    "ptr",
    "pwd",
    "sdk",
    "sha1",
    "sha256",
    "sql",
    "src",
    "ssh",
    "ssl",
    "std",
    "str",
    "tls",
    "tmp",
    "u8",
    "utf8",
    "uuid4",
    "xml",
    "xsrf",
];

/// Forms that a shell, a template or a format string fills in. The named groups hold what must be checked further.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[A-Za-z_][[:word:]]*";
    let forms = [
        format!(r"\$\{{(?:env:)?{name}(?::?[-?])?\}}|%\({name}\)[sr]|%[A-Z][A-Z_]+%"),
        r"%(?:[0-9]\$)?[sqrv]|\$[0-9]|\{[0-9]?(?::\?)?\}|\*{3,}|\.{3}|…".into(),
        r"(?:[$#]?\{\{?|\$\(|\\\(|<%=)(?<expression>[[:word:] .,:!|/'()\[\]-]+?)(?:\}\}?|\)|%>)".into(),
        r#"["'`] ?[+.] ?\$?(?<joined>[[:word:].()]+) ?[+.] ?["'`]"#.into(),
        r"<(?<description>[[:word:] .-]+)>".into(),
        format!(r"(?:\$(?:env:)?(?<variable>{name})|\[(?<optional>{name})\])"),
    ];
    compile(&format!("^(?:{})$", forms.join("|")))
});

/// The parts of a name or phrase, split at punctuation and where lower case turns to upper.
pub(super) fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_ascii() && !letter.is_ascii_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let is_boundary = |pair: &[u8]| !pair[0].is_ascii_uppercase() && pair[1].is_ascii_uppercase();
            let end = rest.as_bytes().windows(2).position(is_boundary).map_or(rest.len(), |at| at + 1);
            let (part, after) = rest.split_at(end);
            rest = after;
            Some(part)
        })
    })
}

pub(super) fn is_one_of(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed))
}

/// Whether `part` is letters that could be pronounced, with no capital in the middle of lower case.
pub(super) fn is_word(part: &str) -> bool {
    if is_one_of(part, ABBREVIATIONS) {
        return true;
    }
    let letters = part.as_bytes();
    let is_one_case = letters.iter().all(u8::is_ascii_uppercase)
        || letters.first().is_some_and(u8::is_ascii_alphabetic) && letters[1..].iter().all(u8::is_ascii_lowercase);
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    let has_vowel = letters.len() <= 2 || letters.iter().any(is_vowel);
    let has_long_cluster = letters.split(is_vowel).any(|consonants| consonants.len() > 4);
    is_one_case && letters.len() <= LONGEST_WORD && has_vowel && !has_long_cluster
}

/// Whether `text` is words, as in a phrase or an identifier. Random letters break into parts of one or two.
pub(super) fn is_words(text: &str) -> bool {
    let short = parts(text).filter(|part| part.len() <= 2).count();
    let long = parts(text).count() - short;
    parts(text).all(is_word) && short <= long + 1
}

pub(super) fn mentions_credential(text: &str) -> bool {
    parts(text).any(|part| is_one_of(part, CREDENTIAL_WORDS))
}

/// As `smtp_password` and `cfg["password"]` do.
pub(super) fn ends_in_credential(text: &str) -> bool {
    parts(text).last().is_some_and(|part| is_one_of(part, CREDENTIAL_WORDS))
}

fn is_one_case(text: &str) -> bool {
    !text.contains(char::is_lowercase) || !text.contains(char::is_uppercase)
}

/// Whether all of `text` stands for a value that is filled in later, as `${PASSWORD}`, `%s` and `<password>` do.
pub(super) fn is_placeholder(text: &str) -> bool {
    if text.len() > LONGEST_HARMLESS {
        return false;
    }
    if is_instruction(text) {
        return true;
    }
    if text.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return false;
    }
    let Some(found) = PLACEHOLDER.captures(text) else { return false };
    let group = |name: &str| found.name(name).map(|group| group.as_str());
    if let Some(expression) = group("expression").or(group("joined")) {
        return (is_words(expression) || ends_in_credential(expression)) && !has_literal(expression);
    }
    // A password may begin with `$`, as `$uperSecret` does, so a variable counts only if it is named as they usually are.
    if let Some(name) = group("variable") {
        let is_capitals = !name.contains(char::is_lowercase);
        let is_phrase_in_capitals = is_capitals && is_words(name) && (name.contains('_') || name == "USER");
        let ends_in_long_word = name.ends_with("PASSWORD") || name.ends_with("TOKEN");
        return is_one_case(name) && (ends_in_credential(name) || ends_in_long_word)
            || is_phrase_in_capitals
            || name == "user";
    }
    // A password may be in brackets too, so these count only if they name a credential or a user.
    let Some(name) = group("optional").or(group("description")) else { return true };
    let names_a_credential = mentions_credential(name) || name.ends_with("PASSWORD") || name.ends_with("TOKEN");
    let is_phrase = name.contains(['_', ' ', '-']) || is_one_of(name, &["hidden", "redacted", "user", "value"]);
    is_words(name) && (names_a_credential || is_phrase)
}

/// A default value, as in `${PASSWORD:-secret}` or `{{ password | default('secret') }}`, may be a real one.
pub(super) fn has_literal(expression: &str) -> bool {
    let outside_subscripts = expression.replace('"', "'").replace("['", "").replace("']", "");
    let has_default = expression.contains(':') && !expression.contains("::") && !expression.contains(":?");
    has_default || outside_subscripts.contains('\'') || expression.starts_with("echo ")
}

/// As in `YOUR_API_KEY` or `token-goes-here`. People do keep `YourStrongPassword` as their password.
fn is_instruction(text: &str) -> bool {
    let is_name = text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_ ".contains(&byte));
    let addresses_reader = parts(text).any(|part| is_one_of(part, &["your", "here"]));
    is_name && is_one_case(text) && addresses_reader && mentions_credential(text) && is_words(text)
}
