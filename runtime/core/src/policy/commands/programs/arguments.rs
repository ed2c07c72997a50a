//! Splits the arguments of a call into subcommands, options and operands, as its row says.

use super::row::{OptionEffect, OptionRow, Row, Value, further};
use crate::policy::commands::{
    call::{Operand, Reach},
    word::Word,
    word_list::list_contains,
};

/// The arguments of one call.
pub(super) struct Arguments<'a> {
    /// The program's row, and then the row of each subcommand that the table lists.
    pub(super) rows: Vec<&'static Row>,
    /// The last of `rows`.
    pub(super) row: &'static Row,
    /// The arguments after the program's name.
    pub(super) words: &'a [Word],
    /// The position in `words` of the first subcommand.
    pub(super) subcommand_position: Option<usize>,
    /// The operands up to the last subcommand that the table lists.
    pub(super) subcommands: Vec<Operand>,
    /// The operands after those.
    pub(super) operands: Vec<Operand>,
    pub(super) options: Vec<ParsedOption>,
    /// Each group of short options, such as `-uf`.
    pub(super) groups: Vec<String>,
    /// How many of `operands` come before `--`, if that is present.
    pub(super) separator: Option<usize>,
    /// The command that the call starts. There are two if it is not clear at which word the command begins.
    pub(super) commands: Vec<Vec<Word>>,
    pub(super) may_have_other_flags: bool,
    /// How far the call could reach if a word is another subcommand than it seems to be.
    pub(super) possible_reach: Reach,
    /// The position in `words` of the next word to read.
    position: usize,
    has_ended_options: bool,
    /// Whether the last word was an option that the table does not list, and that has no value yet.
    follows_unknown_option: bool,
}

pub(super) struct ParsedOption {
    /// The name with its dashes, such as `-f` or `--force`.
    pub(super) name: String,
    pub(super) value: Option<Word>,
    /// The option's row, if the table lists it.
    pub(super) row: Option<&'static OptionRow>,
    /// Whether this follows an option that the table does not list, and so may be that option's value.
    pub(super) may_be_option_value: bool,
}

impl<'a> Arguments<'a> {
    pub(super) fn parse(row: &'static Row, words: &'a [Word]) -> Self {
        let mut arguments = Self {
            rows: vec![row],
            row,
            words,
            subcommand_position: None,
            subcommands: Vec::new(),
            operands: Vec::new(),
            options: Vec::new(),
            groups: Vec::new(),
            separator: None,
            commands: Vec::new(),
            may_have_other_flags: false,
            possible_reach: Reach::Read,
            position: 0,
            has_ended_options: false,
            follows_unknown_option: false,
        };
        while let Some(word) = arguments.next_word() {
            arguments.read_word(word);
        }
        arguments
    }

    /// Whether any of the space-separated options in `names` is present.
    pub(super) fn has(&self, names: &str) -> bool {
        self.options.iter().any(|option| list_contains(names, &option.name))
    }

    /// The values of the space-separated options in `names`.
    pub(super) fn values(&self, names: &'static str) -> impl Iterator<Item = &Word> {
        let named = self.options.iter().filter(move |option| list_contains(names, &option.name));
        named.filter_map(|option| option.value.as_ref())
    }

    pub(super) fn operand_words(&self) -> impl DoubleEndedIterator<Item = &Word> {
        self.operands.iter().map(|operand| &operand.word)
    }

    pub(super) fn has_effect(&self, effect: OptionEffect) -> bool {
        self.options.iter().any(|option| option.effect() == Some(effect))
    }

    /// Whether an argument is, or could be, an option that the table does not list.
    pub(super) fn may_have_unknown_option(&self) -> bool {
        self.may_have_other_flags || self.options.iter().any(|option| option.row.is_none())
    }

