//! Reads an `awk` program, to find the statements in it that read a file, write one or run a command.

use super::{prelude::*, search::files_after_pattern};
use crate::policy::commands::programs::row::OptionEffect;

/// The names with which a program can reach beyond its input and output. `ARGV` lets it choose other input files.
const UNSAFE_NAMES: &str = "system getline ARGV SYMTAB extension";
/// The keywords after which a `/` begins a pattern.
const KEYWORDS: &str = "print printf return else do in case";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token<'a> {
    Name(&'a str),
    Text(&'a str),
    Pattern,
    Or,
    Sign(char),
}

pub(in super::super) fn read(arguments: &Arguments<'_>, description: &mut Description) {
    let is_in_place = arguments.values("-i --include").any(|library| library.text == "inplace");
    for file in files_after_pattern(arguments).filter(|word| !is_assignment(word)) {
        description.add_path(file, PathAction::Read);
        // For gawk, a name such as `/inet/tcp/0/host/80` is a connection.
        if file.text.starts_with("/inet") {
            description.raise(Reach::Network);
        }
        if is_in_place {
            description.add_path(file, PathAction::Write);
        }
    }

    if arguments.has("-f --file") {
        description.mark_running_code();
    }
    let operand =
        arguments.operand_words().next().filter(|_| !arguments.has_effect(OptionEffect::ReplacesFirstOperand));
    for program in arguments.values("-e --source").chain(operand) {
        match program.as_literal().and_then(tokens_of) {
            Some(tokens) => read_tokens(&tokens, description),
            None => description.mark_running_code(),
        }
    }
}

fn is_assignment(word: &Word) -> bool {
    word.assigned_name().is_some_and(|name| name.chars().all(is_in_name))
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn read_tokens(tokens: &[Token<'_>], description: &mut Description) {
    // A `>` redirects only in a `print` statement, outside any parentheses that the statement opened.
    let mut depth_in_print: Option<usize> = None;
    for (position, token) in tokens.iter().enumerate() {
        let (before, after) = tokens.split_at(position);
        match after {
            [Token::Name("system"), Token::Sign('('), Token::Text(script), ..]
            | [Token::Sign('|'), Token::Text(script), ..]
            | [Token::Text(script), Token::Sign('|'), Token::Name("getline"), ..] => {
                description.wrap(WrappedBody::Script(Word::literal(*script)));
            }
            [Token::Name("getline"), Token::Sign('<'), Token::Text(file), ..]
            | [Token::Name("getline"), _, Token::Sign('<'), Token::Text(file), ..] => {
                description.add_path(&Word::literal(*file), PathAction::Read);
            }
            [Token::Sign('>'), Token::Text(file), ..] if depth_in_print == Some(0) => {
                description.add_path(&Word::literal(*file), PathAction::Write);
            }
            _ => {}
        }
        let continues_line = matches!(before.last(), Some(Token::Or | Token::Sign(',' | '&' | '?' | ':' | '\n')));
        match token {
            Token::Name("print" | "printf") => depth_in_print = Some(0),
            Token::Name(name) if list_contains(UNSAFE_NAMES, name) => description.mark_running_code(),
            Token::Sign('|' | '@') => description.mark_running_code(),
            Token::Sign('>') if depth_in_print == Some(0) => description.raise(Reach::Files),
            Token::Sign('(') => depth_in_print = depth_in_print.map(|depth| depth + 1),
            Token::Sign(')') => depth_in_print = depth_in_print.map(|depth| depth.saturating_sub(1)),
            Token::Sign(';' | '}') => depth_in_print = None,
            Token::Sign('\n') if !continues_line && depth_in_print == Some(0) => depth_in_print = None,
            _ => {}
        }
    }
}

/// Splits a program into tokens. Returns `None` if it does not end properly, or if awks differ on how to split it.
fn tokens_of(mut rest: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    while let Some(letter) = rest.chars().next() {
        let after = rest.split_at(letter.len_utf8()).1;
        let (token, remainder) = match letter {
            ' ' | '\t' | '\r' => (None, after),
            '\\' => (None, after.strip_prefix('\n')?),
            '#' => (None, after.trim_start_matches(|letter| letter != '\n')),
            '"' => split_quoted(after, '"').map(|(text, rest)| (Some(Token::Text(text)), rest))?,
            '/' if !ends_in_value(&tokens) => {
                let (pattern, rest) = split_quoted(after, '/')?;
                // Only some awks let a `/` between brackets end the pattern.
                let is_in_brackets = pattern
                    .rsplit_once('[')
                    .is_some_and(|(before, inside)| !before.ends_with('\\') && !inside.contains(']'));
                if is_in_brackets {
                    return None;
                }
                (Some(Token::Pattern), rest)
            }
            // After `)`, a `/` may begin a pattern, and a quote or `#` in that would hide the code after it.
            '/' if after.split_once('/').is_some_and(|(between, _)| between.contains(['"', '#']))
                && tokens.last() == Some(&Token::Sign(')')) =>
            {
                return None;
            }
            '|' if after.starts_with('|') => (Some(Token::Or), after.split_at(1).1),
            _ if is_in_name(letter) => {
                // A name may follow a number without a space.
                let is_number = letter.is_ascii_digit();
                let end = rest.find(|next: char| if is_number { !next.is_ascii_digit() } else { !is_in_name(next) });
                let (name, rest) = rest.split_at(end.unwrap_or(rest.len()));
                (Some(Token::Name(name)), rest)
            }
            _ => (Some(Token::Sign(letter)), after),
        };
        tokens.extend(token);
        rest = remainder;
    }
    Some(tokens)
}

/// Whether the tokens end in a value, so that a `/` after them divides.
fn ends_in_value(tokens: &[Token<'_>]) -> bool {
    match tokens {
        [.., Token::Name(name)] => !list_contains(KEYWORDS, name),
        [.., Token::Text(_) | Token::Pattern | Token::Sign(')' | ']' | '.')] => true,
        [.., Token::Sign('+'), Token::Sign('+')] | [.., Token::Sign('-'), Token::Sign('-')] => true,
        _ => false,
    }
}

/// Splits `text` at the first `end` that no backslash escapes.
fn split_quoted(text: &str, end: char) -> Option<(&str, &str)> {
    let mut letters = text.char_indices();
    while let Some((offset, letter)) = letters.next() {
        if letter == end {
            return Some((text.split_at(offset).0, letters.as_str()));
        }
        if letter == '\\' {
            letters.next();
        }
    }
    None
}
