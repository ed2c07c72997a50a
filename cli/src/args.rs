//! The flags and value parsers that several commands share. Doc comments on clap's types are the `--help` text.

use clap::{ArgAction, Args};

const MAX_NOTE_CHARS: usize = 2000;

// The flags that every command accepts.
#[derive(Debug, Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Global {
    /// Print JSON, even on a terminal
    #[arg(long, global = true)]
    pub json: bool,
    /// developer, or enforced: only an operator approves, and commands are sandboxed
    // This is a list so that `settings`, and not clap, reports a flag that is given twice.
    #[arg(long, global = true, action = ArgAction::Append)]
    pub mode: Vec<String>,
    /// Turn off every guardrail: no approval, no confinement
    #[arg(long, global = true)]
    pub unsafe_local: bool,
    // This is the deprecated name of `--unsafe-local`.
    #[arg(long, global = true, hide = true)]
    pub unhinged: bool,
}

/// Accepts the text of a `--note` or a `--rationale` unless it is too long.
pub(crate) fn parse_note(text: &str) -> Result<String, &'static str> {
    if text.chars().count() > MAX_NOTE_CHARS {
        return Err("a note has at most 2000 characters");
    }
    Ok(text.into())
}

/// Parses a duration such as `30m` or `90d` into milliseconds.
pub(crate) fn parse_duration(text: &str) -> Result<u64, &'static str> {
    for (unit, ms_per_unit) in [("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)] {
        if let Some(number) = text.strip_suffix(unit)
            && let Ok(count) = number.parse::<u32>()
        {
            return Ok(u64::from(count) * ms_per_unit);
        }
    }
    Err("expected a whole number and a unit, s, m, h or d, like 30m")
}
