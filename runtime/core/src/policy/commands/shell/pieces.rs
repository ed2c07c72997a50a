//! Splits one word into pieces at its quotes and substitutions, and follows the commands in those.
//!
//! The parser's library has a reader for words too. Its time is exponential in a text with unclosed parentheses, such
//! as a commit message, so it is not used.

use super::{
    Result, ScriptError, ScriptReader, Stream,
    here_documents::{self, PLACEHOLDER, without_placeholders},
    syntax::{self, syntax_error},
};
use crate::policy::commands::{
    analysis::CommandPart,
    call::{ProgramCall, Reach},
    word::{Word, WordForm},
};

/// One piece of a word.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Piece {
    /// A character outside quotes, which may be part of a glob or of braces.
    Bare(char),
    /// Text or a value that is taken as it is.
    Quoted(Word),
    /// A value outside quotes, which is split at spaces and may hold globs.
    Unquoted(Word),
}

/// Where a text stands, which decides what ends it and what is special in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    Word,
    DoubleQuotes,
    /// Inside `${...}`, after the name. The value says whether that stands in double quotes.
    Braces(bool),
    /// A here-document or arithmetic, in which quotes are ordinary characters.
    Document,
}

impl ScriptReader {
    pub(super) fn pieces_of_word(&mut self, word: &str) -> Result<Vec<Piece>> {
        let pieces = self.pieces_of_pattern(word)?;
        // Bash would end the word there, so the parser has read its quotes differently and may have missed a command.
        if pieces.iter().any(|piece| matches!(piece, Piece::Bare(letter) if " \t\n;&|<>()".contains(*letter))) {
            return Err(syntax_error("a word's quotes can be read in two ways"));
        }
        Ok(pieces)
    }

    /// Reads an operand of `[[ ]]`, which may be a regular expression.
    pub(super) fn pieces_of_pattern(&mut self, word: &str) -> Result<Vec<Piece>> {
        self.spend(word.len())?;
        self.read_pieces(&mut &*word, Place::Word)
    }

    pub(super) fn pieces_of_document(&mut self, text: &str) -> Result<Vec<Piece>> {
        self.spend(text.len())?;
        self.read_pieces(&mut &*text, Place::Document)
    }

    /// Reads from `rest` up to and including what ends `place`.
    fn read_pieces(&mut self, rest: &mut &str, place: Place) -> Result<Vec<Piece>> {
        let is_quoted = !matches!(place, Place::Word | Place::Braces(false));
        let value = |word| if is_quoted { Piece::Quoted(word) } else { Piece::Unquoted(word) };
        let mut pieces = Vec::new();
        while let Some(letter) = take_char(rest) {
            match (letter, place) {
                ('"', Place::DoubleQuotes) | ('}', Place::Braces(_)) => return Ok(pieces),
                ('"', Place::Word | Place::Braces(_)) => {
                    // An empty pair of quotes is still a word.
                    push_text(&mut pieces, "");
                    pieces.extend(self.nested(|reader| reader.read_pieces(rest, Place::DoubleQuotes))?);
                }
                ('\'', _) if !is_quoted => push_text(&mut pieces, take_until(rest, '\'')?),
                ('\\', _) => read_escape(rest, place, &mut pieces),
                ('`', _) => {
                    let script = unescape_backquoted(take_until_unescaped(rest, '`')?, is_quoted);
                    pieces.push(value(self.follow_substitution(&script)?));
                }
                ('$', _) if !is_quoted && rest.starts_with('"') => {}
                ('$', _) if !is_quoted && rest.starts_with('\'') => {
                    take_char(rest);
                    pieces.push(Piece::Quoted(decode_escapes(take_until_unescaped(rest, '\'')?)));
                }
                ('$', _) => pieces.push(self.read_after_dollar(rest, is_quoted)?),
                _ if is_quoted => push_text(&mut pieces, letter.encode_utf8(&mut [0; 4])),
                (PLACEHOLDER, _) => return Err(here_documents::unreadable()),
                _ => pieces.push(Piece::Bare(letter)),
            }
        }
        if matches!(place, Place::Word | Place::Document) { Ok(pieces) } else { Err(not_closed()) }
    }

