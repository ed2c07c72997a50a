//! The rules for a fleet, which is several machines that share one store.
//!
//! They say where a task may run, and how long to wait for an owner that has gone silent but may still be working.

use std::time::Duration;

use url::{Host, Url};

use super::{
    phase::{Claim, Phase},
    reconcile::settle_ms_of,
    state::Task,
};
use crate::{evidence::Predicate, id::ProcessId, operation::Kind, policy::Policy, refusal::Refusal, time::Timestamp};

/// How long an effect may take to land where no predicate has a `settleMs`. It allows for a command to be killed, and
/// for the machines' clocks to differ.
const FALLBACK_SETTLE_MS: u64 = 5_000;

impl Task {
    /// Whether the task was planned in the workspace, and on the machine, of the process that has `policy`.
    pub fn belongs_to(&self, policy: &Policy) -> bool {
        self.location().belongs_to(&policy.location())
    }

    /// The refusal for a process that may not run the task, which names the task's workspace.
    pub fn workspace_mismatch(&self) -> Refusal {
        Refusal::WorkspaceMismatch(self.location().to_string())
    }

    /// Whether the process that has `policy` may execute the task when a caller asks it to.
    pub fn may_run_under(&self, policy: &Policy) -> bool {
        self.belongs_to(policy) || self.can_run_anywhere_in_fleet(policy)
    }

    /// Whether the operation is a request to a remote party, which nothing on this machine can call back once sent.
    pub(super) fn is_remote_request(&self) -> bool {
        self.kind() == Some(Kind::Http)
    }

    /// A remote request means the same on any machine of a fleet, unless checking it reads the workspace's files.
    fn can_run_anywhere_in_fleet(&self, policy: &Policy) -> bool {
        // Only a machine of a fleet has a `host`.
        let is_in_fleet = policy.host.is_some();
        is_in_fleet
            && self.is_remote_request()
            && self.stored_request().is_some_and(|request| !request.any_predicate_reads_files())
    }

    /// Whether the process that has `policy` may verify or reconcile the task unasked.
    ///
    /// A process with other credentials, or with another loopback interface, could be told that the effect is not there
    /// when it is.
    pub(super) fn may_be_checked_under(&self, claim: &Claim, policy: &Policy) -> bool {
        let belongs_here = self.belongs_to(policy);
        if !self.can_run_anywhere_in_fleet(policy) {
            return belongs_here;
        }

        // Equal policies are taken to mean equal credentials.
        let has_same_credentials = belongs_here || self.decision.policy_digest == policy.digest;
        let was_sent_from_here = match &claim.host {
            Some(sender) => policy.host.as_ref().is_some_and(|here| here.name == *sender),
            None => belongs_here,
        };
        has_same_credentials && (was_sent_from_here || !may_be_loopback(&self.target))
    }

    /// Whether `process` owned the task when another process took it for dead. If so, it may still report the outcome.
    pub fn accepts_late_result_from(&self, process: ProcessId) -> bool {
        matches!(&self.phase, Phase::Parked { claim, .. } if claim.owner == process && claim.deadline.is_some())
    }

    /// What is left of a running task's budget, in a fleet. It counts from the [`Claim`], however slow its commit was.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        let Phase::Running(claim) = &self.phase else { return None };
        claim.deadline.map(|deadline| deadline.since(now))
    }
}

impl Claim {
    /// Whether an owner that only looks dead could still bring the effect about after `time`.
    pub(super) fn may_land_after(&self, time: Timestamp, reconciliation: &[Predicate]) -> bool {
        // A claim has no deadline outside a fleet, or once its owner has reported.
        let Some(deadline) = self.deadline else { return false };
        let settle_ms = reconciliation.iter().filter_map(settle_ms_of).max().unwrap_or(FALLBACK_SETTLE_MS);
        time < deadline.plus_ms(settle_ms)
    }
}

/// Whether `url` leads to the machine that sends it. A URL that cannot be read might, so it counts.
fn may_be_loopback(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return true };
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => true,
    }
}
