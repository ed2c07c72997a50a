//! `melra audit`

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use melra_actors::audit::Reader;
use melra_core::{
    audit::{Break, Kept, PublicKey, Reason, Verification, Verifier, chain::Position},
    to_json,
};
use serde::Serialize;

use crate::{
    args::Global,
    failure::{Failure, Outcome},
    session::{with_ledger, with_new_or_old_ledger},
    settings::Settings,
    storage,
    terminal::{notice, print_json, print_to_reader},
};

/// An export reads this much and then lets go of the store, so that a slow reader never holds it.
const BYTES_A_SESSION: usize = 8 << 20;
/// No commit can store a longer record.
const LONGEST_LINE: u64 = melra_store::MAX_TRANSFER_BYTES as u64;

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

/// The settings are read only if a home is needed.
pub(super) async fn audit(Audit { action }: Audit, global: &Global) -> Outcome {
    let settings = || Settings::read(global);
    match action {
        Action::Head => {
            let head = with_new_or_old_ledger(&settings()?, async |ledger| Ok(ledger.audit_head().await?)).await?;
            print_json(&head).map(|()| 0)
        }
        Action::Export => export(&settings()?).await.map(|()| 0),
        Action::Verify { file, head, public_key } => {
            let kept = Kept { head, public_key };
            let verification = match file {
                Some(file) => verify_file(&file, kept).map_err(|error| Failure::io(file.display(), error))?,
                None => verify_home(&settings()?, kept).await?,
            };
            print_json(&verification)?;
            verification.broken.into_iter().for_each(|broken| notice(&explanation(broken)));
            Ok(u8::from(!verification.ok))
        }
    }
}

async fn export(settings: &Settings) -> Result<(), Failure> {
    let mut reader = Reader::default();
    loop {
        let mut lines = Vec::new();
        let gather = |line| {
            push_line(&mut lines, &line);
            if lines.len() < BYTES_A_SESSION { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let head = with_new_or_old_ledger(settings, async |ledger| Ok(reader.read(ledger, gather).await?)).await?;
        head.iter().for_each(|head| push_line(&mut lines, head));
        if !print_to_reader(String::from_utf8_lossy(&lines).trim_end())? || head.is_some() {
            return Ok(());
        }
    }
}

fn push_line(lines: &mut Vec<u8>, line: &impl Serialize) {
    lines.extend(to_json(line));
    lines.push(b'\n');
}

async fn verify_home(settings: &Settings, kept: Kept) -> Result<Verification, Failure> {
    let found = with_ledger(settings, async |ledger| Ok(ledger.verify_history(kept).await?)).await?;
    let place = storage::url().map_or(settings.home.display().to_string(), |_| "the database".into());
    Ok(found.unwrap_or_else(|| {
        notice(&format!("melra: {place} holds no history."));
        Verifier::of_nothing(kept)
    }))
}

fn verify_file(file: &Path, kept: Kept) -> io::Result<Verification> {
    let input: Box<dyn Read> = if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut input = BufReader::new(input);
    let mut verifier = Verifier::new(kept);
    let mut line = Vec::new();
    while verifier.wants_more() && input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        if line.len() as u64 == LONGEST_LINE {
            verifier.refuse_next(Reason::Unreadable);
            break;
        }
        verifier.text(&line);
        line.clear();
    }
    Ok(verifier.finish())
}

fn explanation(Break { reason, sequence }: Break) -> String {
    let what = match reason {
        Reason::Changed => format!("record {sequence} is not as it was written"),
        Reason::Missing => format!("record {sequence} is missing"),
        Reason::Reordered => format!("another record stands in the place of record {sequence}"),
        Reason::Unreadable => {
            format!("the line for record {sequence} is no record; an export is UTF-8, with one JSON object a line")
        }
        Reason::Deleted => format!("the content of record {sequence} is gone, and no prune accounts for it"),
        Reason::Unchained => "there is a record that the signed chain does not cover".into(),
        Reason::CutOff => format!("the history ends too soon, before record {sequence} or its signed head"),
        Reason::SignatureInvalid => "the signed head is not a signature of this chain".into(),
        Reason::HeadMismatch => format!("the history up to record {sequence} is not the one whose head you kept"),
        Reason::KeyMismatch => "the history is not signed with the key that you kept".into(),
    };
    format!("melra: {reason}: {what}")
}
