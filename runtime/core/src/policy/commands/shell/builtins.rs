//! The commands that bash carries out itself, and what they do to the commands after them.

use super::{
    Result, ScriptReader, Stream, commands::SimpleCommand, pieces::decode_escapes, state::redirects_when_exported,
};
use crate::policy::commands::{
    call::{CodeSource, Operand, PathAction, PathUse, ProgramCall, Reach, WrappedBody, WrappedCommand},
    list_contains,
    programs::describe_call,
    word::{Word, WordForm, WordRoot},
};

/// The builtins that change nothing outside the shell, and nothing in it that matters here.
const INERT: &str = ": break continue dirs disown exit help jobs return shift times type ulimit umask unalias wait";
/// The builtins that are also programs, and so have a row in the table.
const IN_TABLE: &str = "echo printf test [ true false pwd kill";
const DECLARATIONS: &str = "export declare typeset local readonly";
/// The builtins that can run a command, or change what a name runs, in ways that are not followed.
const OPAQUE: &str = "alias bind compgen complete enable fc hash";

/// Whether the command that begins with `words` takes assignments as its arguments.
pub(super) fn declares_variables(words: &[Word]) -> bool {
    words.first().and_then(Word::as_literal).is_some_and(|name| list_contains(DECLARATIONS, name))
}

impl ScriptReader {
    pub(super) fn follow_builtin_or_program(&mut self, command: SimpleCommand) -> Result<Stream> {
        let Some((first, args)) = command.fields.words.split_first() else {
            self.follow_call(ProgramCall::new(Reach::Read), command, true)?;
            return Ok(Stream::Unknown);
        };
        let name = first.as_literal().unwrap_or_default();
        // A function may have set any variable.
        if self.function_names.contains(name) {
            self.state.forget_variables();
        }

        let mut output = Stream::Unknown;
        let call = if self.state.functions.contains(name) {
            ProgramCall::new(Reach::Read)
        } else if list_contains(IN_TABLE, name) {
            if !command.redirections.diverts_output {
                output = printed_by(name, args);
            }
            if name == "printf"
                && args.first().is_some_and(|first| first.as_literal().is_none_or(|text| text.starts_with("-v")))
            {
                self.forget_named_variables(args);
                self.state.forget_variables();
            }
            describe_call(&command.fields.words)
        } else {
            match self.describe_builtin(name, args)? {
                Some(call) => call,
                None => return self.follow_program(command),
            }
        };

        let folder = folder_entered_by(name, args).filter(|_| !self.state.functions.contains(name));
        let functions = self.state.functions.clone();
        // `command git` and its like pass over a function of that name.
        let skips_functions = list_contains("command builtin exec", name);
        if skips_functions {
            self.state.functions.clear();
        }
        self.follow_call(call, command, true)?;
        if skips_functions {
            self.state.functions = functions;
        }
        if let Some(folder) = folder {
            self.state.change_folder(&folder);
        }
        Ok(output)
    }

