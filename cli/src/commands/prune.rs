//! `melra prune` removes old finished tasks and runs with their artifacts, and gives their disk space back.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::Path,
};

use melra_actors::{Ledger, now, prune::PruneCounts};
use melra_core::{store::StoreError, time::Timestamp};
use serde::Serialize;

use crate::{
    args::parse_duration,
    environment::operator,
    exit_code,
    failure::{CommandResult, Failure},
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
    /// Only count what would be removed
    #[arg(long)]
    dry_run: bool,
}

/// The command's JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output {
    /// What finished before this time was removed.
    before: Timestamp,
    /// Whether the counts are of what would be removed, and nothing was.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
    tasks: usize,
    runs: usize,
    artifacts: usize,
    artifact_bytes: u64,
    /// Whether the store's disk space was given back.
    reclaimed: bool,
    bytes_before: u64,
    bytes_after: u64,
}

/// What a prune removed, or would remove.
#[derive(Default)]
struct PruneOutcome {
    counts: PruneCounts,
    /// The size of each artifact.
    artifact_sizes: Vec<u64>,
    /// The first artifact that could not be removed.
    artifact_error: Option<Failure>,
    reclaim_error: Option<StoreError>,
}

pub(crate) async fn prune(settings: &Settings, arguments: Prune) -> CommandResult {
    let Prune { older_than, dry_run } = arguments;
    let cutoff_ms = now().0.saturating_sub_unsigned(older_than);
    let before = Timestamp(cutoff_ms.max(0));
    let operator = operator()?;
    let folder = settings.home.join("artifacts");
    let bytes_before = footprint(settings).await?.bytes;

    let outcome = with_ledger(settings, async |ledger| {
        if dry_run { count(ledger, before, &folder).await } else { remove(ledger, before, &operator, &folder).await }
    });
    let PruneOutcome { counts, artifact_sizes, artifact_error, reclaim_error } = outcome.await?.unwrap_or_default();

    print_json(&Output {
        before,
        dry_run,
        tasks: counts.tasks,
        runs: counts.runs,
        artifacts: artifact_sizes.len(),
        artifact_bytes: artifact_sizes.iter().sum(),
        reclaimed: !dry_run && reclaim_error.is_none(),
        bytes_before,
        bytes_after: footprint(settings).await?.bytes,
    })?;
    if let Some(error) = &artifact_error {
        notice(&format!("melra: {error}\nThat artifact is still there; the next prune tries again."));
    }
    if let Some(error) = &reclaim_error {
        notice(&format!(
            "melra: {error}\nThe records are removed, but their disk space is not yet given back. \
             That needs room for a copy of what remains; run this command again to finish."
        ));
    }
    Ok(exit_code::success_if(artifact_error.is_none() && reclaim_error.is_none()))
}

async fn count(ledger: &Ledger, before: Timestamp, folder: &Path) -> Result<PruneOutcome, Failure> {
    let sizes = list_artifacts(folder)?;
    let (counts, tasks) = ledger.preview_prune(before).await?;
    let names = ledger.prunable_artifacts(sizes.keys().cloned().collect(), &tasks).await?;
    let artifact_sizes = names.iter().filter_map(|name| sizes.get(name).copied()).collect();
    Ok(PruneOutcome { counts, artifact_sizes, ..PruneOutcome::default() })
}

async fn remove(ledger: &Ledger, before: Timestamp, operator: &str, folder: &Path) -> Result<PruneOutcome, Failure> {
    let sizes = list_artifacts(folder)?;
    let mut outcome = PruneOutcome { counts: ledger.prune(before, operator).await?, ..PruneOutcome::default() };

    // The files go after their tasks, so a prune that is cut short leaves no task without its files.
    for name in ledger.prunable_artifacts(sizes.keys().cloned().collect(), &HashSet::new()).await? {
        let path = folder.join(&name);
        match fs::remove_file(&path) {
            Ok(()) => outcome.artifact_sizes.extend(sizes.get(&name)),
            // Another prune was first.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => {
                outcome.artifact_error.get_or_insert(Failure::io(path.display(), error));
            }
        }
    }

    // Space is reclaimed even if nothing was removed, since an earlier prune may have been cut short before this.
    outcome.reclaim_error = ledger.reclaim().await.err();
    Ok(outcome)
}

/// Returns the size of each regular file in `folder`, by its name. MELRA puts no folder and no link there.
fn list_artifacts(folder: &Path) -> Result<HashMap<String, u64>, Failure> {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(HashMap::new()),
        Err(error) => return Err(Failure::io(folder.display(), error)),
    };
    let mut sizes = HashMap::new();
    for entry in entries {
        let entry = entry.map_err(|error| Failure::io(folder.display(), error))?;
        if let Ok(metadata) = entry.metadata()
            && metadata.is_file()
            && let Ok(name) = entry.file_name().into_string()
        {
            sizes.insert(name, metadata.len());
        }
    }
    Ok(sizes)
}
