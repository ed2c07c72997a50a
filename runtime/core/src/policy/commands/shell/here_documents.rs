//! Keeps from the tokenizer the here-documents that it misreads or panics on.
//!
//! It loses the inside of a substitution that follows `<<` on the same line, and it cannot end a here-document that has
//! an empty delimiter inside a substitution. Whether such a `<<` is only text is not known before the script is read,
//! so it is replaced by a placeholder. The script is then refused if the placeholder turns out to have no quotes.

use std::borrow::Cow;

use brush_parser::Token;

use super::{Result, ScriptError, syntax::syntax_error};

const OPERATOR: &str = "<<";
/// Unicode keeps this character for a program's own use.
pub(super) const PLACEHOLDER: char = '\u{fdd0}';
const SUBSTITUTION_OPENERS: [&str; 3] = ["$(", "${", "$["];

/// Returns the script with nothing in it that the tokenizer would misread as a here-document.
pub(super) fn make_readable(script: &str) -> Result<Cow<'_, str>> {
    if !script.contains(OPERATOR) || !has_substitution(script) {
        return Ok(script.into());
    }
    let has_placeholder = script.contains(PLACEHOLDER);
    let mut readable = String::with_capacity(script.len());
    let mut follows_substitution = false;
    let mut is_continued = false;
    for line in script.split_inclusive('\n') {
        // Escapes and here-strings are blanked out, which keeps every offset.
        let operators_only = line.replace("\\\\", "__").replace("\\<", "__").replace("<<<", "___");
        let operators: Vec<_> = operators_only.match_indices(OPERATOR).map(|(offset, _)| offset).collect();
        let start = if is_continued { 0 } else { operators.first().copied().unwrap_or(line.len()) };
        let (before, after) = line.split_at(start);
        follows_substitution |= has_substitution(before);

        let after = without_plain_braces(after);
        // Each delimiter is read only up to the next operator, so that a line of many is still read once.
        let ends = operators.iter().copied().skip(1).chain([line.len()]);
        let mut delimiters = operators.iter().zip(ends).map(|(offset, end)| &line[offset + OPERATOR.len()..end]);
        if !has_substitution(&after) && delimiters.all(|text| has_readable_delimiter(text, follows_substitution)) {
            is_continued = after.ends_with("\\\n");
            readable.extend([before, &after]);
        } else if is_continued || has_placeholder {
            return Err(unreadable());
        } else {
            follows_substitution |= has_substitution(&after);
            readable += &with_placeholders(line, &operators);
        }
    }
    Ok(readable.into())
}

pub(super) fn unreadable() -> ScriptError {
    syntax_error("a here-document needs a plain delimiter, and no $(...) after it on its line")
}

/// Puts back each `<<` in a text that has turned out to be quoted.
pub(super) fn without_placeholders(text: &str) -> Cow<'_, str> {
    if text.contains(PLACEHOLDER) { text.replace(PLACEHOLDER, OPERATOR).into() } else { text.into() }
}

fn with_placeholders(line: &str, operators: &[usize]) -> String {
    let mut replaced = String::with_capacity(line.len());
    let mut start = 0;
    for offset in operators {
        replaced += &line[start..*offset];
        replaced.push(PLACEHOLDER);
        start = offset + OPERATOR.len();
    }
    replaced + &line[start..]
}

/// The tokenizer rebuilds a substitution from its tokens, and may put those of a here-document in the wrong order. So
/// such a word is taken from the script again.
pub(super) fn restore_words(tokens: &mut [Token], script: &str) {
    // A token's position counts characters.
    let letters: Vec<char> = if script.contains(OPERATOR) { script.chars().collect() } else { return };
    // The operator is followed by its delimiter and then by the body, which is as it was written.
    let mut body_position = None;
    for (position, token) in tokens.iter_mut().enumerate() {
        match token {
            Token::Operator(text, _) if text == OPERATOR || text == "<<-" => body_position = Some(position + 2),
            Token::Word(text, span)
                if body_position != Some(position) && text.contains(OPERATOR) && has_substitution(text) =>
            {
                let written: String =
                    letters.get(span.start.index..span.end.index).unwrap_or_default().iter().collect();
                *text = written.trim().into();
            }
            _ => {}
        }
    }
}

