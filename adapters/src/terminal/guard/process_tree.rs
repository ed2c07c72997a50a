//! How a guard waits for, signals and reaps a command and every process that the command starts.

use std::time::Duration;

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, test_kill_process_group, wait},
};
use tokio::{signal::unix, time::timeout};

use super::{
    process_table,
    protocol::{CommandExit, GuardReport},
};

/// How long the processes have between SIGTERM and SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// How often to look for the exits that send no SIGCHLD: those of processes that are not the guard's children.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A command and all its descendants.
pub(super) struct ProcessTree {
    /// The command's own process. Its pid is also the id of its process group.
    leader: Pid,
    /// Once the group is empty its id may be given to an unrelated process, so it is never signalled again.
    group_is_empty: bool,
    /// Whether the guard has any child left, counting the orphans that it has adopted.
    has_children: bool,
    /// How the leader ended, once it has been reaped.
    leader_exit: Option<CommandExit>,
    /// The stream of SIGCHLD signals.
    child_exits: unix::Signal,
}

impl ProcessTree {
    /// `leader` must be a child of this process, and lead a process group.
    pub(super) fn new(leader: Pid, child_exits: unix::Signal) -> Self {
        Self { leader, group_is_empty: false, has_children: true, leader_exit: None, child_exits }
    }

    /// Waits until the command's own process has exited. Its descendants may live on.
    pub(super) async fn wait_for_command_exit(&mut self) {
        while self.leader_exit.is_none() {
            self.child_exits.recv().await;
            self.reap();
        }
    }

    /// Ends every process of the tree, and returns the report for MELRA once all are gone.
    ///
    /// If the command is still running, the tree gets SIGTERM and a grace period first.
    pub(super) async fn terminate(mut self) -> GuardReport {
        self.reap();
        let interrupted = self.leader_exit.is_none();
        if interrupted {
            self.signal_all(Signal::TERM);
            let all_exit = async {
                while !self.is_gone() {
                    self.wait_and_reap().await;
                }
            };
            let _ = timeout(GRACE_PERIOD, all_exit).await;
        }

        // The kill is repeated, because a process may fork between being listed and being killed.
        while !self.is_gone() {
            self.signal_all(Signal::KILL);
            self.wait_and_reap().await;
        }
        let exit = self.leader_exit.unwrap_or(CommandExit::Signal(Signal::KILL.as_raw()));
        GuardReport::Ended { exit, interrupted }
    }

    fn is_gone(&self) -> bool {
        !self.has_children && self.group_is_empty
    }

    /// Waits for a child to exit, for one poll interval at most, and then reaps.
    async fn wait_and_reap(&mut self) {
        let _ = timeout(POLL_INTERVAL, self.child_exits.recv()).await;
        self.reap();
    }

    /// Reaps each child that has exited, without waiting, and notes what is left of the tree.
    fn reap(&mut self) {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader && self.leader_exit.is_none() => {
                    let code = status.exit_status().map(CommandExit::Code);
                    let signal = status.terminating_signal().map(CommandExit::Signal);
                    self.leader_exit = code.or(signal);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                // The children that remain are all running.
                Ok(None) => break,
                // The only other error is ECHILD, which means that no child is left.
                Err(_) => {
                    self.has_children = false;
                    break;
                }
            }
        }
        self.group_is_empty |= test_kill_process_group(self.leader) == Err(Errno::SRCH);
    }

    /// Sends `signal` to the whole tree. Errors are ignored, because a process that has just died needs no signal.
    fn signal_all(&self, signal: Signal) {
        // These are listed first, while the parents that link them to the guard are alive.
        let outside_group = process_table::descendants_outside_group(self.leader);
        if !self.group_is_empty {
            let _ = kill_process_group(self.leader, signal);
        }
        for process in outside_group {
            let _ = kill_process(process, signal);
        }
    }
}
