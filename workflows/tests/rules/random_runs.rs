//! Random graphs, run with random outcomes, pauses and crashes. Each seed replays exactly.

use std::{collections::BTreeSet, panic::catch_unwind};

use melra_core::{
    policy::Mode,
    task::{Ending, Phase, approval::Answer, workflow_step::Halt},
    time::Timestamp,
};
use melra_workflows::{
    AdvanceInputs, AdvanceScope, Caller, EventKind, NodeKind, NodeOutcome, NodeState, NodeStatus, RunChange, RunLog,
    RunStatus, Scheduler, SchedulerAction, Until, WorkResult,
};
use serde_json::{Value, json};

use crate::{
    definitions::{definition, info_request, node, plan},
    fake_host::Rng,
    harness::{Faults, Harness, RUN_ID},
};

/// In 895, 944 and 950, a step that was executed from outside has an unknown outcome when a rollback is due.
const SEEDS: std::ops::Range<u64> = 750..1000;
const MAX_ROUNDS: usize = 60;
/// Faults strike in this many rounds. After them, people approve and settle everything, so the run can end.
const ROUNDS_WITH_FAULTS: usize = 12;

/// Draws the nodes of a valid graph. Each operation has a compensation, and some have an approval.
fn random_nodes(rng: &mut Rng) -> Vec<Value> {
    let mut nodes = Vec::new();
    let mut last_operation: Option<String> = None;
    let predicate = json!({"type": "exit_code"});
    for number in 0..2 + rng.below(8) {
        let id = format!("n{number}");
        let mut depends_on = Vec::new();
        for earlier in 0..number {
            if rng.one_in(4) {
                depends_on.push(format!("n{earlier}"));
            }
        }

        let steps =
            |lane: &str, count| Value::from_iter((0..count).map(|index| info_request(&format!("{id}/{lane}/{index}"))));
        let (kind, fields) = match (rng.below(13), &last_operation) {
            (0 | 1, _) => ("parallel", json!({"branches": [steps("0", 2), steps("1", 1), steps("2", 2)]})),
            (2, _) => ("for_each", json!({"items": [0, 1, 2], "maxParallel": 2, "body": steps("${{ item }}", 2)})),
            (3, _) => {
                let until = rng.one_in(2).then_some(&predicate);
                ("bounded_loop", json!({"body": steps("0", 2), "maxIterations": 3, "until": until, "delayMs": 5}))
            }
            (4, _) => ("checkpoint", json!({})),
            (5, _) => ("wait", json!({"durationMs": 50})),
            (6, _) => ("human_input", json!({"prompt": "?", "choices": ["yes", "no"], "continueOn": ["yes"]})),
            (7, _) => ("delegation", json!({"assignee": "a", "goal": "b"})),
            (8, Some(source)) => {
                depends_on.push(source.clone());
                let yes = steps("0", 2);
                let no = steps("1", rng.below(2));
                ("condition", json!({"sourceNodeId": source, "predicate": predicate, "whenTrue": yes, "whenFalse": no}))
            }
            _ => {
                if rng.one_in(3) {
                    nodes.push(node(&format!("ok{number}"), "approval", &[], json!({"forNodeId": id})));
                    depends_on.push(format!("ok{number}"));
                }
                let undo = json!({"forNodeId": id, "request": info_request(&format!("undo{number}/0/0"))});
                nodes.push(node(&format!("undo{number}"), "compensation", &[], undo));
                last_operation = Some(id.clone());
                ("operation", json!({"request": steps("0", 1)[0]}))
            }
        };
        let depends_on: Vec<_> = depends_on.iter().map(String::as_str).collect();
        nodes.push(node(&id, kind, &depends_on, fields));
    }
    nodes
}

fn no_inputs() -> AdvanceInputs {
    AdvanceInputs::empty(Mode::default())
}

/// Does what people do between advances, and returns what they bring to the next one. Without faults, they approve,
/// settle and answer everything.
fn act_as_people(harness: &Harness, faults: Faults) -> AdvanceInputs {
    let mut world = harness.host.world();
    let mut inputs = no_inputs();
    for step in 0..world.steps.len() {
        let choice = if faults == Faults::None { 0 } else { world.rng.below(12) };
        match (world.steps[step].task.phase.clone(), choice) {
            (Phase::Held { challenge, .. }, 0..4) => {
                inputs.approvals.push(Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() });
            }
            (Phase::Held { .. }, 4) => world.end_step(step, Ending::Cancelled),
            (Phase::Held { .. }, 5) => world.end_step(step, Ending::Lapsed),
            // A step is an ordinary task, so it can be executed from outside its run.
            (Phase::Held { .. } | Phase::Planned, 6..9) => {
                world.begin_step(step);
                world.lose_outcome(step);
            }
            (Phase::Parked { .. }, 0..5) => world.end_step(step, Ending::Verified),
            (Phase::Parked { .. }, 5) => world.end_step(step, Ending::Failed),
            _ => {}
        }
    }
    for node in &harness.workflow.nodes {
        if faults == Faults::None || world.rng.one_in(2) {
            let answer = if world.rng.one_in(8) { "no" } else { "yes" };
            inputs.inputs.insert(node.id.clone(), answer.into());
        }
    }
    inputs
}