    fn read_after_dollar(&mut self, rest: &mut &str, is_quoted: bool) -> Result<Piece> {
        let value = |word| if is_quoted { Piece::Quoted(word) } else { Piece::Unquoted(word) };
        let number = Piece::Quoted(Word::unknown());
        if let Some(expression) = take_arithmetic(rest) {
            self.follow_arithmetic(expression)?;
            return Ok(number);
        }
        if let Some(after) = rest.strip_prefix('(') {
            *rest = after;
            let script = self.take_substitution(rest)?;
            return Ok(value(self.follow_substitution(script)?));
        }
        if let Some(after) = rest.strip_prefix('{') {
            *rest = after;
            return Ok(value(self.nested(|reader| reader.read_braces(rest, is_quoted))?));
        }

        Ok(match rest.chars().next() {
            // The last background process is the script's own, which is what `%1` says to `kill`.
            Some('!') => take_char(rest).map_or(Piece::Bare('$'), |_| Piece::Quoted(Word::literal("%1"))),
            Some('?' | '$' | '#') => take_char(rest).map_or(Piece::Bare('$'), |_| number),
            Some('@' | '*' | '-' | '0'..='9') => {
                take_char(rest).map_or(Piece::Bare('$'), |_| Piece::Unquoted(Word::unknown()))
            }
            _ => match take_name(rest) {
                "" => Piece::Quoted(Word::literal("$")),
                name => value(self.variable(name)?),
            },
        })
    }

    fn variable(&mut self, name: &str) -> Result<Word> {
        let value = self.state.value_of(name);
        self.spend(value.text.len())?;
        Ok(value)
    }

    /// Reads what follows `${`.
    fn read_braces(&mut self, rest: &mut &str, is_quoted: bool) -> Result<Word> {
        let name = take_name(rest);
        let operation = *rest;
        self.read_pieces(rest, Place::Braces(is_quoted))?;
        let operation = &operation[..operation.len() - rest.len()];
        if operation == "}"
            || matches!(name, "HOME" | "TMPDIR") && operation.starts_with(":-")
            || name == "HOME" && operation.starts_with(":?")
        {
            return self.variable(name);
        }

        if operation.starts_with('=') || operation.starts_with(":=") {
            self.assign(name, Word::unknown());
        }
        // A subscript and an offset are arithmetic, and `!` names a variable that may have a subscript.
        let is_offset = operation.starts_with(':') && !operation[1..].starts_with(['-', '=', '?', '+']);
        let is_arithmetic = operation.starts_with(['[', '!'])
            || operation.starts_with('#') && name.is_empty() && operation.contains('[')
            || is_offset;
        if operation.ends_with("@P}") {
            self.add_opaque_part("${...@P}")?;
        } else if is_arithmetic {
            self.note_arithmetic(operation)?;
        }
        Ok(Word::unknown())
    }

    /// Takes the script of a `$(...)`. It ends at the first `)` before which it parses, as it does for bash.
    fn take_substitution<'a>(&mut self, rest: &mut &'a str) -> Result<&'a str> {
        for (end, _) in rest.match_indices(')') {
            let script = &rest[..end];
            self.spend(script.len() + 1)?;
            match syntax::parse(&format!("( :\n{script})")) {
                Ok(_) => {
                    *rest = &rest[end + 1..];
                    return Ok(script);
                }
                Err(ScriptError::Syntax(_)) => {}
                Err(limit) => return Err(limit),
            }
        }
        Err(not_closed())
    }

    /// Follows the script of a command substitution, and returns what it prints.
    fn follow_substitution(&mut self, script: &str) -> Result<Word> {
        let output =
            self.nested(|reader| reader.in_subshell(|reader| reader.follow_script(script, Stream::Unknown)))?;
        Ok(match output {
            Stream::Text(word) => Word { text: word.text.trim_end_matches('\n').into(), ..word },
            _ => Word::unknown(),
        })
    }

    pub(super) fn follow_arithmetic(&mut self, expression: &str) -> Result<()> {
        self.nested(|reader| reader.pieces_of_document(expression))?;
        self.note_arithmetic(expression)
    }

    /// Arithmetic may assign to any variable that it names. It also evaluates their values, and a value such as
    /// `a[$(b)]` runs a command, so it is no read.
    pub(super) fn note_arithmetic(&mut self, expression: &str) -> Result<()> {
        let words = expression.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let names: Vec<_> = words.filter(|word| word.starts_with(|first: char| !first.is_ascii_digit())).collect();
        let is_number = |value: Word| value.form == WordForm::Literal && value.text.parse::<i64>().is_ok();
        let is_known =
            !expression.contains(['`', '!']) && names.iter().all(|name| is_number(self.state.value_of(name)));
        if expression.contains('=') || expression.contains("++") || expression.contains("--") {
            names.iter().for_each(|name| self.assign(name, Word::unknown()));
        }
        if is_known && !self.has_code_in_subscript {
            return Ok(());
        }
        if self.has_code_in_subscript {
            return self.add_opaque_part("arithmetic");
        }
        let mut call = ProgramCall::new(Reach::Files);
        call.mark_running_code();
        self.add_part(CommandPart::of_shell("arithmetic", call)).map(drop)
    }
}

