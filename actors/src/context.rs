//! The state that all actors of one kernel share.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use melra_core::{
    evidence::{Predicate, Verifier},
    policy::Policy,
    request::{Plan, Request},
    snapshot::recorder::CommandRecorder,
    task::{
        machine::{SharedRecords, TransitionContext},
        session::Session,
    },
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    adapters::AdapterDirectory, clock::now, ledger::Ledger, policy_source::CurrentPolicy, recent_tasks::RecentTasks,
};

/// The store, policy, adapters, limits and shutdown signals of one kernel.
pub(crate) struct KernelContext {
    pub ledger: Ledger,
    pub recent_tasks: RecentTasks,
    pub current_policy: Arc<CurrentPolicy>,
    pub adapters: AdapterDirectory,
    /// The verifiers that `custom` evidence may use, by name.
    pub verifiers: HashMap<String, Arc<dyn Verifier>>,
    /// What records the workspace around commands. Without one, no command can be undone.
    pub recorder: Option<Arc<dyn CommandRecorder>>,
    /// The session of the tasks whose caller has none.
    pub default_session: Session,
    /// Limits how many tasks are dispatched at once.
    pub dispatch_slots: Arc<Semaphore>,
    pub brief_recovery: BriefRecovery,
    /// Cancelled when the kernel starts to shut down. Work that has started goes on, and nothing new starts.
    pub closing: CancellationToken,
    /// Cancelled when the work that has started must stop too.
    pub interrupted: CancellationToken,
}

/// The state of the recovery of a process that is about to exit, and so must wait for no other task's remote party.
#[derive(Default)]
pub(crate) struct BriefRecovery {
    is_on: AtomicBool,
    ended: CancellationToken,
    has_left_work: AtomicBool,
}

impl BriefRecovery {
    pub(crate) fn turn_on(&self) {
        self.is_on.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    /// Makes the checks that wait for a remote party give up, if recovery is brief.
    pub(crate) fn end(&self) {
        if self.is_on() {
            self.ended.cancel();
        }
    }

    /// Runs `check`, which asks predicates of `request`. Returns `None` if recovery ends first, unless none of the
    /// request's predicates needs a remote party.
    pub(crate) async fn run_check<T>(&self, request: &Request, check: impl Future<Output = T>) -> Option<T> {
        let mut predicates = request.required_evidence.iter().chain(&request.reconciliation);
        if !predicates.any(Predicate::is_remote) {
            return Some(check.await);
        }
        let outcome = self.ended.run_until_cancelled(check).await;
        if outcome.is_none() {
            self.note_work_left();
        }
        outcome
    }

    pub(crate) fn note_work_left(&self) {
        self.has_left_work.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_left_work(&self) -> bool {
        self.is_on() && self.has_left_work.load(Ordering::Relaxed)
    }
}

impl KernelContext {
    /// The process's policy. A task that was planned in a stricter mode is checked against a stricter copy.
    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.current_policy.get()
    }

    /// Gathers what the task state machine needs for one transition, with the current time and random ids.
    pub(crate) fn transition_context<'a>(
        &'a self,
        policy: &'a Policy,
        plan: &'a Arc<Plan>,
        shared: &'a SharedRecords,
    ) -> TransitionContext<'a> {
        TransitionContext {
            policy,
            vault: &*self.ledger.vault,
            this_process: self.ledger.store.process(),
            now: now(),
            new_uuid: &Uuid::new_v4,
            plan,
            shared,
        }
    }
}
