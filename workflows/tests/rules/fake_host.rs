//! A fake host whose outcomes are drawn from a seed. It checks each effect as it begins.
//!
//! A lane is one branch or item of a node, whose steps run in order. A step's goal is `<node>/<lane>/<index in lane>`,
//! so the checks do not rely on the steps' idempotency keys, which are under test.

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
        workflow_step::Halt,
    },
    time::Timestamp,
};
use melra_workflows::{NewStep, NodeKind, StepAdmission, StepHost, Workflow};
use serde_json::{Value, from_value, json};
use uuid::Uuid;

/// A small generator of random numbers, whose state starts as the seed.
pub(crate) struct Rng(pub u64);

impl Rng {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }
}

/// One task of a step, with the position that its goal gives.
pub(crate) struct FakeStep {
    key: String,
    node: usize,
    lane: usize,
    index: usize,
    pub task: Task,
    /// Whether the step's effect has been dispatched.
    has_begun: bool,
    /// The number of the commit that last wrote the task.
    version: Version,
}

/// The state behind the fake host. A task's id is its index in `steps`.
pub(crate) struct World {
    workflow: Arc<Workflow>,
    pub rng: Rng,
    now: Timestamp,
    pub is_paused: bool,
    pub steps: Vec<FakeStep>,
    commit_count: u64,
    /// The commit that applied the target of the latest compensation.
    last_undone_version: Option<Version>,
}

impl World {
    /// Commits a step's new phase. The clock goes forward, stands still and steps back equally often.
    fn set_phase(&mut self, step: usize, phase: Phase) {
        let clock_change_ms = [5, 0, -5][self.rng.below(3)];
        self.now = Timestamp(self.now.0 + clock_change_ms);
        self.commit_count += 1;

        let step = &mut self.steps[step];
        step.version = Version(self.commit_count);
        step.task.phase = phase;
        step.task.updated_at = self.now;
    }

    pub(crate) fn end_step(&mut self, step: usize, ending: Ending) {
        self.set_phase(step, Phase::Ended { ending, dispatched: true });
    }

    /// Returns the commit that applied the operation node `id`, if one did.
    pub(crate) fn applied_version(&self, id: &str) -> Option<Version> {
        let newest = self.steps.iter().rfind(|step| Some(step.node) == self.workflow.position(id))?;
        matches!(newest.task.status(), Status::VerifiedSuccess | Status::Partial).then_some(newest.version)
    }

    /// Dispatches a step's effect, after checking that it may begin now.
    pub(crate) fn begin_step(&mut self, step: usize) {
        self.assert_begins_once_and_in_order(&self.steps[step]);
        self.assert_rollback_is_in_order(step);

        self.steps[step].has_begun = true;
        let claim = from_value(json!({"owner": Uuid::nil(), "startedAt": self.now})).unwrap();
        self.set_phase(step, Phase::Running(claim));
    }

    fn begun_steps(&self) -> impl Iterator<Item = &FakeStep> {
        self.steps.iter().filter(|step| step.has_begun)
    }

    fn assert_begins_once_and_in_order(&self, step: &FakeStep) {
        let node = &self.workflow.nodes[step.node];
        let goal = step.task.goal();
        let is_in_same_lane = |other: &FakeStep| other.node == step.node && other.lane == step.lane;
        let times_begun =
            |index| self.begun_steps().filter(|other| is_in_same_lane(other) && other.index == index).count();

        let max_iterations = match &node.kind {
            NodeKind::Loop(bounded_loop) => bounded_loop.max_iterations as usize,
            _ => 1,
        };
        let iteration = times_begun(step.index);
        let is_key_new = self.begun_steps().all(|other| other.key != step.key);
        assert!(iteration < max_iterations && is_key_new, "{goal} began twice");
        assert!(step.index == 0 || times_begun(step.index - 1) == iteration + 1, "{goal} jumped its lane");

        for earlier in self.begun_steps() {
            let earlier_node = &self.workflow.nodes[earlier.node];
            if is_in_same_lane(earlier) || node.depends_on.contains(&earlier_node.id) {
                assert_eq!(earlier.task.status(), Status::VerifiedSuccess, "{goal} began too early");
            }
            assert!(!earlier_node.depends_on.contains(&node.id), "{goal} began after its dependent");
            let is_other_branch = earlier.node == step.node && !is_in_same_lane(earlier);
            assert!(!(is_other_branch && matches!(node.kind, NodeKind::Condition { .. })), "{goal}: both branches");
        }
    }