/// Reads what follows a backslash.
fn read_escape(rest: &mut &str, place: Place, pieces: &mut Vec<Piece>) {
    let is_escaped = |letter: char| match place {
        Place::Word | Place::Braces(_) => true,
        Place::DoubleQuotes => "$`\"\\\n".contains(letter),
        Place::Document => "$`\\\n".contains(letter),
    };
    match rest.chars().next().filter(|letter| is_escaped(*letter)).and_then(|_| take_char(rest)) {
        Some('\n') => {}
        Some(letter) => push_text(pieces, letter.encode_utf8(&mut [0; 4])),
        None => push_text(pieces, "\\"),
    }
}

fn push_text(pieces: &mut Vec<Piece>, text: &str) {
    let text = &*without_placeholders(text);
    match pieces.last_mut() {
        Some(Piece::Quoted(last)) if last.as_literal().is_some() => last.text += text,
        _ => pieces.push(Piece::Quoted(Word::literal(text))),
    }
}

fn not_closed() -> ScriptError {
    syntax_error("a quote or a substitution is not closed")
}

fn take_char(rest: &mut &str) -> Option<char> {
    let mut letters = rest.chars();
    let letter = letters.next()?;
    *rest = letters.as_str();
    Some(letter)
}

fn take_name<'a>(rest: &mut &'a str) -> &'a str {
    let after = rest.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_');
    let name = &rest[..rest.len() - after.len()];
    *rest = after;
    name
}

fn take_until<'a>(rest: &mut &'a str, end: char) -> Result<&'a str> {
    let (taken, after) = rest.split_once(end).ok_or_else(not_closed)?;
    *rest = after;
    Ok(taken)
}

fn take_until_unescaped<'a>(rest: &mut &'a str, end: char) -> Result<&'a str> {
    let whole = *rest;
    while let Some(letter) = take_char(rest) {
        if letter == end {
            return Ok(&whole[..whole.len() - rest.len() - end.len_utf8()]);
        }
        if letter == '\\' {
            take_char(rest);
        }
    }
    Err(not_closed())
}

/// Takes the expression of `((...))` or `[...]`. Two parentheses that do not close together are a subshell instead.
fn take_arithmetic<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (inner, opener, closer, ending) = match rest.strip_prefix("((") {
        Some(inner) => (inner, '(', ')', "))"),
        None => (rest.strip_prefix('[')?, '[', ']', "]"),
    };
    let mut depth = 0_usize;
    for (offset, letter) in inner.char_indices() {
        if letter == opener {
            depth += 1;
        } else if letter == closer && depth > 0 {
            depth -= 1;
        } else if letter == closer {
            *rest = inner[offset..].strip_prefix(ending)?;
            return Some(&inner[..offset]);
        }
    }
    None
}

/// Removes the backslashes that only kept a character from ending or expanding between backquotes.
fn unescape_backquoted(mut text: &str, is_quoted: bool) -> String {
    let mut script = String::with_capacity(text.len());
    while let Some(letter) = take_char(&mut text) {
        let is_escape = letter == '\\' && (text.starts_with(['$', '`', '\\']) || is_quoted && text.starts_with('"'));
        script.extend(if is_escape { take_char(&mut text) } else { Some(letter) });
    }
    script
}

/// The text of `$'...'`. One that spells characters by their numbers counts as unknown.
pub(super) fn decode_escapes(mut text: &str) -> Word {
    let mut decoded = String::with_capacity(text.len());
    while let Some(letter) = take_char(&mut text) {
        decoded.push(match if letter == '\\' { take_char(&mut text).map(Ok) } else { Some(Err(letter)) } {
            Some(Err(plain) | Ok(plain @ ('\\' | '\'' | '"'))) => plain,
            Some(Ok('n')) => '\n',
            Some(Ok('t')) => '\t',
            Some(Ok('r')) => '\r',
            _ => return Word::unknown(),
        });
    }
    Word::literal(without_placeholders(&decoded))
}
