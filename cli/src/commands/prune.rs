//! `melra prune` removes old finished tasks and runs, and gives their disk space back.

use melra_actors::{now, prune::PruneCounts};
use melra_core::time::Timestamp;
use serde::Serialize;

use crate::{
    args::parse_duration,
    environment::operator,
    exit_code,
    failure::CommandResult,
    session::with_ledger,
    settings::Settings,
    storage::footprint,
    terminal::{notice, print_json},
};

// The arguments of `melra prune`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Prune {
    /// Remove what finished longer ago than this, like 12h or 90d
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    older_than: u64,
}

/// The command's JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output {
    /// What finished before this time was removed.
    before: Timestamp,
    tasks: usize,
    runs: usize,
    /// Whether the disk space was given back.
    reclaimed: bool,
    bytes_before: u64,
    bytes_after: u64,
}

pub(crate) async fn prune(settings: &Settings, arguments: Prune) -> CommandResult {
    let cutoff_ms = now().0.saturating_sub_unsigned(arguments.older_than);
    let before = Timestamp(cutoff_ms.max(0));
    let operator = operator()?;
    let bytes_before = footprint(settings).await?.bytes;

    let result = with_ledger(settings, async |ledger| {
        let pruned = ledger.prune(before, &operator).await?;
        // Space is reclaimed even if nothing was removed, since an earlier prune may have been cut short before this.
        let reclaim_error = ledger.reclaim().await.err();
        Ok((pruned, reclaim_error))
    });
    let (PruneCounts { tasks, runs }, reclaim_error) = result.await?.unwrap_or_default();

    let reclaimed = reclaim_error.is_none();
    let bytes_after = footprint(settings).await?.bytes;
    print_json(&Output { before, tasks, runs, reclaimed, bytes_before, bytes_after })?;
    if let Some(error) = reclaim_error {
        notice(&format!(
            "melra: {error}\nThe records are removed, but their disk space is not yet given back. \
             That needs room for a copy of what remains; run this command again to finish."
        ));
    }
    Ok(exit_code::success_if(reclaimed))
}
