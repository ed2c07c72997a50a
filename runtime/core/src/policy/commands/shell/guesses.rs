//! Guesses at what cannot be followed with certainty. The results go into [`GuessedEffects`], and change nothing else.

use std::path::Path;

use super::{ScriptReader, Stream, commands::SimpleCommand};
use crate::policy::commands::{
    analysis::CommandPart,
    call::{GuessedEffects, Mount, OutwardAction, PathAction, PathUse, ProgramCall, WrappedBody},
    list_contains,
    word::{Word, WordForm, WordRoot},
};

/// The most folders of one listing that are taken as the places of the names that it prints.
const MAX_LISTED_FOLDERS: usize = 4;

impl ScriptReader {
    /// Follows the commands that the part at `position` seems to start, and adds what they do to its guessed effects.
    pub(super) fn follow_guessed_commands(&mut self, position: usize) {
        let Some(part) = self.parts.get_mut(position).filter(|_| !self.is_guessing) else { return };
        for command in std::mem::take(&mut part.call.guessed.commands) {
            self.guessing_work += self.state.size();
            if self.guessing_work > super::MAX_WORK {
                return;
            }
            let mut reader = Self {
                state: self.state.clone(),
                depth: self.depth,
                work: self.guessing_work,
                is_guessing: true,
                ..Self::default()
            };
            // A guess that cannot be followed to its end keeps what was found before that.
            let _ = match command {
                WrappedBody::Words(words) => reader.follow_program(SimpleCommand::of_words(words, Stream::Empty)),
                WrappedBody::Script(script) => reader
                    .spend(script.text.len())
                    .and_then(|()| reader.follow_script(&script_with_unknown_values(&script), Stream::Empty)),
            };
            self.guessing_work = reader.work;
            for inner in reader.finish() {
                part.call.guessed.add_call(inner.call);
            }
        }
    }

    /// Guesses that the names which a part from `first_part` on lists are what the later parts act on, as in
    /// `find ~ -name a | xargs rm`.
    pub(super) fn guess_use_of_listed_names(&mut self, first_part: usize) {
        let mut listed: Vec<Word> = Vec::new();
        let mut lists_every_container = false;
        for part in self.parts.iter_mut().skip(first_part) {
            let call = &mut part.call;
            let is_unknown = |word: &Word| *word == Word::unknown();
            // A path that is written may be an output of the command, unless a wrapper such as `xargs` supplies it.
            let least_action = if part.wrapper.is_some() { PathAction::Write } else { PathAction::Delete };
            let change = call.paths.iter().find(|used| used.action >= least_action && is_unknown(&used.path));
            if let Some(change) = change.filter(|_| call.guessed.paths.is_empty()) {
                call.guessed.paths.extend(listed.iter().map(|path| PathUse { path: path.clone(), ..*change }));
            }
            if lists_every_container && call.operands.last().is_some_and(|last| is_unknown(&last.word)) {
                call.is_routine = false;
            }

            listed.extend(names_listed_by(part).into_iter().filter(may_be_outside));
            listed.truncate(MAX_LISTED_FOLDERS);
            lists_every_container |= is_unfiltered_container_listing(&part.call);
        }
    }
}

impl GuessedEffects {
    fn add_call(&mut self, call: ProgramCall) {
        // A container's system is its own, and so are its files, apart from those that are mounted.
        let stays_in_container = |action: &OutwardAction| {
            self.container_mounts.is_some()
                && matches!(action, OutwardAction::SystemChange | OutwardAction::RunDownload)
        };
        self.outward = self.outward.or(call.unconfined_outward_action().filter(|action| !stays_in_container(action)));
        let paths = call.paths.into_iter().filter(|used| !call.only_adds || used.action != PathAction::Write);
        let paths = paths.chain(call.guessed.paths);
        match &self.container_mounts {
            Some(mounts) => self.paths.extend(paths.filter_map(|used| mounted_path(&used, mounts))),
            None => self.paths.extend(paths),
        }
    }
}

/// The use of this machine's files that a container makes, if the path that it uses is below a mount.
fn mounted_path(used: &PathUse, mounts: &[Mount]) -> Option<PathUse> {
    let mount = mounts.iter().find(|mount| Path::new(&used.path.text).starts_with(&mount.target))?;
    let below = used.path.text.strip_prefix(&mount.target)?.trim_start_matches('/');
    let path = mount.source.join(&Word { text: format!("./{below}"), ..used.path.clone() });
    Some(PathUse { path, ..*used })
}

/// The script, with a variable that is not set in place of each piece that is not known.
fn script_with_unknown_values(script: &Word) -> String {
    if script.form == WordForm::Literal {
        return script.text.clone();
    }
    let mut text = String::new();
    let mut letters = script.text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => text.extend(letters.next()),
            '*' => text.push_str("${unknown_value}"),
            _ => text.push(letter),
        }
    }
    text
}

/// Paths that stand for the names of files that the part prints.
fn names_listed_by(part: &CommandPart) -> Vec<Word> {
    let call = &part.call;
    let has_flag = |names: &str| call.flags.iter().any(|flag| list_contains(names, flag));
    let paths = call.paths.iter().filter(|used| used.action <= PathAction::Read).map(|used| &used.path);
    let any_entry = |folder: &Word| Word { form: WordForm::Unknown, ..folder.join(&Word::glob("*")) };
    match call.program.as_deref() {
        Some("find" | "fd") => paths.map(any_entry).collect(),
        Some("grep" | "rg") if has_flag("-l -L --files --files-with-matches") => paths.map(any_entry).collect(),
        // Of a folder, `ls` prints only the names in it.
        Some("ls") => paths.filter(|path| path.form == WordForm::Glob || has_flag("-d")).cloned().collect(),
        Some("echo") => part.words.iter().skip(1).cloned().collect(),
        _ => Vec::new(),
    }
}

/// Whether a path that starts from the script's first folder may lie outside that.
pub(super) fn may_be_outside(path: &Word) -> bool {
    path.root == WordRoot::Home || path.text.starts_with('/') || path.text.contains("..")
}

/// Whether the call prints the ids of all the machine's containers or images, as `docker ps -aq` does.
fn is_unfiltered_container_listing(call: &ProgramCall) -> bool {
    let has_flag = |names: &str| call.flags.iter().any(|flag| list_contains(names, flag));
    let is_compose = call.operands.first().is_some_and(|first| first.word.text == "compose");
    matches!(call.program.as_deref(), Some("docker" | "podman"))
        && !is_compose
        && call.operands.len() == call.subcommand_count
        && call.operands.last().is_some_and(|last| list_contains("ps ls images", &last.word.text))
        && !has_flag("-f -l --filter --latest")
}
