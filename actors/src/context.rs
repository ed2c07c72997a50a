//! The state that all actors of one kernel share.

use std::{collections::HashMap, sync::Arc};

use melra_core::{
    evidence::Verifier,
    policy::Policy,
    request::Plan,
    task::machine::{Meters, Setting},
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{adapters::Directory, clock::now, ledger::Ledger};

/// The store, policy, adapters, limits and shutdown signals of one kernel.
pub(crate) struct KernelContext {
    pub ledger: Ledger,
    /// The process's policy. A task of a stricter mode is judged under a stricter copy.
    pub policy: Arc<Policy>,
    pub adapters: Directory,
    /// The verifiers that `custom` evidence may use, by name.
    pub verifiers: HashMap<String, Arc<dyn Verifier>>,
    /// Limits how many tasks are dispatched at once.
    // RENAME: dispatch_slots
    pub slots: Arc<Semaphore>,
    /// Limits how many tasks are reconciled at once.
    pub reconciliation_slots: Semaphore,
    /// Cancelled when the kernel starts to shut down. Work that has started goes on, and nothing new starts.
    pub closing: CancellationToken,
    /// Cancelled when the work that has started must stop too.
    pub interrupted: CancellationToken,
}

impl KernelContext {
    /// Gathers what the task state machine needs for one transition, with the current time and random ids.
    // RENAME: transition_context
    pub(crate) fn setting<'a>(&'a self, plan: &'a Arc<Plan>, meters: &'a Meters) -> Setting<'a> {
        Setting {
            policy: &self.policy,
            vault: &*self.ledger.vault,
            me: self.ledger.store.process(),
            now: now(),
            mint: &Uuid::new_v4,
            plan,
            meters,
        }
    }
}
