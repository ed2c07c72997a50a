//! What is known, at one point of a script, of its folder, its variables and its functions.

use std::collections::{BTreeMap, BTreeSet};

use crate::policy::commands::{
    list_contains,
    word::{Word, WordForm, WordRoot},
};

/// With more folders than this that a script could be in, its folder counts as unknown.
const MAX_FOLDERS: usize = 4;
/// The variables that a command may be given without that changing which code it runs.
const HARMLESS_VARIABLES: &str = "CI CLICOLOR CLICOLOR_FORCE COLUMNS DEBUG FORCE_COLOR LANG LANGUAGE LINES NO_COLOR \
    PORT TERM TZ VERBOSE CARGO_TERM_COLOR RUST_BACKTRACE RUST_LOG NODE_ENV NODE_NO_WARNINGS PYTHONDONTWRITEBYTECODE \
    PYTHONHASHSEED PYTHONUNBUFFERED PYTHONUTF8 PYTHONWARNINGS RAILS_ENV RACK_ENV CGO_ENABLED GOARCH GOOS \
    GIT_AUTHOR_DATE GIT_AUTHOR_EMAIL GIT_AUTHOR_NAME GIT_COMMITTER_DATE GIT_COMMITTER_EMAIL GIT_COMMITTER_NAME \
    GIT_TERMINAL_PROMPT";
/// The starts of the names that bash acts on itself, or that a command is likely to have inherited. Setting one of
/// these needs no `export`.
const ACTIVE_VARIABLES: &str = "PATH HOME TMPDIR CDPATH ENV EXECIGNORE GLOBIGNORE IFS PS4 BASH SHELLOPTS POSIXLY EDITOR \
    VISUAL PAGER GIT_ SSH_ LD_ DYLD_ XDG_ VIRTUAL_ENV CONDA_ PYENV_ PYTHON NODE_ NVM_ VOLTA_ RBENV_ JAVA_ GOROOT CARGO_";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct ShellState {
    /// Each folder that the script could be in, from the one in which it started.
    pub folders: Vec<Word>,
    /// The variables that the script has set.
    variables: BTreeMap<String, Word>,
    /// The functions that are certain to be defined.
    pub functions: BTreeSet<String>,
}

impl Default for ShellState {
    fn default() -> Self {
        Self { folders: vec![Word::literal(".")], variables: BTreeMap::new(), functions: BTreeSet::new() }
    }
}

impl ShellState {
    /// About how many bytes a copy takes.
    pub(super) fn size(&self) -> usize {
        let variables = self.variables.iter().map(|(name, value)| name.len() + value.text.len());
        variables
            .chain(self.folders.iter().map(|folder| folder.text.len()))
            .chain(self.functions.iter().map(String::len))
            .sum()
    }

    pub(super) fn value_of(&self, name: &str) -> Word {
        let rooted = |text: &str, root| Word { text: text.into(), form: WordForm::Literal, root };
        match (self.variables.get(name), name) {
            (Some(value), _) => value.clone(),
            (None, "HOME") => rooted("~", WordRoot::Home),
            (None, "TMPDIR") => rooted("$TMPDIR", WordRoot::Temporary),
            (None, "PWD") => Word::literal("."),
            (None, _) => Word::unknown(),
        }
    }

    pub(super) fn set(&mut self, name: &str, value: Word) {
        self.variables.insert(name.into(), value);
    }

    /// Makes every variable that the script has set unknown.
    pub(super) fn forget_variables(&mut self) {
        self.variables.values_mut().for_each(|value| *value = Word::unknown());
    }

    pub(super) fn change_folder(&mut self, path: &Word) {
        self.folders = self.folders.iter().map(|folder| folder.join(path)).collect();
        self.folders.dedup();
        // A value that came from `$PWD` is held as a path from the folder that has just been left.
        for value in self.variables.values_mut().filter(|value| value.text == "." || value.text.starts_with("./")) {
            *value = Word::unknown();
        }
    }

    /// Notes that the script could also be in any of `folders`.
    pub(super) fn add_folders(&mut self, folders: &[Word]) {
        for folder in folders {
            if !self.folders.contains(folder) {
                self.folders.push(folder.clone());
            }
        }
        if self.folders.len() > MAX_FOLDERS {
            self.folders = vec![Word::unknown()];
        }
    }

    /// Whether a folder or a value that was known in `earlier` is less certain now.
    pub(super) fn knows_less_than(&self, earlier: &Self) -> bool {
        let has_changed = |(name, value): (&String, &Word)| *value != earlier.value_of(name);
        self.folders.iter().any(|folder| !earlier.folders.contains(folder)) || self.variables.iter().any(has_changed)
    }

    /// Keeps only what also holds in `other`.
    pub(super) fn merge(&mut self, other: &Self) {
        self.add_folders(&other.folders);
        for (name, value) in &mut self.variables {
            if other.variables.get(name) != Some(value) {
                *value = Word::unknown();
            }
        }
        for name in other.variables.keys() {
            self.variables.entry(name.clone()).or_insert_with(Word::unknown);
        }
        self.functions.retain(|name| other.functions.contains(name));
    }
}

/// Whether giving a command this variable could make it run other code.
pub(super) fn redirects_when_exported(name: &str) -> bool {
    !list_contains(HARMLESS_VARIABLES, name) && !name.starts_with("LC_") && !name.starts_with("GIT_TRACE")
}

/// Whether merely setting this variable could make a later command run other code.
pub(super) fn redirects_when_set(name: &str) -> bool {
    let is_active = ACTIVE_VARIABLES.split_ascii_whitespace().any(|start| name.starts_with(start));
    is_active && redirects_when_exported(name)
}
