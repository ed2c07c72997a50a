//! Random graphs, run with random outcomes, pauses and crashes. Each seed replays exactly.

use std::{collections::BTreeSet, panic::catch_unwind};

use melra_core::task::{Ending, Phase, approval::Answer, step::Halt};
use melra_workflows::{
    Action, Caller, Change, Event, Fact, Heard, Host, NodeKind, NodeState, NodeStatus, Rested, RunStatus, Schedule,
    Scope, Supplied, Until,
};
use serde_json::{Value, json};

use crate::{
    build::*,
    simulation::Simulation,
    world::{Dice, ended},
};

/// Among them is 956, where a step that was executed from outside has an unknown outcome at a rollback.
const SEEDS: std::ops::Range<u64> = 750..1000;

fn random_nodes(dice: &mut Dice) -> Vec<Value> {
    let mut nodes = Vec::new();
    let mut operations = Vec::<String>::new();
    let holds = json!({"type": "exit_code"});
    for at in 0..2 + dice.below(8) {
        let id = format!("n{at}");
        let mut needs: Vec<_> = (0..at).filter(|_| dice.one_in(4)).map(|need| format!("n{need}")).collect();
        let steps = |lane: &str, count| Value::from_iter((0..count).map(|step| info(&format!("{id}/{lane}/{step}"))));
        let (kind, fields) = match (dice.below(13), operations.last()) {
            (0 | 1, _) => ("parallel", json!({"branches": [steps("0", 2), steps("1", 1), steps("2", 2)]})),
            (2, _) => ("for_each", json!({"items": [0, 1, 2], "maxParallel": 2, "body": steps("${{ item }}", 2)})),
            (3, _) => {
                let until = dice.one_in(2).then_some(&holds);
                ("bounded_loop", json!({"body": steps("0", 2), "maxIterations": 3, "until": until, "delayMs": 5}))
            }
            (4, _) => ("checkpoint", json!({})),
            (5, _) => ("wait", json!({"durationMs": 50})),
            (6, _) => ("human_input", json!({"prompt": "?", "choices": ["yes", "no"], "continueOn": ["yes"]})),
            (7, _) => ("delegation", json!({"assignee": "a", "goal": "b"})),
            (8, Some(source)) => {
                needs.push(source.clone());
                let yes = steps("0", 2);
                let no = steps("1", dice.below(2));
                ("condition", json!({"sourceNodeId": source, "predicate": holds, "whenTrue": yes, "whenFalse": no}))
            }
            _ => {
                if dice.one_in(3) {
                    nodes.push(node(&format!("ok{at}"), "approval", &[], json!({"forNodeId": id})));
                    needs.push(format!("ok{at}"));
                }
                let undo = json!({"forNodeId": id, "request": info(&format!("undo{at}/0/0"))});
                nodes.push(node(&format!("undo{at}"), "compensation", &[], undo));
                operations.push(id.clone());
                ("operation", json!({"request": steps("0", 1)[0]}))
            }
        };
        nodes.push(node(&id, kind, &needs.iter().map(String::as_str).collect::<Vec<_>>(), fields));
    }
    nodes
}

fn nothing() -> Supplied {
    Supplied { approvals: Vec::new(), inputs: Default::default(), by: Caller::Agent, mode: Default::default() }
}

/// What people do between advances. Calm ones settle and approve everything.
fn people(simulation: &Simulation, are_calm: bool) -> Supplied {
    let mut world = simulation.host.world();
    let mut supplied = nothing();
    for at in 0..world.steps.len() {
        match (world.steps[at].task.phase.clone(), if are_calm { 0 } else { world.dice.below(12) }) {
            (Phase::Held { challenge, .. }, 0..4) => {
                supplied.approvals.push(Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() })
            }
            (Phase::Held { .. }, 4) => drop(world.set(at, ended(Ending::Cancelled))),
            (Phase::Held { .. }, 5) => drop(world.set(at, ended(Ending::Lapsed))),
            // A step is an ordinary task, so it can be executed from outside its run.
            (Phase::Held { .. } | Phase::Planned, 6..9) => {
                world.begin(at);
                world.lose(at);
            }
            (Phase::Parked { .. }, 0..5) => drop(world.set(at, ended(Ending::Verified))),
            (Phase::Parked { .. }, 5) => drop(world.set(at, ended(Ending::Failed))),
            _ => {}
        }
    }
    for node in &simulation.workflow.nodes {
        if are_calm || world.dice.one_in(2) {
            supplied.inputs.insert(node.id.clone(), if world.dice.one_in(8) { "no" } else { "yes" }.into());
        }
    }
    supplied
}

