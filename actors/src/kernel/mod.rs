//! The one handle through which every front end, and any program that embeds MELRA, governs tasks and workflows.

mod allowances;
mod lifecycle;
mod planning;

use std::{sync::Arc, time::Duration};

use melra_core::{
    adapter::{Observation, Probe, SurveyPurpose},
    id::TaskId,
    identity::{Identity, Principal},
    operation::Kind,
    policy::{Mode, Policy},
    refusal::Refusal,
    task::{
        SAME_EFFECT, Task,
        approval::{Answer, DenialReason},
        judgement::{Judge, Opinion},
        machine::{Course, Event, Look, course},
        reconcile::Resolution,
        records::{Stored, key},
    },
};
use ractor::ActorRef;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::{
    Ledger, Report,
    context::Context,
    now, root,
    task::{Execution, Order, Tasks},
    workflow::Runs,
};
pub use lifecycle::Builder;
pub(crate) use planning::{Draft, Lineage, Proposal};

/// A look before a claim that is over sooner than this does not watch for a cancel.
const QUICK_LOOK: Duration = Duration::from_millis(50);

/// Cheap to clone. Dropping a call's future never abandons a change that was dispatched: it still gets its receipt.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) context: Arc<Context>,
    /// The process's, or for the steps of an enforced run, that policy enforced.
    policy: Arc<Policy>,
    pub(crate) client: Option<Principal>,
    pub(crate) tasks: Tasks,
    pub(crate) runs: Runs,
    /// Bounds the queues of the runs' supervisor.
    pub(crate) advances: Arc<Semaphore>,
    root: ActorRef<root::Message>,
    /// Mailboxes have no bound of their own. Executes are bounded by their slots, and other orders by this.
    orders: Arc<Semaphore>,
    stopped: CancellationToken,
}

impl Kernel {
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// A handle for an authenticated client. It leads the identity of all that it plans, and reaches nothing else.
    pub fn for_client(&self, client: Principal) -> Self {
        Self { client: Some(client), ..self.clone() }
    }

    /// The handle that plans a run's steps as the run was planned, whoever advances it.
    pub(crate) fn for_run(&self, client: Option<Principal>, mode: Mode) -> Self {
        Self { client, policy: Arc::new(self.policy.under(mode).into_owned()), ..self.clone() }
    }

    /// How many of this caller's challenges are open and undecided.
    pub async fn pending_approvals(&self) -> Result<u64, Refusal> {
        Ok(self.ledger().tally(&key::pending(self.client_name().as_deref())).await?)
    }

    pub(crate) fn client_name(&self) -> Option<String> {
        self.client.as_ref().map(Principal::to_string)
    }

    /// The stored task, if it is this caller's to reach.
    pub async fn task(&self, id: TaskId) -> Result<Task, Refusal> {
        Ok(self.stored_task(id).await?.value)
    }

    async fn stored_task(&self, id: TaskId) -> Result<Stored<Task>, Refusal> {
        let stored = self.ledger().stored_task(id).await?;
        let is_theirs = self.client.is_none() || stored.value.notes.client == self.client_name();
        is_theirs.then_some(stored).ok_or(Refusal::AnotherClients)
    }

    pub fn ledger(&self) -> &Ledger {
        &self.context.ledger
    }

    /// The kinds of operation that have an adapter.
    pub fn kinds(&self) -> Vec<Kind> {
        self.context.adapters.kinds().collect()
    }

    /// What an mcp `list` would give, for a front end's own list of tools. It calls none, and is no task.
    pub async fn upstream_tools(&self, server: &str) -> Option<serde_json::Value> {
        let observation = self.context.adapters.observe(Probe::Tools { server: server.into() }).await;
        if let Observation::Response(listing) = observation { Some(listing) } else { None }
    }

    /// See [`Adapter::tools_changed`](melra_core::adapter::Adapter::tools_changed).
    pub async fn upstream_tools_changed(&self, server: &str, seen: u64) -> Option<u64> {
        self.context.adapters.tools_changed(server, seen).await
    }

    /// The names that `custom` evidence may use.
    pub fn verifiers(&self) -> Vec<String> {
        let mut names: Vec<_> = self.context.verifiers.keys().cloned().collect();
        names.sort_unstable();
        names
    }

    /// The task as it now stands.
    pub async fn status(&self, id: TaskId) -> Result<Task, Refusal> {
        let task = self.task(id).await?;
        if task.is_overdue(now()) { Ok(self.tell(id, Event::Ticked).await?.task) } else { Ok(task) }
    }

    /// Runs a planned or approved task to its outcome, or reconciles a parked one.
    pub async fn execute(&self, id: TaskId, answer: Option<Answer>) -> Result<Report, Refusal> {
        loop {
            let stored = self.stored_task(id).await?;
            let stale = stored.value.owner().is_some() || stored.value.is_overdue(now());
            let refreshed = if stale { Some(self.tell(id, Event::Ticked).await?.task) } else { None };
            let task = refreshed.as_ref().unwrap_or(&stored.value);
            // This process has just taken over its verification, and the caller wants to hear what comes of that.
            if task.owner().is_some() && task.owner() != stored.value.owner() {
                return self.wait_on(id, Order::Await).await;
            }
            match course(task, &self.context.policy, now())? {
                Course::ReportBlocked => return Ok(task.clone().into()),
                Course::Reconcile => return self.wait_on(id, Order::Reconcile).await,
                Course::Claim if stale => continue,
                Course::Claim => {}
            }
            let Some(slot) = self.slot_for(&stored).await? else { continue };
            let Some(mut look) = self.look_before_claim(&stored).await? else { continue };
            // The same change may have parked since this one was allowed unasked.
            if let (Ok(survey), true) = (&mut look.survey, task.is_change() && task.challenge().is_none())
                && let Some(parked) = self.parked_twin(&task.effect_digest).await?
            {
                survey.caution = Some(format!("{SAME_EFFECT}{parked}"));
            }
            let report =
                self.tasks.order(id, Order::Execute(Box::new(Execution { answer, look, slot, draft: None }))).await?;
            if report.certificate.is_some() {
                return Ok(report);
            }
            // A restarted actor or another process settled it, so its records are only in the store.
            return Ok(Report { output: report.output, ..self.ledger().report(report.task).await? });
        }
    }

