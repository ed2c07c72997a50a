//! The Tokio task that sends this process's commits, one group at a time. Commits that queue meanwhile form the next
//! group.

use std::sync::Arc;

use melra_core::store::{Commit, StoreError, Version};
use tokio::sync::{mpsc, oneshot};

use super::{connection::Connection, group::CommitGroup};
use crate::request::writes_size;

const MAX_QUEUED_COMMITS: usize = 1024;
// The commits of every machine wait while a group is applied, so a group stops growing at either of these limits.
const MAX_GROUP_COMMITS: usize = 128;
const MAX_GROUP_BYTES: usize = 4 << 20;

/// A commit that waits for the writer.
pub(super) struct CommitJob {
    pub(super) commit: Commit,
    pub(super) reply: oneshot::Sender<Result<Version, StoreError>>,
}

/// Starts the writer and returns its queue. The writer ends when the last sender is dropped.
pub(super) fn start(connection: Arc<Connection>) -> mpsc::Sender<CommitJob> {
    let (sender, mut queue) = mpsc::channel(MAX_QUEUED_COMMITS);
    tokio::spawn(async move {
        while let Some(first_job) = queue.recv().await {
            let queued_jobs = std::iter::from_fn(|| queue.try_recv().ok());
            write_group(&connection, std::iter::once(first_job).chain(queued_jobs)).await;
        }
    });
    sender
}

/// Takes as many of `jobs` as fit one group, sends the group, and replies to each job that it took.
async fn write_group(connection: &Connection, jobs: impl Iterator<Item = CommitJob>) {
    let mut group = CommitGroup::default();
    let mut replies = Vec::new();
    let mut group_bytes = 0;
    for CommitJob { commit, reply } in jobs {
        group_bytes += writes_size(&commit);
        match group.add(commit) {
            Ok(()) => replies.push(reply),
            Err(error) => {
                let _ = reply.send(Err(error));
            }
        }
        if replies.len() >= MAX_GROUP_COMMITS || group_bytes >= MAX_GROUP_BYTES {
            break;
        }
    }
    if replies.is_empty() {
        return;
    }

    let group = Arc::new(group);
    let send_group = connection.call(|session| {
        let group = group.clone();
        async move { group.send(&session).await }
    });
    let results = send_group.await.unwrap_or_else(|error| vec![Err(error); replies.len()]);
    for (reply, result) in replies.into_iter().zip(results) {
        // A caller that has gone needs no reply.
        let _ = reply.send(result);
    }
}
