//! Finds the files that a patch in Codex's notation names. OpenCode, Copilot and VS Code use the same notation.

use std::{collections::HashSet, path::Path};

use melra_core::{operation::file::PatchedFile, snapshot::summary::ChangeKind};

use super::WireError;
use crate::hooks::tool::Tool;

const FILE_HEADERS: [(&str, ChangeKind); 3] = [
    ("*** Add File:", ChangeKind::Added),
    ("*** Update File:", ChangeKind::Modified),
    ("*** Delete File:", ChangeKind::Deleted),
];
const MOVE_HEADER: &str = "*** Move to:";

/// Reads a patch whose relative paths start from `folder`, or else from the event's folder.
///
/// Codex trims a line before it looks for a header, so every line is trimmed here. An unchanged line of a file that looks
/// like a header then names one file too many, which is safer than one too few.
pub(super) fn read(text: &str, folder: Option<&str>) -> Result<Tool, WireError> {
    let mut changes = Vec::new();
    let mut updated_path = None;
    for line in text.lines().map(str::trim) {
        if let Some(destination) = line.strip_prefix(MOVE_HEADER) {
            changes.extend(updated_path.map(|source| (source, ChangeKind::Deleted)));
            changes.push((destination, ChangeKind::Added));
        }
        for (header, change) in FILE_HEADERS {
            if let Some(path) = line.strip_prefix(header) {
                changes.push((path, change));
                updated_path = (change == ChangeKind::Modified).then_some(path);
            }
        }
    }
    let mut seen = HashSet::new();
    let mut files = Vec::new();
    for (written_path, change) in changes {
        let path = written_path.trim();
        if !path.is_empty() && seen.insert((path, change)) {
            files.push(PatchedFile { path: join(folder, path), change });
        }
    }
    if files.is_empty() {
        return Err(WireError::PatchNamesNoFile);
    }
    Ok(Tool::Patch { files, text: text.to_owned() })
}

/// Reads a script that does nothing but give a here-document to `apply_patch`, perhaps after `cd <folder> &&`.
///
/// Any other script gives `None`. It must be judged as a script, or its other commands would go unseen.
pub(super) fn read_from_script(script: &str, folder: Option<&str>) -> Option<Tool> {
    let (command_line, rest) = script.trim().split_once('\n')?;
    let (folder, command) = match command_line.split_once("&&") {
        Some((cd, command)) => (Some(join(folder, literal_word(cd.strip_prefix("cd ")?)?)), command),
        None => (folder.map(str::to_owned), command_line),
    };
    let (program, delimiter_word) = command.split_once("<<")?;
    if !matches!(program.trim(), "apply_patch" | "applypatch") {
        return None;
    }
    let delimiter = literal_word(delimiter_word.strip_prefix('-').unwrap_or(delimiter_word))?;
    let (body, last_line) = rest.rsplit_once('\n')?;
    let ends_only_at_last_line = last_line.trim() == delimiter && !body.lines().any(|line| line.trim() == delimiter);
    let is_quoted = delimiter_word.contains(['\'', '"']);
    let may_run_commands = !is_quoted && (body.contains('`') || body.contains("$(") || body.contains("\\\n"));
    if !ends_only_at_last_line || may_run_commands {
        return None;
    }
    read(body, folder.as_deref()).ok()
}

/// Returns the value of a single shell word in which the shell expands nothing.
fn literal_word(word: &str) -> Option<&str> {
    let word = word.trim();
    let between = |quote: char| word.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    let is_plain = |character: char| character.is_alphanumeric() || "_-./+@,:=".contains(character);
    let value = match (between('\''), between('"')) {
        (Some(inner), _) => inner,
        (_, Some(inner)) if !inner.contains(['$', '`', '\\']) => inner,
        _ if word.chars().all(is_plain) => word,
        _ => return None,
    };
    (!value.is_empty() && !value.starts_with('-')).then_some(value)
}

fn join(folder: Option<&str>, path: &str) -> String {
    Path::new(folder.unwrap_or_default()).join(path).to_string_lossy().into_owned()
}
