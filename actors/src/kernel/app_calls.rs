//! The kernel's calls for an agent app's hooks. They need a recorder and no adapter, because the app dispatches.

use melra_core::{
    id::TaskId,
    refusal::Refusal,
    store::Commit,
    task::{
        Task,
        app_call::{AppReport, ClosedCalls},
        records::{self, key},
        session::Turn,
    },
};

use super::handle::Kernel;
use crate::{
    clock::{new_commit_id, now},
    task_service::AppRequest,
    undo,
};

#[doc(hidden)]
impl Kernel {
    /// Decides about a call that an app is about to make. If the returned task [is with the app](Task::is_with_app),
    /// its claim and its snapshot are on disk.
    ///
    /// `can_ask` says whether the app, if told to, is sure to ask a person first.
    pub async fn start_app_call(&self, asked: &AppRequest, can_ask: bool) -> Result<Task, Refusal> {
        self.service.start_app_call(asked, can_ask).await
    }

    /// Looks at what a call changed, and writes its receipt. A read that needed no claim is recorded only now.
    pub async fn end_app_call(&self, asked: &AppRequest, report: AppReport) -> Result<(), Refusal> {
        self.service.end_app_call(asked, report).await
    }

    /// Closes calls that their app has not reported and now never will.
    pub async fn close_app_calls(&self, closed: ClosedCalls<'_>) -> Result<(), Refusal> {
        self.close_app_calls_where(|task| closed.include(task, now())).await?;
        // No server need be running, so this is also where old approvals and snapshots go.
        self.service.expire_overdue_approvals().await?;
        Ok(undo::trim_snapshots(&*self.ledger().store, self.policy().rules.undo).await?)
    }

    /// Closes those of `tasks` that are open calls, so that they can be undone. Returns whether there were any.
    pub async fn close_app_calls_among(&self, tasks: &[TaskId]) -> Result<bool, Refusal> {
        self.close_app_calls_where(|task| tasks.contains(&task.id)).await
    }

    /// The newest call goes first, so that an older one does not take its changes too.
    async fn close_app_calls_where(&self, is_closed: impl Fn(&Task) -> bool) -> Result<bool, Refusal> {
        let mut tasks = self.service.open_app_calls().await?;
        tasks.retain(is_closed);
        for task in &tasks {
            self.service.close_app_call(task).await?;
        }
        Ok(!tasks.is_empty())
    }

    /// Puts all later tasks of this handle's session in the turn that `prompt` starts. Returns false, and does nothing,
    /// if the session is in the turn of this very prompt already.
    pub async fn start_turn(&self, prompt: &str, prompt_id: Option<&str>) -> Result<bool, Refusal> {
        let turn = Turn::of_prompt(prompt, prompt_id, now());
        let key = key::turn(self.service.own_session().id());
        if self.ledger().read::<Turn>(&key).await?.is_some_and(|earlier| turn.repeats(&earlier.value)) {
            return Ok(false);
        }
        let writes = vec![records::put(key, &turn)];
        self.ledger().store.commit(Commit { id: new_commit_id(), expects: Vec::new(), writes }).await?;
        Ok(true)
    }
}
