//! Makes the part for one simple command, and follows the commands and the code that it starts.

use brush_parser::ast::{
    self, Assignment, AssignmentName, AssignmentValue, CommandPrefixOrSuffixItem as Item, IoRedirect,
};

use super::{
    Result, ScriptReader, Stream,
    fields::Fields,
    guesses::may_be_outside,
    redirections::{PIPE_FILE, Redirections, is_stream_file},
    state::{redirects_when_exported, redirects_when_set},
};
use crate::policy::commands::{
    analysis::CommandPart,
    call::{CodeSource, OutwardAction, PathAction, PathUse, ProgramCall, Reach, WrappedBody, WrappedCommand},
    programs::{describe_call, destroys_data, guess_effects_of_code},
    word::{Word, WordForm, WordRoot},
};

/// A command after its words are expanded.
#[derive(Default)]
pub(super) struct SimpleCommand {
    pub text: String,
    pub fields: Fields,
    pub redirections: Redirections,
    pub input: Stream,
    /// Whether it is given a variable that can make it run other code.
    pub is_redefined: bool,
    /// Whether one of its words is the output of a download.
    pub has_downloaded_word: bool,
}

impl SimpleCommand {
    pub(super) fn of_words(words: Vec<Word>, input: Stream) -> Self {
        let text = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        Self { text, fields: Fields { words, may_have_more: false }, input, ..Self::default() }
    }
}

impl ScriptReader {
    pub(super) fn follow_simple_command(&mut self, written: &ast::SimpleCommand, input: Stream) -> Result<Stream> {
        let first_part = self.parts.len();
        let mut command = SimpleCommand::default();
        let mut texts = Vec::new();
        let mut assignments = Vec::new();
        for item in written.prefix.iter().flat_map(|prefix| &prefix.0) {
            texts.push(item_text(item));
            match item {
                Item::AssignmentWord(assignment, _) => {
                    let (name, value) = self.follow_assignment(assignment)?;
                    // A later assignment sees this one, if there is no command.
                    if written.word_or_name.is_none() {
                        self.assign(name, value.clone());
                    }
                    assignments.push((name, value));
                }
                _ => self.follow_item(item, &mut command)?,
            }
        }
        if let Some(name) = &written.word_or_name {
            texts.push(name.value.clone());
            self.expand_into(&name.value, &mut command.fields)?;
        }
        for item in written.suffix.iter().flat_map(|suffix| &suffix.0) {
            texts.push(item_text(item));
            self.follow_item(item, &mut command)?;
        }

        command.text = texts.join(" ");
        command.input = command.redirections.input.take().unwrap_or(input);
        command.has_downloaded_word = self.parts.iter().skip(first_part).any(|part| part.call.downloads);
        let runs_nothing = command.fields.words.is_empty();
        for (name, value) in assignments {
            if runs_nothing {
                self.assign(name, value);
            } else {
                self.environment.note(name, &value);
                // `IFS= read` only changes how that one command splits its input.
                command.is_redefined |= redirects_when_exported(name) && name != "IFS";
            }
        }
        if runs_nothing && !command.redirections.has_effect() {
            return Ok(Stream::Empty);
        }
        let has_substitution = self.parts.len() > first_part;
        let output = self.follow_builtin_or_program(command)?;
        if has_substitution {
            self.guess_use_of_listed_names(first_part);
        }
        Ok(output)
    }

    fn follow_item(&mut self, item: &Item, command: &mut SimpleCommand) -> Result<()> {
        match item {
            Item::IoRedirect(redirection) => self.follow_redirection(redirection, &mut command.redirections),
            Item::ProcessSubstitution(_, substituted) => {
                command.fields.words.push(Word::literal(PIPE_FILE));
                self.follow_process_substitution(substituted)
            }
            // The value in `export a=$b` is not split.
            Item::AssignmentWord(assignment, _) if super::builtins::declares_variables(&command.fields.words) => {
                let (name, value) = self.follow_assignment(assignment)?;
                self.assign(name, value);
                command.fields.words.push(Word::literal(name));
                Ok(())
            }
            Item::Word(word) | Item::AssignmentWord(_, word) => self.expand_into(&word.value, &mut command.fields),
        }
    }

