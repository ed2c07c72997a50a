//! The scenario in which callers advance, pause, resume, retry and cancel one workflow run, and interfere with its steps.

use melra_core::{
    id::{ProcessId, RunId},
    task::{Phase, workflow_step::Halt},
};
use melra_workflows::RunStatus;

use super::phases::{TimedCall, has_open_tasks, play_with_faults, settle};
use crate::{
    callers::{Call, TaskAction},
    catalog::GrantLimit,
    process::Process,
    rng::Rng,
    run::SimulatedRun,
    state::{FaultRates, State},
};

/// A summary of a schedule's state that differs whenever a record has been written or a process replaced.
#[derive(PartialEq, Eq)]
struct ProgressMark {
    writes: u64,
    processes: Vec<ProcessId>,
}

pub(crate) fn play_workflow(process: &Process) {
    let run = process.with_state(draw_run_and_conditions);
    let rates = process.with_state(|state| state.fault_rates);
    let mut calls = vec![(0, Call::PlanRun(run)), (10, Call::Advance(run))];
    calls.extend(process.with_state(|state| draw_calls(&mut state.rng, run)));
    play_with_faults(process, calls);

    if run.graph.workflow.is_retryable() {
        // A batch run needs many advances, so its provider stays unreliable for longer than its messages do.
        process.with_state(|state| state.fault_rates.dispatches = rates.dispatches);
        if process.with_state(|state| state.rng.percent(60)) {
            play_second_try(process, run, rates);
        }
    }
    settle_run(process, run, |_| false);

    process.with_state(|state| {
        state.check_final_tasks();
        state.check_final_run(run.graph);
    });
}

/// Takes the run as far as its first failure, and then retries it with the faults back on.
fn play_second_try(process: &Process, run: SimulatedRun, rates: FaultRates) {
    let has_failed =
        |state: &State| matches!(state.run_status(), Some(RunStatus::Failed | RunStatus::PartiallyComplete));
    settle_run(process, run, has_failed);
    if !process.with_state(|state| has_failed(state)) {
        return;
    }

    let mut calls = vec![(0, Call::RetryRun(run))];
    process.with_state(|state| {
        state.fault_rates = rates;
        state.trace(|| "the faults begin again".into());
        calls.extend(draw_calls(&mut state.rng, run));
    });
    play_with_faults(process, calls);
}

/// Recovers and advances the run until nothing moves any more, or until `is_far_enough`.
fn settle_run(process: &Process, run: SimulatedRun, is_far_enough: impl Fn(&State) -> bool) {
    let mut mark_at_last_call = None;
    settle(process, |state| {
        let calls = recovery_calls(state, run);
        if !calls.is_empty() {
            return calls;
        }

        // The run's caller stops once a call has come back and nothing has moved.
        let processes = state.slots.iter().map(|slot| slot.id).collect();
        let mark = Some(ProgressMark { writes: state.observed.writes, processes });
        if mark == mark_at_last_call || is_far_enough(state) {
            return Vec::new();
        }
        mark_at_last_call = mark;
        Vec::from_iter(next_call_on_run(state, run))
    });
}

/// Draws the workflow, the policy and the fault rates.
fn draw_run_and_conditions(state: &mut State) -> SimulatedRun {
    let catalog = state.catalog;
    let rng = &mut state.rng;
    let run = SimulatedRun { id: RunId(rng.uuid()), graph: &catalog.graphs[rng.index(catalog.graphs.len())] };
    let has_standing_approval = rng.percent(60);
    let rates = FaultRates {
        crashes: rng.pick(&[0, 0, 3]),
        messages: rng.pick(&[0, 2, 8]),
        dispatches: rng.pick(&[15, 40, 60]),
    };

    state.variant = catalog.policy_variant(GrantLimit::None, has_standing_approval);
    state.fault_rates = rates;
    state.observed.graph = Some(run.graph);
    state.count(("schedules", "of workflows"));
    state.trace(|| format!("standing approval: {has_standing_approval}, {rates:?}{}", run.graph.outline()));
    run
}

fn draw_calls(rng: &mut Rng, run: SimulatedRun) -> Vec<TimedCall> {
    use TaskAction::*;
    let mut calls = Vec::new();

    for _ in 0..1 + rng.below(4) {
        calls.push((rng.below(400), Call::Advance(run)));
    }
    for _ in 0..rng.below(5) {
        let action = rng.pick(&[Execute, Execute, Execute, ExecuteUnapproved, Approve, Deny, Cancel, Interrupt]);
        calls.push((rng.below(300), Call::Task(action, None)));
    }
    if rng.percent(30) {
        let pause_ms = rng.below(150);
        calls.push((pause_ms, Call::Halt(run, Halt::Paused)));
        calls.push((pause_ms + rng.below(200), Call::Resume(run)));
    }
    if rng.percent(10) {
        calls.push((rng.below(200), Call::Halt(run, Halt::Cancelled)));
    }
    for _ in 0..rng.below(3) {
        calls.push((rng.below(400), Call::Recover(Some(run))));
    }
    if run.graph.workflow.is_retryable() && rng.percent(25) {
        let retry_ms = rng.below(600);
        calls.push((retry_ms, Call::RetryRun(run)));
        calls.push((retry_ms + rng.below(60), Call::Advance(run)));
    }
    if rng.percent(15) {
        calls.push((rng.below(200), Call::Kill));
    }
    calls
}

/// The calls by which recovery and an operator clear up what crashes and lost replies have left.
fn recovery_calls(state: &State, run: SimulatedRun) -> Vec<Call> {
    let mut calls = Vec::new();
    let has_lease = state.store.entry(&run.lease_key()).is_some();
    if has_lease || has_open_tasks(state) {
        calls.push(Call::Recover(Some(run)));
    }
    let needs_operator =
        state.store.all_tasks().any(|task| matches!(task.phase, Phase::Parked { ask_again: false, .. }));
    if needs_operator {
        calls.push(Call::Task(TaskAction::Resolve, None));
    }
    calls
}

/// What a caller who wants the run finished does next.
fn next_call_on_run(state: &State, run: SimulatedRun) -> Option<Call> {
    match state.run_status() {
        None => Some(Call::PlanRun(run)),
        Some(RunStatus::VerifiedComplete | RunStatus::PartiallyComplete) => None,
        Some(RunStatus::Paused) => Some(Call::Resume(run)),
        // A crash may have cut the cancel short, before it reached every step.
        Some(RunStatus::Cancelled) => Some(Call::Halt(run, Halt::Cancelled)),
        Some(_) => Some(Call::Advance(run)),
    }
}
