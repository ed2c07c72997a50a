//! The warnings that a task can carry, as a type.
//!
//! [`Notes::warning`](super::Notes::warning) stores a warning as text. Producers build a [`Warning`] and print it, and
//! code that acts on a stored warning matches on the result of [`Warning::parse`].

use std::fmt;

/// How the text of [`Warning::SameEffectUnresolved`] begins.
pub const SAME_EFFECT: &str = "same_effect_unresolved:";
const CANNOT_RUN_NOW: &str = "cannot_run_now:";
const NOT_UNDOABLE: &str = "not_undoable:";
const FIELDS_IGNORED: &str = "fields_ignored: ";

/// What a person should know before approving a task, or an agent before relying on its result.
///
/// A stored text may hold several warnings, joined by `; `. The first decides the variant, and the others are part of
/// its detail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Warning<'a> {
    /// An identical change has an unknown outcome, so this one may repeat it. The detail is that task's id.
    SameEffectUnresolved(&'a str),
    /// The task could not have run when it was planned. The detail is the error that it would have failed with.
    CannotRunNow(&'a str),
    /// The request of a read had fields that have no effect. The detail is a sentence that names them.
    FieldsIgnored(&'a str),
    /// No snapshot could be made before the command. The detail is why.
    NotUndoable(&'a str),
    /// The whole text of any other warning, such as an adapter's [`caution`](crate::adapter::Survey::caution).
    Other(&'a str),
}

impl<'a> Warning<'a> {
    /// Reads a stored warning. Printing the result gives `text` back, whatever it is.
    pub fn parse(text: &'a str) -> Self {
        if let Some(task_id) = text.strip_prefix(SAME_EFFECT) {
            Self::SameEffectUnresolved(task_id)
        } else if let Some(error) = text.strip_prefix(CANNOT_RUN_NOW) {
            Self::CannotRunNow(error)
        } else if let Some(sentence) = text.strip_prefix(FIELDS_IGNORED) {
            Self::FieldsIgnored(sentence)
        } else if let Some(reason) = text.strip_prefix(NOT_UNDOABLE) {
            Self::NotUndoable(reason)
        } else {
            Self::Other(text)
        }
    }
}

impl fmt::Display for Warning<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SameEffectUnresolved(task_id) => write!(out, "{SAME_EFFECT}{task_id}"),
            Self::CannotRunNow(error) => write!(out, "{CANNOT_RUN_NOW}{error}"),
            Self::FieldsIgnored(sentence) => write!(out, "{FIELDS_IGNORED}{sentence}"),
            Self::NotUndoable(reason) => write!(out, "{NOT_UNDOABLE}{reason}"),
            Self::Other(text) => out.write_str(text),
        }
    }
}
