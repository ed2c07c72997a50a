//! A command and everything it starts, as its guard sees them.

use std::time::Duration;

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, test_kill_process_group, wait},
};
use tokio::{signal::unix, time::timeout};

use super::{lineage, protocol::Exit};

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How often to look for the deaths that send no SIGCHLD: those of processes that are not our children.
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Tree {
    leader: Pid,
    /// Once the group is empty its id may be given to a stranger, so it is never signalled again.
    group_is_empty: bool,
    has_children: bool,
    exit: Option<Exit>,
    child_exits: unix::Signal,
}

impl Tree {
    /// `leader` is a child of this process, and leads a process group.
    pub(super) fn new(leader: Pid, child_exits: unix::Signal) -> Self {
        Self { leader, group_is_empty: false, has_children: true, exit: None, child_exits }
    }

    pub(super) async fn command_exited(&mut self) {
        while self.exit.is_none() {
            self.child_exits.recv().await;
            self.reap();
        }
    }

    /// Returns once every process is gone: how the command ended, and whether it had to be interrupted.
    pub(super) async fn end(mut self) -> (Exit, bool) {
        self.reap();
        let interrupted = self.exit.is_none();
        if interrupted {
            self.signal(Signal::TERM);
            let _ = timeout(GRACE, async {
                while !self.is_gone() {
                    self.await_deaths().await;
                }
            })
            .await;
        }
        // Again and again, because a process may fork between being listed and being killed.
        while !self.is_gone() {
            self.signal(Signal::KILL);
            self.await_deaths().await;
        }
        (self.exit.unwrap_or(Exit::Signal(Signal::KILL.as_raw())), interrupted)
    }

    fn is_gone(&self) -> bool {
        !self.has_children && self.group_is_empty
    }

    async fn await_deaths(&mut self) {
        let _ = timeout(POLL, self.child_exits.recv()).await;
        self.reap();
    }

    fn reap(&mut self) {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader && self.exit.is_none() => {
                    self.exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => break,
                Err(_) => {
                    self.has_children = false;
                    break;
                }
            }
        }
        self.group_is_empty |= test_kill_process_group(self.leader) == Err(Errno::SRCH);
    }

    /// Errors are ignored: a process that has just died needs no signal.
    fn signal(&self, signal: Signal) {
        // Listed first, while the parents that link them to us are alive.
        let strays = lineage::descendants_outside(self.leader);
        if !self.group_is_empty {
            let _ = kill_process_group(self.leader, signal);
        }
        for stray in strays {
            let _ = kill_process(stray, signal);
        }
    }
}
