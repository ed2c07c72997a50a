//! The [`TaskService`] handle: whom it acts for, how it reads a task, and how it passes orders on.

use std::{borrow::Cow, sync::Arc};

use melra_core::{
    id::{RunId, TaskId},
    identity::Principal,
    operation::{Kind, file::FileAction},
    policy::{Mode, Policy},
    refusal::Refusal,
    store::StoreError,
    task::{
        Phase, Task, access,
        machine::Event,
        records::{Stored, key},
        report::Report,
        session::Session,
    },
};
use tokio::sync::Semaphore;

use crate::{
    clock::now,
    context::KernelContext,
    ledger::Ledger,
    task::{Order, TaskClient},
};

/// How many orders (callers' messages to tasks) may be in the actors' mailboxes at once, not counting those to execute.
const MAX_CONCURRENT_ORDERS: usize = 1024;

/// Plans, executes and reads tasks on behalf of one caller. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct TaskService {
    pub context: Arc<KernelContext>,
    /// The authenticated client that this handle acts for. A local caller has none.
    pub client: Option<Principal>,
    /// The session that this handle acts in, if its caller has one.
    pub session: Option<Arc<Session>>,
    pub tasks: TaskClient,
    /// The process's policy when this handle was made, or its enforced form if the handle plans an enforced run.
    policy: Arc<Policy>,
    /// The loosest mode that this handle plans in, which is the run's if it plans the steps of one.
    least_mode: Mode,
    /// Bounds the mailboxes, which have no bound of their own. Orders to execute are bounded by the dispatch slots.
    order_slots: Arc<Semaphore>,
}

impl TaskService {
    /// Creates the handle of a local caller.
    pub(crate) fn new(context: Arc<KernelContext>, tasks: TaskClient) -> Self {
        let policy = context.policy();
        let order_slots = Arc::new(Semaphore::new(MAX_CONCURRENT_ORDERS));
        Self { context, client: None, session: None, tasks, policy, least_mode: Mode::Developer, order_slots }
    }

    /// A handle that plans a run's steps for the client and in the mode of the run, whoever advances it.
    pub(crate) fn for_run(&self, run: RunId, client: Option<Principal>, mode: Mode) -> Self {
        let session = Some(Arc::new(Session::of_run(run, self.session.as_deref())));
        let least_mode = mode.max(self.least_mode);
        Self { client, session, policy: policy_for_mode(self.policy.clone(), mode), least_mode, ..self.clone() }
    }

    /// Has this handle plan under the policy that the kernel's source has now.
    pub(crate) async fn reload_policy(&mut self) {
        self.context.current_policy.reload().await;
        self.policy = policy_for_mode(self.context.policy(), self.least_mode);
    }

    /// A handle that plans under the policy which was last loaded.
    pub(crate) fn with_last_loaded_policy(&self) -> Self {
        Self { policy: policy_for_mode(self.context.policy(), self.least_mode), ..self.clone() }
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.context.ledger
    }

    pub(crate) fn client_name(&self) -> Option<String> {
        self.client.as_ref().map(Principal::to_string)
    }

    pub(crate) fn own_session(&self) -> &Session {
        self.session.as_deref().unwrap_or(&self.context.default_session)
    }

    /// This handle's session, in the turn that its app's hook recorded last.
    pub(super) async fn current_session(&self) -> Result<Session, StoreError> {
        let session = self.own_session().clone();
        if !session.may_have_turn() {
            return Ok(session);
        }
        Ok(match self.ledger().read(&key::turn(session.id())).await? {
            Some(turn) => session.during(turn.value),
            None => session,
        })
    }

