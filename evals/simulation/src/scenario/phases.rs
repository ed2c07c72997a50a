//! The two phases of every scenario: calls under faults, and then calls without faults until nothing is left to do.

use melra_core::task::records::key;

use crate::{
    callers::Call,
    catalog::SETTLE_MS,
    process::Process,
    promise::Promise,
    state::{FaultRates, State},
};

const MAX_SETTLE_ROUNDS: usize = 100;
/// The pause before each round. It is shorter than the provider may take to apply a request, so some rounds come
/// too early.
const SETTLE_ROUND_DELAY_MS: u64 = SETTLE_MS * 2 / 3;

/// A call, with the milliseconds after which it is made.
pub(super) type TimedCall = (u64, Call);

/// Makes the calls and runs them to their end, and then turns all faults off.
pub(super) fn play_with_faults(process: &Process, calls: Vec<TimedCall>) {
    for (delay_ms, call) in calls {
        process.send_call(delay_ms, call);
    }
    process.run_until_idle();

    process.with_state(|state| {
        state.fault_rates = FaultRates::default();
        state.trace(|| "the faults stop".into());
    });
}

/// Makes the calls that `next_calls` asks for, round after round, until it asks for none.
pub(super) fn settle(process: &Process, mut next_calls: impl FnMut(&State) -> Vec<Call>) {
    for _ in 0..MAX_SETTLE_ROUNDS {
        let calls = process.with_state(|state| next_calls(state));
        if calls.is_empty() {
            return;
        }
        for call in calls {
            process.send_call(SETTLE_ROUND_DELAY_MS, call);
        }
        process.run_until_idle();
    }
    process.with_state(|state| state.require(Promise::Terminates, false, || "recovery never runs out of work".into()));
}

/// Whether any task has an owner, or can still be reconciled unaided.
pub(super) fn has_open_tasks(state: &State) -> bool {
    state.store.keys(&key::open(&state.variant.policy.location())).next().is_some()
}
