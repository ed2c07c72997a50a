//! The `command` and `flags` of a rule, and how they match one command of a script.
//!
//! A rule that asks or denies must find its command however it is spelt, and must say so when it cannot tell. A rule
//! that allows must match only what it certainly names.

use std::path::Path;

use crate::policy::{
    commands::{
        CommandAnalysis, CommandPart, Operand, ProgramCall, Reach, Word, is_path, program_name, targets::resolve_dots,
    },
    subject::ScriptPart,
};

/// The characters of shell syntax and of wildcards, neither of which a rule's command takes.
const SPECIAL_CHARACTERS: &str = "|&;<>()$`*?'\"\n";

/// Whether a rule matches. The more certain match compares as the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::policy) enum Match {
    No,
    /// It depends on something that is known only when the command runs.
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

/// A program and its subcommands, as the table of programs reads them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct CommandPattern {
    /// The programs that must wrap the command, such as `npx` in `npx vercel`.
    wrappers: Vec<String>,
    program: String,
    /// The program as the rule spells it, which may be a path.
    spelling: String,
    operands: Vec<String>,
    /// The options that are written in the command itself, all of which a call must have.
    flags: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum CommandPatternError {
    #[error(
        "must be a program and its subcommands, like \"git push\"; any arguments may follow, so it needs no *, quotes or shell syntax"
    )]
    NotPlainWords,
    #[error("can never match: it must begin with a program")]
    NoProgram,
    #[error("can never match as it is written: a rule does not compare the values of options, so leave them out")]
    HasOptionValue,
}

impl CommandPattern {
    pub(super) fn new(text: &str) -> Result<Self, CommandPatternError> {
        if text.contains(|letter| SPECIAL_CHARACTERS.contains(letter)) {
            return Err(CommandPatternError::NotPlainWords);
        }
        let words: Vec<_> = text.split_whitespace().map(str::to_owned).collect();
        let (program, args) = words.split_first().ok_or(CommandPatternError::NoProgram)?;
        if program.starts_with('-') || program.contains('=') {
            return Err(CommandPatternError::NoProgram);
        }

        let analysis = CommandAnalysis::of_program(program, args).map_err(|_| CommandPatternError::NotPlainWords)?;
        // A wrapper that is given no command, such as a bare `xargs`, may still add one of its own.
        let is_written = |part: &&CommandPart| {
            part.words.first().and_then(Word::as_literal).is_some_and(|name| words.iter().any(|word| word == name))
        };
        let written: Vec<_> = analysis.parts.iter().take_while(is_written).collect();
        let (innermost, wrappers) = written.split_last().ok_or(CommandPatternError::NoProgram)?;
        let ProgramCall { program, operands, flags, .. } = &innermost.call;

        let operands: Vec<_> = operands.iter().filter_map(|operand| operand.word.as_literal()).collect();
        let arguments: Vec<_> = innermost.words.iter().skip(1).filter_map(Word::as_literal).collect();
        let (options, others): (Vec<&str>, Vec<&str>) = arguments.iter().partition(|word| word.starts_with('-'));
        if operands.len() < others.len() || options.iter().any(|option| option.contains('=')) {
            return Err(CommandPatternError::HasOptionValue);
        }
        // `-rf` also gives `-r` and `-f`, which a call may have in any order.
        let is_group = |flag: &String| {
            flag.len() > 2 && flag.get(..2).is_some_and(|first| flags.iter().any(|other| other == first))
        };
        Ok(Self {
            wrappers: wrappers.iter().filter_map(|wrapper| wrapper.call.program.clone()).collect(),
            program: program.clone().ok_or(CommandPatternError::NoProgram)?,
            spelling: innermost.words.first().map(Word::to_string).unwrap_or_default(),
            operands: operands.into_iter().map(str::to_owned).collect(),
            flags: flags.iter().filter(|flag| !is_group(flag)).cloned().collect(),
        })
    }

    /// Whether the part is this command, for a rule that asks or denies.
    pub(super) fn restricts(&self, command: ScriptPart<'_>) -> Match {
        let part = command.part();
        if part.is_opaque {
            return Match::Maybe;
        }
        let call = &part.call;
        if self.operands.is_empty() && self.is_run_by(call) {
            return Match::Yes;
        }
        if call.program.as_ref() != Some(&self.program) || !self.has_wrappers_around(command) {
            return Match::No;
        }
        let flags = self.flags.iter().map(|flag| flag_match(flag, call));
        flags.fold(operands_match(&self.operands, &call.operands), Match::min)
    }

    /// Whether the part is certainly this command and nothing else, for a rule that allows.
    pub(super) fn allows(&self, command: ScriptPart<'_>) -> bool {
        let part = command.part();
        let call = &part.call;
        let certain = call.operands.iter().take(self.operands.len()).filter(|operand| !operand.may_be_option_value);
        let operands = certain.filter_map(|operand| operand.word.as_literal());
        self.admits_program(part)
            && !call.is_redefined
            && self.has_wrappers_around(command)
            && operands.eq(self.operands.iter().map(String::as_str))
            && self.flags.iter().all(|flag| call.flags.contains(flag))
    }

    /// Whether the part starts this program. An agent can give any file a program's name, so a name does not let a file
    /// that is run by its path use the network.
    pub(super) fn admits_program(&self, part: &CommandPart) -> bool {
        let Some(first) = part.words.first().filter(|_| part.call.program.as_ref() == Some(&self.program)) else {
            return false;
        };
        if is_path(&self.spelling) {
            resolve_dots(Path::new(&self.spelling)) == resolve_dots(Path::new(&first.text))
        } else {
            part.names_system_program() || part.call.reach <= Reach::Files
        }
    }

    /// Whether an interpreter is given this program as its file, as in `bash deploy.sh`.
    fn is_run_by(&self, call: &ProgramCall) -> bool {
        let file = call.code_source.as_ref().and_then(|source| source.file.as_ref());
        file.is_some_and(|file| program_name(&file.text) == self.program)
    }

    fn has_wrappers_around(&self, command: ScriptPart<'_>) -> bool {
        self.wrappers.iter().all(|name| command.wrappers().any(|wrapper| wrapper.call.program.as_ref() == Some(name)))
    }
}

/// Whether the call has `flag`. Many programs take any start of a long option for the option.
pub(super) fn flag_match(flag: &str, call: &ProgramCall) -> Match {
    if call.flags.iter().any(|given| given == flag) {
        return Match::Yes;
    }
    let abbreviates = |given: &String| given.len() > 2 && given.starts_with("--") && flag.starts_with(given.as_str());
    if call.may_have_other_flags || call.is_redefined || call.flags.iter().any(abbreviates) {
        Match::Maybe
    } else {
        Match::No
    }
}

/// Whether `operands` begin with `wanted`, leaving out those that may only be the value of an option.
fn operands_match(wanted: &[String], operands: &[Operand]) -> Match {
    let mut operands = operands.iter();
    for word in wanted {
        let is_skipped = |operand: &&Operand| {
            operand.may_be_option_value && operand.word.as_literal().is_some_and(|text| text != word)
        };
        match operands.find(|operand| !is_skipped(operand)) {
            Some(operand) if operand.word.text == *word => {}
            Some(operand) if operand.word.as_literal().is_none() => return Match::Maybe,
            _ => return Match::No,
        }
    }
    Match::Yes
}
