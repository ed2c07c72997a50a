//! Works out what a call does from its arguments and the rows that they name.

use super::{
    arguments::{Arguments, ParsedOption},
    readers::{addresses, inline_code, tasks},
    row::{MENTION, OptionEffect, SYSTEM, Value, further},
};
use crate::policy::commands::{
    call::{CodeSource, Operand, OutwardAction, PathAction, PathUse, ProgramCall, Reach, WrappedBody, WrappedCommand},
    word::Word,
};

/// The names that stand for a standard stream or for nothing, and not for a file.
const STREAMS: [&str; 7] = ["", "-", "/dev/null", "/dev/tty", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// A call while it is being described.
pub(super) struct Description {
    pub(super) call: ProgramCall,
    /// The folder from which the call's relative paths start, if an option gives one.
    pub(super) folder: Option<Word>,
    /// Whether what is done with an operand is also done with everything below it.
    pub(super) is_recursive: bool,
    /// Whether something that is not routine has been found. Nothing makes the call routine after that.
    is_unusual: bool,
}

pub(super) fn describe(arguments: &Arguments<'_>) -> ProgramCall {
    let mut description = Description::new(arguments);
    if asks_for_help(arguments) {
        description.call.reach = description.call.reach.min(Reach::Files);
        description.call.prints_secret = false;
        description.call.downloads = false;
        description.call.is_routine = false;
        return description.call;
    }

    for option in &arguments.options {
        description.add_option(arguments, option);
    }
    description.add_operands(arguments);
    for command in &arguments.commands {
        description.add_command(arguments, command);
    }
    for reader in arguments.rows.iter().rev().filter_map(|row| row.reader) {
        reader(arguments, &mut description);
    }

    description.apply_lowering_options(arguments);
    description.raise(arguments.possible_reach);
    if arguments.rows.iter().any(|row| row.distrusts_other_options) && arguments.may_have_unknown_option() {
        description.raise(Reach::Files);
    }
    description.start_from_folder();
    // To remove, replace or end MELRA is not everyday work.
    description.is_unusual |= arguments.operand_words().any(|word| word.text == "melra");
    description.call.is_routine &= !description.is_unusual && matches!(description.call.reach, Reach::Outward(_));
    description.call
}

/// Whether the call only asks for the help of a program or a subcommand, or for the program's version.
fn asks_for_help(arguments: &Arguments<'_>) -> bool {
    let [option] = &arguments.options[..] else { return false };
    // A task or a script gets the option as an argument, and may ignore it.
    let starts_something = matches!(arguments.row.operand(0), Value::Task | Value::CodeFile);
    let takes_subcommand = !arguments.row.subcommands.is_empty() && !starts_something;
    let has_only_subcommands =
        arguments.operands.len() <= usize::from(takes_subcommand) && arguments.commands.is_empty();
    let is_help = (option.name == "--help" || option.effect() == Some(OptionEffect::Help)) && has_only_subcommands;
    let is_version = option.name == "--version" && arguments.words.len() == 1;
    let is_last = arguments.words.last().and_then(Word::as_literal) == Some(&option.name);
    // A read has nothing to lower, and its row decides whether the option leaves it a read.
    (is_help || is_version) && is_last && arguments.row.reach > Reach::Read && arguments.possible_reach == Reach::Read
}

impl Description {
    fn new(arguments: &Arguments<'_>) -> Self {
        let row = arguments.row;
        let has_unlisted_subcommand = !row.subcommands.is_empty() && !arguments.operands.is_empty();
        let started_program = arguments.commands.first().and_then(|command| command.first());
        let started_program = started_program.map(|word| Operand { word: word.clone(), may_be_option_value: false });
        let operands = arguments.subcommands.iter().chain(&arguments.operands).cloned();
        let names = arguments.options.iter().map(|option| &option.name);
        let call = ProgramCall {
            operands: operands.chain(started_program).collect(),
            flags: names.chain(&arguments.groups).cloned().collect(),
            may_have_other_flags: arguments.may_have_other_flags,
            subcommand_count: arguments.subcommands.len() + usize::from(has_unlisted_subcommand),
            runs_code: row.runs_code,
            prints_secret: row.prints_secret,
            downloads: row.downloads,
            is_routine: row.is_routine,
            only_adds: row.only_adds,
            ..ProgramCall::new(row.reach)
        };
        let is_recursive = row.is_recursive || arguments.has_effect(OptionEffect::Recursive);
        Self { call, folder: None, is_recursive, is_unusual: false }
    }

    /// Records that the call reaches at least as far as `reach`.
    pub(super) fn raise(&mut self, reach: Reach) {
        self.call.reach = further(self.call.reach, reach);
        self.is_unusual |= reach > Reach::Network;
    }

    /// Records that the call changes this machine in an everyday way.
    pub(super) fn mark_routine(&mut self) {
        self.call.reach = further(self.call.reach, SYSTEM);
        self.call.is_routine = true;
    }

    pub(super) fn mark_not_routine(&mut self) {
        self.is_unusual = true;
    }

    /// Records that the call runs code which its words do not show.
    pub(super) fn mark_running_code(&mut self) {
        self.raise(Reach::Files);
        self.call.runs_code = true;
    }

    pub(super) fn add_path(&mut self, path: &Word, action: PathAction) {
        self.add_path_use(path, action, false);
    }

    /// Adds a path to which the call's recursion, if it has any, applies.
    pub(super) fn add_operand_path(&mut self, path: &Word, action: PathAction) {
        self.add_path_use(path, action, self.is_recursive);
    }

    pub(super) fn add_path_use(&mut self, path: &Word, action: PathAction, is_recursive: bool) {
        if STREAMS.contains(&path.text.as_str()) {
            return;
        }
        if action >= PathAction::Write {
            self.raise(Reach::Files);
        }
        self.call.paths.push(PathUse { path: path.clone(), action, is_recursive });
    }

    pub(super) fn add_host(&mut self, host: Option<String>) {
        self.call.hosts.extend(host);
    }

    pub(super) fn wrap(&mut self, body: WrappedBody) {
        self.call.wrapped.push(WrappedCommand { body, variables: Vec::new(), folder: None });
    }

    /// Records shell code that the call runs in place of a part of itself.
    pub(super) fn add_helper(&mut self, script: &Word) {
        self.mark_running_code();
        self.call.is_redefined = true;
        self.wrap(WrappedBody::Script(script.clone()));
    }

    /// Records that the call runs the code in `file`, or else the code on its standard input.
    pub(super) fn add_code_source(&mut self, file: Option<&Word>, is_shell: bool) {
        let file = file.filter(|file| !STREAMS.contains(&file.text.as_str()));
        if let Some(file) = file {
            self.add_path(file, PathAction::Read);
        }
        self.mark_running_code();
        self.call.code_source = Some(CodeSource { file: file.cloned(), is_shell });
    }

    pub(super) fn add_value(&mut self, word: &Word, value: Value) {
        match value {
            Value::Text | Value::Command | Value::Package => {}
            Value::Path(action) => self.add_path(word, action),
            Value::Other => addresses::read_url_or_path(word, self),
            Value::Folder => self.folder = Some(self.folder.as_ref().map_or(word.clone(), |outer| outer.join(word))),
            Value::Host => self.add_host(addresses::host_of(word)),
            Value::Script => self.wrap(WrappedBody::Script(word.clone())),
            Value::Helper => self.add_helper(word),
            Value::CodeFile if word.text.starts_with("https://") || word.text.starts_with("http://") => {
                self.raise(Reach::Outward(OutwardAction::RunDownload));
                self.add_host(addresses::host_of(word));
            }
            Value::CodeFile => self.add_code_source(Some(word), false),
            Value::Code => {
                inline_code::add_quoted_paths(word, self);
                inline_code::guess_effects(word, &mut self.call.guessed);
            }
            Value::Task => tasks::read_task_name(word, self),
        }
    }

    fn add_option(&mut self, arguments: &Arguments<'_>, option: &ParsedOption) {
        match option.effect() {
            Some(OptionEffect::Raises(reach)) => self.raise(reach),
            Some(OptionEffect::InPlace) => self.raise(Reach::Files),
            Some(OptionEffect::PrintsSecret) => self.call.prints_secret = true,
            Some(OptionEffect::Routine) => self.mark_routine(),
            Some(OptionEffect::NotRoutine) => self.mark_not_routine(),
            _ => {}
        }
        let Some(word) = &option.value else { return };
        let row = arguments.row;
        let value = match option.row {
            Some(listed) => listed.value.unwrap_or(Value::Text),
            None if row.distrusts_other_options || row.operands.contains(&MENTION) => MENTION,
            None if row.reach == Reach::Read => Value::Text,
            None => Value::Other,
        };
        self.add_value(word, value);
    }

    fn add_operands(&mut self, arguments: &Arguments<'_>) {
        let row = arguments.row;
        let first = usize::from(arguments.has_effect(OptionEffect::ReplacesFirstOperand));
        let is_in_place = arguments.has_effect(OptionEffect::InPlace);
        let other_action = arguments.options.iter().find_map(|option| match option.effect() {
            Some(OptionEffect::OperandAction(action)) => Some((action, option.may_be_option_value)),
            _ => None,
        });
        for (position, word) in (first..).zip(arguments.operand_words()) {
            match row.operand(position) {
                // The options of a script come after the end of its interpreter's own.
                MENTION if word.text.starts_with('-') => {
                    let (_, value) = word.text.split_once('=').unwrap_or_default();
                    self.add_path(&word.part(value), PathAction::Mention);
                }
                Value::Path(action) => {
                    let action = match other_action {
                        // The word may not be an option at all, so the stronger action is assumed.
                        Some((other, true)) => action.max(other),
                        Some((other, false)) => other,
                        None => action,
                    };
                    self.add_operand_path(word, action);
                    if is_in_place {
                        self.add_operand_path(word, PathAction::Write);
                    }
                }
                value => self.add_value(word, value),
            }
        }

        let has_code = first > 0 || !arguments.operands.is_empty() || !arguments.commands.is_empty();
        if row.operand(0) == Value::CodeFile && !has_code {
            self.add_code_source(None, false);
        }
    }

    fn add_command(&mut self, arguments: &Arguments<'_>, command: &[Word]) {
        let variables: Vec<_> = command.iter().map_while(Word::assigned_name).map(str::to_owned).collect();
        let is_package = arguments.row.operands.contains(&Value::Package);
        // A package may have a version such as `ruff==0.5`, which assigns nothing.
        let variables = if is_package { Vec::new() } else { variables };
        let mut words: Vec<_> = command.iter().skip(variables.len()).cloned().collect();
        let Some(program) = words.first_mut() else { return };
        if is_package {
            *program = tasks::program_of_package(program, self);
        }
        self.call.wrapped.push(WrappedCommand { body: WrappedBody::Words(words), variables, folder: None });
    }

    /// Applies an option such as `--dry-run` or `--offline`, unless another word could cancel it or take it as a value.
    fn apply_lowering_options(&mut self, arguments: &Arguments<'_>) {
        let needs_only_a_registry = self.call.reach == Reach::Network && self.call.hosts.is_empty();
        let mut lowest = self.call.reach;
        for option in &arguments.options {
            match option.effect() {
                Some(OptionEffect::Lowers(reach)) if is_in_force(option) => lowest = lowest.min(reach),
                Some(OptionEffect::Lowers(_)) => return,
                Some(OptionEffect::Offline) if is_in_force(option) && needs_only_a_registry => lowest = Reach::Files,
                _ if option.name.starts_with("--no-dr") => return,
                _ => {}
            }
        }
        // npm takes `--dry-run false` for one option.
        let may_be_cancelled =
            arguments.may_have_other_flags || arguments.operand_words().any(|word| word.text == "false");
        if !may_be_cancelled && self.call.reach != Reach::Settings {
            self.call.reach = lowest;
        }
    }

    /// Makes the call's relative paths start from the folder that an option gave.
    fn start_from_folder(&mut self) {
        let Some(folder) = self.folder.take() else { return };
        for used in &mut self.call.paths {
            used.path = folder.join(&used.path);
        }
        if let Some(CodeSource { file: Some(file), .. }) = &mut self.call.code_source {
            *file = folder.join(file);
        }
        for wrapped in &mut self.call.wrapped {
            wrapped.folder = Some(wrapped.folder.as_ref().map_or(folder.clone(), |inner| folder.join(inner)));
        }
        // A program that is sent to a folder makes its changes there.
        let action = if self.call.reach == Reach::Read { PathAction::List } else { PathAction::Write };
        self.add_path(&folder, action);
    }
}

/// Whether the option is certain to be one, and is not turned off as in `--dry-run=false`.
fn is_in_force(option: &ParsedOption) -> bool {
    let is_on = |value: &Word| matches!(value.as_literal(), Some("true" | "client" | "server"));
    !option.may_be_option_value && option.value.as_ref().is_none_or(is_on)
}
