//! Splits an argument list into options and operands the way a program does.
//!
//! A table must be right about which options take the next argument. If it is wrong either way, an option can hide
//! as a value, or behind a `--` that was really one.

use super::lists;

/// The options of one program that leave a call a read. Long names are separated by spaces.
#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub(super) short_flags: &'static str,
    /// These take the rest of their group, or else the next argument.
    pub(super) short_valued: &'static str,
    /// These take the rest of their group, and never the next argument.
    pub(super) short_optional: &'static str,
    /// These take a value only after `=`.
    pub(super) long_flags: &'static str,
    /// These take a value after `=`, or else the next argument.
    pub(super) long_valued: &'static str,
    pub(super) abbreviations: Abbreviations,
    pub(super) dashed_values: DashedValues,
}

#[derive(Clone, Copy)]
pub(super) enum Abbreviations {
    None,
    /// A prefix stands for a long option if it fits no other, nor any of these, which the program knows too.
    UniqueBeside(&'static str),
}

/// Which options are certain to take the next argument even if it begins with a dash.
#[derive(Clone, Copy)]
pub(super) enum DashedValues {
    All,
    Only(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Word<'a> {
    /// A short option's letter or a long option's full name, and its value.
    Option(&'a str, Option<&'a str>),
    Operand(&'a str),
}

impl<'a> Word<'a> {
    pub(super) fn operand(&self) -> Option<&'a str> {
        if let Self::Operand(text) = *self { Some(text) } else { None }
    }
}

pub(super) fn has_any(words: &[Word<'_>], options: &str) -> bool {
    words.iter().any(|word| matches!(word, Word::Option(name, _) if lists(options, name)))
}

/// Every operand, and the value of every option that is not one of `text_options`.
pub(super) fn values_except<'a>(words: &[Word<'a>], text_options: &str) -> Vec<&'a str> {
    let value = |word: &Word<'a>| match *word {
        Word::Option(name, _) if lists(text_options, name) => None,
        Word::Option(_, value) => value,
        Word::Operand(text) => Some(text),
    };
    words.iter().filter_map(value).collect()
}

/// The words of a search, less its patterns. The first operand is the pattern, unless one of `pattern_options` gives
/// it or one of `instead_of_pattern` is present.
pub(super) fn searched_paths<'a>(words: &[Word<'a>], pattern_options: &str, instead_of_pattern: &str) -> Vec<&'a str> {
    let mut words = words.to_vec();
    if !has_any(&words, pattern_options)
        && !has_any(&words, instead_of_pattern)
        && let Some(pattern) = words.iter().position(|word| word.operand().is_some())
    {
        words.remove(pattern);
    }
    values_except(&words, pattern_options)
}

impl Syntax {
    /// `None` if any option is not in the table, or could be read in two ways.
    pub(super) fn parse<'a>(&self, args: &'a [String]) -> Option<Vec<Word<'a>>> {
        let mut words = Vec::new();
        let mut args = args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            let awaiting_value = if arg == "--" {
                words.extend(args.by_ref().map(Word::Operand));
                None
            } else if let Some(option) = arg.strip_prefix("--") {
                let (spelt, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
                let name = self.long_name(spelt)?;
                if value.is_none() && lists(self.long_valued, name) {
                    Some(name)
                } else {
                    words.push(Word::Option(name, value));
                    None
                }
            } else if let Some(group) = arg.strip_prefix('-').filter(|group| !group.is_empty()) {
                self.read_group(group, &mut words)?
            } else {
                words.push(Word::Operand(arg));
                None
            };
            if let Some(name) = awaiting_value {
                let value = args.next();
                if value.is_some_and(|value| value.starts_with('-') && value != "-") && !self.takes_dashed(name) {
                    return None;
                }
                words.push(Word::Option(name, value));
            }
        }
        Some(words)
    }

    fn long_name(&self, spelt: &str) -> Option<&'static str> {
        let known = || self.long_flags.split_ascii_whitespace().chain(self.long_valued.split_ascii_whitespace());
        known().find(|name| *name == spelt).or_else(|| {
            let Abbreviations::UniqueBeside(others) = self.abbreviations else { return None };
            let fits = |name: &&str| name.starts_with(spelt);
            let is_unique = known().chain(others.split_ascii_whitespace()).filter(fits).count() == 1;
            known().find(fits).filter(|_| is_unique)
        })
    }

    /// Adds a group such as `-sb` to `words`, but returns its last option if that one wants the next argument.
    fn read_group<'a>(&self, mut group: &'a str, words: &mut Vec<Word<'a>>) -> Option<Option<&'a str>> {
        while !group.is_empty() {
            let (letter, rest) = group.split_at_checked(1)?;
            if self.short_valued.contains(letter) && rest.is_empty() {
                return Some(Some(letter));
            } else if self.short_valued.contains(letter) || self.short_optional.contains(letter) {
                words.push(Word::Option(letter, Some(rest)));
                break;
            } else if !self.short_flags.contains(letter) {
                return None;
            }
            words.push(Word::Option(letter, None));
            group = rest;
        }
        Some(None)
    }

    fn takes_dashed(&self, name: &str) -> bool {
        match self.dashed_values {
            DashedValues::All => true,
            DashedValues::Only(names) => lists(names, name),
        }
    }
}