    /// Checks that compensations undo applied effects newest first, and that no forward step follows one.
    fn assert_rollback_is_in_order(&mut self, step: usize) {
        let step = &self.steps[step];
        let goal = step.task.goal();
        let NodeKind::Compensation { target, .. } = &self.workflow.nodes[step.node].kind else {
            assert_eq!(self.last_undone_version, None, "{goal} began behind a rollback");
            return;
        };

        let are_outcomes_known = self.begun_steps().all(|other| other.task.status().is_final());
        assert!(are_outcomes_known, "{goal} began while an outcome was unknown");
        let applied = self.applied_version(target).unwrap_or_else(|| panic!("{goal} undoes what was not applied"));
        assert!(self.last_undone_version.is_none_or(|newer| applied < newer), "{goal} is out of order");
        self.last_undone_version = Some(applied);
    }

    /// Makes a step require recovery, if it is running.
    pub(crate) fn lose_outcome(&mut self, step: usize) {
        if let Phase::Running(claim) = self.steps[step].task.phase.clone() {
            self.set_phase(step, Phase::Parked { claim, since: self.now, ask_again: false });
        }
    }

    /// Makes every running step require recovery, as a crash does.
    pub(crate) fn lose_all_outcomes(&mut self) {
        for step in 0..self.steps.len() {
            self.lose_outcome(step);
        }
    }

    /// Stores a task for a step, and returns its index. One task in four awaits approval.
    fn plan_step(&mut self, NewStep { key, request, membership, replaces, .. }: NewStep) -> usize {
        let newest = self.steps.iter().rfind(|step| step.key == key).map(|step| step.task.id);
        assert_eq!(newest, replaces, "{} was started without knowing its newest task", request.goal);
        let step = self.steps.len();
        let id = TaskId(Uuid::from_u128(step as u128));
        let now = self.now;
        let challenge =
            Challenge { approval_id: ApprovalId(id.0), task_id: id, action_digest: "d".into(), expires_at: now };
        let phase = if self.rng.one_in(4) { Phase::Held { challenge, until: now } } else { Phase::Planned };
        let decision = json!({"outcome": "allow", "effect": "mutate", "risk": "low", "reason": "",
            "policyVersion": "1", "policyDigest": "", "traits": []});
        let task = json!({
            "id": id, "phase": phase,
            "workspace": "", "mode": "developer", "step": membership, "request": {"goal": request.goal}, "capability": "",
            "target": "", "principal": "", "guarantee": "at-most-once", "inputDigest": "", "effectDigest": "",
            "decision": decision, "createdAt": now, "updatedAt": now,
        });

        let goal_parts: Vec<_> = request.goal.split('/').collect();
        self.steps.push(FakeStep {
            key,
            node: self.workflow.position(goal_parts[0]).unwrap(),
            lane: goal_parts[1].parse().unwrap(),
            index: goal_parts[2].parse().unwrap(),
            task: from_value(task).unwrap(),
            has_begun: false,
            version: Version(self.commit_count),
        });
        step
    }
}

/// A host whose tasks exist only in its [`World`].
pub(crate) struct FakeHost(Mutex<World>);

/// Returns `Pending` once, so that other work, a pause or a crash can come in between.
async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if has_yielded {
            return Poll::Ready(());
        }
        has_yielded = true;
        Poll::Pending
    })
    .await;
}