fn assert_replays(simulation: &Simulation) {
    let events: Vec<Event> = serde_json::from_str(&json!(simulation.events).to_string()).unwrap();
    assert!(events.iter().map(|event| event.sequence).eq(1..=simulation.stored.run().state_version));
    let Fact::Created(origin) = &events[0].fact else { panic!("no origin") };
    let mut run = origin.run.clone();
    events.iter().for_each(|event| run.apply(event).unwrap());
    assert_eq!(&run, simulation.stored.run());
}

fn assert_polling_emits_nothing(simulation: &mut Simulation) {
    simulation.advance(Some(Until::Blocked), nothing(), false);
    let before = simulation.events.len();
    for until in [Until::Wave, Until::Blocked] {
        simulation.advance(Some(until), nothing(), false);
    }
    assert_eq!(simulation.events[before..], []);
}

fn play(seed: u64) -> RunStatus {
    let mut dice = Dice(seed);
    let workflow = plan(definition(random_nodes(&mut dice)), json!({})).unwrap();
    let mut simulation = Simulation::new(workflow, dice);
    for round in 0..60 {
        let is_disturbed = round < 12;
        if simulation.crashed && simulation.one_in(2) {
            simulation.advance(None, nothing(), is_disturbed);
        }
        simulation.command(Change::Resume(Caller::Agent));
        if simulation.stored.run().status == RunStatus::VerifiedComplete {
            break;
        }
        if simulation.one_in(6) {
            assert_polling_emits_nothing(&mut simulation);
        }
        let until = if is_disturbed && simulation.one_in(2) { Until::Wave } else { Until::Blocked };
        simulation.advance(Some(until), people(&simulation, !is_disturbed), is_disturbed);
    }
    assert_replays(&simulation);
    assert_ended_cleanly(&simulation);
    simulation.stored.run().status
}

fn assert_ended_cleanly(simulation: &Simulation) {
    let run = simulation.stored.run();
    let world = simulation.host.world();
    assert!(world.steps.iter().all(|step| step.task.status().is_final()), "a step was left open");
    match run.status {
        RunStatus::VerifiedComplete => assert!(run.nodes.values().all(|state| state.status.is_done())),
        RunStatus::Failed => {
            for node in &simulation.workflow.nodes {
                if let NodeKind::Compensation { target, .. } = &node.kind {
                    let expected = world.applied_at(target).map_or(NodeStatus::Skipped, |_| NodeStatus::Compensated);
                    assert_eq!(run.nodes[&node.id].status, expected, "{}", node.id);
                }
            }
        }
        _ => assert!(run.error.as_ref().is_some_and(|it| it.starts_with("workflow_compensation_incomplete:undo"))),
    }
}

#[test]
fn any_run_replays_exactly_repeats_nothing_and_unwinds_in_order() {
    let played = |seed| catch_unwind(|| play(seed)).unwrap_or_else(|_| panic!("with seed {seed}")).to_string();
    let endings: BTreeSet<_> = SEEDS.map(played).collect();
    assert_eq!(Vec::from_iter(endings), ["failed", "recovery_required", "verified_complete"]);
}

#[test]
fn a_wait_that_begins_as_its_run_is_cancelled_is_not_begun_again() {
    let workflow = plan(definition([node("nap", "wait", &[], json!({"durationMs": 1000}))]), json!({})).unwrap();
    let Simulation { workflow, host, stored: mut log, .. } = Simulation::new(workflow, Dice(0));
    let scope = Scope { rebuilds: false, until: Some(Until::Blocked) };
    let (mut schedule, _) = Schedule::begin(scope, &workflow, &mut log, host.now()).unwrap();
    log.record(Change::Halt { halt: Halt::Cancelled, by: Caller::Agent, over_agent: false }, host.now()).unwrap();
    let state = NodeState { status: NodeStatus::Running, ..NodeState::default() };
    let heard = Heard::Rested(0, Box::new(Rested { state, answer: None, error: None }));
    assert_eq!(schedule.hear(heard, &workflow, &mut log, host.now()).unwrap(), [Action::Finish]);
}
