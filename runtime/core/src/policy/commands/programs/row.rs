//! The columns of the table of programs, and the functions with which a row is written.
//!
//! Names are listed in one string, with spaces between them. In `install|i`, `i` is another name for `install`. A
//! subcommand's name may end in `*`, which stands for any text.

use super::{arguments::Arguments, description::Description};
use crate::policy::commands::{
    call::{OutwardAction, PathAction, Reach},
    word_list::list_contains,
};

pub(super) const FILES: Reach = Reach::Files;
pub(super) const NETWORK: Reach = Reach::Network;
pub(super) const PUSH: Reach = Reach::Outward(OutwardAction::Push);
pub(super) const PUBLISH: Reach = Reach::Outward(OutwardAction::Publish);
pub(super) const DEPLOY: Reach = Reach::Outward(OutwardAction::Deploy);
pub(super) const SEND: Reach = Reach::Outward(OutwardAction::Send);
pub(super) const SERVICE: Reach = Reach::Outward(OutwardAction::ServiceChange);
pub(super) const SYSTEM: Reach = Reach::Outward(OutwardAction::SystemChange);
pub(super) const SETTINGS: Reach = Reach::Settings;

pub(super) const LIST: Value = Value::Path(PathAction::List);
pub(super) const MENTION: Value = Value::Path(PathAction::Mention);
pub(super) const READ: Value = Value::Path(PathAction::Read);
pub(super) const WRITE: Value = Value::Path(PathAction::Write);
pub(super) const DELETE: Value = Value::Path(PathAction::Delete);
pub(super) const TEXT: Value = Value::Text;

/// What some programs, or some subcommands of one, do.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) names: &'static str,
    /// The one of `names` that may have a version after it, as in `python3.12`, `pip-3` or `go1.22rc1`.
    pub(super) versioned_name: Option<&'static str>,
    /// The reach of a call. In a row with subcommands, it is the reach of a call with none of those that are listed.
    pub(super) reach: Reach,
    pub(super) runs_code: bool,
    /// Whether an option that is not listed could write or run something, so that a call with one is no read.
    pub(super) distrusts_other_options: bool,
    /// The options, which also apply after a subcommand unless `ends_options_at_operand` is set.
    pub(super) options: &'static [OptionRow],
    pub(super) ends_options_at_operand: bool,
    /// Whether `-name` is one option, and not a group of letters.
    pub(super) has_single_dash_options: bool,
    /// Whether a long option may be shortened.
    pub(super) has_abbreviations: bool,
    /// What each operand is. The last entry also stands for all further operands.
    pub(super) operands: &'static [Value],
    pub(super) is_recursive: bool,
    pub(super) subcommands: &'static [Row],
    /// A function that adds what the other columns cannot say.
    pub(super) reader: Option<Reader>,
    pub(super) prints_secret: bool,
    pub(super) downloads: bool,
    /// Whether the row's outward reach is everyday work on the developer's own machine. Subcommands do not inherit it.
    pub(super) is_routine: bool,
    /// Whether the paths that a call writes only gain something.
    pub(super) only_adds: bool,
    /// Whether an argument such as `~/notes` would make a folder named `~`, if no shell expands it.
    pub(super) creates_paths: bool,
    pub(super) released: Released,
    /// Command lines, each with ` => ` and its summary after it. `tests.rs` says how a summary is written.
    #[cfg(test)]
    pub(super) examples: &'static [&'static str],
}

pub(super) type Reader = fn(&Arguments<'_>, &mut Description);

/// How a policy file without `rules` or `auto` classes a program. Released policy files depend on each answer, so a
/// new row keeps the default, which is `Change`.
#[derive(Clone, Copy)]
pub(in crate::policy::commands) enum Released {
    Change,
    /// A call is a read if the function accepts its arguments.
    ReadIf(fn(&[String]) -> bool),
    /// Exit code 1 is a success. A call is a read if the function can list the paths that it searches.
    Search(fn(&[String]) -> Option<Vec<&str>>),
    Git,
    /// A call installs packages, unless its first argument is one of `script_runners`.
    PackageManager {
        script_runners: &'static str,
    },
    NetworkClient,
    /// A POSIX shell. No `allowedCommands` can admit it, because that would allow every program.
    Shell,
    /// Another shell, a user switcher or a script host, which is refused for the same reason.
    NeverAllowed,
}

pub(super) const ALWAYS_READ: Released = Released::ReadIf(|_| true);
pub(super) const PACKAGE_MANAGER: Released = Released::PackageManager { script_runners: "" };

/// What an operand, or the value of an option, is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Value {
    /// A pattern, a message, a number or a name.
    Text,
    Path(PathAction),
    /// Text, unless it is plainly a URL or a path, as `~/a` and `.env` are.
    Other,
    /// The folder from which the call's relative paths start.
    Folder,
    /// A URL or a host's name.
    Host,
    /// The start of a command, which takes all further words.
    Command,
    /// The same, but the program is given as a package that may have a version, such as `vercel@latest`.
    Package,
    /// Shell code that the call runs.
    Script,
    /// Shell code that the call runs in place of a part of itself.
    Helper,
    /// A file of code that is not shell code. Without it, the code comes from standard input.
    CodeFile,
    /// Code that is not shell code.
    Code,
    /// The name of a task that the project defines.
    Task,
}

