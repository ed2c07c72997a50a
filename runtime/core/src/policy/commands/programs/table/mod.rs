//! The rows of the table of programs, one file for each family. `CONTRIBUTING.md` says how to add one.

mod files;
mod git;
mod text;
mod wrappers;

use super::row::{FILES, Row, row};

const FAMILIES: &[&[Row]] = &[text::ROWS, files::ROWS, git::ROWS, wrappers::ROWS];

/// What is assumed of a program that has no row.
pub(super) static UNKNOWN_PROGRAM: Row = row("", FILES).examples(&[
    "tool -v --out=a -I../b c => files; mention a; mention ../b; mention c",
    "$tool build => files; mention build",
]);

pub(super) fn rows() -> impl Iterator<Item = &'static Row> {
    FAMILIES.iter().copied().flatten()
}
