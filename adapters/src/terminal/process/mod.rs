//! Guarded commands, from the adapter's side: starting one, waiting for it and ending it.

mod watch;

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use melra_core::{adapter::Leash, time::Timestamp};
use tokio::{net::unix::pipe, process::Command, sync::SetOnce, task::JoinHandle};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{
    capture::{Capture, Excerpt},
    error::Error,
    guard::{
        GUARD_SUBCOMMAND, Guard,
        protocol::{Channel, Descriptors, Exit, Order},
    },
};
use watch::{Link, Watch};

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) timeout_ms: u64,
    pub(super) max_output_chars: usize,
}

#[derive(Debug, Clone)]
pub(super) enum End {
    NotStarted(Error),
    Exited(Exit),
    /// Signalled by its guard. Its exit says nothing about how far it got.
    Interrupted(Exit, Error),
    GuardLost,
}

/// Starts commands, and ends them all when it is closed or dropped.
pub(super) struct Launcher {
    guard: Guard,
    closing: CancellationToken,
    watchers: TaskTracker,
}

pub(super) struct Process {
    pub(super) started_at: Timestamp,
    pid: SetOnce<i32>,
    /// Set once the tree is gone and all its output is captured.
    end: SetOnce<(End, Timestamp)>,
    stdout: Mutex<Capture>,
    stderr: Mutex<Capture>,
    stop: CancellationToken,
}

impl Launcher {
    pub(super) fn new(guard: Guard) -> Self {
        Self { guard, closing: CancellationToken::new(), watchers: TaskTracker::new() }
    }

    /// Without `stdin`, the command reads end of file.
    pub(super) fn launch(&self, order: Order, stdin: Option<OwnedFd>, limits: Limits) -> Result<Arc<Process>, Error> {
        // Taken before the check, so that `close` either waits for this command or prevents it.
        let _launching = self.watchers.token();
        if self.closing.is_cancelled() {
            return Err(Error::Closed);
        }
        let link = self.start_guard(stdin).map_err(|error| Error::GuardUnavailable(error.to_string()))?;
        let process = Arc::new(Process {
            started_at: now(),
            pid: SetOnce::new(),
            end: SetOnce::new(),
            stdout: Mutex::new(Capture::new(limits.max_output_chars)),
            stderr: Mutex::new(Capture::new(limits.max_output_chars)),
            stop: self.closing.child_token(),
        });
        let watch = Watch { process: process.clone(), closing: self.closing.clone(), timeout_ms: limits.timeout_ms };
        self.watchers.spawn(watch.run(link, order));
        Ok(process)
    }

    pub(super) async fn close(&self) {
        self.closing.cancel();
        self.watchers.close();
        self.watchers.wait().await;
    }

    fn start_guard(&self, stdin: Option<OwnedFd>) -> io::Result<Link> {
        let stdin = stdin.map_or_else(|| File::open("/dev/null").map(OwnedFd::from), Ok)?;
        let (ours, theirs) = UnixStream::pair()?;
        Descriptors { stdin: stdin.as_fd(), liveness: self.guard.liveness.as_deref().map(File::as_fd) }.send(&ours)?;
        let channel = Channel::new(ours)?;
        let ((stdout_end, stdout), (stderr_end, stderr)) = (pipe::pipe()?, pipe::pipe()?);
        let guard = Command::new(&self.guard.program)
            .arg0("melra")
            .arg(GUARD_SUBCOMMAND)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(stdout_end.into_blocking_fd()?)
            .stderr(stderr_end.into_blocking_fd()?)
            .spawn()?;
        Ok(Link { guard, channel, stdout, stderr })
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

impl Process {
    pub(super) fn pid(&self) -> Option<i32> {
        self.pid.get().copied()
    }

    pub(super) fn end(&self) -> Option<&(End, Timestamp)> {
        self.end.get()
    }

    pub(super) async fn ended(&self) -> &End {
        &self.end.wait().await.0
    }

    /// The captured stdout and stderr so far.
    pub(super) fn output(&self) -> [Excerpt; 2] {
        [&self.stdout, &self.stderr].map(|capture| capture.lock().unwrap_or_else(PoisonError::into_inner).excerpt())
    }

    pub(super) async fn stop(&self) -> &End {
        self.stop.cancel();
        self.ended().await
    }

    /// Makes the command a part of the calling task: dropping the tether ends it, and the leash is held until then.
    pub(super) fn tether(self: &Arc<Self>, leash: &Leash) -> Tether {
        let (process, leash) = (self.clone(), leash.clone());
        let holder = tokio::spawn(async move {
            process.ended().await;
            drop(leash);
        });
        Tether { holder, stop_on_drop: self.stop.clone().drop_guard() }
    }

    /// Waits for the command to end by itself.
    pub(super) async fn finish(self: &Arc<Self>, leash: &Leash) -> Result<Exit, Error> {
        let _tether = self.tether(leash);
        tokio::select! {
            end = self.ended() => end.exit(),
            () = leash.stopped() => self.stop().await.exit(),
        }
    }

    /// Waits for the command to start, and then lets it outlive the calling task.
    pub(super) async fn detach(self: &Arc<Self>, leash: &Leash) -> Result<(), Error> {
        let tether = self.tether(leash);
        tokio::select! {
            biased;
            _ = self.pid.wait() => tether.release(),
            end = self.ended() => drop(end.exit()?),
            () = leash.stopped() => drop(self.stop().await.exit()?),
        }
        Ok(())
    }
}

pub(super) struct Tether {
    holder: JoinHandle<()>,
    stop_on_drop: DropGuard,
}

impl Tether {
    fn release(self) {
        self.stop_on_drop.disarm();
        self.holder.abort();
    }
}

impl End {
    fn exit(&self) -> Result<Exit, Error> {
        match self {
            Self::Exited(exit) => Ok(*exit),
            Self::NotStarted(why) | Self::Interrupted(_, why) => Err(why.clone()),
            Self::GuardLost => Err(Error::GuardLost),
        }
    }
}

fn now() -> Timestamp {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp(elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}
