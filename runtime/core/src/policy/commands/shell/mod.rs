//! Follows a bash script without running it, and collects each command that it could run.
//!
//! Whatever cannot be known falls on the safe side: such a command is no read, and is opaque if it could be any.
//!
//! | Module | Job |
//! |---|---|
//! | [`syntax`] | Parses with a library, within limits |
//! | [`here_documents`], [`nesting`] | Keep from the library what it would misread, or take too long over |
//! | [`control_flow`] | Goes through lists, pipelines, loops and functions |
//! | [`commands`] | Makes the part for one simple command, and follows what it wraps |
//! | [`builtins`] | The commands that the shell carries out itself |
//! | [`redirections`] | Turns redirections into paths and input |
//! | [`pieces`], [`fields`] | Expand a word: its quotes and substitutions, and then its braces, splitting and globs |
//! | [`environment`] | The variables that send a program to other settings or to another machine |
//! | [`guesses`] | What a command probably does, where that cannot be followed with certainty |
//! | [`state`] | What is known of the current folder, the variables and the functions |

mod builtins;
mod commands;
mod control_flow;
mod environment;
mod fields;
mod guesses;
mod here_documents;
mod nesting;
mod pieces;
mod redirections;
mod state;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::{
    analysis::{CommandPart, ScriptLimit},
    call::{ProgramCall, Reach, WrappedBody},
    word::Word,
};
use environment::Environment;
use state::ShellState;

const MAX_SCRIPT_BYTES: usize = 64 << 10;
/// The most levels of compound commands, substitutions and wrappers inside one another.
const MAX_NESTING: usize = 16;
/// The most work for one script. A byte that is parsed or expanded counts as 1, each time.
const MAX_WORK: usize = 2 << 20;
/// What one part counts toward [`MAX_WORK`].
const WORK_OF_PART: usize = 200;

/// Why a script could not be followed to its end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum ScriptError {
    Limit(ScriptLimit),
    /// The text says where, and quotes nothing of the script.
    Syntax(String),
}

type Result<T> = std::result::Result<T, ScriptError>;

/// What a command reads from its standard input, or writes to its standard output.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
enum Stream {
    /// Nothing, as for the first command of a script.
    #[default]
    Empty,
    /// A here-document, or what `echo`, `pwd` or `mktemp` prints.
    Text(Word),
    File(Word),
    Unknown,
}

/// The analysis of one script, while it is being made.
#[derive(Default)]
pub(super) struct ScriptReader {
    parts: Vec<CommandPart>,
    state: ShellState,
    /// The position of the part that starts the commands which are being read.
    wrapper: Option<usize>,
    depth: usize,
    /// How many loops the commands that are being read stand in.
    loop_depth: usize,
    work: usize,
    /// Whether the script sets, for all its commands, a variable such as `PATH` that can redirect a program.
    redefines_programs: bool,
    /// Whether `set -a` exports every variable.
    exports_all: bool,
    /// Whether the script has done something after which the value of no variable can be known.
    trusts_no_variable: bool,
    /// The functions that may be defined.
    function_names: BTreeSet<String>,
    /// Whether the script has a text that would run a command if bash took it for arithmetic.
    has_code_in_subscript: bool,
    /// The names that a download may have been saved under. There is at least one once anything is downloaded.
    downloaded_names: BTreeSet<String>,
    environment: Environment,
    /// Whether the script is itself a guess. Guesses inside it are not followed, which bounds the work.
    is_guessing: bool,
    /// The work that guesses have taken. It is counted apart, so that a guess never gets a script refused.
    guessing_work: usize,
}

impl ScriptReader {
    pub(super) fn read_script(script: &str) -> Result<Vec<CommandPart>> {
        let mut reader = Self { has_code_in_subscript: has_code_in_subscript(script), ..Self::default() };
        reader.follow_script(script, Stream::Empty)?;
        Ok(reader.finish())
    }

    /// Reads one program and its arguments, which no shell has seen.
    pub(super) fn read_words(words: Vec<Word>) -> Result<Vec<CommandPart>> {
        let mut reader = Self::default();
        reader.follow_program(commands::SimpleCommand::of_words(words, Stream::Empty))?;
        Ok(reader.finish())
    }

    /// A loop, a function or a trap may run a command after a later line has redefined it, so all are marked.
    fn finish(mut self) -> Vec<CommandPart> {
        for part in self.parts.iter_mut().filter(|part| self.redefines_programs && !part.is_builtin) {
            part.call.mark_redefined();
        }
        for part in &mut self.parts {
            self.environment.apply_to(&mut part.call);
        }
        self.parts
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK { Err(ScriptError::Limit(ScriptLimit::Work)) } else { Ok(()) }
    }

    /// Does `work` one level deeper.
    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(ScriptError::Limit(ScriptLimit::Nesting(MAX_NESTING)));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Does `work` in a subshell, whose folder and variables end with it.
    fn in_subshell<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.copy_state()?;
        let result = work(self);
        self.state = outer;
        result
    }

    /// Does `work` that may or may not happen, so that only what holds either way stays known.
    fn perhaps<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.copy_state()?;
        let result = work(self);
        self.state.merge(&before);
        result
    }

    fn copy_state(&mut self) -> Result<ShellState> {
        self.spend(self.state.size())?;
        Ok(self.state.clone())
    }

    /// Adds a part, and returns its position.
    fn add_part(&mut self, part: CommandPart) -> Result<usize> {
        self.spend(WORK_OF_PART)?;
        self.parts.push(CommandPart { wrapper: self.wrapper, ..part });
        Ok(self.parts.len() - 1)
    }

    /// Adds the part for code that cannot be known.
    fn add_opaque_part(&mut self, text: &str) -> Result<()> {
        let mut part = CommandPart::opaque(text);
        self.mark_if_downloaded(&mut part.call, None);
        self.add_part(part).map(drop)
    }

    /// Adds the part for shell code of which some pieces are not known.
    fn add_partly_known_script(&mut self, script: Word) -> Result<()> {
        let mut part = CommandPart::opaque(&script.text);
        self.mark_if_downloaded(&mut part.call, None);
        part.call.guessed.commands.push(WrappedBody::Script(script));
        let position = self.add_part(part)?;
        self.follow_guessed_commands(position);
        Ok(())
    }
}

fn has_code_in_subscript(script: &str) -> bool {
    script.contains("[$(") || script.contains("[`")
}

impl ProgramCall {
    fn mark_running_code(&mut self) {
        self.runs_code = true;
        self.reach = self.reach.max(Reach::Files);
    }

    fn mark_redefined(&mut self) {
        self.is_redefined = true;
        self.reach = self.reach.max(Reach::Files);
    }
}
