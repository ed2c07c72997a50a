//! Finds what is assigned to a name like `password`, unless it is code that only says where the value comes from.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    ASSIGNED, Secret, compile,
    words::{LONGEST_HARMLESS, ends_in_credential, is_one_of, is_placeholder, is_words, mentions_credential, parts},
};

const TYPES: &[&str] = &[
    "*const",
    "*mut",
    "[u8",
    "i32",
    "i64",
    "T",
    "Any",
    "AnyStr",
    "Option",
    "Optional",
    "SecretStr",
    "SecretString",
    "String",
    "any",
    "bool",
    "boolean",
    "bytes",
    "int",
    "number",
    "object",
    "str",
    "string",
    "u32",
    "u64",
    "unknown",
    "usize",
];
const CONSTANTS: &[&str] = &["None", "NULL", "nil", "null", "nullptr", "undefined", "True", "true", "False", "false"];
/// They start an expression, so more follows them on their line.
const KEYWORDS: &[&str] = &["async", "await", "function", "if", "lambda", "match", "new", "typeof", "unsafe", "yield"];
/// Objects whose members programs take credentials from.
const RECEIVERS: &[&str] = &[
    "args",
    "body",
    "cfg",
    "conf",
    "config",
    "context",
    "credentials",
    "creds",
    "ctx",
    "data",
    "env",
    "environ",
    "form",
    "input",
    "options",
    "opts",
    "os",
    "params",
    "process",
    "props",
    "req",
    "request",
    "res",
    "response",
    "secrets",
    "self",
    "settings",
    "this",
    "var",
];
/// Functions whose first argument names a value or asks for it, and so is not the value.
const LOOKUPS: &[&str] = &["env", "fetch", "get", "getenv", "getitem", "getpass", "input", "pop", "require", "var"];

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r#"((?i-u:password|passwd|passphrase|token|secret|(?:api|private|access|secret)[_-]?key))["']?( *[:=] *)"#,
        r#"("[^"\n]+"|'[^'\n]+'|[^[:space:]&]+)"#,
    ))
});

/// A name or a path such as `a.b::c`, then perhaps the bracket of a call, a subscript or a generic type.
static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"\$?[A-Za-z_][[:word:]]*";
    let arguments = r#"[[:word:].,:;?!$*=|<>(){}\[\]"'/-]*"#;
    compile(&format!(
        r"^[*!]?(?<path>{name}(?:(?:\??\.|::|->){name})*)(?:!?(?<bracket>[(\[<]{arguments})|[!?,;:)\]}}.]*)$"
    ))
});

struct Assignment<'a> {
    /// The text up to the end of the name.
    head: &'a str,
    /// `:` or `=`, with the spaces around it.
    operator: &'a str,
    value: &'a str,
    after: &'a str,
}

pub(super) fn find(text: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    // Nearly all text is clean, and this test allocates nothing.
    if !ASSIGNMENT.is_match(text) {
        return secrets;
    }
    for found in ASSIGNMENT.captures_iter(text) {
        let (Some(name), Some(value)) = (found.get(1), found.get(3)) else { continue };
        let assignment = Assignment {
            head: &text[..name.end()],
            operator: &found[2],
            value: value.as_str(),
            after: &text[value.end()..],
        };
        let is_masked = assignment.value.trim_start_matches(['"', '\'']).starts_with("[REDACTED");
        if !is_masked && !assignment.is_harmless() {
            secrets.push(Secret { range: value.range(), marker: ASSIGNED });
        }
    }
    secrets
}

/// Whether a command's argument holds no credential where one belongs. `shown` is its part before that place.
pub(super) fn is_harmless_argument(shown: &str, value: &str) -> bool {
    let without_scheme = ["Bearer ", "Basic ", "token "].iter().find_map(|scheme| value.strip_prefix(scheme));
    let value_alone = without_scheme.unwrap_or(value);
    // No shell reads an argument, so only what is plainly meant for one, or for a format string, is no credential.
    if value_alone.starts_with(['$', '%', '<']) && is_placeholder(value_alone) {
        return true;
    }
    // A pattern to search for, such as `password: str`.
    let head = shown.trim_end_matches([' ', ':', '=']);
    let is_option = head.is_empty() || head.starts_with('-');
    !is_option
        && !shown.ends_with('=')
        && mentions_credential(head)
        && Assignment { head, operator: &shown[head.len()..], value, after: "" }.is_harmless()
}

