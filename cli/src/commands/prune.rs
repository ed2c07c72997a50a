//! `melra prune`

use melra_actors::{now, prune::Pruned};
use melra_core::time::Timestamp;
use serde::Serialize;

use crate::{
    args::duration,
    failure::Outcome,
    session::with_ledger,
    settings::{Settings, operator},
    storage::footprint,
    terminal::{notice, print_json},
};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Prune {
    /// Remove what finished longer ago than this, like 12h or 90d
    #[arg(long, value_name = "TIME", value_parser = duration)]
    older_than: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    before: Timestamp,
    tasks: usize,
    runs: usize,
    reclaimed: bool,
    bytes_before: u64,
    bytes_after: u64,
}

pub(super) async fn prune(settings: &Settings, Prune { older_than }: Prune) -> Outcome {
    let before = Timestamp(now().0.saturating_sub_unsigned(older_than).max(0));
    let operator = operator()?;
    let bytes_before = footprint(settings).await?.bytes;
    let done = with_ledger(settings, async |ledger| {
        let pruned = ledger.prune(before, &operator).await?;
        // Even if nothing was removed, since an earlier prune may have been cut short before this.
        Ok((pruned, ledger.reclaim().await.err()))
    });
    let (Pruned { tasks, runs }, trouble) = done.await?.unwrap_or_default();
    let reclaimed = trouble.is_none();
    let bytes_after = footprint(settings).await?.bytes;
    print_json(&Reply { before, tasks, runs, reclaimed, bytes_before, bytes_after })?;
    if let Some(error) = trouble {
        notice(&format!(
            "melra: {error}\nThe records are removed, but their disk space is not yet given back. \
             That needs room for a copy of what remains; run this command again to finish."
        ));
    }
    Ok(u8::from(!reclaimed))
}
