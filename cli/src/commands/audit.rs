//! `melra audit` exports the signed history of tasks and decisions, and verifies that it is whole.
//!
//! The history is a chain: each record is linked to the one before by a hash. The head is the signed end of that chain.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use melra_actors::audit::ChainReader;
use melra_core::{
    audit::{BreakReason, ChainBreak, HistoryVerifier, PublicKey, TrustAnchors, Verification, chain::Position},
    to_json,
};
use serde::Serialize;

use crate::{
    args::Global,
    exit_code,
    failure::{CommandResult, Failure},
    fleet_settings,
    session::{with_ledger, with_ledger_creating_store},
    settings::Settings,
    terminal::{notice, print_json, print_unless_pipe_closed},
};

/// An export reads this much and then closes the store while it prints, so that a slow reader never holds the store.
const EXPORT_BATCH_BYTES: usize = 8 << 20;
/// The limit on a line of an export. No commit can store a longer record.
const MAX_LINE_BYTES: u64 = melra_store::MAX_TRANSFER_BYTES as u64;

// The arguments of `melra audit`, and its subcommands.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Audit {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Clone, clap::Subcommand)]
enum Action {
    /// Print the signed end of the chain, to keep somewhere else
    #[command(after_help = "Example:\n  melra audit head > /mnt/elsewhere/head.json")]
    Head,
    /// Print the history, one redacted record a line, and then its signed head
    #[command(after_help = "Example:\n  melra audit export > history.ndjson")]
    Export,
    /// Check that no record was changed, removed, reordered or cut off
    #[command(after_help = "Examples:\n  melra audit verify\n  \
        melra audit verify --file history.ndjson --head <sequence>:<link> --public-key <key>\n\n\
        Exit codes: 0 whole, 1 broken or error")]
    Verify {
        /// An export, or - for stdin, to check in place of the home
        #[arg(long, value_name = "EXPORT")]
        file: Option<PathBuf>,
        /// A head that you kept, which the history must pass through
        #[arg(long, value_name = "SEQUENCE:LINK")]
        head: Option<Position>,
        /// The key that you kept, which must have signed the history
        #[arg(long, value_name = "KEY")]
        public_key: Option<PublicKey>,
    },
}

pub(crate) async fn audit(arguments: Audit, global: &Global) -> CommandResult {
    // The settings are read only where a home is needed, so that an export can be verified on any machine.
    let settings = || Settings::read(global);
    match arguments.action {
        Action::Head => {
            let head = with_ledger_creating_store(&settings()?, async |ledger| Ok(ledger.audit_head().await?)).await?;
            print_json(&head)?;
            Ok(exit_code::SUCCESS)
        }
        Action::Export => {
            export(&settings()?).await?;
            Ok(exit_code::SUCCESS)
        }
        Action::Verify { file, head, public_key } => {
            let expected = TrustAnchors { head, public_key };
            let verification = match file {
                Some(file) => verify_export(&file, expected).map_err(|error| Failure::io(file.display(), error))?,
                None => verify_store(&settings()?, expected).await?,
            };
            print_json(&verification)?;
            if let Some(chain_break) = verification.broken {
                notice(&explain_break(chain_break));
            }
            Ok(exit_code::success_if(verification.ok))
        }
    }
}

/// Prints the history in batches, one record a line, and then its signed head.
async fn export(settings: &Settings) -> Result<(), Failure> {
    let mut reader = ChainReader::default();
    loop {
        let mut batch = Vec::new();
        let add_record = |record| {
            push_json_line(&mut batch, &record);
            if batch.len() < EXPORT_BATCH_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        // The reader gives the head once it has reached the end of the history.
        let head =
            with_ledger_creating_store(settings, async |ledger| Ok(reader.read(ledger, add_record).await?)).await?;
        if let Some(head) = &head {
            push_json_line(&mut batch, head);
        }

        let is_pipe_open = print_unless_pipe_closed(String::from_utf8_lossy(&batch).trim_end())?;
        if !is_pipe_open || head.is_some() {
            return Ok(());
        }
    }
}

fn push_json_line(output: &mut Vec<u8>, value: &impl Serialize) {
    output.extend(to_json(value));
    output.push(b'\n');
}

/// Verifies the history in the store against the head and key that the person `expected`.
async fn verify_store(settings: &Settings, expected: TrustAnchors) -> Result<Verification, Failure> {
    let verification = with_ledger(settings, async |ledger| Ok(ledger.verify_history(expected).await?)).await?;
    if let Some(verification) = verification {
        return Ok(verification);
    }
    let location = match fleet_settings::fleet_url() {
        Some(_) => "the database".into(),
        None => settings.home.display().to_string(),
    };
    notice(&format!("melra: {location} holds no history."));
    Ok(HistoryVerifier::verify_missing_home(expected))
}

/// Verifies the export in `file`, or on stdin if that is `-`.
fn verify_export(file: &Path, expected: TrustAnchors) -> io::Result<Verification> {
    let input: Box<dyn Read> = if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut input = BufReader::new(input);
    let mut verifier = HistoryVerifier::new(expected);
    let mut line = Vec::new();
    while verifier.wants_more() && input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if line.len() as u64 == MAX_LINE_BYTES {
            verifier.break_at_next(BreakReason::Unreadable);
            break;
        }
        verifier.check_text(&line);
        line.clear();
    }
    Ok(verifier.finish())
}

/// Says in words what is wrong at the place where the chain is broken.
fn explain_break(ChainBreak { reason, sequence }: ChainBreak) -> String {
    let explanation = match reason {
        BreakReason::Changed => format!("record {sequence} is not as it was written"),
        BreakReason::Missing => format!("record {sequence} is missing"),
        BreakReason::Reordered => format!("another record stands in the place of record {sequence}"),
        BreakReason::Unreadable => {
            format!("the line for record {sequence} is no record; an export is UTF-8, with one JSON object a line")
        }
        BreakReason::Deleted => format!("the content of record {sequence} is gone, and no prune accounts for it"),
        BreakReason::Unchained => "there is a record that the signed chain does not cover".into(),
        BreakReason::CutOff => format!("the history ends too soon, before record {sequence} or its signed head"),
        BreakReason::SignatureInvalid => "the signed head is not a signature of this chain".into(),
        BreakReason::HeadMismatch => format!("the history up to record {sequence} is not the one whose head you kept"),
        BreakReason::KeyMismatch => "the history is not signed with the key that you kept".into(),
    };
    format!("melra: {reason}: {explanation}")
}
