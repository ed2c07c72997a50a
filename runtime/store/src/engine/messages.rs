//! The messages in the writer thread's queue.

use std::sync::Arc;

use melra_core::{
    id::CommitId,
    store::{Commit, StoreError, Version},
};
use tokio::sync::oneshot;

use super::bulk::BulkFilesByWrite;

/// A request to the writer thread.
pub(super) enum WriterMessage {
    Commit(CommitJob),
    Reclaim(ReclaimJob),
    /// A compaction's copying thread has ended, so the writer should finish that compaction.
    CopyFinished,
    /// The writer should apply the commits that are already queued, and then close the database.
    Stop,
}

/// A commit that waits for the writer.
pub(super) struct CommitJob {
    pub(super) commit: Arc<Commit>,
    /// The files, already synced, that hold the commit's large values.
    pub(super) bulk_files: BulkFilesByWrite,
    pub(super) reply: oneshot::Sender<Result<Version, StoreError>>,
}

/// A request to compact the database.
///
/// Only a failure is sent back. A success closes this database. Whichever process opens the new one finds `id` in it,
/// and answers the repeated request.
pub(super) struct ReclaimJob {
    pub(super) id: CommitId,
    pub(super) failure: oneshot::Sender<StoreError>,
}
