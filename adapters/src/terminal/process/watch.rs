//! The task that follows one guard until it exits. It runs on even if the dispatch that started it is dropped.

use std::{
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, kill_process_group},
};
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Child, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{End, Process, now};
use crate::terminal::{
    capture::Capture,
    error::Error,
    guard::{
        lineage,
        protocol::{Channel, Order, Report},
    },
};

const READ_SIZE: usize = 64 * 1024;
/// The most that an unprivileged process can make a pipe hold.
const LARGEST_PIPE: usize = 1024 * 1024;

pub(super) struct Link {
    pub(super) guard: Child,
    pub(super) channel: Channel,
    pub(super) stdout: pipe::Receiver,
    pub(super) stderr: pipe::Receiver,
}

pub(super) struct Watch {
    pub(super) process: Arc<Process>,
    pub(super) closing: CancellationToken,
    pub(super) timeout_ms: u64,
}

impl Watch {
    pub(super) async fn run(self, Link { mut guard, mut channel, mut stdout, mut stderr }: Link, order: Order) {
        let process = &self.process;
        let capturing = async {
            tokio::join!(capture(&mut stdout, &process.stdout), capture(&mut stderr, &process.stderr));
            std::future::pending().await
        };
        let end = tokio::select! {
            end = self.follow(&mut channel, order) => end,
            never = capturing => never,
        };
        match end {
            // It guards nothing, and may be a program that would never exit.
            End::NotStarted(_) => drop(guard.start_kill()),
            End::GuardLost => kill_unguarded(&guard, process.pid()).await,
            End::Exited(_) | End::Interrupted(..) => {}
        }
        drop(channel);
        let _ = guard.wait().await;
        capture_rest(&stdout, &process.stdout);
        capture_rest(&stderr, &process.stderr);
        let _ = process.end.set((end, now()));
    }

    async fn follow(&self, channel: &mut Channel, order: Order) -> End {
        let mut reason_to_stop = pin!(self.reason_to_stop());
        let unavailable = |why: &str| End::NotStarted(Error::GuardUnavailable(why.into()));
        tokio::select! {
            biased;
            reason = &mut reason_to_stop => return match reason {
                Error::Cancelled => End::NotStarted(Error::CancelledBeforeStart),
                Error::Interrupted => End::NotStarted(Error::Closed),
                _ => unavailable("timeoutMs passed first"),
            },
            report = channel.receive() => if !matches!(report, Some(Report::Ready)) {
                return unavailable("it exited without answering");
            },
        }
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
    if let Some(group) = leader.and_then(Pid::from_raw) {
        let _ = kill_process_group(group, Signal::KILL);
    }
    let Some(session) = guard.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return };
    for _ in 0..100 {
        let members = lineage::living_members_of_session(session);
        if members.is_empty() {
            break;
        }
        for member in members {
            let _ = kill_process(member, Signal::KILL);
        }
        sleep(Duration::from_millis(20)).await;
    }
}

async fn capture(pipe: &mut pipe::Receiver, into: &Mutex<Capture>) {
    let mut buffer = vec![0; READ_SIZE];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        into.lock().unwrap_or_else(PoisonError::into_inner).push(&buffer[..count]);
    }
}

/// Takes what the pipe holds now. Its end may never come, if a process outside the tree was handed the other side.
fn capture_rest(pipe: &pipe::Receiver, into: &Mutex<Capture>) {
    let mut buffer = vec![0; READ_SIZE];
    for _ in 0..LARGEST_PIPE / READ_SIZE {
        let Ok(count @ 1..) = rustix::io::read(pipe, &mut buffer[..]) else { break };
        into.lock().unwrap_or_else(PoisonError::into_inner).push(&buffer[..count]);
    }
}
