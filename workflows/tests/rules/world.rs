//! A pretend world whose outcomes are drawn from a seed. It checks each effect as it begins.
//!
//! A step's goal is `<node>/<lane>/<position>`, so the checks do not rely on the keys that are under test.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    task::Poll,
};

use async_trait::async_trait;
use melra_core::{
    evidence::{Finding, Item, Predicate},
    id::{ApprovalId, TaskId},
    refusal::Refusal,
    store::Version,
    task::{
        Ending, Phase, Status, Task,
        approval::{Answer, Challenge},
        step::Halt,
    },
    time::Timestamp,
};
use melra_workflows::{Gate, Host, NewStep, NodeKind, Workflow};
use serde_json::{Value, from_value, json};
use uuid::Uuid;

pub(crate) struct Dice(pub u64);

impl Dice {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }
}

pub(crate) struct Step {
    key: String,
    pub node: usize,
    lane: usize,
    position: usize,
    pub task: Task,
    pub began: bool,
    version: Version,
}

pub(crate) struct World {
    workflow: Arc<Workflow>,
    pub dice: Dice,
    pub now: Timestamp,
    pub paused: bool,
    pub steps: Vec<Step>,
    commits: u64,
    /// The commit that applied the target of the latest compensation.
    undone_back_to: Option<Version>,
}

pub(crate) fn ended(ending: Ending) -> Phase {
    Phase::Ended { ending, dispatched: true }
}

impl World {
    pub(crate) fn new(workflow: Arc<Workflow>, dice: Dice) -> Self {
        let now = from_value(json!("2030-01-01T00:00:00.000Z")).unwrap();
        Self { workflow, dice, now, paused: false, steps: Vec::new(), commits: 0, undone_back_to: None }
    }

    /// The clock goes forward, ties and steps back equally often.
    pub(crate) fn set(&mut self, step: usize, phase: Phase) -> Task {
        self.now = Timestamp(self.now.0 + [5, 0, -5][self.dice.below(3)]);
        self.commits += 1;
        self.steps[step].version = Version(self.commits);
        let task = &mut self.steps[step].task;
        (task.phase, task.updated_at) = (phase, self.now);
        task.clone()
    }

    pub(crate) fn applied_at(&self, id: &str) -> Option<Version> {
        let last = self.steps.iter().rfind(|step| Some(step.node) == self.workflow.position(id))?;
        matches!(last.task.status(), Status::VerifiedSuccess | Status::Partial).then_some(last.version)
    }

    pub(crate) fn begin(&mut self, at: usize) {
        let step = &self.steps[at];
        let workflow = self.workflow.clone();
        let node = &workflow.nodes[step.node];
        let goal = step.task.goal();
        let begun = || self.steps.iter().filter(|other| other.began);
        let in_lane =
            |position| begun().filter(move |it| (it.node, it.lane, it.position) == (step.node, step.lane, position));
        let rounds = if let NodeKind::Loop(repeat) = &node.kind { repeat.max_iterations as usize } else { 1 };
        let round = in_lane(step.position).count();
        assert!(round < rounds && begun().all(|other| other.key != step.key), "{goal} began twice");
        assert!(step.position == 0 || in_lane(step.position - 1).count() == round + 1, "{goal} jumped its lane");
        for earlier in begun() {
            let same_lane = (earlier.node, earlier.lane) == (step.node, step.lane);
            if same_lane || node.depends_on.contains(&workflow.nodes[earlier.node].id) {
                assert_eq!(earlier.task.status(), Status::VerifiedSuccess, "{goal} began too early");
            }
            assert!(!workflow.nodes[earlier.node].depends_on.contains(&node.id), "{goal} began after its dependent");
            let is_other_branch = earlier.node == step.node && !same_lane;
            assert!(!(is_other_branch && matches!(node.kind, NodeKind::Condition { .. })), "{goal}: both branches");
        }
        if let NodeKind::Compensation { target, .. } = &node.kind {
            assert!(begun().all(|other| other.task.status().is_final()), "{goal} began while an outcome was unknown");
            let applied = self.applied_at(target).unwrap_or_else(|| panic!("{goal} undoes what was not applied"));
            assert!(self.undone_back_to.is_none_or(|newer| applied < newer), "{goal} is out of order");
            self.undone_back_to = Some(applied);
        } else {
            assert_eq!(self.undone_back_to, None, "{goal} began behind a rollback");
        }
        self.steps[at].began = true;
        let claim = from_value(json!({"owner": Uuid::nil(), "startedAt": self.now})).unwrap();
        self.set(at, Phase::Running(claim));
    }

