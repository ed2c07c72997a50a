//! Upgrades a home from format 1 to the current format.
//!
//! - The format file says which data counts, and one rename changes it. A process may be killed at any point.
//! - Until that rename the old data is whole, and the version of MELRA that wrote it can still open it.
//! - The rename comes only after every record of the copy has been read back and compared.
//! - A home is never upgraded while a process of an older version has it open.

mod copy;
mod format1;
mod retry;

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use melra_core::store::StoreError;
use tokio_util::sync::CancellationToken;

pub(crate) use self::retry::UpgradeRetries;
use self::{
    format1::{Files, Reader},
    retry::UpgradeConditions,
};
use crate::{
    engine::Database,
    error::{IoResultExt, damaged, unavailable},
    footprint::footprint,
    home,
    layout::Layout,
    liveness, os,
    sharing::HomeContext,
};

const OLD_FORMAT: u32 = 1;
/// An older process is given this fraction of the store's timeout to end, which is enough for a short command.
const WAITS_PER_TIMEOUT: u32 = 5;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A smaller store is upgraded so quickly that nobody needs to be told.
const ANNOUNCED_BYTES: u64 = 32 << 20;

/// Returns whether the store of `home` is in an older format. The first call to such a store upgrades it.
pub fn needs_upgrade(home: &Path) -> bool {
    home::read_format(&Layout { home: home.to_owned() }) == Ok(OLD_FORMAT)
}

/// Fails if the home needs an upgrade and a process of an older version keeps it open. This blocks for a moment first.
///
/// An idle process counts too. It checks the format only when it starts, so it would go on using the old data.
pub(crate) fn wait_for_older_processes(context: &HomeContext) -> Result<(), StoreError> {
    let layout = &context.layout;
    let started = Instant::now();
    while needs_upgrade(&layout.home) && liveness::is_older_process_alive(&layout.processes_folder()) {
        if started.elapsed() >= context.timeout() / WAITS_PER_TIMEOUT {
            return Err(unavailable(format!(
                "an older melra has {} open, so its store cannot be upgraded yet; stop that melra, or restart the \
                 agent app that started it, and try again",
                layout.home.display()
            )));
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Upgrades a format-1 home, and deletes old data that an upgrade has left. The caller must hold the home's lock.
///
/// Cancelling `stop` makes an upgrade give its copy up and fail.
pub(crate) fn upgrade_if_needed(context: &HomeContext, stop: &CancellationToken) -> Result<(), StoreError> {
    let layout = &context.layout;
    let old_files = Files::new(layout.store_folder());
    if home::read_format(layout)? == OLD_FORMAT {
        let observe = || UpgradeConditions {
            now: Instant::now(),
            free_bytes: os::free_bytes(&layout.store_folder()).unwrap_or(0),
        };
        return context.upgrade_retries.run(observe, || upgrade(context, &old_files, stop));
    }
    if old_files.sled.exists() {
        // Without the copy, the old data may be all that there is.
        if !layout.log_folder().exists() {
            return Err(damaged(&layout.log_folder(), "this folder is missing"));
        }
        // The upgrade may have been killed after it renamed the format file and before it synced that.
        os::sync_path(&layout.store_folder()).at_path(&layout.store_folder())?;
        remove_old_data(&old_files);
    }
    Ok(())
}

fn upgrade(context: &HomeContext, old_files: &Files, stop: &CancellationToken) -> Result<(), StoreError> {
    let HomeContext { layout, key, .. } = context;
    wait_for_older_processes(context)?;
    if !old_files.find_database()? {
        return home::replace_format_file(layout, key);
    }

    tracing::debug!(phase = "open");
    // An upgrade that was killed may have left part of a copy.
    Database::remove(layout)?;
    let old_bytes = footprint(&layout.home).bytes;
    let is_announced = old_bytes >= ANNOUNCED_BYTES;
    if is_announced {
        let home = layout.home.display();
        tracing::info!("upgrading the store in {home} ({} MB); it is safe to interrupt this", old_bytes >> 20);
    }

    let old = Reader::open(old_files, context.timeout()).map_err(explain_lack_of_space)?;
    if let Err(error) = make_checked_copy(&old, context, stop) {
        // If the copy cannot be removed now, the next attempt removes it.
        let _ = Database::remove(layout);
        return Err(explain_lack_of_space(error));
    }
    drop(old);

    tracing::debug!(phase = "switch");
    home::replace_format_file(layout, key)?;
    remove_old_data(old_files);
    tracing::debug!(phase = "done");
    if is_announced {
        tracing::info!("upgraded the store, which now takes {} MB", footprint(&layout.home).bytes >> 20);
    }
    Ok(())
}

fn make_checked_copy(old: &Reader, context: &HomeContext, stop: &CancellationToken) -> Result<(), StoreError> {
    tracing::debug!(phase = "copy");
    let total = copy::copy_records(old, &context.layout, stop)?;
    tracing::debug!(phase = "check");
    copy::check_copy(old, &context.layout, total, stop)?;
    // An older process may have started meanwhile, and be waiting for its turn to open the old data.
    wait_for_older_processes(context)
}

/// Says why space was needed, since the removal of the copy has by now given some back.
fn explain_lack_of_space(error: StoreError) -> StoreError {
    let StoreError::Full { detail } = error else { return error };
    let detail = format!("upgrading the store needs room for a copy of it, so it was left as it was ({detail})");
    StoreError::Full { detail }
}

/// Deletes the format-1 data. A failure is only logged, because the next open tries again.
fn remove_old_data(old_files: &Files) {
    tracing::debug!(phase = "remove");
    if let Err(error) = old_files.remove() {
        tracing::warn!(%error, "cannot remove the store's old data, which is no longer used");
    }
}