/// What some options of a program do.
#[derive(Clone, Copy)]
pub(super) struct OptionRow {
    pub(super) names: &'static str,
    /// What the option's value is, if it takes one.
    pub(super) value: Option<Value>,
    /// Whether a value must be in the option's own word, as in `-i.bak`, and may be left out.
    pub(super) has_optional_value: bool,
    pub(super) effect: Option<OptionEffect>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OptionEffect {
    /// The call reaches at least this far.
    Raises(Reach),
    /// The call reaches at most this far.
    Lowers(Reach),
    /// The call does without the network that it would need.
    Offline,
    /// Like `--help`, the option only prints something about the program, if it is the call's only option.
    Help,
    Recursive,
    /// The files that the operands name are also written.
    InPlace,
    /// This is done with the files that the operands name, instead of what the row says.
    OperandAction(PathAction),
    /// The option stands for the first operand, as the `-e` of `grep` does.
    ReplacesFirstOperand,
    PrintsSecret,
    /// The call changes this machine in an everyday way, as a global install does.
    Routine,
    /// The call is not routine, whatever its row says.
    NotRoutine,
}

/// A program or subcommand that may run code which its words do not show.
pub(super) const fn row(names: &'static str, reach: Reach) -> Row {
    Row {
        names,
        versioned_name: None,
        reach,
        runs_code: true,
        distrusts_other_options: false,
        options: &[],
        ends_options_at_operand: false,
        has_single_dash_options: false,
        has_abbreviations: false,
        operands: if matches!(reach, Reach::Files) { &[MENTION] } else { &[Value::Other] },
        is_recursive: false,
        subcommands: &[],
        reader: None,
        prints_secret: false,
        downloads: false,
        is_routine: false,
        only_adds: false,
        creates_paths: false,
        released: Released::Change,
        #[cfg(test)]
        examples: &[],
    }
}

/// A program or subcommand that changes this machine in an everyday way, such as by installing a tool.
pub(super) const fn routine(names: &'static str) -> Row {
    row(names, SYSTEM).routine()
}

/// A program that changes files and runs nothing else.
pub(super) const fn file_tool(names: &'static str, operands: &'static [Value]) -> Row {
    row(names, FILES).operands(operands).runs_no_code()
}

/// A program that no option can make write or run anything.
pub(super) const fn read_only(names: &'static str, operands: &'static [Value]) -> Row {
    row(names, Reach::Read).operands(operands).runs_no_code()
}

/// A program that is a read only with the options that its row lists.
pub(super) const fn checked_read(names: &'static str, operands: &'static [Value]) -> Row {
    Row { distrusts_other_options: true, ..read_only(names, operands) }
}

/// A program that only starts the command that follows its options.
pub(super) const fn wrapper(names: &'static str) -> Row {
    checked_read(names, &[Value::Command]).options_end_at_operand().abbreviations()
}

/// A program or subcommand that prepares an environment, and starts the command that follows its options.
pub(super) const fn runner(names: &'static str, reach: Reach) -> Row {
    row(names, reach).operands(&[Value::Command])
}

impl Row {
    pub(super) const fn named(self, names: &'static str) -> Self {
        Self { names, ..self }
    }

    pub(super) const fn versioned(self, name: &'static str) -> Self {
        Self { versioned_name: Some(name), ..self }
    }

    pub(super) const fn runs_no_code(self) -> Self {
        Self { runs_code: false, ..self }
    }

    pub(super) const fn options(self, options: &'static [OptionRow]) -> Self {
        Self { options, ..self }
    }

    pub(super) const fn options_end_at_operand(self) -> Self {
        Self { ends_options_at_operand: true, ..self }
    }

    pub(super) const fn single_dash_options(self) -> Self {
        Self { has_single_dash_options: true, ..self }
    }

    pub(super) const fn abbreviations(self) -> Self {
        Self { has_abbreviations: true, ..self }
    }

    pub(super) const fn operands(self, operands: &'static [Value]) -> Self {
        Self { operands, ..self }
    }

    pub(super) const fn recursive(self) -> Self {
        Self { is_recursive: true, ..self }
    }

    pub(super) const fn subcommands(self, subcommands: &'static [Row]) -> Self {
        Self { subcommands, ..self }
    }

    pub(super) const fn reader(self, reader: Reader) -> Self {
        Self { reader: Some(reader), ..self }
    }

    pub(super) const fn prints_secret(self) -> Self {
        Self { prints_secret: true, ..self }
    }

