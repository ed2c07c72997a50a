//! The table of programs, which says what a call of each does.
//!
//! `table/` holds the rows, and `row.rs` their columns. `arguments.rs` splits a call's words as its row says, and
//! `description.rs` turns the result into a [`ProgramCall`]. `readers/` has the programs that a row cannot describe.

mod arguments;
mod description;
mod readers;
mod row;
mod table;
#[cfg(test)]
mod tests;
mod word_parts;

pub(super) use readers::{
    addresses::names_this_machine, databases::destroys_data, inline_code::guess_effects as guess_effects_of_code,
};
pub(super) use row::Released;

use super::{
    call::{ProgramCall, Reach},
    program::{is_path, program_name},
    word::Word,
};
use arguments::Arguments;
use row::Row;

/// The folders in which a file is trusted to be the program that its name says.
const SYSTEM_FOLDERS: [&str; 3] = ["/bin", "/usr/bin", "/usr/local/bin"];

/// Describes the call that `words` make, which are a program and its arguments.
pub fn describe_call(words: &[Word]) -> ProgramCall {
    let Some((command, args)) = words.split_first() else { return ProgramCall::new(Reach::Read) };
    let name = command.known_file_name().map(program_name);
    let (usual_name, row) = name.as_deref().and_then(find_row).unzip();

    let mut call = description::describe(&Arguments::parse(row.unwrap_or(&table::UNKNOWN_PROGRAM), args));
    call.program = usual_name.map(str::to_owned).or_else(|| name.clone());
    if !is_system_program(command) {
        call.reach = call.reach.max(Reach::Files);
        call.runs_code = true;
    }
    // A program that is given by its path is usually the project's own, which is being tried out.
    let is_unknown_tool = row.is_none() && !is_path(&command.text);
    let named_action = readers::names::guess_outward_action(&call, command, is_unknown_tool);
    call.guessed.outward = call.guessed.outward.or(named_action);
    call
}

/// Whether the program with this usual name is an agent app.
pub(super) fn is_agent_app(program: &str) -> bool {
    find_row(program).is_some_and(|(_, row)| row.names == table::AGENT_APPS)
}

/// How a policy file without `rules` or `auto` classes the program that `command` runs.
pub(super) fn released_class(command: &str) -> Released {
    find_row(&program_name(command)).map_or(Released::Change, |(_, row)| row.released)
}

/// Whether the program that `command` runs creates the files or folders that its arguments name.
pub(super) fn creates_paths(command: &str) -> bool {
    find_row(&program_name(command)).is_some_and(|(_, row)| row.creates_paths)
}

/// Whether `words` call git with a subcommand that has no row, which may be an alias for anything.
pub(super) fn is_unlisted_git_subcommand(words: &[Word]) -> bool {
    let Some((command, args)) = words.split_first() else { return false };
    let name = program_name(&command.text);
    let Some(("git", row)) = find_row(&name) else { return false };
    let arguments = Arguments::parse(row, args);
    arguments.subcommands.is_empty() && !arguments.operands.is_empty()
}

/// The usual name and the row of the program with this name.
fn find_row(name: &str) -> Option<(&str, &'static Row)> {
    let exact = table::rows().find_map(|row| Some((row.usual_name(name)?, row)));
    exact.or_else(|| {
        let (stem, _version) = name.split_at(name.find(|letter: char| letter.is_ascii_digit())?);
        let stem = stem.trim_end_matches('-');
        table::rows().find(|row| row.versioned_name == Some(stem)).map(|row| (stem, row))
    })
}

/// Whether `command` is looked up in `PATH`, or is the path of a file in one of the system's folders.
fn is_system_program(command: &Word) -> bool {
    let Some(command) = command.as_literal() else { return false };
    !is_path(command) || command.rsplit_once('/').is_some_and(|(folder, _)| SYSTEM_FOLDERS.contains(&folder))
}
