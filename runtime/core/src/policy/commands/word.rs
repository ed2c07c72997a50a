//! One word of a command line, as far as it is known before the command runs.

use std::fmt;

/// A program's name or one of its arguments, after quotes are removed.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Word {
    /// The word's text. Unless it is [`WordForm::Literal`], it is a glob: `*` also stands for each piece that is not
    /// known, and a backslash comes before a literal `*`, `?`, `[` or backslash.
    pub text: String,
    pub form: WordForm,
    pub root: WordRoot,
}

/// How much of a word is known. The less certain form compares as the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WordForm {
    /// The program gets exactly this text.
    Literal,
    /// The program gets the names of the files that match.
    Glob,
    /// A part is known only when the script runs, such as a variable or the output of a command.
    Unknown,
}

/// The folder, if any, that the shell puts at the start of a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WordRoot {
    /// The word is as it is spelt. As a path it is absolute or relative.
    None,
    /// The user's home, from `~` or `$HOME`. The text is `~` or begins with `~/`.
    Home,
    /// The command's temporary folder, from `$TMPDIR` or `mktemp`. The text is `$TMPDIR` or begins with `$TMPDIR/`.
    Temporary,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Self {
        Self { text: text.into(), form: WordForm::Literal, root: WordRoot::None }
    }

    /// A word of which nothing is known.
    pub fn unknown() -> Self {
        Self { text: "*".into(), form: WordForm::Unknown, root: WordRoot::None }
    }

    /// The exact text that the program gets, if that is known.
    pub fn as_literal(&self) -> Option<&str> {
        (self.form == WordForm::Literal && self.root == WordRoot::None).then_some(&self.text)
    }
}

impl fmt::Display for Word {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}
