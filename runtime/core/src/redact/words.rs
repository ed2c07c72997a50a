//! Tells a credential from what people and programs write about one: words, identifiers and placeholders.

use std::sync::LazyLock;

use regex::Regex;

use super::secret::compile_regex;

/// A longer candidate is always masked. That also bounds the time spent on each one.
pub(super) const MAX_HARMLESS_BYTES: usize = 200;
const MAX_WORD_LETTERS: usize = 16;

/// Words that, as part of a name, say that it holds a credential.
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

/// These are common in identifiers, so they count as words although they cannot be pronounced.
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
        // `${NAME}`, `%(name)s` and `%NAME%`
        format!(r"\$\{{(?:env:)?{name}(?::?[-?])?\}}|%\({name}\)[sr]|%[A-Z][A-Z_]+%"),
        // `%s`, `$1`, `{}`, `***` and `...`
        r"%(?:[0-9]\$)?[sqrv]|\$[0-9]|\{[0-9]?(?::\?)?\}|\*{3,}|\.{3}|…".into(),
        // `{{ expression }}`, `$(expression)` and their like
        r"(?:[$#]?\{\{?|\$\(|\\\(|<%=)(?<expression>[[:word:] .,:!|/'()\[\]-]+?)(?:\}\}?|\)|%>)".into(),
        // `" + joined + "`, which lies between two pieces of a string
        r#"["'`] ?[+.] ?\$?(?<joined>[[:word:].()]+) ?[+.] ?["'`]"#.into(),
        // `<description>`
        r"<(?<description>[[:word:] .-]+)>".into(),
        // `$variable` and `[optional]`
        format!(r"(?:\$(?:env:)?(?<variable>{name})|\[(?<optional>{name})\])"),
    ];
    compile_regex(&format!("^(?:{})$", forms.join("|")))
});

/// The parts of a name or phrase, split at punctuation and where lower case turns to upper.
pub(super) fn name_parts(text: &str) -> impl Iterator<Item = &str> {
    let is_punctuation = |character: char| character.is_ascii() && !character.is_ascii_alphanumeric();
    text.split(is_punctuation).flat_map(camel_case_parts)
}

fn camel_case_parts(mut rest: &str) -> impl Iterator<Item = &str> {
    let is_boundary = |pair: &[u8]| !pair[0].is_ascii_uppercase() && pair[1].is_ascii_uppercase();
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let end = rest.as_bytes().windows(2).position(is_boundary).map_or(rest.len(), |offset| offset + 1);
        let (part, after) = rest.split_at(end);
        rest = after;
        Some(part)
    })
}

/// Whether `list` has `word`, in any case.
pub(super) fn is_one_of(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed))
}

/// Whether `part` is letters that could be pronounced, with no capital in the middle of lower case.
pub(super) fn is_pronounceable(part: &str) -> bool {
    if is_one_of(part, ABBREVIATIONS) {
        return true;
    }
    let letters = part.as_bytes();
    let has_usual_case = letters.iter().all(u8::is_ascii_uppercase)
        || letters.first().is_some_and(u8::is_ascii_alphabetic) && letters[1..].iter().all(u8::is_ascii_lowercase);
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    let has_vowel = letters.len() <= 2 || letters.iter().any(is_vowel);
    let has_long_cluster = letters.split(is_vowel).any(|consonants| consonants.len() > 4);
    has_usual_case && letters.len() <= MAX_WORD_LETTERS && has_vowel && !has_long_cluster
}

/// Whether `text` is words, as in a phrase or an identifier. Random letters break into parts of one or two.
pub(super) fn reads_as_words(text: &str) -> bool {
    let short_parts = name_parts(text).filter(|part| part.len() <= 2).count();
    let long_parts = name_parts(text).count() - short_parts;
    name_parts(text).all(is_pronounceable) && short_parts <= long_parts + 1
}

/// Whether any part of `text` is a word such as `token` or `password`.
pub(super) fn mentions_credential(text: &str) -> bool {
    name_parts(text).any(|part| is_one_of(part, CREDENTIAL_WORDS))
}

/// Whether the last part of `text` is a word for a credential, as in `smtp_password` and `cfg["password"]`.
pub(super) fn ends_in_credential(text: &str) -> bool {
    name_parts(text).last().is_some_and(|part| is_one_of(part, CREDENTIAL_WORDS))
}

/// Whether `text` does not mix lower and upper case.
fn is_one_case(text: &str) -> bool {
    !text.contains(char::is_lowercase) || !text.contains(char::is_uppercase)
}

/// Whether all of `text` stands for a value that is filled in later, as `${PASSWORD}`, `%s` and `<password>` do.
pub(super) fn is_placeholder(text: &str) -> bool {
    if text.len() > MAX_HARMLESS_BYTES {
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
        return (reads_as_words(expression) || ends_in_credential(expression)) && !has_literal_value(expression);
    }
    if let Some(name) = group("variable") {
        return is_usual_variable_name(name);
    }
    match group("optional").or(group("description")) {
        Some(description) => describes_a_value(description),
        // The other forms, such as `%s`, can be nothing but placeholders.
        None => true,
    }
}

/// Whether `name`, found after a `$`, is named as variables usually are. A password may begin with `$` too, as
/// `$uperSecret` does.
fn is_usual_variable_name(name: &str) -> bool {
    let is_capitals = !name.contains(char::is_lowercase);
    let is_phrase_in_capitals = is_capitals && reads_as_words(name) && (name.contains('_') || name == "USER");
    let names_a_credential = ends_in_credential(name) || name.ends_with("PASSWORD") || name.ends_with("TOKEN");
    is_one_case(name) && names_a_credential || is_phrase_in_capitals || name == "user"
}

/// Whether `text`, found in brackets, is a phrase or names a credential or a user. A password may be in brackets too.
fn describes_a_value(text: &str) -> bool {
    let names_a_credential = mentions_credential(text) || text.ends_with("PASSWORD") || text.ends_with("TOKEN");
    let is_phrase = text.contains(['_', ' ', '-']) || is_one_of(text, &["hidden", "redacted", "user", "value"]);
    reads_as_words(text) && (names_a_credential || is_phrase)
}

/// Whether a placeholder's expression spells out a value, which may be a real credential. Defaults do, as in
/// `${PASSWORD:-secret}` or `{{ password | default('secret') }}`.
pub(super) fn has_literal_value(expression: &str) -> bool {
    let outside_subscripts = expression.replace('"', "'").replace("['", "").replace("']", "");
    let has_default = expression.contains(':') && !expression.contains("::") && !expression.contains(":?");
    has_default || outside_subscripts.contains('\'') || expression.starts_with("echo ")
}

/// Whether `text` tells the reader what to put there, as `YOUR_API_KEY` and `token-goes-here` do. Mixed case does not
/// count, because people do keep `YourStrongPassword` as their password.
fn is_instruction(text: &str) -> bool {
    let is_name = text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_ ".contains(&byte));
    let addresses_reader = name_parts(text).any(|part| is_one_of(part, &["your", "here"]));
    is_name && is_one_case(text) && addresses_reader && mentions_credential(text) && reads_as_words(text)
}
