//! Sends one group of commits at a time. Whatever queued meanwhile goes into the next.

use std::sync::Arc;

use melra_core::store::{Commit, StoreError, Version};
use tokio::sync::{mpsc, oneshot};

use super::{group::Group, link::Link};
use crate::request::weight_of;

const QUEUED_COMMITS: usize = 1024;
/// The whole fleet waits while a group is applied, so a group stops growing at either of these.
const GROUP_COMMITS: usize = 128;
const GROUP_BYTES: usize = 4 << 20;

pub(super) type Job = (Commit, oneshot::Sender<Result<Version, StoreError>>);

/// The writer ends with the last sender.
pub(super) fn start(link: Arc<Link>) -> mpsc::Sender<Job> {
    let (jobs, mut queue) = mpsc::channel(QUEUED_COMMITS);
    tokio::spawn(async move {
        while let Some(first) = queue.recv().await {
            write(&link, std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok()))).await;
        }
    });
    jobs
}

async fn write(link: &Link, jobs: impl Iterator<Item = Job>) {
    let mut group = Group::default();
    let mut replies = Vec::new();
    let mut bytes = 0;
    for (commit, reply) in jobs {
        bytes += commit.writes.iter().map(weight_of).sum::<usize>();
        match group.admit(commit) {
            Ok(()) => replies.push(reply),
            Err(error) => drop(reply.send(Err(error))),
        }
        if replies.len() >= GROUP_COMMITS || bytes >= GROUP_BYTES {
            break;
        }
    }
    if replies.is_empty() {
        return;
    }
    let group = Arc::new(group);
    let sent = link.call(|session| {
        let group = group.clone();
        async move { group.send(&session).await }
    });
    let outcomes = sent.await.unwrap_or_else(|error| vec![Err(error); replies.len()]);
    replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| drop(reply.send(outcome)));
}
