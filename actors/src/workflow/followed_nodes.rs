//! Reports the progress of the nodes that are being walked, at a steady pace however fast their steps end: to the
//! caller of the advance, and to the store for other processes.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use melra_core::{store::StoreError, to_json};
use melra_workflows::{LiveProgress, NodeProgress, records::key};
use tokio::sync::Notify;

use super::{job::Job, progress::Progress};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// While a node runs, its stored progress has only its first failures, because it is written again and again.
const MAX_LIVE_FAILURES: usize = 20;

pub(super) struct FollowedNodes {
    job: Arc<Job>,
    nodes: Mutex<Vec<FollowedNode>>,
    added: Notify,
    /// A report holds this alone, so that what it read of a node is never stored after that node's last progress.
    writing: tokio::sync::RwLock<()>,
}

struct FollowedNode {
    position: usize,
    id: String,
    live: LiveProgress,
    reported: NodeProgress,
}

impl FollowedNodes {
    pub(super) fn new(job: Arc<Job>) -> Self {
        Self { job, nodes: Mutex::default(), added: Notify::new(), writing: tokio::sync::RwLock::default() }
    }

    pub(super) fn add(&self, position: usize, id: &str, live: LiveProgress) {
        self.lock_nodes().push(FollowedNode { position, id: id.to_owned(), live, reported: NodeProgress::default() });
        self.added.notify_one();
    }

    /// Stores a node's first or last progress, unless the store has just that.
    pub(super) async fn save(&self, position: usize, progress: &NodeProgress) -> Result<(), StoreError> {
        self.send(position, progress);
        let _writing = self.writing.read().await;
        let (ledger, key) = (self.job.service.ledger(), key::progress(self.job.run, position));
        let json = to_json(progress);
        if ledger.read_sealed::<NodeProgress>(&key).await?.is_some_and(|stored| to_json(&stored) == json) {
            return Ok(());
        }
        ledger.write_sealed(vec![(key, json)]).await
    }

    fn send(&self, position: usize, progress: &NodeProgress) {
        if self.job.progress.is_some()
            && let Some(node) = self.lock_nodes().iter().rfind(|node| node.position == position)
        {
            self.job.send_progress(|| Progress::NodeCounted(node.id.clone(), progress.with_failures_up_to(0)));
        }
    }

    pub(super) async fn report_for_ever(&self) {
        loop {
            if self.lock_nodes().is_empty() {
                self.added.notified().await;
            }
            tokio::time::sleep(REPORT_INTERVAL).await;
            let _writing = self.writing.write().await;
            let records = self.report_changes();
            if !records.is_empty() {
                // If the store is failing, so will the next step, which reports that.
                let _ = self.job.service.ledger().write_sealed(records).await;
            }
        }
    }

    /// Tells the caller what has changed, forgets the nodes that have stopped, and returns the records to store.
    fn report_changes(&self) -> Vec<(String, Vec<u8>)> {
        let mut records = Vec::new();
        self.lock_nodes().retain_mut(|node| {
            let Some(progress) = node.live.read(MAX_LIVE_FAILURES) else { return false };
            if progress != node.reported {
                self.job.send_progress(|| Progress::NodeCounted(node.id.clone(), progress.with_failures_up_to(0)));
                if progress.counts.is_some() {
                    records.push((key::progress(self.job.run, node.position), to_json(&progress)));
                }
                node.reported = progress;
            }
            true
        });
        records
    }

    fn lock_nodes(&self) -> MutexGuard<'_, Vec<FollowedNode>> {
        self.nodes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
