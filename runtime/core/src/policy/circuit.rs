//! The circuit breaker, which stops MELRA sending to a target that keeps not answering.
//!
//! After `threshold` failures in a row, a target's circuit is open and its tasks fail at once. Each time the cooldown
//! has passed, one task is let through as a trial, and any answer closes the circuit again.

use serde::{Deserialize, Serialize};

use super::rules::CircuitBreaker;
use crate::time::Timestamp;

pub use crate::compat::policy_circuit::*;

/// The stored record of a target that has been failing. A healthy target has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Circuit {
    /// How many tasks in a row got no answer.
    pub failures: u64,
    /// The time of the last failure or trial, from which the cooldown runs.
    pub since: Timestamp,
}

/// Whether the circuit breaker lets a task through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CircuitState {
    /// The task may run.
    Closed,
    /// The task may run as a trial. Storing this record restarts the cooldown, which keeps other tasks out meanwhile.
    Trial(Circuit),
    /// The task must fail without being sent.
    Open,
}

/// What the end of a task shows about its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TargetHealth {
    /// The target answered, even if it said no.
    Answered,
    /// The target did not answer, or answered with a server error.
    Silent,
    /// The target was not asked, or was not given the time to answer.
    Untested,
}

impl CircuitBreaker {
    /// Whether a task may be sent `now` to the target whose record is `circuit`.
    pub fn state(&self, circuit: Option<Circuit>, now: Timestamp) -> CircuitState {
        let Some(circuit) = circuit else { return CircuitState::Closed };
        if !self.is_enabled() || circuit.failures < self.threshold {
            CircuitState::Closed
        } else if now < circuit.since.plus_ms(self.cooldown_ms) {
            CircuitState::Open
        } else {
            CircuitState::Trial(Circuit { since: now, ..circuit })
        }
    }

    /// The record that a target should have after a task found it in this `health`.
    pub fn updated_circuit(&self, circuit: Option<Circuit>, health: TargetHealth, now: Timestamp) -> Option<Circuit> {
        match health {
            TargetHealth::Answered => None,
            TargetHealth::Silent if self.is_enabled() => {
                let earlier_failures = circuit.map_or(0, |circuit| circuit.failures);
                Some(Circuit { failures: earlier_failures.saturating_add(1), since: now })
            }
            TargetHealth::Silent | TargetHealth::Untested => circuit,
        }
    }

    fn is_enabled(&self) -> bool {
        self.threshold > 0
    }
}
