//! The rows of the table of programs, one file for each family. `CONTRIBUTING.md` says how to add one.

mod build_tools;
mod clouds;
mod containers;
mod databases;
mod files;
mod forges;
mod git;
mod hosting;
mod infrastructure;
mod network;
mod node;
mod python;
mod settings;
mod system;
mod text;
mod wrappers;

pub(super) use settings::AGENT_APPS;

use super::row::{FILES, Row, row};

/// A search goes through the families in this order, so those that are used most come first.
const FAMILIES: &[&[Row]] = &[
    git::ROWS,
    text::ROWS,
    files::ROWS,
    wrappers::ROWS,
    python::ROWS,
    node::ROWS,
    build_tools::ROWS,
    network::ROWS,
    system::ROWS,
    forges::ROWS,
    containers::ROWS,
    infrastructure::ROWS,
    clouds::ROWS,
    hosting::ROWS,
    databases::ROWS,
    settings::ROWS,
];

/// What is assumed of a program that has no row.
pub(super) static UNKNOWN_PROGRAM: Row = row("", FILES).examples(&[
    "tool -v --out=a -I../b c => files; mention a; mention ../b; mention c",
    "$tool build => files; mention build",
    "dart pub publish => files; mention pub; mention publish; guess publish",
    "mix hex.publish => files; mention hex.publish; guess publish",
    "tool push --dry-run => files; mention push",
    "./tool push => files; mention push",
    "scripts/deploy-prod.sh => files; guess deploy",
    "scripts/release_notes.sh => files",
]);

pub(super) fn rows() -> impl Iterator<Item = &'static Row> {
    FAMILIES.iter().copied().flatten()
}