fn step_index(task: TaskId) -> usize {
    task.0.as_u128() as usize
}

impl FakeHost {
    pub(crate) fn new(workflow: Arc<Workflow>, rng: Rng) -> Self {
        Self(Mutex::new(World {
            workflow,
            rng,
            now: from_value(json!("2030-01-01T00:00:00.000Z")).unwrap(),
            is_paused: false,
            steps: Vec::new(),
            commit_count: 0,
            last_undone_version: None,
        }))
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    /// Runs a step to a random outcome, which is usually success.
    async fn dispatch(&self, step: usize) -> Result<Task, Refusal> {
        if self.world().is_paused {
            return Err(Refusal::WorkflowHalted(Halt::Paused));
        }
        self.world().begin_step(step);
        yield_now().await;

        let mut world = self.world();
        match world.rng.below(30) {
            0 => world.end_step(step, Ending::Failed),
            1 => world.end_step(step, Ending::Partial),
            2 | 3 => world.lose_outcome(step),
            _ => world.end_step(step, Ending::Verified),
        }
        Ok(world.steps[step].task.clone())
    }
}

#[async_trait]
impl StepHost for FakeHost {
    fn now(&self) -> Timestamp {
        self.world().now
    }

    fn admission(&self) -> StepAdmission {
        if self.world().is_paused { StepAdmission::Closed } else { StepAdmission::Open }
    }

    /// No step here is left with a dead process, so there is nothing to recover.
    async fn settle_steps(&self) -> Result<(), Refusal> {
        Ok(())
    }

    async fn withdraw_steps(&self) -> Result<(), Refusal> {
        let mut world = self.world();
        for index in 0..world.steps.len() {
            let step = &world.steps[index];
            let is_forward = !world.workflow.nodes[step.node].is_compensation();
            if is_forward && matches!(step.task.phase, Phase::Planned | Phase::Held { .. }) {
                world.end_step(index, Ending::Cancelled);
            }
        }
        Ok(())
    }

    async fn find_step(&self, key: &str) -> Result<Option<Task>, Refusal> {
        yield_now().await;
        Ok(self.world().steps.iter().rfind(|step| step.key == key).map(|step| step.task.clone()))
    }

    async fn version_of(&self, task: TaskId) -> Result<Option<Version>, Refusal> {
        Ok(Some(self.world().steps[step_index(task)].version))
    }

    async fn start_step(&self, step: NewStep) -> Result<Option<Task>, Refusal> {
        let should_execute = step.should_execute;
        let index = self.world().plan_step(step);
        let task = self.world().steps[index].task.clone();
        if should_execute && task.phase == Phase::Planned {
            return self.dispatch(index).await.map(Some);
        }
        Ok(Some(task))
    }

    async fn execute_step(&self, task: &Task, answer: Option<Answer>) -> Result<Task, Refusal> {
        if task.challenge().is_some() && answer.is_none() {
            return Ok(task.clone());
        }
        self.dispatch(step_index(task.id)).await
    }

    /// Odd steps exit with 1, so that predicates go both ways.
    async fn result(&self, task: TaskId) -> Result<Option<Value>, Refusal> {
        Ok(Some(json!({"exitCode": step_index(task) % 2})))
    }

    /// No person answers a node that asks for input.
    async fn answer(&self, _node: usize) -> Result<Option<String>, Refusal> {
        Ok(None)
    }

    async fn check(&self, predicate: &Predicate, result: &Value, _: Option<TaskId>) -> Result<Item, Refusal> {
        let holds = result["exitCode"] != 1;
        Ok(predicate.to_item(if holds { Finding::Holds("yes".into()) } else { Finding::Misses("no".into()) }))
    }

    async fn sleep_until(&self, deadline: Timestamp) -> bool {
        yield_now().await;
        let mut world = self.world();
        world.now = world.now.max(deadline);
        true
    }
}
