//! The state that all actors of one kernel share.

use std::{collections::HashMap, sync::Arc};

use melra_core::{
    evidence::Verifier,
    policy::Policy,
    request::Plan,
    task::machine::{SharedRecords, TransitionContext},
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{adapters::AdapterDirectory, clock::now, ledger::Ledger, recent_tasks::RecentTasks};

/// The store, policy, adapters, limits and shutdown signals of one kernel.
pub(crate) struct KernelContext {
    pub ledger: Ledger,
    pub recent_tasks: RecentTasks,
    /// The process's policy. A task that was planned in a stricter mode is checked against a stricter copy.
    pub policy: Arc<Policy>,
    pub adapters: AdapterDirectory,
    /// The verifiers that `custom` evidence may use, by name.
    pub verifiers: HashMap<String, Arc<dyn Verifier>>,
    /// Limits how many tasks are dispatched at once.
    pub dispatch_slots: Arc<Semaphore>,
    /// Limits how many tasks are reconciled at once, that is, checked for whether their effect happened.
    pub reconciliation_slots: Semaphore,
    /// Cancelled when the kernel starts to shut down. Work that has started goes on, and nothing new starts.
    pub closing: CancellationToken,
    /// Cancelled when the work that has started must stop too.
    pub interrupted: CancellationToken,
}

impl KernelContext {
    /// Gathers what the task state machine needs for one transition, with the current time and random ids.
    pub(crate) fn transition_context<'a>(
        &'a self,
        plan: &'a Arc<Plan>,
        shared: &'a SharedRecords,
    ) -> TransitionContext<'a> {
        TransitionContext {
            policy: &self.policy,
            vault: &*self.ledger.vault,
            this_process: self.ledger.store.process(),
            now: now(),
            new_uuid: &Uuid::new_v4,
            plan,
            shared,
        }
    }
}
