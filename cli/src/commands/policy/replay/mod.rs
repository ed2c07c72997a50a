//! `melra policy replay` shows what the hooks would have said to the calls in past sessions of Claude Code and Codex.
//!
//! It runs nothing and writes nothing. Of the transcripts it keeps one line at a time, and a hash of each call.
//!
//! | Module | Job |
//! |---|---|
//! | [`files`] | Finds the transcripts |
//! | [`transcript`] | Reads the calls in one, through [`claude_code`] and [`codex`] |
//! | [`judge`] | Judges a call in the workspace of its session |
//! | [`summary`] | Counts the decisions, and groups those that stop a call |
//! | [`advice`] | Says what to do where no rule helps |
//! | [`report`] | Writes the summary for a person |

mod advice;
mod claude_code;
mod codex;
mod files;
mod judge;
mod report;
mod summary;
mod transcript;

use std::{collections::HashSet, path::PathBuf};

use melra_actors::now;
use melra_core::time::Timestamp;

use self::{
    judge::SessionJudge,
    summary::{Summary, Tally},
    transcript::{PastCall, TranscriptReader},
};
use crate::{
    args::{Global, parse_duration},
    exit_code,
    failure::{CommandResult, Failure},
    settings::Settings,
    terminal::{print, print_report_or_json},
};

pub(super) const EXAMPLE: &str = "Examples:
  melra policy replay
  melra policy replay --since 30d --limit 25
  MELRA_POLICY=draft.json melra policy replay ~/.codex/sessions";

const DEFAULT_LIMIT: u16 = 10;

// The arguments of `melra policy replay`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Replay {
    /// Transcripts, or folders of them. The default is all that Claude Code and Codex have kept
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the calls of the last while, like 12h or 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<u64>,
    /// How many of the commonest reasons to show
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT, value_parser = clap::value_parser!(u16).range(1..=500))]
    limit: u16,
}

pub(super) fn replay(settings: &Settings, arguments: &Replay, global: &Global) -> CommandResult {
    print_report_or_json(global, &summarise(settings, arguments)?, report::render)?;
    Ok(exit_code::SUCCESS)
}

/// Whether Claude Code or Codex has kept a transcript for [`print_replay_report`] to read.
pub(crate) fn has_transcripts() -> bool {
    !files::find_in_default_folders().files.is_empty()
}

/// Prints the report that `melra policy replay` prints on a terminal.
pub(crate) fn print_replay_report(settings: &Settings) -> Result<(), Failure> {
    let arguments = Replay { paths: Vec::new(), since: None, limit: DEFAULT_LIMIT };
    print(&report::render(&summarise(settings, &arguments)?))
}

fn summarise(settings: &Settings, arguments: &Replay) -> Result<Summary, Failure> {
    let mut judge = SessionJudge::new(settings)?;
    let found = match arguments.paths.as_slice() {
        [] => files::find_in_default_folders(),
        paths => files::find_in(paths)?,
    };
    let start = arguments.since.map(|ms| Timestamp(now().0.saturating_sub_unsigned(ms)));

    let mut tally = Tally::default();
    let mut seen_calls = HashSet::new();
    let mut reader = TranscriptReader::new(found.unreadable);
    for file in &found.files {
        reader.read(file, &mut |call: PastCall| {
            // An old call is noted too, because a resumed session may repeat it with a later time.
            let is_first_seen = seen_calls.insert(call.fingerprint);
            let is_in_period = start.is_none_or(|start| call.time.is_some_and(|time| time >= start));
            if is_first_seen && is_in_period {
                tally.add(&call, judge.judge(&call));
            }
        });
    }
    Ok(tally.into_summary(settings.policy_file.as_deref(), reader.counts(), arguments.limit.into()))
}
