//! Parses a script with `brush-parser`.
//!
//! That library recurses and backtracks, so nesting is measured before each of its two stages.

use std::panic::catch_unwind;

use brush_parser::{ParseError, ParserOptions, Token, ast::Program, parse_tokens, uncached_tokenize_str};

use super::{MAX_SCRIPT_BYTES, Result, ScriptError, here_documents, nesting};
use crate::policy::commands::analysis::ScriptLimit;

/// The most substitutions in a script, not counting the plain ones like `${name}`. Any of them may lie in all those
/// before it, and the tokenizer recurses for each.
const MAX_SUBSTITUTIONS: usize = 400;
/// The most digits of a file descriptor that the parser can take.
const MAX_DESCRIPTOR_DIGITS: usize = 9;

pub(super) fn parse(script: &str) -> Result<Program> {
    if script.len() > MAX_SCRIPT_BYTES {
        return Err(ScriptError::Limit(ScriptLimit::Length(MAX_SCRIPT_BYTES)));
    }
    if count_substitutions(script) > MAX_SUBSTITUTIONS {
        return Err(ScriptError::Limit(ScriptLimit::Substitutions(MAX_SUBSTITUTIONS)));
    }
    let script = &here_documents::make_readable(script)?;
    // The library unwraps in places. What it cannot read is then no worse than a syntax error.
    catch_unwind(|| parse_within_limits(script)).unwrap_or_else(|_| Err(syntax_error("the parser failed")))
}

fn parse_within_limits(script: &str) -> Result<Program> {
    // Bash starts with extended globs off, and then `!(a)` runs the command `a`.
    let options = ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() };
    // The tokenizer never ends if its input stops on the line of a here-document with an empty delimiter.
    let script = format!("{script}\n\n");
    let mut tokens = uncached_tokenize_str(&script, &options.tokenizer_options())
        .map_err(|_| syntax_error("a quote, a substitution or a here-document is not closed"))?;
    here_documents::restore_words(&mut tokens, &script);
    here_documents::check_not_in_arithmetic(&tokens)?;
    check_descriptors(&tokens)?;
    nesting::check(&tokens)?;
    parse_tokens(&with_subshells_apart(tokens), &options).map_err(|error| match error {
        ParseError::ParsingNear(position) => {
            syntax_error(&format!("line {} column {}", position.line, position.column))
        }
        _ => syntax_error("it ends in the middle of a command"),
    })
}

/// The parser takes `( (a) )` for arithmetic, as if it had no spaces. A line's end between the two keeps them apart.
fn with_subshells_apart(tokens: Vec<Token>) -> Vec<Token> {
    let mut spaced: Vec<Token> = Vec::with_capacity(tokens.len());
    for token in tokens {
        if let (Some(Token::Operator(previous, before)), Token::Operator(text, span)) = (spaced.last(), &token)
            && previous == text
            && matches!(text.as_str(), "(" | ")")
            && before.end.index != span.start.index
        {
            spaced.push(Token::Operator("\n".into(), span.clone()));
        }
        spaced.push(token);
    }
    spaced
}

pub(super) fn syntax_error(description: &str) -> ScriptError {
    ScriptError::Syntax(description.into())
}

fn count_substitutions(script: &str) -> usize {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_ .-/:".contains(letter);
    let may_nest = |after_dollar: &&str| {
        let closer = match after_dollar.chars().next() {
            Some('(') => ')',
            Some('{') => '}',
            Some('[') => ']',
            _ => return false,
        };
        !after_dollar[1..].trim_start_matches(is_plain).starts_with(closer)
    };
    script.split('$').skip(1).filter(may_nest).count()
}

fn check_descriptors(tokens: &[Token]) -> Result<()> {
    let is_too_large =
        |text: &str| text.len() > MAX_DESCRIPTOR_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit());
    if tokens.windows(2).any(|pair| is_too_large(pair[0].to_str()) && pair[1].to_str().starts_with(['<', '>'])) {
        return Err(syntax_error("a file descriptor is too large"));
    }
    Ok(())
}