    /// Returns the variable's name and its value.
    fn follow_assignment<'a>(&mut self, assignment: &'a Assignment) -> Result<(&'a str, Word)> {
        let mut value = match &assignment.value {
            AssignmentValue::Scalar(word) => self.expand_whole(&word.value)?,
            AssignmentValue::Array(elements) => {
                for (index, element) in elements {
                    index.iter().try_for_each(|index| self.follow_arithmetic(&index.value))?;
                    self.expand_whole(&element.value)?;
                }
                Word::unknown()
            }
        };
        let name = match &assignment.name {
            AssignmentName::VariableName(name) => name,
            AssignmentName::ArrayElementName(name, index) => {
                self.follow_arithmetic(index)?;
                value = Word::unknown();
                name
            }
        };
        Ok((name, if assignment.append { Word::unknown() } else { value }))
    }

    pub(super) fn assign(&mut self, name: &str, value: Word) {
        self.environment.note(name, &value);
        self.redefines_programs |= redirects_when_set(name) || self.exports_all && redirects_when_exported(name);
        self.state.set(name, if self.trusts_no_variable { Word::unknown() } else { value });
        if name == "IFS" {
            self.stop_trusting_variables();
        }
    }

    /// From here on no variable is known, because values may be split or changed in ways that are not followed.
    pub(super) fn stop_trusting_variables(&mut self) {
        self.trusts_no_variable = true;
        self.state.forget_variables();
    }

    /// Adds the part for a command that starts a program, and follows what that starts in turn.
    pub(super) fn follow_program(&mut self, command: SimpleCommand) -> Result<Stream> {
        let words = &command.fields.words;
        self.spend(words.iter().map(|word| word.text.len() + 1).sum())?;
        let mut call = describe_call(words);
        if command.fields.may_have_more {
            let with_more = describe_call(&[words.as_slice(), &[Word::unknown()]].concat());
            call.is_routine = with_more.is_routine && (call.is_routine || call.reach <= Reach::Network);
            call.reach = call.reach.max(with_more.reach);
            call.may_have_other_flags |= with_more.may_have_other_flags;
        }
        let first_may_split =
            command.fields.may_have_more && words.first().is_some_and(|first| first.form == WordForm::Unknown);
        if call.program.is_none() || first_may_split {
            self.add_opaque_part(&command.text)?;
        }
        if command.has_downloaded_word && call.runs_code && call.reach == Reach::Files {
            call.reach = Reach::Outward(OutwardAction::RunDownload);
        }
        if let Some(program) = words.first().filter(|first| first.text.contains('/')) {
            self.mark_if_downloaded(&mut call, Some(program));
        }
        // Git changes the repository of its folder, which may be outside the workspace.
        if call.program.as_deref() == Some("git")
            && call.reach > Reach::Read
            && self.state.folders.iter().any(may_be_outside)
        {
            call.paths.push(PathUse { path: Word::literal("."), action: PathAction::Write, is_recursive: false });
        }

        // A database client may get its statements as input.
        if let (Reach::Outward(OutwardAction::ServiceChange), Stream::Text(statements)) = (call.reach, &command.input) {
            call.is_routine &= !destroys_data(statements);
        }

        let output = output_of(&call, &command);
        self.follow_call(call, command, false)?;
        Ok(output)
    }

    /// Adds the part for `call`, with the command's redirections and variables, and follows what it wraps.
    pub(super) fn follow_call(
        &mut self,
        mut call: ProgramCall,
        command: SimpleCommand,
        is_builtin: bool,
    ) -> Result<()> {
        let SimpleCommand { text, fields, redirections, input, is_redefined, .. } = command;
        redirections.add_to(&mut call);
        if is_redefined {
            call.mark_redefined();
        }
        let code = call.code_source.clone().and_then(|source| self.code_from(&source, &input, &mut call));
        self.place_paths(&mut call)?;
        if call.downloads {
            let saved =
                call.paths.iter().map(|used| &used.path).chain(call.operands.iter().map(|operand| &operand.word));
            self.downloaded_names.extend(saved.map(|word| file_name(word).to_owned()).chain([String::new()]));
        }

        let wrapped: Vec<_> = call.wrapped.iter().cloned().chain(code).collect();
        let part = CommandPart { words: fields.words, is_builtin, ..CommandPart::of_shell(&text, call) };
        let position = self.add_part(part)?;
        self.follow_guessed_commands(position);
        let outer_wrapper = self.wrapper.replace(position);
        for inner in wrapped {
            self.nested(|reader| reader.follow_wrapped(inner, input.clone(), is_redefined, is_builtin))?;
        }
        self.wrapper = outer_wrapper;
        Ok(())
    }

    /// The script that a shell reads from its input or from a pipe. Code in a file is not looked at.
    fn code_from(&self, source: &CodeSource, input: &Stream, call: &mut ProgramCall) -> Option<WrappedCommand> {
        let code = match (&source.file, input) {
            (Some(file), _) if !is_stream_file(&file.text) => Stream::File(file.clone()),
            (Some(file), _) if file.text != "/dev/stdin" => Stream::Unknown,
            _ => input.clone(),
        };
        if let (Stream::Text(text), false) = (&code, source.is_shell) {
            guess_effects_of_code(text, &mut call.guessed);
        }
        let script = match code {
            Stream::Empty => return None,
            Stream::File(file) => {
                self.mark_if_downloaded(call, Some(&file));
                return None;
            }
            Stream::Text(text) if text.form == WordForm::Literal => text,
            Stream::Text(text) => {
                self.mark_if_downloaded(call, None);
                text
            }
            Stream::Unknown => {
                self.mark_if_downloaded(call, None);
                Word::unknown()
            }
        };
        source.is_shell.then(|| WrappedCommand {
            body: WrappedBody::Script(script),
            variables: Vec::new(),
            folder: None,
        })
    }

    /// Follows what a program or a builtin starts. Only a builtin, such as `eval`, shares the shell's state with that.
    fn follow_wrapped(
        &mut self,
        wrapped: WrappedCommand,
        input: Stream,
        is_redefined: bool,
        by_builtin: bool,
    ) -> Result<()> {
        let outer_state = self.copy_state()?;
        if !by_builtin {
            self.state.forget_variables();
            self.state.functions.clear();
        }
        wrapped.folder.iter().for_each(|folder| self.state.change_folder(folder));

        wrapped.variables.iter().for_each(|name| self.environment.note(name, &Word::unknown()));

        let first_part = self.parts.len();
        match wrapped.body {
            WrappedBody::Words(words) if words.is_empty() => {}
            WrappedBody::Words(words) if by_builtin => {
                self.follow_builtin_or_program(SimpleCommand::of_words(words, input))?;
            }
            WrappedBody::Words(words) => {
                self.follow_program(SimpleCommand::of_words(words, input))?;
            }
            WrappedBody::Script(script) if script.form == WordForm::Literal => {
                self.has_code_in_subscript |= super::has_code_in_subscript(&script.text);
                self.follow_script(&script.text, if input == Stream::Empty { input } else { Stream::Unknown })?;
            }
            WrappedBody::Script(script) => {
                self.add_partly_known_script(script)?;
                self.state.forget_variables();
            }
        }

        if is_redefined || wrapped.variables.iter().any(|name| redirects_when_exported(name)) {
            self.parts.iter_mut().skip(first_part).for_each(|part| part.call.mark_redefined());
        }
        if !by_builtin {
            self.state = outer_state;
        }
        Ok(())
    }

    /// Makes the call's paths start from the folder in which the script started.
    pub(super) fn place_paths(&mut self, call: &mut ProgramCall) -> Result<()> {
        self.spend(
            (call.paths.len() + call.guessed.paths.len())
                * self.state.folders.iter().map(|folder| folder.text.len()).sum::<usize>(),
        )?;
        let in_each_folder = |used: &PathUse| {
            let mut placed: Vec<_> =
                self.state.folders.iter().map(|folder| PathUse { path: folder.join(&used.path), ..*used }).collect();
            placed.dedup();
            placed
        };
        call.paths = call.paths.iter().flat_map(in_each_folder).collect();
        call.guessed.paths = call.guessed.paths.iter().flat_map(in_each_folder).collect();
        Ok(())
    }

    /// Marks a call that runs the code in `file`, or code that is not known, if that may have been downloaded.
    pub(super) fn mark_if_downloaded(&self, call: &mut ProgramCall, file: Option<&Word>) {
        let may_be_download = match file {
            Some(file) if file.form == WordForm::Literal => self.downloaded_names.contains(file_name(file)),
            _ => !self.downloaded_names.is_empty(),
        };
        if may_be_download {
            call.extend_reach(Reach::Outward(OutwardAction::RunDownload));
        }
    }
}

