//! The scenario in which agent apps run their own tools, while an operator approves, closes and tries to run them.

use melra_core::task::records::key;

use super::phases::{play_with_faults, settle};
use crate::{
    app::AppSession,
    callers::{Call, TaskAction},
    catalog::{GrantLimit, IntentKind},
    process::Process,
    state::{FaultRates, State},
};

pub(crate) fn play_app_calls(process: &Process) {
    let calls = process.with_state(|state| {
        let rng = &mut state.rng;
        let intent = state.catalog.intent(rng.pick(&IntentKind::OF_APPS), 0);
        let has_standing_approval = rng.percent(50);
        state.variant = state.catalog.policy_variant(GrantLimit::None, has_standing_approval);
        state.fault_rates = FaultRates {
            crashes: rng.pick(&[0, 0, 8]),
            messages: rng.pick(&[0, 5, 20]),
            dispatches: rng.pick(&[30, 80]),
        };

        let mut calls = Vec::new();
        for name in ["one", "two"].into_iter().take(1 + rng.index(2)) {
            let (can_ask, gives_call_ids) = (rng.percent(40), rng.percent(70));
            let has_two_hooks = gives_call_ids && rng.percent(40);
            let session = AppSession { name, intent, calls: 1 + rng.below(3), can_ask, gives_call_ids, has_two_hooks };
            calls.push((rng.below(30), Call::Converse(session)));
        }
        for _ in 0..rng.below(5) {
            use TaskAction::{Approve, Cancel, Deny, Execute};
            let action = Call::Task(rng.pick(&[Approve, Approve, Approve, Approve, Deny, Cancel, Execute]), None);
            calls.push((
                10 + rng.below(80),
                rng.pick(&[action, action, action, Call::CloseAppCalls, Call::Recover(None)]),
            ));
        }
        state.count(("schedules", "of apps' own calls"));
        calls
    });
    play_with_faults(process, calls);

    settle(process, |state| {
        let open = state.store.tasks_in_index(&key::open_app_calls(&state.variant.policy.location()));
        if open.is_empty() { Vec::new() } else { vec![Call::CloseAppCalls] }
    });
    process.with_state(State::check_final_tasks);
}
