//! Guarded commands, from the adapter's side: starting one, waiting for it and ending it.

mod streams;
mod watch;

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use melra_core::{
    adapter::{Confinement, DispatchHandle},
    time::Timestamp,
};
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
        protocol::{Channel, Descriptors, Exit},
    },
    launch::{Launch, Stdin},
    sandbox::{Cage, Layers},
    screen::Screen,
};
use streams::Streams;
use watch::{Link, Watch};

#[derive(Debug, Clone)]
pub(super) enum End {
    NotStarted(Error),
    Exited(Exit),
    /// Signalled by its guard. Its exit says nothing about how far it got.
    Interrupted(Exit, Error),
    GuardLost,
}

pub(super) struct Ending {
    pub(super) end: End,
    pub(super) at: Timestamp,
    protected_files_changed: Vec<String>,
}

/// Starts commands, and ends them all when it is closed or dropped.
pub(super) struct Launcher {
    guard: Guard,
    closing: CancellationToken,
    watchers: TaskTracker,
}

pub(super) struct Process {
    pub(super) started_at: Timestamp,
    pub(super) sandbox: Layers,
    /// MELRA's own questions to git are on no receipt.
    is_helper: bool,
    pid: SetOnce<i32>,
    /// Set once the tree is gone and all its output is captured.
    end: SetOnce<Ending>,
    stdout: Mutex<Capture>,
    stderr: Mutex<Capture>,
    screen: Option<Mutex<Screen>>,
    stop: CancellationToken,
}

impl Launcher {
    pub(super) fn new(guard: Guard) -> Self {
        Self { guard, closing: CancellationToken::new(), watchers: TaskTracker::new() }
    }

    pub(super) fn launch(&self, launch: Launch) -> Result<Arc<Process>, Error> {
        let Launch { order, stdin, limits, cage, protected, is_helper } = launch;
        // Taken before the check, so that `close` either waits for this command or prevents it.
        let _launching = self.watchers.token();
        if self.closing.is_cancelled() {
            return Err(Error::Closed);
        }
        let link =
            self.start_guard(stdin, cage.as_deref()).map_err(|error| Error::GuardUnavailable(error.to_string()))?;
        let process = Arc::new(Process {
            started_at: now(),
            sandbox: order.sandbox,
            is_helper,
            pid: SetOnce::new(),
            end: SetOnce::new(),
            stdout: Mutex::new(Capture::new(limits.max_output_chars)),
            stderr: Mutex::new(Capture::new(limits.max_output_chars)),
            screen: order.pty.then(|| Mutex::new(Screen::new())),
            stop: self.closing.child_token(),
        });
        let closing = self.closing.clone();
        let timeout_ms = limits.timeout_ms;
        let watch = Watch { process: process.clone(), closing, timeout_ms, cage, protected };
        self.watchers.spawn(watch.run(link, order));
        Ok(process)
    }

    pub(super) async fn close(&self) {
        self.closing.cancel();
        self.watchers.close();
        self.watchers.wait().await;
    }

    fn start_guard(&self, stdin: Stdin, cage: Option<&Cage>) -> io::Result<Link> {
        let (ours, theirs) = UnixStream::pair()?;
        let liveness = self.guard.liveness.as_deref().map(File::as_fd);
        let ruleset = cage.and_then(Cage::ruleset);
        let mut guard = Command::new(&self.guard.program);
        guard.arg0("melra").arg(GUARD_SUBCOMMAND).env_clear().stdin(OwnedFd::from(theirs));
        let mut through_pipes = |stdin: OwnedFd| {
            Descriptors { stdin: stdin.as_fd(), liveness, ruleset }.send(&ours)?;
            let (stdout_end, stdout) = pipe::pipe()?;
            let (stderr_end, stderr) = pipe::pipe()?;
            guard.stdout(stdout_end.into_blocking_fd()?).stderr(stderr_end.into_blocking_fd()?);
            io::Result::Ok(Streams::Pipes { stdout, stderr })
        };
        let streams = match stdin {
            Stdin::Closed => through_pipes(File::open("/dev/null")?.into())?,
            Stdin::Piped(pipe) => through_pipes(pipe)?,
            Stdin::Duplex { stdin, stdout } => {
                let streams = through_pipes(stdin)?;
                guard.stdout(stdout);
                streams
            }
            Stdin::Terminal { pty, interactive } => {
                Descriptors { stdin: pty.slave.as_fd(), liveness, ruleset }.send(&ours)?;
                guard.stdout(Stdio::null()).stderr(Stdio::null());
                Streams::Terminal { output: pty.output()?, pty, interactive }
            }
        };
        Ok(Link { channel: Channel::new(ours)?, guard: guard.spawn()?, streams })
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

    pub(super) fn end(&self) -> Option<&Ending> {
        self.end.get()
    }

    pub(super) async fn ended(&self) -> &End {
        &self.end.wait().await.end
    }

    /// The captured stdout and stderr so far.
    pub(super) fn output(&self) -> [Excerpt; 2] {
        [&self.stdout, &self.stderr].map(|capture| lock(capture).excerpt())
    }

    pub(super) fn has_terminal(&self) -> bool {
        self.screen.is_some()
    }

    /// The text that its terminal displays now.
    pub(super) fn screen(&self) -> Option<String> {
        self.screen.as_ref().map(|screen| lock(screen).text())
    }

    /// Tells the task's receipt how the command was confined and, if it has ended, which protected files changed.
    pub(super) fn account_to(&self, leash: &DispatchHandle) {
        if !self.is_helper && self.pid().is_some() {
            let protected_files_changed = self.end().map(|it| it.protected_files_changed.clone()).unwrap_or_default();
            leash.record(Confinement { sandbox: Some(self.sandbox.name()), protected_files_changed });
        }
    }

    pub(super) async fn stop(&self) -> &End {
        self.stop.cancel();
        self.ended().await
    }

    /// Makes the command a part of the calling task: dropping the tether ends it, and the leash is held until then.
    pub(super) fn tether(self: &Arc<Self>, leash: &DispatchHandle) -> Tether {
        let process = self.clone();
        let leash = leash.clone();
        let holder = tokio::spawn(async move {
            process.ended().await;
            process.account_to(&leash);
        });
        Tether { holder, stop_on_drop: self.stop.clone().drop_guard() }
    }

    /// Waits for the command to end, and ends it if the leash says so.
    pub(super) async fn finish(self: &Arc<Self>, leash: &DispatchHandle) -> &End {
        let _tether = self.tether(leash);
        tokio::select! {
            end = self.ended() => end,
            () = leash.stopped() => self.stop().await,
        }
    }

    /// Waits for the command to start, and then lets it outlive the calling task.
    pub(super) async fn detach(self: &Arc<Self>, leash: &DispatchHandle) -> Result<(), Error> {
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
    /// How the command exited, if it did so by itself.
    pub(super) fn exit(&self) -> Result<Exit, Error> {
        match self {
            Self::Exited(exit) => Ok(*exit),
            Self::NotStarted(why) | Self::Interrupted(_, why) => Err(why.clone()),
            Self::GuardLost => Err(Error::GuardLost),
        }
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn now() -> Timestamp {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp(elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}
