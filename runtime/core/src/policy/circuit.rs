//! The circuit breaker: stop sending to a target that keeps not answering.

use serde::{Deserialize, Serialize};

use super::CircuitBreaker;
use crate::time::Timestamp;

/// The record of one target. A healthy target has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Circuit {
    pub failures: u64,
    /// The last failure or trial, from which the cooldown runs.
    pub since: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Closed,
    /// One task may try. Storing this restarts the cooldown, which keeps the others out meanwhile.
    Trial(Circuit),
    Open,
}

/// What a task's end says about its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Answered,
    Silent,
    /// The target was not asked, or was not given the time to answer.
    Untested,
}

impl CircuitBreaker {
    pub fn gate(&self, circuit: Option<Circuit>, now: Timestamp) -> Gate {
        match circuit.filter(|circuit| self.threshold > 0 && circuit.failures >= self.threshold) {
            None => Gate::Closed,
            Some(circuit) if now < circuit.since.plus_ms(self.cooldown_ms) => Gate::Open,
            Some(circuit) => Gate::Trial(Circuit { since: now, ..circuit }),
        }
    }

    pub fn after(&self, circuit: Option<Circuit>, health: Health, now: Timestamp) -> Option<Circuit> {
        match health {
            Health::Answered => None,
            Health::Silent if self.threshold > 0 => {
                Some(Circuit { failures: circuit.map_or(1, |circuit| circuit.failures.saturating_add(1)), since: now })
            }
            Health::Silent | Health::Untested => circuit,
        }
    }
}
