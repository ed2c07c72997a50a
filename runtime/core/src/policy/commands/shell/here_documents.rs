//! Keeps from the tokenizer the here-documents that it misreads or panics on.
//!
//! It loses the inside of a substitution that follows `<<` on the same line, and it cannot end a here-document that has
//! an empty delimiter inside a substitution. Quotes are not looked at here, so that no mistake about them can hide
//! either.

use std::borrow::Cow;

use brush_parser::Token;

use super::{Result, syntax::syntax_error};

const OPERATOR: &str = "<<";
const SUBSTITUTION_OPENERS: [&str; 3] = ["$(", "${", "$["];

/// Returns the script with each `${name}` after `<<` spelt without braces, or an error if that is not enough.
pub(super) fn make_readable(script: &str) -> Result<Cow<'_, str>> {
    if !script.contains(OPERATOR) || !has_substitution(script) {
        return Ok(script.into());
    }
    let mut readable = String::with_capacity(script.len());
    let mut follows_substitution = false;
    let mut is_continued = false;
    for line in script.split_inclusive('\n') {
        // A here-string and an escaped `<` are blanked out, which keeps every offset.
        let operators_only = line.replace("\\<", "__").replace("<<<", "___");
        let start = if is_continued { Some(0) } else { operators_only.find(OPERATOR) };
        let (before, after) = line.split_at(start.unwrap_or(line.len()));
        follows_substitution |= has_substitution(before);
        for (offset, _) in operators_only.match_indices(OPERATOR) {
            check_delimiter(&line[offset + OPERATOR.len()..], follows_substitution)?;
        }

        let after = without_plain_braces(after);
        if has_substitution(&after) {
            return Err(syntax_error("a substitution follows << on its line; put it before, or in a variable"));
        }
        is_continued = after.ends_with("\\\n");
        readable.extend([before, &after]);
    }
    Ok(readable.into())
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

/// Checks the text that follows `<<`.
fn check_delimiter(after: &str, may_be_in_substitution: bool) -> Result<()> {
    let after = after.strip_prefix('-').unwrap_or(after);
    let spelt = after.strip_prefix([' ', '\t']).unwrap_or(after);
    let unquoted = spelt.trim_start_matches(['\'', '"', '\\']);
    let is_plain = unquoted.starts_with(|first: char| !first.is_whitespace() && !";&|()<>}]".contains(first));
    let word = spelt.split_whitespace().next().unwrap_or_default();
    let has_dollar_quote = word.contains("$\"") || word.contains("$'");
    let is_empty = spelt.starts_with("''") || spelt.starts_with("\"\"");
    if is_empty || has_dollar_quote || may_be_in_substitution && !is_plain {
        return Err(syntax_error("a here-document has no plain delimiter"));
    }
    Ok(())
}

/// Spells each `${name}` as `$name""`, which means the same inside double quotes and outside them.
fn without_plain_braces(text: &str) -> String {
    let mut pieces = text.split("${");
    let mut spelt = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_name = |name: &str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        match piece.split_once('}') {
            Some((name, rest)) if !name.is_empty() && is_name(name) => spelt.extend(["$", name, "\"\"", rest]),
            _ => spelt.extend(["${", piece]),
        }
    }
    spelt
}
