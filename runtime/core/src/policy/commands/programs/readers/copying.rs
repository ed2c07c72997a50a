//! Reads the sources and the destination of `cp`, `mv`, `ln` and their like.

use super::prelude::*;
use crate::policy::commands::{call::PathUse, programs::row::SYSTEM};

pub(in super::super) fn read_copy(arguments: &Arguments<'_>, description: &mut Description) {
    read_transfer(arguments, &[PathAction::Read], description);
}

pub(in super::super) fn read_install(arguments: &Arguments<'_>, description: &mut Description) {
    if !arguments.has("-d --directory") {
        return read_copy(arguments, description);
    }
    for folder in arguments.operand_words() {
        description.add_path(folder, PathAction::Write);
    }
}

/// A source counts as read, because its content can then be read under another name.
pub(in super::super) fn read_move(arguments: &Arguments<'_>, description: &mut Description) {
    description.is_recursive = true;
    read_transfer(arguments, &[PathAction::Read, PathAction::Delete], description);
}

pub(in super::super) fn read_link(arguments: &Arguments<'_>, description: &mut Description) {
    // A hard link gives the content another name, which no rule can trace to the first.
    let action = if arguments.has("-s --symbolic") { PathAction::List } else { PathAction::Read };
    read_transfer(arguments, &[action], description);
    if let [only] = &arguments.operands[..]
        && !arguments.has("-t --target-directory")
    {
        description.add_path(&path_in_folder(&Word::literal("."), &only.word), PathAction::Write);
    }
}

fn read_transfer(arguments: &Arguments<'_>, source_actions: &[PathAction], description: &mut Description) {
    let mut sources: Vec<_> = arguments.operand_words().collect();
    let target_folder = arguments.values("-t --target-directory").last();
    let destination = target_folder.or_else(|| if sources.len() > 1 { sources.pop() } else { None });
    for source in &sources {
        for action in source_actions {
            description.add_operand_path(source, *action);
        }
    }
    if let Some(destination) = destination.filter(|_| !sources.is_empty()) {
        add_destination(&sources, destination, target_folder.is_some(), description);
    }
}

/// Adds the files that are written when `sources` go to `destination`.
pub(in super::super) fn add_destination(
    sources: &[&Word],
    destination: &Word,
    is_folder: bool,
    description: &mut Description,
) {
    let last_name = destination.text.rsplit('/').next().unwrap_or_default();
    let is_folder = is_folder || sources.len() > 1 || matches!(last_name, "" | "." | "..") || destination.text == "~";
    if !is_folder {
        description.add_operand_path(destination, PathAction::Write);
    }
    // A name without an extension may still be that of a folder which exists.
    let has_extension = last_name.trim_start_matches('.').contains('.');
    if !is_folder && (has_extension || destination.form != WordForm::Literal) {
        return;
    }
    for source in sources {
        // The folder itself has been added if it could be a file.
        let path = path_in_folder(destination, source);
        if is_folder || path != *destination {
            description.add_operand_path(&path, PathAction::Write);
        }
    }
}

/// The path that `source` gets when it is put into `folder`.
fn path_in_folder(folder: &Word, source: &Word) -> Word {
    // Of `a/`, `rsync` copies the content and `cp` the folder. The whole destination covers both.
    match source.text.rsplit(['/', ':']).next() {
        None | Some("" | "." | ".." | "~") => folder.clone(),
        Some(name) if source.is_known(name) => folder.join(&Word::literal(name)),
        // The name is not known, but it has no `/`, so the file is still in the folder.
        Some(name) => folder.followed_by(if folder.text.ends_with('/') { "" } else { "/" }, &source.part(name)),
    }
}

pub(in super::super) fn read_dd(arguments: &Arguments<'_>, description: &mut Description) {
    for operand in arguments.operand_words() {
        if let Some(input) = operand.after("if=") {
            description.add_path(&input, PathAction::Read);
        } else if let Some(output) = operand.after("of=") {
            let device = output.text.strip_prefix("/dev/");
            if device.is_some_and(|name| !list_contains("null zero stdout stderr", name)) {
                description.raise(SYSTEM);
            }
            description.add_path(&output, PathAction::Write);
        }
    }
}

/// An editor that an agent starts is given commands, so it probably changes the file that it names last.
pub(in super::super) fn guess_edited_files(arguments: &Arguments<'_>, description: &mut Description) {
    let file = arguments.operand_words().next_back();
    description.call.guessed.paths.extend(file.map(written));
}

/// `ssh-keygen` overwrites the file of `-f`, unless it is only asked to show or find a key.
pub(in super::super) fn guess_written_key(arguments: &Arguments<'_>, description: &mut Description) {
    if !arguments.has("-B -e -F -L -l -Y -y") {
        description.call.guessed.paths.extend(arguments.values("-f").map(written));
    }
}

fn written(path: &Word) -> PathUse {
    PathUse { path: path.clone(), action: PathAction::Write, is_recursive: false }
}
