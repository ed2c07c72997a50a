//! Reads a `sed` script, to find the commands in it that read a file, write one or run a program.

use super::{prelude::*, search::files_after_pattern};
use crate::policy::commands::programs::row::OptionEffect;

pub(in super::super) fn read(arguments: &Arguments<'_>, description: &mut Description) {
    let mut scripts: Vec<_> = arguments.values("-e --expression").collect();
    let mut files: Vec<_> = files_after_pattern(arguments).collect();
    let is_in_place = arguments.has_effect(OptionEffect::InPlace);
    if !arguments.has_effect(OptionEffect::ReplacesFirstOperand) {
        let first = arguments.operand_words().next();
        // On BSD, `-i` takes the next argument as a suffix, which is usually empty.
        let is_suffix = is_in_place && first.is_some_and(|word| word.text.is_empty()) && !files.is_empty();
        scripts.extend(if is_suffix { Some(files.remove(0)) } else { first });
    }
    for file in files {
        description.add_path(file, PathAction::Read);
        if is_in_place {
            description.add_path(file, PathAction::Write);
        }
    }

    if arguments.has("-f --file") {
        description.mark_running_code();
    }
    for script in scripts {
        let is_understood = script.as_literal().and_then(|rest| Script { rest }.read(description)).is_some();
        if !is_understood {
            description.mark_running_code();
        }
    }
}

/// The part of a script that has not been read yet. Each method returns `None` at text that it does not understand.
struct Script<'a> {
    rest: &'a str,
}

impl<'a> Script<'a> {
    fn read(mut self, description: &mut Description) -> Option<()> {
        loop {
            self.skip(|letter| letter.is_whitespace() || letter == ';');
            if self.rest.is_empty() {
                return Some(());
            }
            self.skip_addresses()?;
            match self.next_letter()? {
                '{' | '}' | '=' | 'd' | 'D' | 'F' | 'g' | 'G' | 'h' | 'H' | 'n' | 'N' | 'p' | 'P' | 'x' | 'z' => {}
                'l' | 'q' | 'Q' => self.skip(|letter| letter == ' ' || letter.is_ascii_digit()),
                ':' | 'b' | 't' | 'T' => {
                    self.skip(|letter| letter == ' ');
                    self.skip(|letter| !letter.is_whitespace() && letter != ';');
                }
                '#' => _ = self.take_line(),
                'a' | 'c' | 'i' => self.skip_text(),
                'r' | 'R' => description.add_path(&Word::literal(self.take_line()), PathAction::Read),
                'w' | 'W' => description.add_path(&Word::literal(self.take_line()), PathAction::Write),
                'e' => {
                    description.mark_running_code();
                    description.wrap(WrappedBody::Script(Word::literal(self.take_line())));
                }
                's' => {
                    self.skip_two_parts(true)?;
                    // The flags `w` and `e` are left, and are then read like the commands with those names.
                    self.skip(|letter| letter.is_ascii_digit() || "gpiImM ".contains(letter));
                    if self.rest.starts_with('e') {
                        return None;
                    }
                }
                'y' => self.skip_two_parts(false)?,
                _ => return None,
            }
        }
    }

    fn skip_addresses(&mut self) -> Option<()> {
        loop {
            self.skip(|letter| letter.is_ascii_digit() || "$,~+! \tIM".contains(letter));
            let delimiter = match self.rest.chars().next() {
                Some('/') => self.next_letter()?,
                Some('\\') => self.next_letter().and_then(|_| self.next_letter())?,
                _ => return Some(()),
            };
            self.skip_part(delimiter, true)?;
        }
    }

    /// Skips the `/a/b/` of an `s` or `y` command.
    fn skip_two_parts(&mut self, starts_with_pattern: bool) -> Option<()> {
        let delimiter = self.next_letter()?;
        self.skip_part(delimiter, starts_with_pattern)?;
        self.skip_part(delimiter, false)
    }

    /// Skips to the end of `delimiter`. In a pattern, a delimiter between brackets does not count.
    fn skip_part(&mut self, delimiter: char, is_pattern: bool) -> Option<()> {
        loop {
            match self.next_letter()? {
                letter if letter == delimiter => return Some(()),
                '\\' => _ = self.next_letter()?,
                '[' if is_pattern => self.skip_brackets()?,
                _ => {}
            }
        }
    }

    fn skip_brackets(&mut self) -> Option<()> {
        self.rest = self.rest.strip_prefix('^').unwrap_or(self.rest);
        self.rest = self.rest.strip_prefix(']').unwrap_or(self.rest);
        loop {
            match self.next_letter()? {
                ']' => return Some(()),
                '[' if self.rest.starts_with(':') => self.rest = self.rest.split_once(":]")?.1,
                '[' if self.rest.starts_with(['.', '=']) => return None,
                _ => {}
            }
        }
    }

    /// Skips the text of an `a`, `c` or `i` command, in which a backslash continues the line.
    fn skip_text(&mut self) {
        while let Some(letter) = self.next_letter().filter(|letter| *letter != '\n') {
            if letter == '\\' {
                self.next_letter();
            }
        }
    }

    fn take_line(&mut self) -> &'a str {
        let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
        self.rest = rest;
        line.trim_start()
    }

    fn next_letter(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let letter = letters.next()?;
        self.rest = letters.as_str();
        Some(letter)
    }

    fn skip(&mut self, is_skipped: impl Fn(char) -> bool) {
        self.rest = self.rest.trim_start_matches(is_skipped);
    }
}
