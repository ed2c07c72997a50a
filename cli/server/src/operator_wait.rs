//! Lets a call wait for an operator's decision, so that the person need not go back and tell the agent.

use std::time::Duration;

use melra_core::{id::TaskId, policy::Mode, refusal::Refusal, task::Task};

use crate::{call::CallContext, progress::USUAL_MESSAGE};

/// The longest wait of a call that is sent progress. Setup gives an app's calls 15 minutes.
const MAX_WAIT_WITH_PROGRESS: Duration = Duration::from_secs(600);
/// The longest wait of any other call. Many apps give up on a silent call after a minute.
const MAX_SILENT_WAIT: Duration = Duration::from_secs(50);

/// What came of [`CallContext::wait_for_operator`].
pub(crate) enum OperatorWait {
    /// The task lacks no operator's approval. It may have been approved, denied or cancelled, or have expired.
    Over,
    /// The call has waited as long as it may, and nobody has decided.
    Undecided(Box<Task>),
}

impl CallContext<'_> {
    /// Waits while the task lacks an approval that only an operator can give. It holds no slot and no lock meanwhile.
    pub(crate) async fn wait_for_operator(&self, id: TaskId) -> Result<OperatorWait, Refusal> {
        let mode = self.kernel.policy().rules.mode;
        let awaits_operator = |task: &Task| task.mode.max(mode) == Mode::Enforced && task.needs_approval(mode);
        if !awaits_operator(&self.kernel.status(id).await?) {
            return Ok(OperatorWait::Over);
        }

        let mut max_wait = MAX_SILENT_WAIT;
        if let Some(progress) = self.progress {
            max_wait = MAX_WAIT_WITH_PROGRESS;
            progress.send(Some(format!("Waiting for approval: melra approve {id} --mode enforced"))).await;
        }
        let task = tokio::select! {
            task = self.kernel.wait_for_decision(id, max_wait) => task?,
            // Nobody is left to take the reply, and the wait would hold up the exit.
            () = self.input_ended.0.cancelled() => return Err(Refusal::ShuttingDown),
        };
        if awaits_operator(&task) {
            return Ok(OperatorWait::Undecided(Box::new(task)));
        }
        if let Some(progress) = self.progress {
            progress.send(Some(USUAL_MESSAGE.into())).await;
        }
        Ok(OperatorWait::Over)
    }
}