    pub(super) const fn downloads(self) -> Self {
        Self { downloads: true, ..self }
    }

    pub(super) const fn routine(self) -> Self {
        Self { is_routine: true, ..self }
    }

    pub(super) const fn only_adds(self) -> Self {
        Self { only_adds: true, ..self }
    }

    pub(super) const fn creates_paths(self) -> Self {
        Self { creates_paths: true, ..self }
    }

    pub(super) const fn released(self, released: Released) -> Self {
        Self { released, ..self }
    }

    #[cfg(test)]
    pub(super) const fn examples(self, examples: &'static [&'static str]) -> Self {
        Self { examples, ..self }
    }

    /// Only the tests read the examples, so other builds leave them out.
    #[cfg(not(test))]
    pub(super) const fn examples(self, _examples: &'static [&'static str]) -> Self {
        self
    }

    /// The usual spelling of `name`, if that is one of the row's names.
    pub(super) fn usual_name<'a>(&self, name: &'a str) -> Option<&'a str> {
        // This search is much quicker than the one below, and rules out nearly every row.
        if !self.names.contains(name) && !self.names.contains('*') {
            return None;
        }
        self.names.split_ascii_whitespace().find_map(|entry| match entry.strip_suffix('*') {
            Some(start) => name.starts_with(start).then_some(name),
            None if entry.split('|').any(|alias| alias == name) => entry.split('|').next(),
            None => None,
        })
    }

    /// What the operand at `position` is.
    pub(super) fn operand(&self, position: usize) -> Value {
        self.operands.get(position).or(self.operands.last()).copied().unwrap_or(Value::Text)
    }

    pub(super) fn option(&self, name: &str) -> Option<&'static OptionRow> {
        self.options.iter().find(|option| list_contains(option.names, name))
    }

    /// The furthest that any subcommand reaches. Of several outward actions, it gives the one that is listed first.
    pub(super) fn furthest_reach(&self) -> Reach {
        let reaches = self.subcommands.iter().map(Self::furthest_reach);
        reaches.fold(self.reach, further)
    }
}

/// The further of two reaches. Of two outward actions it keeps the first, because neither is further.
pub(super) fn further(first: Reach, second: Reach) -> Reach {
    match (first, second) {
        (Reach::Outward(_), Reach::Outward(_)) => first,
        _ => first.max(second),
    }
}

/// Options that take no value.
pub(super) const fn switches(names: &'static str) -> OptionRow {
    OptionRow { names, value: None, has_optional_value: false, effect: None }
}

/// Options that take a value.
pub(super) const fn takes(names: &'static str, value: Value) -> OptionRow {
    OptionRow { value: Some(value), ..switches(names) }
}

pub(super) const fn text(names: &'static str) -> OptionRow {
    takes(names, TEXT)
}

pub(super) const fn reads(names: &'static str) -> OptionRow {
    takes(names, READ)
}

pub(super) const fn writes(names: &'static str) -> OptionRow {
    takes(names, WRITE)
}

pub(super) const fn lists(names: &'static str) -> OptionRow {
    takes(names, LIST)
}

pub(super) const fn folder(names: &'static str) -> OptionRow {
    takes(names, Value::Folder)
}

pub(super) const fn helper(names: &'static str) -> OptionRow {
    takes(names, Value::Helper)
}

impl OptionRow {
    pub(super) const fn optional(self) -> Self {
        Self { has_optional_value: true, ..self }
    }

    pub(super) const fn raise_to(self, reach: Reach) -> Self {
        self.with_effect(OptionEffect::Raises(reach))
    }

    pub(super) const fn lower_to(self, reach: Reach) -> Self {
        self.with_effect(OptionEffect::Lowers(reach))
    }

    pub(super) const fn offline(self) -> Self {
        self.with_effect(OptionEffect::Offline)
    }

    pub(super) const fn help(self) -> Self {
        self.with_effect(OptionEffect::Help)
    }

    pub(super) const fn recursive(self) -> Self {
        self.with_effect(OptionEffect::Recursive)
    }

    pub(super) const fn in_place(self) -> Self {
        self.with_effect(OptionEffect::InPlace)
    }

    pub(super) const fn make_operands(self, action: PathAction) -> Self {
        self.with_effect(OptionEffect::OperandAction(action))
    }

    pub(super) const fn replace_first_operand(self) -> Self {
        self.with_effect(OptionEffect::ReplacesFirstOperand)
    }

    pub(super) const fn print_secret(self) -> Self {
        self.with_effect(OptionEffect::PrintsSecret)
    }

    pub(super) const fn routine(self) -> Self {
        self.with_effect(OptionEffect::Routine)
    }

    pub(super) const fn not_routine(self) -> Self {
        self.with_effect(OptionEffect::NotRoutine)
    }

    const fn with_effect(self, effect: OptionEffect) -> Self {
        Self { effect: Some(effect), ..self }
    }
}