/// Runs one seed's workflow to its end, and returns the status that it ends in.
fn run_seed(seed: u64) -> RunStatus {
    let mut rng = Rng(seed);
    let workflow = plan(definition(random_nodes(&mut rng)), json!({})).unwrap();
    let mut harness = Harness::new(workflow, rng);
    for round in 0..MAX_ROUNDS {
        let faults = if round < ROUNDS_WITH_FAULTS { Faults::Random } else { Faults::None };
        let events_before = harness.stored_event_count();
        if harness.has_crashed && harness.one_in(2) {
            harness.advance(None, no_inputs(), faults);
        }
        harness.resume_if_paused();
        if harness.status() == RunStatus::VerifiedComplete {
            break;
        }
        if harness.one_in(6) {
            assert_polling_emits_nothing(&mut harness);
        }

        let until = if faults == Faults::Random && harness.one_in(2) { Until::Wave } else { Until::Blocked };
        harness.advance(Some(until), act_as_people(&harness, faults), faults);
        if faults == Faults::None && harness.stored_event_count() == events_before {
            assert_polling_emits_nothing(&mut harness);
            break;
        }
    }
    assert_replays(&harness);
    assert_ended_cleanly(&harness);
    harness.status()
}

/// Checks that once a run has gone as far as it can without people, advancing it again adds no event.
fn assert_polling_emits_nothing(harness: &mut Harness) {
    harness.advance(Some(Until::Blocked), no_inputs(), Faults::None);
    let events_before = harness.stored_event_count();
    for until in [Until::Wave, Until::Blocked] {
        harness.advance(Some(until), no_inputs(), Faults::None);
    }
    assert_eq!(harness.stored_events()[events_before..], []);
}

fn assert_replays(harness: &Harness) {
    let saved_run = harness.saved_run();
    let events = harness.stored_events();
    assert!(events.iter().map(|event| event.sequence).eq(1..=saved_run.state_version));

    let EventKind::Created(draft) = &events[0].fact else { panic!("no origin") };
    let mut replayed = draft.run.clone();
    for event in &events {
        replayed.apply(event).unwrap();
    }
    assert_eq!(replayed, saved_run);
}

/// Checks that the run completed, was rolled back in full, or was stopped by a compensation that failed.
fn assert_ended_cleanly(harness: &Harness) {
    let run = harness.saved_run();
    let world = harness.host.world();
    assert!(world.steps.iter().all(|step| step.task.status().is_final()), "a step was left open");
    match run.status {
        RunStatus::VerifiedComplete => assert!(run.nodes.values().all(|state| state.status.is_done())),
        RunStatus::Failed => {
            for node in &harness.workflow.nodes {
                if let NodeKind::Compensation { target, .. } = &node.kind {
                    let was_applied = world.applied_version(target).is_some();
                    let expected = if was_applied { NodeStatus::Compensated } else { NodeStatus::Skipped };
                    assert_eq!(run.nodes[&node.id].status, expected, "{}", node.id);
                }
            }
        }
        _ => assert!(run.error.is_some_and(|error| error.starts_with("workflow_compensation_incomplete:undo"))),
    }
}

#[test]
fn any_run_replays_exactly_repeats_nothing_and_unwinds_in_order() {
    let mut endings = BTreeSet::new();
    for seed in SEEDS {
        let status = catch_unwind(|| run_seed(seed)).unwrap_or_else(|_| panic!("with seed {seed}"));
        endings.insert(status.to_string());
    }
    assert_eq!(Vec::from_iter(endings), ["failed", "recovery_required", "verified_complete"]);
}

#[test]
fn a_wait_that_begins_as_its_run_is_cancelled_is_not_begun_again() {
    let now = Timestamp(0);
    let workflow = plan(definition([node("nap", "wait", &[], json!({"durationMs": 1000}))]), json!({})).unwrap();
    let mut log = RunLog::create(RUN_ID, &workflow, "digest", None, now).unwrap();
    let scope = AdvanceScope { rebuilds: false, until: Some(Until::Blocked) };
    let (mut scheduler, _) = Scheduler::begin(scope, &workflow, &mut log, now).unwrap();
    log.record(RunChange::Halt { halt: Halt::Cancelled, by: Caller::Agent, over_agent: false }, now).unwrap();

    let state = NodeState { status: NodeStatus::Running, ..NodeState::default() };
    let result = WorkResult::NodeStopped(0, Box::new(NodeOutcome { state, answer: None, error: None }));
    assert_eq!(scheduler.handle_result(result, &workflow, &mut log, now).unwrap(), [SchedulerAction::Finish]);
}