    /// The names that `custom` evidence may use, sorted.
    pub(crate) fn verifier_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.context.verifiers.keys().cloned().collect();
        names.sort_unstable();
        names
    }

    /// Reads a task, if this caller may reach it.
    pub(crate) async fn task(&self, id: TaskId) -> Result<Task, Refusal> {
        Ok(self.stored_task(id).await?.value)
    }

    /// Reads a task with its version, if this caller may reach it.
    pub(super) async fn stored_task(&self, id: TaskId) -> Result<Stored<Task>, Refusal> {
        let stored = self.context.recent_tasks.read(self.ledger(), id).await?;
        access::check_task_access(&stored.value, self.client.as_ref())?;
        Ok(stored)
    }

    /// Refuses the undo of another client's task, or of another session's command.
    ///
    /// A file change can be undone from any session, and so can the undo of one.
    pub(super) async fn check_may_undo(&self, id: TaskId) -> Result<(), Refusal> {
        let mut task = match self.task(id).await {
            // The file adapter reports that in the undo's own task.
            Err(Refusal::TaskNotFound) if self.client.is_none() => return Ok(()),
            task => task?,
        };
        if self.session.as_ref().is_none_or(|session| access::is_in_session(&task, session)) {
            return Ok(());
        }
        while let Some(undone) = task.undone_task() {
            task = self.ledger().task(undone).await?;
        }
        if task.runs_changing_command() || task.is_action(Kind::File, FileAction::Undo) {
            return Err(Refusal::AnotherSessions);
        }
        Ok(())
    }

    /// Reads a task, and first expires it if its deadline has passed.
    pub(crate) async fn status(&self, id: TaskId) -> Result<Task, Refusal> {
        let task = self.task(id).await?;
        if task.is_overdue(now()) { Ok(self.apply_event(id, Event::Ticked).await?.task) } else { Ok(task) }
    }

    /// See [`Kernel::wait_for_decision`](crate::Kernel::wait_for_decision).
    pub(crate) async fn wait_for_decision(&self, id: TaskId) -> Result<Task, Refusal> {
        let key = key::task(id);
        loop {
            let Stored { value: task, version } = self.stored_task(id).await?;
            let Phase::Held { until, .. } = task.phase else { return Ok(task) };
            if !task.needs_approval(self.policy.rules.mode) || task.is_overdue(now()) {
                return self.status(id).await;
            }
            tokio::select! {
                changed = self.ledger().store.watch(&key, Some(version)) => changed?,
                () = tokio::time::sleep(until.since(now())) => {}
                () = self.context.closing.cancelled() => return Err(Refusal::ShuttingDown),
            }
        }
    }

    /// See [`Kernel::cancel`](crate::Kernel::cancel).
    pub(crate) async fn cancel(&self, id: TaskId) -> Result<Task, Refusal> {
        Ok(self.apply_event(id, Event::CancelAsked).await?.task)
    }

    /// Applies one event to a task that this caller may reach, and returns once it is committed.
    pub(crate) async fn apply_event(&self, id: TaskId, event: Event) -> Result<Report, Refusal> {
        if self.client.is_some() {
            // Reading the task checks that it is this client's.
            self.task(id).await?;
        }
        let _slot = self.order_slots.acquire().await;
        self.tasks.apply_event(id, event).await
    }

    /// Sends an order whose reply comes once the task is no longer active, and returns the task's full report.
    pub(super) async fn await_outcome(&self, id: TaskId, order: Order) -> Result<Report, Refusal> {
        let _slot = self.order_slots.acquire().await;
        let report = self.tasks.send_order(id, order).await?;
        self.with_stored_records(report).await
    }

    /// Fills a report's receipt and certificate in from the store. An actor reports only those that it wrote itself.
    pub(super) async fn with_stored_records(&self, report: Report) -> Result<Report, Refusal> {
        let stored = self.ledger().report(report.task).await?;
        Ok(Report { output: report.output, ..stored })
    }
}

fn policy_for_mode(policy: Arc<Policy>, mode: Mode) -> Arc<Policy> {
    match policy.for_mode(mode) {
        Cow::Borrowed(_) => policy,
        Cow::Owned(stricter) => Arc::new(stricter),
    }
}
