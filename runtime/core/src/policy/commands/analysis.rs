//! Splits a command line or a script into the commands that it would run, and says what each does.

use super::{
    call::{PathUse, ProgramCall, Reach},
    shell::{ScriptError, ScriptReader},
    word::Word,
};
use crate::display::shorten;

const MAX_TEXT_CHARS: usize = 200;

/// Every command that a command line or a script would run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CommandAnalysis {
    /// The commands in the order in which they are written. A wrapper comes before what it wraps.
    pub parts: Vec<CommandPart>,
    /// Why the script could not be parsed, if it could not. It then has one part, which is opaque.
    pub syntax_error: Option<String>,
}

/// One command of a script, with its redirections.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommandPart {
    /// The command as it is written, cut if it is long.
    pub text: String,
    /// The program and its arguments. A bare redirection or assignment has none.
    pub words: Vec<Word>,
    /// What the command does. Its reach, paths and `is_redefined` include what its redirections and variables add. Its
    /// relative paths start from the folder in which the script starts, whatever `cd` came before.
    pub call: ProgramCall,
    /// The position among the parts of the command that starts this one, such as `env`, `xargs` or `sh -c`.
    pub wrapper: Option<usize>,
    /// Whether the part could be any command, as with `eval "$x"`, `$tool build` or `cat file | sh`.
    pub is_opaque: bool,
    /// Whether the shell does the work itself, as with `cd`, `echo` or a function, so that no program is started.
    pub is_builtin: bool,
}

/// A limit that a script is past. Such a script is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ScriptLimit {
    #[error("script_too_long: a script has at most {0} bytes; write it to a file and run that")]
    Length(usize),
    #[error("script_too_deep: a script nests at most {0} levels; simplify it")]
    Nesting(usize),
    #[error(
        "script_too_deep: a script has at most {0} substitutions that are not plain; write it to a file and run that"
    )]
    Substitutions(usize),
    #[error("script_too_complex: the script nests or expands too much for its size; write it to a file and run that")]
    Work,
}

impl CommandPart {
    /// A part that the shell carries out itself, with no words.
    pub(super) fn of_shell(text: &str, call: ProgramCall) -> Self {
        let text = shorten(text, MAX_TEXT_CHARS);
        Self { text, words: Vec::new(), call, wrapper: None, is_opaque: false, is_builtin: true }
    }

    pub(super) fn opaque(text: &str) -> Self {
        let call = ProgramCall { runs_code: true, may_have_other_flags: true, ..ProgramCall::new(Reach::Files) };
        Self { words: vec![Word::unknown()], is_opaque: true, is_builtin: false, ..Self::of_shell(text, call) }
    }
}

impl CommandAnalysis {
    /// Analyses a bash script.
    pub fn of_script(script: &str) -> Result<Self, ScriptLimit> {
        Self::from_parts(ScriptReader::read_script(script), script)
    }

    /// Analyses one program that is started with these arguments, and no shell.
    pub fn of_program(command: &str, args: &[String]) -> Result<Self, ScriptLimit> {
        let words = [command].into_iter().chain(args.iter().map(String::as_str)).map(Word::literal).collect();
        Self::from_parts(ScriptReader::read_words(words), command)
    }

    fn from_parts(parts: Result<Vec<CommandPart>, ScriptError>, text: &str) -> Result<Self, ScriptLimit> {
        match parts {
            Ok(parts) => Ok(Self { parts, syntax_error: None }),
            Err(ScriptError::Syntax(error)) => {
                Ok(Self { parts: vec![CommandPart::opaque(text)], syntax_error: Some(error) })
            }
            Err(ScriptError::Limit(limit)) => Err(limit),
        }
    }

    /// The analysis of a command whose arguments hold a script that is past a limit. It counts as not parsed.
    pub fn past_limit(limit: ScriptLimit) -> Self {
        Self { parts: vec![CommandPart::opaque("")], syntax_error: Some(limit.to_string()) }
    }

    /// The furthest that any part reaches.
    pub fn reach(&self) -> Reach {
        self.parts.iter().map(|part| part.call.reach).max().unwrap_or(Reach::Read)
    }

    pub fn is_outward(&self) -> bool {
        self.parts.iter().any(|part| matches!(part.call.reach, Reach::Outward(_)))
    }

    /// The positions of the commands that the part at `wrapper` starts itself. All that it starts follow it directly.
    pub fn wrapped_by(&self, wrapper: usize) -> impl Iterator<Item = usize> {
        let following = self.parts.iter().enumerate().skip(wrapper + 1);
        let inside = following.take_while(move |(_, part)| part.wrapper >= Some(wrapper));
        inside.filter(move |(_, part)| part.wrapper == Some(wrapper)).map(|(index, _)| index)
    }

    /// The paths that any part names.
    pub fn paths(&self) -> impl Iterator<Item = &PathUse> {
        self.parts.iter().flat_map(|part| &part.call.paths)
    }
}
