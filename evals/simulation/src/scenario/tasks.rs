//! The scenario in which callers plan and execute single tasks, and get in each other's way.

use super::phases::{TimedCall, has_open_tasks, play_with_faults, settle};
use crate::{
    callers::{Call, TaskAction},
    catalog::{GrantLimit, Intent, IntentKind, TASKS_PER_GRANT},
    process::Process,
    rng::Rng,
    state::{FaultRates, State},
};

pub(crate) fn play_tasks(process: &Process) {
    process.with_state(draw_conditions);
    let intents = process.with_state(draw_intents);
    let calls = process.with_state(|state| draw_calls(&mut state.rng, &intents));
    play_with_faults(process, calls);

    // An agent that tries again is what would turn a forgotten dispatch into a second effect.
    for intent in intents {
        process.send_call(0, Call::Task(TaskAction::Execute, Some(intent)));
    }
    process.run_until_idle();

    settle(process, |state| if has_open_tasks(state) { vec![Call::Recover(None)] } else { Vec::new() });
    process.with_state(State::check_final_tasks);
}

/// Draws the policy and the fault rates.
fn draw_conditions(state: &mut State) {
    let rng = &mut state.rng;
    let grant_limit =
        if rng.percent(90) { GrantLimit::None } else { rng.pick(&[GrantLimit::Operations, GrantLimit::Money]) };
    let has_standing_approval = rng.percent(50);
    let rates =
        FaultRates { crashes: rng.pick(&[0, 0, 8]), messages: rng.pick(&[0, 5, 20]), dispatches: rng.pick(&[30, 80]) };

    state.variant = state.catalog.policy_variant(grant_limit, has_standing_approval);
    state.fault_rates = rates;
    state.count(("schedules", "of tasks"));
    state.trace(|| format!("standing approval: {has_standing_approval}, grant limit: {grant_limit:?}, {rates:?}"));
}

/// Draws one intent, or one more than the grant pays for if the policy has a limit.
fn draw_intents(state: &mut State) -> Vec<&'static Intent> {
    let grant_limit = state.variant.grant_limit;
    let count = if grant_limit == GrantLimit::None { 1 } else { TASKS_PER_GRANT as usize + 1 };
    // A limit on money applies only to requests that spend some.
    let kinds: &[IntentKind] =
        if grant_limit == GrantLimit::Money { &[IntentKind::Post, IntentKind::Reconciled] } else { &IntentKind::ALL };

    let catalog = state.catalog;
    (0..count).map(|number| catalog.intent(state.rng.pick(kinds), number)).collect()
}

fn draw_calls(rng: &mut Rng, intents: &[&'static Intent]) -> Vec<TimedCall> {
    let mut calls = Vec::new();
    for intent in intents {
        calls.extend(draw_calls_for_intent(rng, intent));
    }
    for _ in 0..rng.below(4) {
        calls.push((20 + rng.below(200), Call::Recover(None)));
    }
    if rng.percent(15) {
        calls.push((10 + rng.below(60), Call::Kill));
    }
    calls
}

/// An intent is always planned and executed. Up to four more actions race with that, or come long after it.
fn draw_calls_for_intent(rng: &mut Rng, intent: &'static Intent) -> Vec<TimedCall> {
    use TaskAction::*;
    let execute = Call::Task(Execute, Some(intent));
    let mut calls = vec![(0, Call::Plan(intent)), (10 + rng.below(20), execute)];

    for _ in 0..rng.below(5) {
        let action =
            rng.pick(&[Execute, Execute, ExecuteUnapproved, Approve, Deny, Cancel, Cancel, Interrupt, Resolve]);
        let within_ms = rng.pick(&[30, 30, 300, 1500]);
        calls.push((5 + rng.below(within_ms), Call::Task(action, Some(intent))));
    }

    // A request with an idempotency key is planned twice at once, and then planned and executed again later.
    if intent.kind == IntentKind::Keyed {
        let later_ms = rng.below(400);
        calls.extend([(0, Call::Plan(intent)), (later_ms, Call::Plan(intent)), (later_ms + 15, execute)]);
    }
    if intent.kind == IntentKind::File && rng.percent(20) {
        calls.push((rng.below(100), Call::OverwriteFiles));
    }
    calls
}
