//! Parses a script with `brush-parser`.
//!
//! That library recurses and backtracks, so nesting is measured before each of its two stages.

use std::panic::catch_unwind;

use brush_parser::{ParseError, ParserOptions, Token, ast::Program, parse_tokens, uncached_tokenize_str};

use super::{MAX_NESTING, MAX_SCRIPT_BYTES, Result, ScriptError};
use crate::policy::commands::analysis::ScriptLimit;

/// The most substitutions in a script, not counting the plain ones like `${name}`. Any of them may lie in all those
/// before it, and the tokenizer recurses for each.
const MAX_SUBSTITUTIONS: usize = 400;
/// The parser reads the body of a `case` twice, so its time doubles with each level.
const MAX_CASE_NESTING: usize = 4;
/// The most digits of a file descriptor that the parser can take.
const MAX_DESCRIPTOR_DIGITS: usize = 9;
/// Each word that opens a compound command, with the one that closes it.
const BRACKETS: [(&str, &str); 6] =
    [("(", ")"), ("{", "}"), ("if", "fi"), ("case", "esac"), ("do", "done"), ("[[", "]]")];

pub(super) fn parse(script: &str) -> Result<Program> {
    if script.len() > MAX_SCRIPT_BYTES {
        return Err(ScriptError::Limit(ScriptLimit::Length(MAX_SCRIPT_BYTES)));
    }
    if count_substitutions(script) > MAX_SUBSTITUTIONS {
        return Err(ScriptError::Limit(ScriptLimit::Substitutions(MAX_SUBSTITUTIONS)));
    }
    if may_have_empty_delimiter_in_substitution(script) {
        return Err(syntax_error("a here-document in a substitution has no delimiter"));
    }
    // The library unwraps in places. What it cannot read is then no worse than a syntax error.
    catch_unwind(|| parse_within_limits(script)).unwrap_or_else(|_| Err(syntax_error("the parser failed")))
}

fn parse_within_limits(script: &str) -> Result<Program> {
    // Bash starts with extended globs off, and then `!(a)` runs the command `a`.
    let options = ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() };
    // The tokenizer never ends if its input stops on the line of a here-document with an empty delimiter.
    let script = format!("{script}\n\n");
    let tokens = uncached_tokenize_str(&script, &options.tokenizer_options())
        .map_err(|_| syntax_error("a quote, a substitution or a here-document is not closed"))?;
    let tokens = with_words_whole(tokens, &script);
    check_tokens(&tokens)?;
    parse_tokens(&with_subshells_apart(tokens), &options).map_err(|error| match error {
        ParseError::ParsingNear(position) => {
            syntax_error(&format!("line {} column {}", position.line, position.column))
        }
        _ => syntax_error("it ends in the middle of a command"),
    })
}

/// After `<<` on the same line, the tokenizer gives the inside of a substitution as tokens of their own, before a word
/// that lacks them. Those tokens are dropped, and the word is taken from the script.
fn with_words_whole(tokens: Vec<Token>, script: &str) -> Vec<Token> {
    if !script.contains("<<") {
        return tokens;
    }
    // A token's position counts characters.
    let letters: Vec<char> = script.chars().collect();
    let mut whole: Vec<Token> = Vec::with_capacity(tokens.len());
    for mut token in tokens {
        if let Token::Word(text, span) = &mut token {
            let range = span.start.index..span.end.index;
            let is_inside = |earlier: &&Token| {
                range.start <= earlier.location().start.index && earlier.location().end.index < range.end
            };
            let inside_count = whole.iter().rev().take_while(is_inside).count();
            if inside_count > 0 {
                whole.truncate(whole.len() - inside_count);
                *text =
                    letters.get(range).unwrap_or_default().iter().skip_while(|letter| letter.is_whitespace()).collect();
            }
        }
        whole.push(token);
    }
    whole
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

/// The tokenizer panics on a here-document that is in a substitution and whose delimiter it takes to be empty.
fn may_have_empty_delimiter_in_substitution(script: &str) -> bool {
    let first_substitution = ["$(", "${", "$["].iter().filter_map(|opener| script.find(opener)).min();
    let rest = first_substitution.map_or("", |start| &script[start..]);
    let mut operators = (0..rest.len()).filter_map(|offset| rest.get(offset..)?.strip_prefix("<<"));
    operators.any(|after| {
        let after = after.strip_prefix('-').unwrap_or(after);
        let delimiter = after.strip_prefix([' ', '\t']).unwrap_or(after).trim_start_matches(['\'', '"', '\\']);
        delimiter.chars().next().is_none_or(|first| first.is_whitespace() || ";&|()>}]".contains(first))
    })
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

/// Refuses tokens that nest too deeply, or that the parser cannot take.
fn check_tokens(tokens: &[Token]) -> Result<()> {
    let mut closers = Vec::new();
    let mut starts_command = true;
    let mut negations = 0;
    for (index, token) in tokens.iter().enumerate() {
        let text = token.to_str();
        let is_operator = matches!(token, Token::Operator(..));
        let is_keyword = starts_command || is_operator || text == "]]";
        if is_keyword && closers.last() == Some(&text) {
            closers.pop();
        } else if let Some((_, closer)) =
            BRACKETS.iter().find(|(opener, _)| *opener == text && (is_keyword || text == "{" || text == "do"))
        {
            closers.push(*closer);
        }
        negations = if text == "!" { negations + 1 } else { 0 };
        if closers.len().max(negations) > MAX_NESTING {
            return Err(ScriptError::Limit(ScriptLimit::Nesting(MAX_NESTING)));
        }
        if closers.iter().filter(|closer| **closer == "esac").count() > MAX_CASE_NESTING {
            return Err(ScriptError::Limit(ScriptLimit::Nesting(MAX_CASE_NESTING)));
        }

        let is_before_redirection = tokens.get(index + 1).is_some_and(|next| next.to_str().starts_with(['<', '>']));
        if is_before_redirection && text.len() > MAX_DESCRIPTOR_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())
        {
            return Err(syntax_error("a file descriptor is too large"));
        }
        let is_before_command = matches!(
            text,
            "if" | "then"
                | "elif"
                | "else"
                | "while"
                | "until"
                | "do"
                | "{"
                | "}"
                | "!"
                | "time"
                | "coproc"
                | "fi"
                | "done"
                | "esac"
                | "]]"
        );
        starts_command = is_operator || is_before_command && is_keyword || text == "{" || text == "do";
    }
    Ok(())
}
