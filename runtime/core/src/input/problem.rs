//! The errors that reading an input reports.

use std::fmt;

/// One thing wrong with an input. It names keys and never quotes values, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// Where the problem is, such as `operation.args[0]`. It is empty for the input as a whole.
    pub path: String,
    /// The reason that the input is wrong there.
    pub why: String,
}

impl Problem {
    pub fn new(path: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { path: path.into(), why: reason.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => formatter.write_str(&self.why),
            path => write!(formatter, "{path}: {}", self.why),
        }
    }
}

/// Everything that is wrong with one input, so that its author can mend it all at once.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.joined("; "))]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// Writes the problems as one text, with `separator` between them.
    pub fn joined(&self, separator: &str) -> String {
        self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join(separator)
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}
