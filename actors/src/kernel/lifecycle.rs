//! Starts a kernel's recovery, and stops a kernel without losing an outcome.

use std::time::Duration;

use melra_core::refusal::Refusal;
use tokio::{sync::oneshot, time::sleep};

use super::handle::Kernel;
use crate::{recovery::Recovery, root::RootMessage};

/// How long interrupted work has to stop and be recorded. What takes longer is left to the next process's recovery.
const INTERRUPT_GRACE: Duration = Duration::from_secs(4);
/// How long the callers of the last tasks have to receive their outcomes before the process is told to end.
const REPLY_GRACE: Duration = Duration::from_millis(250);

impl Kernel {
    /// From now on, takes over the work that dead processes left in this workspace, and tries to learn its outcome.
    pub fn start_recovery(&self) {
        // A tree that has stopped has nothing to recover with.
        let _ = self.root.send_message(RootMessage::StartRecovery(self.recovery()));
    }

    /// Starts recovery for a process that will soon exit. It takes over dead processes' work too, but reconciles no
    /// task that is merely due, and [`Self::shutdown`] then waits for no remote party's answer about another's task.
    pub fn start_brief_recovery(&self) {
        self.service.context.brief_recovery.turn_on();
        self.start_recovery();
    }

    /// Whether brief recovery has left tasks for [`Self::recover_once`] in another process. Ask after the shutdown.
    pub fn has_left_recovery_work(&self) -> bool {
        self.service.context.brief_recovery.has_left_work()
    }

    /// Takes over the tasks of dead processes, reconciles up to 16 that are due, and returns once no task is active.
    pub async fn recover_once(&self) -> Result<(), Refusal> {
        Ok(self.recovery().recover_tasks_once().await?)
    }

    /// Takes over the tasks of dead processes, as brief recovery does, and returns once that is recorded.
    pub async fn adopt_abandoned_tasks(&self) -> Result<(), Refusal> {
        self.service.context.brief_recovery.turn_on();
        Ok(self.recovery().sweep_tasks_once(0).await?)
    }

    fn recovery(&self) -> Recovery {
        Recovery { service: self.service.clone(), runs: self.runs.clone() }
    }

    /// Starts nothing more, and cancels every task that is running in this process.
    pub fn interrupt(&self) {
        let context = &self.service.context;
        context.closing.cancel();
        context.interrupted.cancel();
    }

    /// Returns only if the tree stops unasked, or once the kernel has lost its store session and wound its work down.
    /// The process should then end, so that another can adopt its work.
    pub async fn crashed(&self) {
        let context = &self.service.context;
        let stopped_unasked = async {
            self.stopped.cancelled().await;
            // A stop that follows a shutdown is no crash, so this branch then never finishes.
            if context.closing.is_cancelled() {
                std::future::pending::<()>().await;
            }
        };
        let lost_session = async {
            context.ledger.store.lost().await;
            context.closing.cancel();
            self.drain().await;
            sleep(REPLY_GRACE).await;
        };
        tokio::select! {
            () = stopped_unasked => {}
            () = lost_session => {}
        }
    }

    /// Starts nothing more, waits for the active tasks, ends background jobs and stops the tree.
    pub async fn shutdown(&self) {
        let context = &self.service.context;
        context.closing.cancel();
        context.brief_recovery.end();

        let wound_down = async {
            self.stop_recovery().await;
            self.drain().await;
            context.adapters.close().await;
        };
        let out_of_time = async {
            context.interrupted.cancelled().await;
            sleep(INTERRUPT_GRACE).await;
        };
        tokio::select! {
            () = wound_down => {}
            () = out_of_time => tracing::warn!("some work did not stop in time; the next process will recover it"),
        }

        self.root.stop(None);
        self.stopped.cancelled().await;
    }

    /// Returns once recovery has ended its last sweep. The root signals that by dropping `reply`.
    async fn stop_recovery(&self) {
        let (reply, recovery_stopped) = oneshot::channel();
        let _ = self.root.send_message(RootMessage::StopRecovery(reply));
        let _ = recovery_stopped.await;
    }

    /// Waits until no run and no task is active. Runs come first, because they start tasks.
    async fn drain(&self) {
        self.runs.drain().await;
        self.service.tasks.drain().await;
    }
}