/// Refuses a `((` that its line does not close. Until it is closed, the tokenizer takes `<<` for a shift.
pub(super) fn check_not_in_arithmetic(tokens: &[Token]) -> Result<()> {
    let mut is_open = false;
    let mut has_operator = false;
    for pair in tokens.windows(2) {
        let [Token::Operator(text, span), next] = pair else { continue };
        let is_doubled = next.to_str() == text && span.end.index == next.location().start.index;
        match text.as_str() {
            "(" if is_doubled => is_open = true,
            ")" if is_doubled => (is_open, has_operator) = (false, false),
            OPERATOR | "<<-" => has_operator = is_open,
            "\n" if has_operator => return Err(syntax_error("a here-document follows ((; write that as ( (")),
            _ => {}
        }
    }
    Ok(())
}

fn has_substitution(text: &str) -> bool {
    SUBSTITUTION_OPENERS.iter().any(|opener| text.contains(opener))
}

/// Whether the tokenizer can read the delimiter at the start of `after`, which follows `<<`.
fn has_readable_delimiter(after: &str, may_be_in_substitution: bool) -> bool {
    let after = after.strip_prefix('-').unwrap_or(after);
    let spelt = after.strip_prefix([' ', '\t']).unwrap_or(after);
    let unquoted = spelt.trim_start_matches(['\'', '"', '\\']);
    let is_plain = unquoted.starts_with(|first: char| !first.is_whitespace() && !";&|()<>}]".contains(first));
    let word = spelt.split_whitespace().next().unwrap_or_default();
    let has_dollar_quote = word.contains("$\"") || word.contains("$'");
    let is_empty = spelt.starts_with("''") || spelt.starts_with("\"\"");
    !is_empty && !has_dollar_quote && !leaves_quote_open(spelt) && (is_plain || !may_be_in_substitution)
}

/// Whether the first word of `text` has a quote that `text` does not close.
fn leaves_quote_open(text: &str) -> bool {
    let mut quote = None;
    let mut letters = text.trim_start().chars();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (None | Some('"'), '\\') => _ = letters.next(),
            (None, '\'' | '"' | '`') => quote = Some(letter),
            (None, ' ' | '\t' | ';' | '&' | '|' | '(' | ')' | '<' | '>') => break,
            (Some(opener), _) if opener == letter => quote = None,
            _ => {}
        }
    }
    quote.is_some()
}

/// Spells each `${name}` as `$name""`, which means the same inside double quotes and outside them. One that only takes a
/// default or an element becomes `$1""`, whose value is not known either.
fn without_plain_braces(text: &str) -> String {
    let is_name_letter = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let is_plain_operation = |operation: &str| {
        let subscript = operation.strip_prefix('[').and_then(|subscript| subscript.strip_suffix(']'));
        let default = operation.strip_prefix(":-");
        subscript.is_some_and(|subscript| subscript.chars().all(|letter| letter.is_ascii_digit() || letter == '@'))
            || default
                .is_some_and(|default| default.chars().all(|letter| is_name_letter(letter) || "./-".contains(letter)))
    };
    let mut pieces = text.split("${");
    let mut spelt = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let braced = piece.split_once('}').filter(|(inside, _)| inside.starts_with(is_name_letter));
        match braced.map(|(inside, rest)| (inside, inside.trim_start_matches(is_name_letter), rest)) {
            Some((name, "", rest)) => spelt.extend(["$", name, "\"\"", rest]),
            Some((_, operation, rest)) if is_plain_operation(operation) => spelt.extend(["$1\"\"", rest]),
            _ => spelt.extend(["${", piece]),
        }
    }
    spelt
}