    fn next_word(&mut self) -> Option<&'a Word> {
        let word = self.words.get(self.position)?;
        self.position += 1;
        Some(word)
    }

    fn read_word(&mut self, word: &'a Word) {
        let may_be_option_value = std::mem::take(&mut self.follows_unknown_option);
        let is_option = word.text.starts_with('-') && (word.text != "-" || self.find_option("-").is_some());
        if self.has_ended_options || !is_option {
            self.may_have_other_flags |= !self.has_ended_options && word.has_unknown_start();
            self.read_operand(Operand { word: word.clone(), may_be_option_value });
        } else if word.text == "--" {
            self.has_ended_options = true;
            self.separator = Some(self.operands.len());
        } else {
            self.read_option(word, may_be_option_value);
        }
    }

    fn read_option(&mut self, word: &Word, may_be_option_value: bool) {
        let (name, value) = match word.text.split_once('=') {
            Some((name, value)) => (name, Some(word.part(value))),
            None => (word.text.as_str(), None),
        };
        let is_whole = name.starts_with("--")
            || self.rows.iter().any(|row| row.has_single_dash_options)
            || self.find_option(name).is_some();
        if !is_whole {
            self.read_group(word, may_be_option_value);
        } else if word.is_known(name) {
            self.add_option(name, value, may_be_option_value);
        } else {
            self.may_have_other_flags = true;
        }
    }

    /// Reads a group of short options, such as `-rf` or `-n5`.
    fn read_group(&mut self, word: &Word, mut may_be_option_value: bool) {
        let letters = word.text.strip_prefix('-').unwrap_or_default();
        if letters.len() > 1 && letters.bytes().all(|letter| letter.is_ascii_alphanumeric()) {
            self.groups.push(word.text.clone());
        }
        for (offset, letter) in letters.char_indices() {
            let (this, rest) = letters.split_at(offset + letter.len_utf8());
            if !word.is_known(this.split_at(offset).1) {
                self.may_have_other_flags = true;
                return;
            }

            let name = format!("-{letter}");
            let row = self.find_option(&name);
            let takes_rest = match row {
                Some(row) => row.value.is_some(),
                // An option that is not listed may have a value too, as in `-I../include`.
                None => rest.starts_with(|next: char| !next.is_ascii_alphanumeric()),
            };
            if takes_rest && !rest.is_empty() {
                self.may_have_other_flags |= row.is_none() && !word.is_known(rest);
                self.add_option(&name, Some(word.part(rest.strip_prefix('=').unwrap_or(rest))), may_be_option_value);
                return;
            }
            self.add_option(&name, None, may_be_option_value);
            may_be_option_value |= row.is_none();
        }
    }

    fn add_option(&mut self, spelling: &str, mut value: Option<Word>, may_be_option_value: bool) {
        let exact = self.find_option(spelling).map(|row| (spelling, row));
        let (name, row) = exact.or_else(|| self.complete_option(spelling)).unzip();
        if value.is_none() && row.is_some_and(|row| row.value.is_some() && !row.has_optional_value) {
            value = self.next_word().cloned();
        }
        self.follows_unknown_option = row.is_none() && value.is_none();

        if let Some(program) = value.as_ref().filter(|_| row.is_some_and(|row| row.value == Some(Value::Command))) {
            self.take_command(program.clone());
        }
        let name = name.unwrap_or(spelling).to_owned();
        self.options.push(ParsedOption { name, value, row, may_be_option_value });
    }

    fn find_option(&self, name: &str) -> Option<&'static OptionRow> {
        let mut outer_rows = self.rows.iter().rev().skip(1).filter(|row| !row.ends_options_at_operand);
        self.row.option(name).or_else(|| outer_rows.find_map(|row| row.option(name)))
    }

    /// The first listed long option that `spelling` abbreviates. An abbreviation is never trusted to lower the reach.
    fn complete_option(&self, spelling: &str) -> Option<(&'static str, &'static OptionRow)> {
        if !self.row.has_abbreviations || spelling.len() < 3 {
            return None;
        }
        let mut rows = self.row.options.iter().filter(|row| !matches!(row.effect, Some(OptionEffect::Lowers(_))));
        rows.find_map(|row| Some((row.names.split_ascii_whitespace().find(|name| name.starts_with(spelling))?, row)))
    }

    fn read_operand(&mut self, operand: Operand) {
        // Until a word is certain to be an operand, the next one could still be the subcommand.
        let expects_subcommand =
            !self.row.subcommands.is_empty() && self.operands.last().is_none_or(|earlier| earlier.may_be_option_value);
        // A word such as `+nightly` chooses the program's version.
        if expects_subcommand && (operand.word.text.starts_with('+') || self.read_subcommand(&operand)) {
            return;
        }

        if matches!(self.row.operand(self.operands.len()), Value::Command | Value::Package) {
            self.read_command(operand);
            return;
        }
        self.has_ended_options |= self.row.ends_options_at_operand && !operand.may_be_option_value;
        self.operands.push(operand);
    }

    /// Takes `operand` as a subcommand, if it is one that the table lists.
    fn read_subcommand(&mut self, operand: &Operand) -> bool {
        let Some((name, row)) = self.find_subcommand(&operand.word) else {
            // A word that is not known could be any subcommand, unless it is plainly a path.
            if operand.word.as_literal().is_none() && !operand.word.text.contains(['/', '.']) {
                self.possible_reach = further(self.possible_reach, self.row.furthest_reach());
            }
            return false;
        };
        // If this word is an option's value, the next one is the subcommand.
        let next =
            self.words.get(self.position).filter(|next| operand.may_be_option_value && !next.text.starts_with('-'));
        let next_row = next.and_then(|next| self.find_subcommand(next));
        if next_row.is_some_and(|(_, next_row)| next_row.reach > row.reach) {
            return false;
        }
        if next.is_some() || !self.operands.is_empty() {
            // The true subcommand may be the next word or an earlier one, and one that the table does not list.
            self.possible_reach = further(self.possible_reach, self.row.reach);
        }

        self.subcommand_position.get_or_insert(self.position - 1);
        self.subcommands.append(&mut self.operands);
        self.subcommands.push(Operand { word: Word::literal(name), may_be_option_value: false });
        self.rows.push(row);
        self.row = row;
        true
    }

    fn find_subcommand<'w>(&self, word: &'w Word) -> Option<(&'w str, &'static Row)> {
        let name = word.as_literal()?;
        self.row.subcommands.iter().find_map(|row| Some((row.usual_name(name)?, row)))
    }

    fn read_command(&mut self, operand: Operand) {
        let rest = self.words.get(self.position..).unwrap_or_default();
        self.take_command(operand.word.clone());
        if operand.may_be_option_value {
            let start = rest.iter().position(|word| !word.text.starts_with('-'));
            self.commands.extend(start.and_then(|start| rest.get(start..)).map(<[Word]>::to_vec));
        }
    }

    /// Takes `program` and all the remaining words as a command.
    fn take_command(&mut self, program: Word) {
        let rest = self.words.get(self.position..).unwrap_or_default();
        self.commands.push([program].into_iter().chain(rest.iter().cloned()).collect());
        self.position = self.words.len();
    }
}

impl ParsedOption {
    pub(super) fn effect(&self) -> Option<OptionEffect> {
        self.row?.effect
    }
}
