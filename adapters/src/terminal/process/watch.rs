//! The task that follows one guard until it exits. It runs on even if the dispatch that started it is dropped.

use std::{pin::pin, sync::Arc, time::Duration};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, kill_process_group},
};
use tokio::{process::Child, task::spawn_blocking, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{End, Ending, Process, now, streams::Streams};
use crate::terminal::{
    error::Error,
    guard::{
        lineage,
        protocol::{Channel, Order, Report},
    },
    protected::Snapshot,
    sandbox::{Cage, scratch},
};

pub(super) struct Link {
    pub(super) guard: Child,
    pub(super) channel: Channel,
    pub(super) streams: Streams,
}

pub(super) struct Watch {
    pub(super) process: Arc<Process>,
    pub(super) closing: CancellationToken,
    pub(super) timeout_ms: u64,
    pub(super) cage: Option<Arc<Cage>>,
    pub(super) protected: Option<Snapshot>,
}

impl Watch {
    pub(super) async fn run(mut self, Link { mut guard, mut channel, streams }: Link, order: Order) {
        let gone = CancellationToken::new();
        let scratch = order.scratch.clone();
        let following = async {
            let end = self.follow(&mut channel, order).await;
            match end {
                // It guards nothing, and may be a program that would never exit.
                End::NotStarted(_) => drop(guard.start_kill()),
                End::GuardLost => kill_unguarded(&guard, self.process.pid()).await,
                End::Exited(_) | End::Interrupted(..) => {}
            }
            drop(channel);
            let _ = guard.wait().await;
            gone.cancel();
            end
        };
        let (end, ()) = tokio::join!(following, streams.capture(&self.process, &gone));
        if let (End::GuardLost | End::NotStarted(_), Some(folder)) = (&end, scratch) {
            let _ = spawn_blocking(move || scratch::remove(folder.as_ref())).await;
        }
        let protected_files_changed = match self.protected.take() {
            Some(before) => spawn_blocking(move || before.changes()).await.unwrap_or_default(),
            None => Vec::new(),
        };
        let _ = self.process.end.set(Ending { end, at: now(), protected_files_changed });
    }

    async fn follow(&self, channel: &mut Channel, order: Order) -> End {
        let mut reason_to_stop = pin!(self.reason_to_stop());
        let unavailable = |why: &str| Error::GuardUnavailable(why.into());
        let ready = async {
            match (channel.receive().await, &self.cage) {
                (Some(Report::Ready), Some(cage)) => cage.fit(order).await,
                (Some(Report::Ready), None) => Ok(order),
                _ => Err(unavailable("it exited without answering")),
            }
        };
        let ready = tokio::select! {
            biased;
            reason = &mut reason_to_stop => Err(match reason {
                Error::Cancelled => Error::CancelledBeforeStart,
                Error::Interrupted => Error::Closed,
                _ => unavailable("timeoutMs passed first"),
            }),
            ready = ready => ready,
        };
        let order = match ready {
            Ok(order) => order,
            Err(why) => return End::NotStarted(why),
        };
        // From here on the command may have started, unless the guard says that it did not.
        if channel.send(&order).await.is_err() {
            return End::GuardLost;
        }
        let mut stopped_for = None;
        loop {
            tokio::select! {
                report = channel.receive() => match report {
                    Some(Report::Started { pid }) => drop(self.process.pid.set(pid)),
                    Some(Report::NotStarted { errno }) => return End::NotStarted(start_failure(errno, order.command)),
                    Some(Report::NotConfined { errno }) => {
                        let why = crate::errno::describe(Errno::from_raw_os_error(errno));
                        return End::NotStarted(Error::SandboxFailed(why));
                    }
                    Some(Report::Ended { exit, interrupted: false }) => return End::Exited(exit),
                    Some(Report::Ended { exit, interrupted: true }) => {
                        return End::Interrupted(exit, stopped_for.unwrap_or(Error::Interrupted));
                    }
                    Some(Report::Ready) | None => return End::GuardLost,
                },
                reason = &mut reason_to_stop, if stopped_for.is_none() => {
                    stopped_for = Some(reason);
                    channel.hang_up().await;
                }
            }
        }
    }

    async fn reason_to_stop(&self) -> Error {
        tokio::select! {
            () = sleep(Duration::from_millis(self.timeout_ms)) => Error::TimedOut(self.timeout_ms),
            () = self.process.stop.cancelled() => {
                if self.closing.is_cancelled() { Error::Interrupted } else { Error::Cancelled }
            }
        }
    }
}

fn start_failure(errno: i32, command: String) -> Error {
    match Errno::from_raw_os_error(errno) {
        // The file was there a moment ago, so what is missing is its interpreter.
        Errno::NOENT | Errno::ACCESS | Errno::NOEXEC => Error::CommandNotExecutable(command),
        errno => Error::Os { what: "the command could not start", errno },
    }
}

/// Does what can be done without the guard. It is not reaped yet, so its pid still names its session.
async fn kill_unguarded(guard: &Child, leader: Option<i32>) {
    let leader = leader.and_then(Pid::from_raw);
    if let Some(group) = leader {
        let _ = kill_process_group(group, Signal::KILL);
    }
    // A command on a terminal leads a session of its own.
    let sessions = [guard.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)), leader];
    for _ in 0..100 {
        let members: Vec<_> = sessions.into_iter().flatten().flat_map(lineage::living_members_of_session).collect();
        if members.is_empty() {
            break;
        }
        for member in members {
            let _ = kill_process(member, Signal::KILL);
        }
        sleep(Duration::from_millis(20)).await;
    }
}