    /// Ends a task that could not run when it was planned and still cannot, so that nobody is asked about it. `None`
    /// for any other.
    pub async fn fail_if_obstructed(&self, task: &Task) -> Result<Option<Report>, Refusal> {
        if task.obstacle().is_none() || task.challenge().is_none() || !task.may_run_under(self.policy()) {
            return Ok(None);
        }
        // Another task may have cleared the way since.
        let plan = Arc::new(self.ledger().plan(task.id).await?);
        let survey = self.context.survey(&plan, task.is_change(), SurveyPurpose::Planning).await;
        if survey.is_ok_and(|survey| survey.obstacle.is_none()) && !self.circuit_is_open(task).await? {
            return Ok(None);
        }
        self.tell(task.id, Event::Obstructed).await.map(Some)
    }

    /// The exact result of a command that has ended. Only the client that ran it gets it, and only in its workspace.
    pub async fn command_output(&self, task: &Task) -> Result<Option<serde_json::Value>, Refusal> {
        if task.notes.client != self.client_name() {
            return Err(Refusal::AnotherClients);
        }
        if !task.belongs_to(self.policy()) {
            return Err(task.belongs_elsewhere());
        }
        Ok(self.ledger().unseal(&key::command_output(task.id)).await?)
    }

    /// Withdraws a task that has not started, or signals one that runs, in whichever process that is.
    pub async fn cancel(&self, id: TaskId) -> Result<Task, Refusal> {
        Ok(self.tell(id, Event::CancelAsked).await?.task)
    }

    /// Records an operator's approval of what `render_digest` stands for. It runs nothing.
    pub async fn approve(&self, id: TaskId, render_digest: String, approver: String) -> Result<Task, Refusal> {
        Ok(self.tell(id, Event::Approved { render_digest, approver }).await?.task)
    }

    /// Cancels a task that awaits approval. Any other is returned as it is.
    pub async fn deny(
        &self,
        id: TaskId,
        reason: DenialReason,
        note: Option<String>,
        approver: String,
    ) -> Result<Task, Refusal> {
        Ok(self.tell(id, Event::Denied { reason, note, approver }).await?.task)
    }

    /// Settles a parked task on an operator's word. It dispatches nothing.
    pub async fn resolve(&self, id: TaskId, resolution: Resolution) -> Result<Report, Refusal> {
        self.tell(id, Event::Resolved(resolution)).await
    }

    /// Records a verdict on one of a task's semantic questions.
    pub async fn judge(&self, id: TaskId, mut opinion: Opinion) -> Result<Report, Refusal> {
        if let (Judge::Declared(identity), Some(client)) = (&mut opinion.judge, &self.client) {
            *identity = Identity::through(Some(identity.clone()), client)?;
        }
        self.tell(id, Event::Judged(opinion)).await
    }

    /// Makes the task's actor panic, and returns what its restart comes to.
    #[cfg(feature = "fault-injection")]
    pub async fn panic_task(&self, id: TaskId) -> Result<Report, Refusal> {
        self.tasks.order(id, Order::Panic).await
    }

    async fn tell(&self, id: TaskId, event: Event) -> Result<Report, Refusal> {
        if self.client.is_some() {
            self.task(id).await?;
        }
        let _turn = self.orders.acquire().await;
        self.tasks.tell(id, event).await
    }

    /// Queues for a turn to dispatch. `None` if the task changed meanwhile, as when it was cancelled.
    async fn slot_for(&self, stored: &Stored<Task>) -> Result<Option<OwnedSemaphorePermit>, Refusal> {
        let key = key::task(stored.value.id);
        tokio::select! {
            biased;
            () = self.context.closing.cancelled() => Err(Refusal::ShuttingDown),
            slot = self.context.slots.clone().acquire_owned() => slot.map(Some).map_err(|_| Refusal::ShuttingDown),
            changed = self.ledger().store.watch(&key, Some(stored.version)) => Ok(changed.map(|()| None)?),
        }
    }

    /// `None` if the task changed meanwhile, as when it was cancelled. Working out a large edit can take long.
    async fn look_before_claim(&self, stored: &Stored<Task>) -> Result<Option<Look>, Refusal> {
        let task = &stored.value;
        let plan = Arc::new(self.ledger().plan(task.id).await?);
        let changed = async {
            tokio::time::sleep(QUICK_LOOK).await;
            self.ledger().store.watch(&key::task(task.id), Some(stored.version)).await
        };
        tokio::select! {
            biased;
            look = self.context.look(&plan, task.is_change()) => Ok(Some(look)),
            () = self.context.interrupted.cancelled() => Err(Refusal::ShuttingDown),
            Ok(()) = changed => Ok(None),
        }
    }

    async fn wait_on(&self, id: TaskId, order: Order) -> Result<Report, Refusal> {
        let _turn = self.orders.acquire().await;
        let Report { task, output, .. } = self.tasks.order(id, order).await?;
        Ok(Report { output, ..self.ledger().report(task).await? })
    }
}
