//! Splits an argument list into options and operands the way a program does.
//!
//! A table must be right about which options take the next argument. If it is wrong either way, a dangerous option can
//! be taken for a value, or can hide behind a `--` that the program takes for a value.

use super::word_list::list_contains;

/// The options of one program that leave a call a read. Short options are listed as one run of letters, and long ones
/// with spaces between them.
#[derive(Clone, Copy)]
pub(super) struct OptionTable {
    /// Short options that take no value.
    pub(super) short_flags: &'static str,
    /// Short options that take the rest of their group as a value, or else the next argument.
    pub(super) short_with_value: &'static str,
    /// Short options that take the rest of their group as a value, and never the next argument.
    pub(super) short_with_optional_value: &'static str,
    /// Long options that take a value only after `=`.
    pub(super) long_flags: &'static str,
    /// Long options that take a value after `=`, or else the next argument.
    pub(super) long_with_value: &'static str,
    pub(super) abbreviations: Abbreviations,
    pub(super) dashed_values: DashedValues,
}

/// Whether a long option may be shortened to a prefix of its name.
#[derive(Clone, Copy)]
pub(super) enum Abbreviations {
    None,
    /// A prefix stands for a long option if it fits no other in the table, nor any in this list of further options that
    /// the program knows.
    IfUniqueAmong(&'static str),
}

/// Which options are certain to take the next argument even if it begins with a dash.
#[derive(Clone, Copy)]
pub(super) enum DashedValues {
    All,
    /// Only the options in this space-separated list are certain to.
    Only(&'static str),
}

/// One option or operand of a command line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ParsedArg<'a> {
    /// A short option's letter or a long option's full name, and its value.
    Option(&'a str, Option<&'a str>),
    /// An argument that is neither an option nor an option's value.
    Operand(&'a str),
}

impl<'a> ParsedArg<'a> {
    pub(super) fn operand(&self) -> Option<&'a str> {
        if let Self::Operand(text) = *self { Some(text) } else { None }
    }
}

/// Whether `parsed` has any of the space-separated `options`.
pub(super) fn has_any_option(parsed: &[ParsedArg<'_>], options: &str) -> bool {
    parsed.iter().any(|arg| matches!(arg, ParsedArg::Option(name, _) if list_contains(options, name)))
}

/// Lists every operand, and the value of every option that is not one of `text_options`.
pub(super) fn values_except<'a>(parsed: &[ParsedArg<'a>], text_options: &str) -> Vec<&'a str> {
    let value = |arg: &ParsedArg<'a>| match *arg {
        ParsedArg::Option(name, _) if list_contains(text_options, name) => None,
        ParsedArg::Option(_, value) => value,
        ParsedArg::Operand(text) => Some(text),
    };
    parsed.iter().filter_map(value).collect()
}

/// Lists the operands and option values of a search, without its patterns.
///
/// The first operand is the pattern, unless one of `pattern_options` gives it or one of `instead_of_pattern` is
/// present.
pub(super) fn searched_paths<'a>(
    parsed: &[ParsedArg<'a>],
    pattern_options: &str,
    instead_of_pattern: &str,
) -> Vec<&'a str> {
    let mut parsed = parsed.to_vec();
    if !has_any_option(&parsed, pattern_options)
        && !has_any_option(&parsed, instead_of_pattern)
        && let Some(pattern) = parsed.iter().position(|arg| arg.operand().is_some())
    {
        parsed.remove(pattern);
    }
    values_except(&parsed, pattern_options)
}

/// What remains to be done after one argument has been read.
enum NextArg<'a> {
    /// The next argument stands on its own.
    Independent,
    /// The next argument is the value of the option with this name, which has not been added yet.
    ValueOf(&'a str),
}

impl OptionTable {
    /// Splits `args`. Returns `None` if any option is not in the table, or could be read in two ways.
    pub(super) fn parse<'a>(&self, args: &'a [String]) -> Option<Vec<ParsedArg<'a>>> {
        let mut parsed = Vec::new();
        let mut args = args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            if arg == "--" {
                parsed.extend(args.map(ParsedArg::Operand));
                break;
            }

            let next = if let Some(option) = arg.strip_prefix("--") {
                self.read_long_option(option, &mut parsed)?
            } else if let Some(group) = arg.strip_prefix('-').filter(|group| !group.is_empty()) {
                self.read_short_group(group, &mut parsed)?
            } else {
                parsed.push(ParsedArg::Operand(arg));
                NextArg::Independent
            };

            if let NextArg::ValueOf(name) = next {
                let value = args.next();
                let looks_like_option = value.is_some_and(|value| value.starts_with('-') && value != "-");
                if looks_like_option && !self.takes_dashed_value(name) {
                    return None;
                }
                parsed.push(ParsedArg::Option(name, value));
            }
        }
        Some(parsed)
    }

    /// Reads what follows `--` in one argument. Returns `None` for an option that is not in the table.
    fn read_long_option<'a>(&self, option: &'a str, parsed: &mut Vec<ParsedArg<'a>>) -> Option<NextArg<'a>> {
        let (spelling, value) = match option.split_once('=') {
            Some((spelling, value)) => (spelling, Some(value)),
            None => (option, None),
        };
        let name = self.full_name(spelling)?;
        if value.is_none() && list_contains(self.long_with_value, name) {
            return Some(NextArg::ValueOf(name));
        }
        parsed.push(ParsedArg::Option(name, value));
        Some(NextArg::Independent)
    }

    /// The long option in the table that `spelling` names or abbreviates.
    fn full_name(&self, spelling: &str) -> Option<&'static str> {
        let listed = self.long_flags.split_ascii_whitespace().chain(self.long_with_value.split_ascii_whitespace());
        if let Some(name) = listed.clone().find(|name| *name == spelling) {
            return Some(name);
        }

        let Abbreviations::IfUniqueAmong(unlisted) = self.abbreviations else { return None };
        let mut completions = listed.filter(|name| name.starts_with(spelling));
        let name = completions.next()?;
        let is_ambiguous =
            completions.next().is_some() || unlisted.split_ascii_whitespace().any(|name| name.starts_with(spelling));
        if is_ambiguous { None } else { Some(name) }
    }

    /// Reads what follows `-` in a group such as `-sb`. Returns `None` if one of its options is not in the table.
    fn read_short_group<'a>(&self, mut group: &'a str, parsed: &mut Vec<ParsedArg<'a>>) -> Option<NextArg<'a>> {
        while !group.is_empty() {
            let (letter, rest) = group.split_at_checked(1)?;
            let needs_value = self.short_with_value.contains(letter);
            if needs_value && rest.is_empty() {
                return Some(NextArg::ValueOf(letter));
            }
            if needs_value || self.short_with_optional_value.contains(letter) {
                parsed.push(ParsedArg::Option(letter, Some(rest)));
                break;
            }
            if !self.short_flags.contains(letter) {
                return None;
            }
            parsed.push(ParsedArg::Option(letter, None));
            group = rest;
        }
        Some(NextArg::Independent)
    }

    fn takes_dashed_value(&self, name: &str) -> bool {
        match self.dashed_values {
            DashedValues::All => true,
            DashedValues::Only(names) => list_contains(names, name),
        }
    }
}
