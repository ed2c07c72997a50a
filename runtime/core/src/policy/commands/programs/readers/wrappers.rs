//! Reads the command that a shell, `env`, `xargs` or one of their like starts.

use super::prelude::*;
use crate::policy::commands::programs::{description::describe, find_row, word_parts::joined_script};

pub(in super::super) fn read_shell(arguments: &Arguments<'_>, description: &mut Description) {
    // An option that begins with `+` turns a setting off, and is placed like one that begins with `-`.
    if arguments.operand_words().next().is_some_and(|word| word.text.starts_with('+')) {
        let with_dash = |word: &Word| match word.text.strip_prefix('+') {
            Some(letters) => word.part(&format!("-{}", letters.replace(['n', 's'], "e"))),
            None => word.clone(),
        };
        let words: Vec<_> = arguments.words.iter().map(with_dash).collect();
        description.call = describe(&Arguments::parse(arguments.row, &words));
        // The setting that was turned off may be `-n`.
        if arguments.has("-n") {
            description.mark_running_code();
        }
        return;
    }
    if arguments.may_have_unknown_option() {
        description.mark_running_code();
    }

    let mut operands = arguments.operand_words();
    if arguments.has("-c") {
        if let Some(script) = operands.next() {
            description.wrap(WrappedBody::Script(script.clone()));
        }
        // The next word is the script's name.
        operands.next();
    } else if arguments.has("-n") && !arguments.has("-i") {
        if let Some(file) = operands.next() {
            description.add_path(file, PathAction::Read);
        }
    } else if !arguments.has("--help --version") {
        let file = if arguments.has("-s") { None } else { operands.next() };
        description.add_code_source(file, true);
    }
    for argument in operands.filter(|word| !word.text.starts_with('-')) {
        description.add_path(argument, PathAction::Mention);
    }
}

pub(in super::super) fn read_env(arguments: &Arguments<'_>, description: &mut Description) {
    let command = arguments.commands.first().map(Vec::as_slice).unwrap_or_default();
    if arguments.has("-S --split-string") {
        description.call.wrapped.clear();
        if let Some(script) = joined_script(arguments.values("-S --split-string").chain(command)) {
            description.wrap(WrappedBody::Script(script));
        }
    }
}

/// Wraps the operands as one script, which the program hands to a shell.
pub(in super::super) fn read_joined_script(arguments: &Arguments<'_>, description: &mut Description) {
    if let Some(script) = joined_script(arguments.operand_words()) {
        description.wrap(WrappedBody::Script(script));
    }
}

/// Wraps the words after `--`.
pub(in super::super) fn read_command_after_separator(arguments: &Arguments<'_>, description: &mut Description) {
    let Some(start) = arguments.separator else { return };
    let words: Vec<_> = arguments.operand_words().skip(start).cloned().collect();
    if !words.is_empty() {
        description.wrap(WrappedBody::Words(words));
    }
}

/// Guesses the command of a program whose options the table does not list. It is the first argument that has a space,
/// or else it begins at the first that names a known program.
pub(in super::super) fn guess_command(arguments: &Arguments<'_>, description: &mut Description) {
    let after_subcommand = arguments.subcommand_position.map_or(0, |position| position + 1);
    let separator = arguments.words.iter().position(|word| word.text == "--");
    let mut words = arguments.words.get(separator.unwrap_or(after_subcommand)..).unwrap_or_default();
    let mut previous = "";
    while let Some((word, rest)) = words.split_first() {
        if word.text.contains(' ') {
            return description.call.guessed.commands.push(WrappedBody::Script(word.clone()));
        }
        // The name of a session or a package, such as `http`, may also be that of a program.
        let is_name = list_contains("-dmS -n -p -S -s -t --name", previous);
        if !is_name && find_row(&word.text).is_some() && !words.iter().any(|word| word.text == "--run") {
            return description.call.guessed.commands.push(WrappedBody::Words(words.to_vec()));
        }
        (previous, words) = (&word.text, rest);
    }
}

pub(in super::super) fn read_xargs(arguments: &Arguments<'_>, description: &mut Description) {
    let given = arguments.values("-I -J -i --replace").last().map(|marker| marker.text.as_str());
    let marker = given.or(arguments.has("-i --replace").then_some("{}")).filter(|marker| !marker.is_empty());
    for wrapped in &mut description.call.wrapped {
        let WrappedBody::Words(words) = &mut wrapped.body else { continue };
        match marker {
            Some(marker) => *words = words.iter().map(|word| replace_marker(word, marker)).collect(),
            None => words.push(Word::unknown()),
        }
    }
}

pub(in super::super) fn read_parallel(_arguments: &Arguments<'_>, description: &mut Description) {
    for wrapped in &mut description.call.wrapped {
        let WrappedBody::Words(words) = &wrapped.body else { continue };
        let command: Vec<_> = words.iter().take_while(|word| !word.text.starts_with(":::")).collect();
        wrapped.body = match command[..] {
            [script] if script.text.contains(' ') => WrappedBody::Script(script.clone()),
            _ => {
                let replaced = command.into_iter().map(|word| replace_marker(word, "{}"));
                WrappedBody::Words(replaced.chain([Word::unknown()]).collect())
            }
        };
    }
}

/// `word`, with text that is not known in place of each `marker`.
pub(in super::super) fn replace_marker(word: &Word, marker: &str) -> Word {
    if !word.text.contains(marker) {
        return word.clone();
    }
    let pieces: Vec<_> = word.text.split(marker).map(|piece| word.part(piece).glob_text()).collect();
    Word { text: pieces.join("*"), form: WordForm::Unknown, root: word.root }
}
