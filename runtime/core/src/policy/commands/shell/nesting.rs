//! Bounds how deeply the parser recurses and how often it reads a token again, before it sees the tokens.
//!
//! A word that may open a compound command counts as one, and a word closes one only if it must. So the estimate errs
//! towards a refusal, whatever the parser makes of a script that is not well formed.

use brush_parser::Token;

use super::{MAX_NESTING, Result, ScriptError};
use crate::policy::commands::analysis::ScriptLimit;

/// The most tokens that the parser may read, counting each time that it may go back over one.
const MAX_TOKEN_READS: usize = 1 << 18;
/// Each word that opens a compound command, with the one that closes it.
const COMPOUND_COMMANDS: [(&str, &str); 8] = [
    ("(", ")"),
    ("{", "}"),
    ("[[", "]]"),
    ("if", "fi"),
    ("case", "esac"),
    ("for", "done"),
    ("while", "done"),
    ("until", "done"),
];
const WORDS_BEFORE_COMMAND: [&str; 12] =
    ["if", "then", "elif", "else", "while", "until", "do", "{", "!", "time", "-p", "coproc"];
/// A command follows the name that follows one of these.
const WORDS_BEFORE_NAME: [&str; 2] = ["function", "coproc"];
const COMMAND_ENDS: [&str; 6] = [";", "\n", "&", ";;", ";&", ";;&"];

pub(super) fn check(tokens: &[Token]) -> Result<()> {
    let mut closers = Vec::new();
    let mut last_closed = None;
    let mut open_parentheses: usize = 0;
    // Nothing marks the end of a coprocess, so each may lie in all those before it.
    let mut coprocesses = 0;
    let mut negations = 0;
    let mut token_reads: usize = 0;

    for (index, token) in tokens.iter().enumerate() {
        let text = token.to_str();
        let follows_closer = last_closed.is_some_and(|closed| closed + 1 == index);
        if closers.last() == Some(&text) && must_close(tokens, index, follows_closer) {
            closers.pop();
            // An argument may follow the `)` of a process substitution or of an array.
            last_closed = (text != ")").then_some(index);
        } else if text == "(" || may_start_command(tokens, index) {
            closers.extend(COMPOUND_COMMANDS.iter().find(|(opener, _)| *opener == text).map(|(_, closer)| *closer));
            coprocesses += usize::from(text == "coproc");
        }
        negations = if text == "!" { negations + 1 } else { 0 };
        if (closers.len() + coprocesses).max(negations) > MAX_NESTING {
            return Err(ScriptError::Limit(ScriptLimit::Nesting(MAX_NESTING)));
        }

        match text {
            "(" => open_parentheses += 1,
            ")" => open_parentheses = open_parentheses.saturating_sub(1),
            _ => {}
        }
        // The parser may read the inside of a `case` or of parentheses twice, so its time doubles with each level.
        let open_cases = closers.iter().filter(|closer| **closer == "esac").count();
        token_reads += 1 << (open_parentheses + open_cases);
        if token_reads > MAX_TOKEN_READS {
            return Err(ScriptError::Limit(ScriptLimit::Work));
        }
    }
    Ok(())
}

fn may_start_command(tokens: &[Token], index: usize) -> bool {
    match &tokens[..index] {
        [] | [.., Token::Operator(..)] => true,
        [.., keyword, _] if WORDS_BEFORE_NAME.contains(&keyword.to_str()) => true,
        [.., previous] => WORDS_BEFORE_COMMAND.contains(&previous.to_str()),
    }
}

/// Whether the closer at `index` cannot be an argument, a file's name or a pattern instead.
fn must_close(tokens: &[Token], index: usize, follows_closer: bool) -> bool {
    let previous = tokens[..index].last().map(Token::to_str).unwrap_or_default();
    let follows_command = follows_closer || COMMAND_ENDS.contains(&previous);
    match tokens[index].to_str() {
        ")" | "]]" => true,
        "esac" => (follows_command || previous == "in") && !is_end_of_pattern(&tokens[index + 1..]),
        _ => follows_command,
    }
}

/// Whether the tokens are any number of `| word`, and then `)`.
fn is_end_of_pattern(tokens: &[Token]) -> bool {
    tokens.iter().step_by(2).map(Token::to_str).find(|text| *text != "|") == Some(")")
}
