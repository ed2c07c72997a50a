//! Takes words apart and joins them, and keeps track of how much of each part is known.

use crate::policy::commands::word::{Word, WordForm, WordRoot};

/// The characters that have a meaning in the text of a word that is not literal.
const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '\\'];

/// The longest word that is copied to the start of another. A longer one counts as not known, because a folder is
/// joined to every operand, and a huge one would take memory by the square of the command's length.
const MAX_START_BYTES: usize = 1024;

impl Word {
    pub(in crate::policy::commands) fn glob(text: impl Into<String>) -> Self {
        Self { text: text.into(), form: WordForm::Glob, root: WordRoot::None }
    }

    /// Whether the program gets exactly `piece`, which is a piece of this word's text.
    pub(super) fn is_known(&self, piece: &str) -> bool {
        self.form == WordForm::Literal || !piece.contains(GLOB_CHARACTERS)
    }

    /// Makes a word of `piece`, which is a piece of this word's text.
    pub(super) fn part(&self, piece: &str) -> Self {
        let form = if self.is_known(piece) { WordForm::Literal } else { self.form };
        let root = if piece == "~" || piece.starts_with("~/") {
            // The shell expands this after `=` in some words, and many programs expand it themselves.
            WordRoot::Home
        } else if piece == "$TMPDIR" || piece.starts_with("$TMPDIR/") {
            self.root
        } else {
            WordRoot::None
        };
        Self { text: piece.to_owned(), form, root }
    }

    /// The part of this word that follows `prefix`, if it begins so.
    pub(super) fn after(&self, prefix: &str) -> Option<Self> {
        self.text.strip_prefix(prefix).map(|rest| self.part(rest))
    }

    /// The text after the last `/`, if all of it is known.
    pub(super) fn known_file_name(&self) -> Option<&str> {
        self.text.rsplit('/').next().filter(|name| self.is_known(name))
    }

    /// Whether nothing is known of the word's start, so that it could be an option or an absolute path.
    pub(super) fn has_unknown_start(&self) -> bool {
        self.form == WordForm::Unknown && self.text.starts_with('*')
    }

    /// The word's text as a glob.
    pub(in crate::policy::commands) fn glob_text(&self) -> String {
        if self.form != WordForm::Literal {
            return self.text.clone();
        }
        let mut escaped = String::with_capacity(self.text.len());
        for letter in self.text.chars() {
            if GLOB_CHARACTERS.contains(&letter) {
                escaped.push('\\');
            }
            escaped.push(letter);
        }
        escaped
    }

    /// This word, `separator` and `next` as one word.
    pub(super) fn followed_by(&self, separator: &str, next: &Self) -> Self {
        if self.text.len() > MAX_START_BYTES {
            return Self::unknown().followed_by(separator, next);
        }
        let form = self.form.max(next.form);
        let spell = |word: &Self| if form == WordForm::Literal { word.text.clone() } else { word.glob_text() };
        Self { text: format!("{}{separator}{}", spell(self), spell(next)), form, root: self.root }
    }

    /// The path that `path` names when it starts from this folder.
    pub(in crate::policy::commands) fn join(&self, path: &Self) -> Self {
        if path.root != WordRoot::None || path.text.starts_with('/') || path.has_unknown_start() || self.text == "." {
            path.clone()
        } else if path.text == "." {
            self.clone()
        } else {
            self.followed_by(if self.text.ends_with('/') { "" } else { "/" }, path)
        }
    }

    /// The variable's name, if the word has the form `NAME=value`.
    pub(super) fn assigned_name(&self) -> Option<&str> {
        let (name, _) = self.text.split_once('=')?;
        (!name.is_empty() && self.is_known(name) && !name.starts_with('-')).then_some(name)
    }
}

/// Joins `words` with spaces into one piece of shell code, as `watch` does. Returns `None` if there are none.
pub(super) fn joined_script<'a>(words: impl IntoIterator<Item = &'a Word>) -> Option<Word> {
    let words: Vec<_> = words.into_iter().collect();
    // A glob is still a glob when the shell reads it again.
    let is_known = words.iter().all(|word| word.form != WordForm::Unknown);
    let texts: Vec<_> = words.iter().map(|word| if is_known { word.text.clone() } else { word.glob_text() }).collect();
    let form = if is_known { WordForm::Literal } else { WordForm::Unknown };
    (!words.is_empty()).then(|| Word { text: texts.join(" "), form, root: WordRoot::None })
}
