//! What every actor of one kernel shares.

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

use crate::{Ledger, adapters::Directory, now};

pub(crate) struct Context {
    pub ledger: Ledger,
    pub policy: Arc<Policy>,
    pub adapters: Directory,
    pub verifiers: HashMap<String, Arc<dyn Verifier>>,
    /// One for each task that may be dispatched at once.
    pub slots: Arc<Semaphore>,
    /// One for each parked task that may be asked about at once.
    pub inquiries: Semaphore,
    /// The kernel is shutting down: finish what has started, and start nothing.
    pub closing: CancellationToken,
    /// Stop what has started, too.
    pub interrupted: CancellationToken,
}

impl Context {
    pub(crate) fn setting<'a>(&'a self, plan: &'a Arc<Plan>, meters: &'a Meters) -> Setting<'a> {
        let policy = &*self.policy;
        let vault = &*self.ledger.vault;
        let me = self.ledger.store.process();
        Setting { policy, vault, me, now: now(), mint: &Uuid::new_v4, plan, meters }
    }
}
