//! What changes when machines share a store: where a task may run, and how long a silent owner is waited for.

use std::time::Duration;

use url::{Host, Url};

use super::{Claim, Phase, Task, reconcile::DEFAULT_SETTLE_MS};
use crate::{evidence::Predicate, id::ProcessId, place::Place, policy::Policy, refusal::Refusal, time::Timestamp};

/// Stands in for `settleMs` where no predicate has one: time for a command to be killed, and for clocks to differ.
const SETTLE_WITHOUT_PROVIDER_MS: u64 = 5_000;

impl Task {
    pub fn place(&self) -> Place<'_> {
        Place { host: self.host.as_ref(), workspace: self.workspace.as_str().into() }
    }

    pub fn belongs_to(&self, policy: &Policy) -> bool {
        self.place().is(&policy.place())
    }

    pub fn belongs_elsewhere(&self) -> Refusal {
        Refusal::WorkspaceMismatch(self.place().to_string())
    }

    pub fn may_run_under(&self, policy: &Policy) -> bool {
        self.belongs_to(policy) || self.roams(policy)
    }

    pub(super) fn is_http(&self) -> bool {
        self.capability.starts_with("http.")
    }

    /// A request means the same on any machine of a fleet, unless its evidence is in the workspace's files.
    fn roams(&self, policy: &Policy) -> bool {
        let lists = ["requiredEvidence", "reconciliation"].map(|list| self.request[list].as_array());
        let mut types = lists.into_iter().flatten().flatten().filter_map(|predicate| predicate["type"].as_str());
        policy.host.is_some() && self.is_http() && !types.any(|name| name.starts_with("file_"))
    }

    /// Whether a process may verify or reconcile it unasked. One with other credentials, or another loopback, could
    /// be told that the effect is not there.
    pub(super) fn may_be_checked_under(&self, claim: &Claim, policy: &Policy) -> bool {
        if !self.roams(policy) {
            return self.belongs_to(policy);
        }
        let sent_from_here = match &claim.host {
            Some(sender) => policy.host.as_ref().is_some_and(|here| here.name == *sender),
            None => self.belongs_to(policy),
        };
        (self.belongs_to(policy) || self.decision.policy_digest == policy.digest)
            && (sent_from_here || !is_loopback(&self.target))
    }

    /// Whether another process parked it for dead, so that `process` may still say what happened.
    pub fn awaits_word_from(&self, process: ProcessId) -> bool {
        matches!(&self.phase, Phase::Parked { claim, .. } if claim.owner == process && claim.deadline.is_some())
    }

    /// In a fleet, what is left of a running task's budget. It counts from the claim, however long that took to land.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        let Phase::Running(Claim { deadline: Some(deadline), .. }) = &self.phase else { return None };
        Some(Duration::from_millis(deadline.0.saturating_sub(now.0).try_into().unwrap_or(0)))
    }
}

impl Claim {
    /// Whether an owner that only looks dead could still bring the effect about after `time`.
    pub(super) fn may_land_after(&self, time: Timestamp, reconciliation: &[Predicate]) -> bool {
        let settling = reconciliation.iter().filter_map(|predicate| match predicate {
            Predicate::HttpResourceMatches { settle_ms, .. } => Some(settle_ms.unwrap_or(DEFAULT_SETTLE_MS)),
            _ => None,
        });
        self.deadline.is_some_and(|end| time < end.plus_ms(settling.max().unwrap_or(SETTLE_WITHOUT_PROVIDER_MS)))
    }
}

fn is_loopback(url: &str) -> bool {
    match Url::parse(url).as_ref().ok().and_then(Url::host) {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => true,
    }
}