impl Assignment<'_> {
    fn is_harmless(&self) -> bool {
        let value = self.value;
        if value.len() > LONGEST_HARMLESS {
            return false;
        }
        if let Some(literal) = unquoted(value) {
            // In `"token=" + token + "`, the quotes belong to two strings.
            return literal.is_empty() || is_placeholder(literal) || is_placeholder(value);
        }
        let without_closers = value.trim_end_matches(['"', '\'', '`', ',', ';']);
        let without_closers = without_closers.strip_suffix("\\n").unwrap_or(without_closers);
        let in_call = value.trim_end_matches([')', ',', ';']).trim_end_matches(['"', '\'', '`']);
        // As in `https://x-access-token:${TOKEN}@host`.
        let (before, _) = self.split_head();
        let is_in_url = before.rsplit(' ').next().is_some_and(|word| word.contains("://"));
        let before_host = value.rsplit_once('@').map_or(value, |(password, _)| password);
        if [value, without_closers, in_call].into_iter().any(is_placeholder) || is_in_url && is_placeholder(before_host)
        {
            return true;
        }
        // A value ends at `&`, as in a query. In a password, too little may come before that to judge by.
        if self.after.starts_with('&') {
            return false;
        }
        if is_punctuation(value) {
            return true;
        }
        // The search goes on after this value, so an assignment inside it would be missed.
        !ASSIGNMENT.is_match(value) && (self.is_code() || self.is_required_variable())
    }

    /// As in `${PASSWORD:?required}`, where a message for the user follows the name.
    fn is_required_variable(&self) -> bool {
        let (before, _) = self.split_head();
        before.ends_with("${") && self.operator == ":" && self.value.starts_with('?')
    }

    fn is_code(&self) -> bool {
        if let Some(command) = self.value.trim_start_matches('"').strip_prefix("$(") {
            return is_words(command);
        }
        let is_type = TYPES.contains(&self.value.trim_end_matches([',', ';', ')', '[', ']']));
        if is_type && self.operator.contains(':') || self.is_statement_without_literal() {
            return true;
        }
        // As in `Token::Comma`.
        let member = if self.operator == ":" { self.value.strip_prefix(':') } else { None };
        let Some(found) = EXPRESSION.captures(member.unwrap_or(self.value)) else { return false };
        let path = &found["path"];
        match found.name("bracket") {
            Some(bracket) => self.is_call(path, bracket.as_str()),
            None if member.is_some() => is_words(path),
            None if path.contains(['.', ':', '>']) => self.is_member(path),
            None => self.is_known_name(path),
        }
    }

    /// As in `get_token()`, `os.environ["TOKEN"]` or `Option<String>`.
    fn is_call(&self, path: &str, arguments: &str) -> bool {
        let calls_lookup = parts(path).last().is_some_and(|last| is_one_of(last, LOOKUPS));
        // Any string but the name that is looked up may be the secret, as in `decrypt("…")`.
        let quotes = arguments.matches(['"', '\'']).count();
        let (before_quote, _) = arguments.split_once(['"', '\'']).unwrap_or_default();
        let quotes_only_a_name = quotes <= 2 && (before_quote.ends_with('[') || calls_lookup && before_quote == "(");
        let is_complete = arguments.ends_with([')', ']', '>', '(', ',', ';', '?']) || self.after.starts_with(' ');
        // A password can hold brackets too, as in `Summer(fun)`.
        let is_identifier = parts(path).count() > 1 || arguments.starts_with("()") || TYPES.contains(&path);
        let is_plainly_code = is_identifier || self.is_spaced() || quotes_only_a_name || arguments.starts_with('<');
        let has_word = parts(path).any(|part| part.len() > 2 && part.contains(char::is_lowercase));
        let is_small_number = |part: &str| part.len() <= 2 && part.parse::<u8>().is_ok();
        let names: Vec<_> = parts(arguments).filter(|part| !is_small_number(part)).collect();
        let are_names = (has_word || arguments == "()") && is_words(path) && is_words(&names.join(" "));
        are_names && (quotes == 0 || quotes_only_a_name) && is_complete && is_plainly_code
    }

    /// As in `args.password`. A passphrase can be words with dots between them, so that alone is not enough.
    fn is_member(&self, path: &str) -> bool {
        let first = parts(path).next().unwrap_or_default();
        // As in `{ token: result.token }`.
        let (_, assigned) = self.split_head();
        let repeats_name = path.rsplit('.').next() == Some(assigned);
        // The length leaves out `my.password`.
        let copies_credential = first.len() > 2 && (repeats_name || self.is_spaced() && ends_in_credential(path));
        is_words(path) && (RECEIVERS.contains(&first) || path.contains("::") || copies_credential)
    }

    /// A single name is a weak password, unless it is a keyword or its place shows that it is a variable.
    fn is_known_name(&self, name: &str) -> bool {
        if CONSTANTS.contains(&name) || KEYWORDS.contains(&name) && self.after.starts_with(' ') {
            return true;
        }
        let (before, assigned) = self.split_head();
        let is_in_list = self.value.ends_with([',', ')']) || before.trim_end_matches(' ').ends_with(['(', '{']);
        // As in `connect(password=password)` or `fn next(token: Token)`.
        let repeats_name = is_in_list && (assigned == name || assigned == "token" && name.ends_with("Token"));
        is_words(name) && repeats_name
    }

    fn is_spaced(&self) -> bool {
        self.operator == " = "
    }

    /// In a declaration, or where a field is set, a literal would need quotes.
    fn is_statement_without_literal(&self) -> bool {
        let (before, _) = self.split_head();
        let is_field = before.ends_with("self.") || before.ends_with("this.");
        let is_declaration = ["let ", "const ", "var ", "mut ", "pub "].iter().any(|keyword| before.ends_with(keyword));
        let is_statement = self.is_spaced() && (is_field || is_declaration) || self.operator == ": " && is_declaration;
        is_statement && !self.value.contains(['"', '\'', '`']) && is_words(self.value)
    }

    /// The text just before the name that is assigned to, and the whole of that name.
    fn split_head(&self) -> (&str, &str) {
        let head = &self.head[self.head.ceil_char_boundary(self.head.len().saturating_sub(LONGEST_HARMLESS))..];
        let before = head.trim_end_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_');
        head.split_at(before.len())
    }
}

fn unquoted(value: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote))
}

/// The rest of an operator such as `==`, an empty string, or the bracket that opens a longer value.
fn is_punctuation(value: &str) -> bool {
    value == "${{" || value.len() <= 4 && value.chars().all(|letter| "\"'`()[]{},;=>|".contains(letter))
}
