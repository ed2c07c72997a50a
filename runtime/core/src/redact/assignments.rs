//! Finds what is assigned to a name like `password`, unless it is code that only says where the value comes from.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    markers::ASSIGNED_VALUE,
    secret::{SecretSpan, compile_regex},
    words::{
        MAX_HARMLESS_BYTES, ends_in_credential, is_one_of, is_placeholder, mentions_credential, name_parts,
        reads_as_words,
    },
};

/// Types that follow a name in a declaration, as in `password: String`.
const TYPE_NAMES: &[&str] = &[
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
const LANGUAGE_CONSTANTS: &[&str] =
    &["None", "NULL", "nil", "null", "nullptr", "undefined", "True", "true", "False", "false"];
/// Keywords that start an expression, so that more follows them on their line.
const EXPRESSION_KEYWORDS: &[&str] =
    &["async", "await", "function", "if", "lambda", "match", "new", "typeof", "unsafe", "yield"];
/// Objects whose members programs take credentials from.
const CREDENTIAL_HOLDERS: &[&str] = &[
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
const LOOKUP_FUNCTIONS: &[&str] =
    &["env", "fetch", "get", "getenv", "getitem", "getpass", "input", "pop", "require", "var"];

/// Matches an assignment to a credential's name. The groups are the name's ending, the operator and the value.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r#"((?i-u:password|passwd|passphrase|token|secret|(?:api|private|access|secret)[_-]?key))["']?( *[:=] *)"#,
        r#"("[^"\n]+"|'[^'\n]+'|[^[:space:]&]+)"#,
    ))
});

/// Matches a name or a path such as `a.b::c`, then perhaps the bracket of a call, a subscript or a generic type.
static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"\$?[A-Za-z_][[:word:]]*";
    let arguments = r#"[[:word:].,:;?!$*=|<>(){}\[\]"'/-]*"#;
    compile_regex(&format!(
        r"^[*!]?(?<path>{name}(?:(?:\??\.|::|->){name})*)(?:!?(?<bracket>[(\[<]{arguments})|[!?,;:)\]}}.]*)$"
    ))
});

/// One assignment to a name like `password`, with the text around it.
struct Assignment<'a> {
    /// The text up to the end of the name.
    head: &'a str,
    /// The `:` or `=`, with the spaces around it.
    operator: &'a str,
    value: &'a str,
    /// All the text after the value.
    after: &'a str,
}

/// Finds the assigned values in `text` that could be credentials, in order.
pub(super) fn find_secrets(text: &str) -> Vec<SecretSpan> {
    let mut secrets = Vec::new();
    // Nearly all text is clean, and this test allocates nothing.
    if !ASSIGNMENT.is_match(text) {
        return secrets;
    }
    for found in ASSIGNMENT.captures_iter(text) {
        let Some(name) = found.get(1) else { continue };
        let Some(value) = found.get(3) else { continue };
        let assignment = Assignment {
            head: &text[..name.end()],
            operator: &found[2],
            value: value.as_str(),
            after: &text[value.end()..],
        };
        let is_masked = assignment.value.trim_start_matches(['"', '\'']).starts_with("[REDACTED");
        if !is_masked && !assignment.is_harmless() {
            secrets.push(SecretSpan { range: value.range(), marker: ASSIGNED_VALUE });
        }
    }
    secrets
}

/// Whether a command's argument holds no credential where one belongs. `prefix` is the part before that place.
pub(super) fn is_harmless_argument(prefix: &str, value: &str) -> bool {
    let without_scheme = ["Bearer ", "Basic ", "token "].iter().find_map(|scheme| value.strip_prefix(scheme));
    let value_alone = without_scheme.unwrap_or(value);
    // MELRA runs commands without a shell, so a placeholder is harmless only if it is plainly meant for a shell that
    // the command starts, or for a format string.
    if value_alone.starts_with(['$', '%', '<']) && is_placeholder(value_alone) {
        return true;
    }

    // The only other harmless argument is a pattern to search for, such as `password: str`.
    let head = prefix.trim_end_matches([' ', ':', '=']);
    let is_option = head.is_empty() || head.starts_with('-');
    !is_option
        && !prefix.ends_with('=')
        && mentions_credential(head)
        && Assignment { head, operator: &prefix[head.len()..], value, after: "" }.is_harmless()
}

