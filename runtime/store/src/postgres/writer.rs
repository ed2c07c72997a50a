//! The Tokio task that sends this process's commits, one group at a time. Commits that queue meanwhile form the next
//! group.

use std::sync::Arc;

use melra_core::store::{Commit, StoreError, Version};
use tokio::sync::{mpsc, oneshot};

use super::{
    connection::Connection,
    group::{self, CommitGroup, GroupOutcome},
    session::Session,
};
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

/// Takes as many of `jobs` as fit one group, applies them, and replies to each job that it took.
async fn write_group(connection: &Connection, jobs: impl Iterator<Item = CommitJob>) {
    let mut commits = Vec::new();
    let mut replies = Vec::new();
    let mut group_bytes = 0;
    for CommitJob { commit, reply } in jobs {
        group_bytes += writes_size(&commit);
        commits.push(commit);
        replies.push(reply);
        if commits.len() >= MAX_GROUP_COMMITS || group_bytes >= MAX_GROUP_BYTES {
            break;
        }
    }

    let mut replies = replies.into_iter();
    // A group that cannot be applied whole is halved, until the commit at fault stands alone. The next part is last.
    let mut parts = vec![commits.as_slice()];
    while let Some(part) = parts.pop() {
        let results = match (send(connection, part).await, part.len()) {
            (Ok(Some(GroupOutcome::Applied(last))), count) => {
                (0..count as u64).rev().map(|distance| Ok(Version(last.0.saturating_sub(distance)))).collect()
            }
            (Ok(Some(GroupOutcome::Repeated(version))), 1) => vec![Ok(version)],
            (Ok(Some(GroupOutcome::Refused(error))), 1) => vec![Err(error)],
            (Ok(_), count) => {
                let (first_half, second_half) = part.split_at(count / 2);
                parts.extend([second_half, first_half]);
                continue;
            }
            // The database does not answer, so the parts that are left fail without waiting for it again.
            (Err(error), _) => {
                parts.clear();
                vec![Err(error); replies.len()]
            }
        };
        for (result, reply) in results.into_iter().zip(&mut replies) {
            // A caller that has gone needs no reply.
            let _ = reply.send(result);
        }
    }
}

/// Sends `commits` as one group. Returns `None`, and sends nothing, if they cannot be checked together.
async fn send(connection: &Connection, commits: &[Commit]) -> Result<Option<GroupOutcome>, StoreError> {
    if commits.len() > 1 && !group::are_independent(commits) {
        return Ok(None);
    }
    let group = match CommitGroup::new(commits) {
        Ok(group) => Arc::new(group),
        Err(error) => return Ok(Some(GroupOutcome::Refused(error))),
    };
    let send_group = |session: Arc<Session>| {
        let group = group.clone();
        async move { group.send(&session).await }
    };
    connection.call(send_group).await.map(Some)
}