    pub(crate) fn lose(&mut self, at: usize) {
        if let Phase::Running(claim) = self.steps[at].task.phase.clone() {
            self.set(at, Phase::Parked { claim, since: self.now, ask_again: false });
        }
    }

    fn plan(&mut self, NewStep { key, request, of, .. }: NewStep) -> usize {
        let (at, place): (_, Vec<_>) = (self.steps.len(), request.goal.split('/').collect());
        let id = TaskId(Uuid::from_u128(at as u128));
        let until = self.now;
        let challenge =
            Challenge { approval_id: ApprovalId(id.0), task_id: id, action_digest: "d".into(), expires_at: until };
        let decision = json!({"outcome": "allow", "effect": "mutate", "risk": "low", "reason": "",
            "policyVersion": "1", "policyDigest": "", "traits": []});
        let task = json!({
            "id": id, "phase": if self.dice.one_in(4) { Phase::Held { challenge, until } } else { Phase::Planned },
            "workspace": "", "mode": "developer", "step": of, "request": {"goal": request.goal}, "capability": "",
            "target": "", "principal": "", "guarantee": "at-most-once", "inputDigest": "", "effectDigest": "",
            "decision": decision, "createdAt": until, "updatedAt": until,
        });
        let node = self.workflow.position(place[0]).unwrap();
        let task = from_value(task).unwrap();
        let lane = place[1].parse().unwrap();
        let position = place[2].parse().unwrap();
        self.steps.push(Step { key, node, lane, position, task, began: false, version: Version(self.commits) });
        at
    }
}

pub(crate) struct Pretend(pub Mutex<World>);

/// Lets the other drives, a pause or a crash come between.
async fn give_way() {
    let mut again = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut again, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

impl Pretend {
    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    async fn dispatch(&self, at: usize) -> Result<Task, Refusal> {
        if self.world().paused {
            return Err(Refusal::WorkflowHalted(Halt::Paused));
        }
        self.world().begin(at);
        give_way().await;
        let mut world = self.world();
        match world.dice.below(30) {
            0 => drop(world.set(at, ended(Ending::Failed))),
            1 => drop(world.set(at, ended(Ending::Partial))),
            2 | 3 => world.lose(at),
            _ => drop(world.set(at, ended(Ending::Verified))),
        }
        Ok(world.steps[at].task.clone())
    }
}

#[async_trait]
impl Host for Pretend {
    fn now(&self) -> Timestamp {
        self.world().now
    }

    fn gate(&self) -> Gate {
        if self.world().paused { Gate::Closed } else { Gate::Open }
    }

    async fn find(&self, key: &str) -> Result<Option<Task>, Refusal> {
        give_way().await;
        Ok(self.world().steps.iter().rfind(|step| step.key == key).map(|step| step.task.clone()))
    }

    async fn version_of(&self, task: TaskId) -> Result<Option<Version>, Refusal> {
        Ok(Some(self.world().steps[task.0.as_u128() as usize].version))
    }

    async fn start(&self, step: NewStep) -> Result<Option<Task>, Refusal> {
        let runs = step.runs;
        let at = self.world().plan(step);
        let task = self.world().steps[at].task.clone();
        if runs && task.phase == Phase::Planned { self.dispatch(at).await.map(Some) } else { Ok(Some(task)) }
    }

    async fn execute(&self, task: &Task, answer: Option<Answer>) -> Result<Task, Refusal> {
        if task.challenge().is_some() && answer.is_none() {
            return Ok(task.clone());
        }
        self.dispatch(task.id.0.as_u128() as usize).await
    }

    async fn result(&self, task: TaskId) -> Result<Option<Value>, Refusal> {
        Ok(Some(json!({"exitCode": task.0.as_u128() as u64 % 2})))
    }

    async fn answer(&self, _: usize) -> Result<Option<String>, Refusal> {
        Ok(None)
    }

    async fn check(&self, predicate: &Predicate, result: &Value, _: Option<TaskId>) -> Result<Item, Refusal> {
        let holds = result["exitCode"] != 1;
        Ok(predicate.item(if holds { Finding::Holds("yes".into()) } else { Finding::Misses("no".into()) }))
    }

    async fn sleep_until(&self, deadline: Timestamp) -> bool {
        give_way().await;
        let mut world = self.world();
        world.now = world.now.max(deadline);
        true
    }
}