impl Assignment<'_> {
    /// Whether the value is plainly not a credential.
    fn is_harmless(&self) -> bool {
        let value = self.value;
        if value.len() > MAX_HARMLESS_BYTES {
            return false;
        }
        if let Some(literal) = strip_quotes(value) {
            // In `"token=" + token + "`, the quotes belong to two strings.
            return literal.is_empty() || is_placeholder(literal) || is_placeholder(value);
        }
        if self.is_unquoted_placeholder() {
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

    /// Whether the value is a placeholder, once the code or the URL that goes on after it is taken off.
    fn is_unquoted_placeholder(&self) -> bool {
        let value = self.value;
        let without_closers = value.trim_end_matches(['"', '\'', '`', ',', ';']);
        let without_closers = without_closers.strip_suffix("\\n").unwrap_or(without_closers);
        let without_end_of_call = value.trim_end_matches([')', ',', ';']).trim_end_matches(['"', '\'', '`']);
        if [value, without_closers, without_end_of_call].into_iter().any(is_placeholder) {
            return true;
        }

        // In `https://x-access-token:${TOKEN}@host`, the value runs on into the host.
        let (before, _) = self.split_head();
        let is_in_url = before.rsplit(' ').next().is_some_and(|word| word.contains("://"));
        let before_host = value.rsplit_once('@').map_or(value, |(password, _)| password);
        is_in_url && is_placeholder(before_host)
    }

    /// Whether this is a shell's `${PASSWORD:?required}`, where a message for the user follows the name.
    fn is_required_variable(&self) -> bool {
        let (before, _) = self.split_head();
        before.ends_with("${") && self.operator == ":" && self.value.starts_with('?')
    }

    /// Whether the value is source code that says where a credential comes from, or what type it has.
    fn is_code(&self) -> bool {
        if let Some(command) = self.value.trim_start_matches('"').strip_prefix("$(") {
            return reads_as_words(command);
        }
        let is_type = TYPE_NAMES.contains(&self.value.trim_end_matches([',', ';', ')', '[', ']']));
        if is_type && self.operator.contains(':') || self.is_statement_without_literal() {
            return true;
        }

        // In `Token::Comma`, the first colon was taken for the operator.
        let member = if self.operator == ":" { self.value.strip_prefix(':') } else { None };
        let Some(found) = EXPRESSION.captures(member.unwrap_or(self.value)) else { return false };
        let path = &found["path"];
        if let Some(bracket) = found.name("bracket") {
            self.is_call(path, bracket.as_str())
        } else if member.is_some() {
            reads_as_words(path)
        } else if path.contains(['.', ':', '>']) {
            self.is_member_access(path)
        } else {
            self.is_keyword_or_variable(path)
        }
    }

    /// Whether the value is a call, a subscript or a generic type, such as `get_token()`, `os.environ["TOKEN"]` or
    /// `Option<String>`. `arguments` begins with the opening bracket.
    fn is_call(&self, path: &str, arguments: &str) -> bool {
        let calls_lookup = name_parts(path).last().is_some_and(|last| is_one_of(last, LOOKUP_FUNCTIONS));
        // Any string but the name that is looked up may be the secret, as in `decrypt("…")`.
        let quotes = arguments.matches(['"', '\'']).count();
        let (before_quote, _) = arguments.split_once(['"', '\'']).unwrap_or_default();
        let quotes_only_a_name = quotes <= 2 && (before_quote.ends_with('[') || calls_lookup && before_quote == "(");
        let is_complete = arguments.ends_with([')', ']', '>', '(', ',', ';', '?']) || self.after.starts_with(' ');

        // A password can hold brackets too, as in `Summer(fun)`.
        let is_identifier = name_parts(path).count() > 1 || arguments.starts_with("()") || TYPE_NAMES.contains(&path);
        let is_plainly_code =
            is_identifier || self.has_spaced_equals() || quotes_only_a_name || arguments.starts_with('<');

        let has_word = name_parts(path).any(|part| part.len() > 2 && part.contains(char::is_lowercase));
        let is_small_number = |part: &str| part.len() <= 2 && part.parse::<u8>().is_ok();
        let names: Vec<_> = name_parts(arguments).filter(|part| !is_small_number(part)).collect();
        let are_names = (has_word || arguments == "()") && reads_as_words(path) && reads_as_words(&names.join(" "));

        are_names && (quotes == 0 || quotes_only_a_name) && is_complete && is_plainly_code
    }

    /// Whether the value reads a member, as `args.password` does. A passphrase can be words with dots between them, so
    /// that form alone is not enough.
    fn is_member_access(&self, path: &str) -> bool {
        let first = name_parts(path).next().unwrap_or_default();
        // The member may repeat the name, as in `{ token: result.token }`.
        let (_, assigned) = self.split_head();
        let repeats_name = path.rsplit('.').next() == Some(assigned);
        // The first part must be longer than two letters, so that `my.password` is still masked.
        let copies_credential =
            first.len() > 2 && (repeats_name || self.has_spaced_equals() && ends_in_credential(path));
        reads_as_words(path) && (CREDENTIAL_HOLDERS.contains(&first) || path.contains("::") || copies_credential)
    }

    /// Whether a value that is a single name is a keyword, or stands where it must be a variable. Any other name is
    /// taken for a weak password.
    fn is_keyword_or_variable(&self, name: &str) -> bool {
        if LANGUAGE_CONSTANTS.contains(&name) || EXPRESSION_KEYWORDS.contains(&name) && self.after.starts_with(' ') {
            return true;
        }
        let (before, assigned) = self.split_head();
        let is_in_list = self.value.ends_with([',', ')']) || before.trim_end_matches(' ').ends_with(['(', '{']);
        // A parameter often repeats the name, as in `connect(password=password)` or `fn next(token: Token)`.
        let repeats_name = is_in_list && (assigned == name || assigned == "token" && name.ends_with("Token"));
        reads_as_words(name) && repeats_name
    }

    /// Whether the operator is spelt as in source code, and not as in a configuration file or a query.
    fn has_spaced_equals(&self) -> bool {
        self.operator == " = "
    }

    /// Whether this declares a variable or sets a field, with a value that has no quotes. A literal would need them
    /// there.
    fn is_statement_without_literal(&self) -> bool {
        let (before, _) = self.split_head();
        let is_field = before.ends_with("self.") || before.ends_with("this.");
        let is_declaration = ["let ", "const ", "var ", "mut ", "pub "].iter().any(|keyword| before.ends_with(keyword));
        let is_statement =
            self.has_spaced_equals() && (is_field || is_declaration) || self.operator == ": " && is_declaration;
        is_statement && !self.value.contains(['"', '\'', '`']) && reads_as_words(self.value)
    }

    /// Splits `head` into the text just before the name that is assigned to, and the whole of that name.
    fn split_head(&self) -> (&str, &str) {
        // Only the end of `head` is read, which bounds the time spent on each assignment.
        let head = &self.head[self.head.ceil_char_boundary(self.head.len().saturating_sub(MAX_HARMLESS_BYTES))..];
        let before = head.trim_end_matches(|character: char| character.is_ascii_alphanumeric() || character == '_');
        head.split_at(before.len())
    }
}

/// The text between the quotes, if `value` is a quoted string.
fn strip_quotes(value: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote))
}

/// Whether `value` is the rest of an operator such as `==`, an empty string, or the bracket that opens a longer value.
fn is_punctuation(value: &str) -> bool {
    value == "${{" || value.len() <= 4 && value.chars().all(|character| "\"'`()[]{},;=>|".contains(character))
}