/// What a program prints, if its words show that.
fn output_of(call: &ProgramCall, command: &SimpleCommand) -> Stream {
    let is_plain = !command.redirections.diverts_output && !command.is_redefined && call.operands.is_empty();
    match (call.program.as_deref(), &command.input) {
        (Some("cat"), text @ Stream::Text(_)) if is_plain && call.flags.is_empty() => text.clone(),
        (Some("mktemp"), _) if is_plain && command.fields.words.iter().skip(1).all(|word| word.text == "-d") => {
            Stream::Text(Word { text: "$TMPDIR/tmp".into(), form: WordForm::Literal, root: WordRoot::Temporary })
        }
        (Some("realpath"), _) => match &call.operands[..] {
            [only] if may_be_outside(&only.word) => {
                Stream::Text(Word { text: only.word.glob_text(), form: WordForm::Unknown, root: only.word.root })
            }
            _ => Stream::Unknown,
        },
        // The current folder is held as `.`, whose own `dirname` would be itself.
        (Some("dirname"), _)
            if command.text.contains("PWD") && command.fields.words.last() == Some(&Word::literal(".")) =>
        {
            Stream::Text(Word { text: "..".into(), ..Word::unknown() })
        }
        _ => Stream::Unknown,
    }
}

fn file_name(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
}

/// An item as it is written, without the body of a here-document.
fn item_text(item: &Item) -> String {
    match item {
        Item::IoRedirect(IoRedirect::HereDocument(_, document)) => format!("<<{}", document.here_end.value),
        Item::ProcessSubstitution(..)
        | Item::IoRedirect(IoRedirect::File(_, _, ast::IoFileRedirectTarget::ProcessSubstitution(..))) => {
            "(...)".into()
        }
        Item::AssignmentWord(_, word) | Item::Word(word) => word.value.clone(),
        Item::IoRedirect(redirection) => redirection.to_string(),
    }
}