    /// Returns `None` if `name` is no builtin.
    fn describe_builtin(&mut self, name: &str, args: &[Word]) -> Result<Option<ProgramCall>> {
        let option_count = args.iter().take_while(|arg| arg.text.len() > 1 && arg.text.starts_with(['-', '+'])).count();
        let (options, operands) = args.split_at(option_count);
        let has_option =
            |letters: &str| options.iter().any(|option| option.text.contains(|letter| letters.contains(letter)));
        let mut call = ProgramCall::new(Reach::Read);
        let mut wrap = |body| call.wrapped.push(WrappedCommand { body, variables: Vec::new(), folder: None });

        match name {
            "cd" | "pushd" | "popd" => {
                let folder = folder_entered_by(name, args);
                call.paths.extend(folder.map(|path| PathUse { path, action: PathAction::List, is_recursive: false }));
            }
            "eval" => {
                wrap(WrappedBody::Script(join_with_spaces(args.strip_prefix(&[Word::literal("--")]).unwrap_or(args))))
            }
            "trap" if operands.len() > 1 => {
                // It runs at some later point.
                self.state.forget_variables();
                operands.first().cloned().map(WrappedBody::Script).into_iter().for_each(wrap);
            }
            "command" if has_option("vV") => {}
            "exec" if has_option("a") => wrap(WrappedBody::Words(operands.get(1..).unwrap_or_default().to_vec())),
            "command" | "builtin" | "exec" if !operands.is_empty() => wrap(WrappedBody::Words(operands.to_vec())),
            "source" | "." => {
                let file = operands.first().cloned().unwrap_or_else(Word::unknown);
                call.paths.push(PathUse { path: file.clone(), action: PathAction::Read, is_recursive: false });
                call.code_source = Some(CodeSource { file: Some(file), is_shell: true });
                call.subcommand_count = 1;
                call.mark_running_code();
                self.state.forget_variables();
            }
            "let" => operands.iter().try_for_each(|expression| self.note_arithmetic(&expression.text))?,
            "read" | "getopts" | "unset" => {
                self.forget_named_variables(args);
                if name == "unset" {
                    self.state.functions.clear();
                }
            }
            "mapfile" | "readarray" if !has_option("C") => self.forget_named_variables(args),
            "set" | "shopt" => {
                let names = |option| args.iter().any(|arg| arg.text == option);
                self.exports_all |= has_option("ak") || names("allexport") || names("keyword");
                self.redefines_programs |= has_option("k") || names("keyword");
                if names("lastpipe") {
                    self.stop_trusting_variables();
                }
            }
            _ if list_contains(DECLARATIONS, name) => {
                let exports = name == "export" || has_option("x");
                let redirects = |operand: &Word| {
                    operand
                        .as_literal()
                        .is_none_or(|text| text.contains('=') || exports && redirects_when_exported(text))
                };
                self.redefines_programs |= operands.iter().any(redirects) || has_option("n");
                // These make a variable stand for another, or change each value that it is given.
                if name == "readonly"
                    || has_option("nilur")
                    || operands.iter().any(|operand| operand.as_literal().is_none_or(|text| text.contains('=')))
                {
                    self.stop_trusting_variables();
                }
            }
            "mapfile" | "readarray" => wrap(WrappedBody::Script(Word::unknown())),
            _ if list_contains(OPAQUE, name) && !args.is_empty() => wrap(WrappedBody::Script(Word::unknown())),
            "trap" | "command" | "builtin" | "exec" => {}
            _ if list_contains(INERT, name) || list_contains(OPAQUE, name) => {}
            _ => return Ok(None),
        }
        call.program = Some(if name == "." { "source" } else { name }.into());
        call.operands =
            operands.iter().map(|word| Operand { word: word.clone(), may_be_option_value: false }).collect();
        call.flags = options.iter().map(Word::to_string).collect();
        Ok(Some(call))
    }

    /// Makes unknown each variable that one of `args` could name.
    fn forget_named_variables(&mut self, args: &[Word]) {
        for arg in args {
            match arg.as_literal() {
                Some(name) => self.assign(name.split('[').next().unwrap_or_default(), Word::unknown()),
                None => self.state.forget_variables(),
            }
        }
    }
}

/// The folder that `cd` or one of its like changes to. A script is taken to succeed in that.
fn folder_entered_by(name: &str, args: &[Word]) -> Option<Word> {
    let operand = args.iter().find(|arg| arg.text == "-" || !arg.text.starts_with('-'));
    match (name, operand) {
        ("cd" | "pushd", Some(folder)) if folder.text != "-" && !folder.text.starts_with('+') => Some(folder.clone()),
        ("cd", None) => Some(Word { root: WordRoot::Home, ..Word::literal("~") }),
        ("cd" | "pushd" | "popd", _) => Some(Word::unknown()),
        _ => None,
    }
}

/// What `echo`, `printf` or `pwd` prints, where that is plain.
fn printed_by(name: &str, args: &[Word]) -> Stream {
    let has_option = args.first().is_some_and(|first| first.text.starts_with('-'));
    match (name, args) {
        ("pwd", []) => Stream::Text(Word::literal(".")),
        ("echo", _) if !has_option && !args.iter().any(|arg| arg.text.contains('\\')) => {
            Stream::Text(join_with_spaces(args))
        }
        ("printf", [format]) if !has_option && format.as_literal().is_some_and(|text| !text.contains('%')) => {
            Stream::Text(decode_escapes(&format.text))
        }
        _ => Stream::Unknown,
    }
}

fn join_with_spaces(words: &[Word]) -> Word {
    match words {
        [only] if only.form == WordForm::Literal => only.clone(),
        _ if words.iter().any(|word| word.form != WordForm::Literal) => {
            Word { text: words.iter().map(Word::glob_text).collect::<Vec<_>>().join(" "), ..Word::unknown() }
        }
        _ => Word::literal(words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")),
    }
}
