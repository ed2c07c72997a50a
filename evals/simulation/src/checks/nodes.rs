//! The checks on a node: when its steps may start, which steps it has, and when it may count as ended.
//!
//! Where a node stands is worked out from the attempts of its steps. The run's log is read only for a node that has none.

use melra_core::{
    id::TaskId,
    task::{Status, Task},
};
use melra_workflows::{NodeState, NodeStatus};

use super::attempts::StepState;
use crate::{
    features::Feature,
    observed::Attempt,
    promise::Promise,
    run::graph::{ItemSource, Lane, Node, NodeKind, Step},
    state::State,
};

impl State {
    /// Returns the nodes of the scenario's workflow. A scenario without a workflow has none.
    pub(super) fn nodes(&self) -> &'static [Node] {
        self.observed.graph.map_or(&[], |graph| &graph.nodes)
    }

    pub(super) fn logged_state(&self, node: usize) -> Option<&NodeState> {
        self.store.replayed.as_ref().map(|snapshot| &snapshot.run.nodes[node])
    }

    /// Returns the state of the first step of a lane that is not verified.
    fn lane_state(&self, lane: &Lane) -> StepState {
        let has_begun = |step: &Step| self.observed.attempts_of(step).next().is_some();
        let due_steps = lane.steps.iter().take_while(|step| step.index < lane.required || has_begun(step));
        let mut states = due_steps.map(|step| self.step_state(step, self.observed.round));
        states.find(|state| *state != StepState::Verified).unwrap_or(StepState::Verified)
    }

    /// Returns the indexes of the lanes that a node is to run, or `None` if its items or its answer are not stored.
    fn chosen_lanes(&self, node: usize) -> Option<Vec<usize>> {
        match self.nodes()[node].kind {
            NodeKind::ForEach { items_from: Some(_), .. } => self.observed.items.get(&node).cloned(),
            NodeKind::Operation { answer_from: Some(asked) } => {
                Some(vec![self.logged_state(asked)?.input.as_ref()?.parse().ok()?])
            }
            _ => Some((0..self.nodes()[node].lanes.len()).collect()),
        }
    }

    fn lane_states(&self, node: usize) -> Option<Vec<StepState>> {
        let lanes = &self.nodes()[node].lanes;
        Some(self.chosen_lanes(node)?.into_iter().map(|lane| self.lane_state(&lanes[lane])).collect())
    }

    fn has_attempts(&self, node: usize) -> bool {
        self.observed.attempts.iter().any(|attempt| attempt.step.node == node)
    }

    /// Tells whether only the log can say where a node stands, because it may end without any step.
    fn is_known_only_from_log(&self, node: usize) -> bool {
        self.nodes()[node].lanes.iter().all(|lane| lane.required == 0) && !self.has_attempts(node)
    }

    pub(super) fn has_succeeded(&self, node: usize) -> bool {
        if self.is_known_only_from_log(node) {
            return self.logged_state(node).is_some_and(|state| state.status == NodeStatus::VerifiedComplete);
        }
        self.lane_states(node).is_some_and(|states| states.iter().all(|state| *state == StepState::Verified))
    }

    pub(super) fn has_failed(&self, node: usize) -> bool {
        if self.is_known_only_from_log(node) {
            return self.logged_state(node).is_some_and(|state| state.status.is_failure());
        }
        self.lane_states(node).is_some_and(|states| states.contains(&StepState::Failed))
    }

    /// Tells whether a node has nothing left to do in this round, and lets its dependents start.
    pub(super) fn has_ended(&self, node: usize) -> bool {
        if self.has_succeeded(node) {
            return true;
        }
        let states = self.lane_states(node).unwrap_or_default();
        let failures = states.iter().filter(|state| **state == StepState::Failed).count();
        let is_past_limit =
            matches!(self.nodes()[node].kind, NodeKind::ForEach { max_failures: Some(max), .. } if failures > max);
        let is_over = |state: &StepState| match state {
            StepState::Verified | StepState::Failed => true,
            StepState::Unstarted => is_past_limit,
            StepState::Open | StepState::AwaitingRetry => false,
        };
        self.nodes()[node].continues_on_error && self.has_failed(node) && states.iter().all(is_over)
    }

    /// Notes that `task` has been drafted for a step, and checks that the step may start now.
    pub(crate) fn check_step_draft(&mut self, task: &Task) {
        let Some(step) = self.observed.graph.and_then(|graph| graph.step_named(task.goal())) else {
            return self.require(Promise::StepsFollowData, false, || format!("{} is no step", task.goal()));
        };
        self.observed.drafts.push(Attempt {
            task: task.id,
            step,
            round: self.observed.round,
            drafted_at: self.now,
            has_required_recovery: false,
            came_too_late: false,
            ended_at: None,
        });

        let name = &step.name;
        let node = &self.nodes()[step.node];
        if node.is_compensation() {
            return self.check_cause_of_rollback(name);
        }
        let is_chosen = self.chosen_lanes(step.node).is_some_and(|lanes| lanes.contains(&step.lane));
        self.require(Promise::StepsFollowData, is_chosen, || format!("{name} is for no stored item or answer"));
        self.check_step_order(step);
        if step.index == 0 && self.step_state(step, self.observed.round) == StepState::Unstarted {
            self.check_failure_limit(step);
            self.count_lane_start(step.node);
        }
        self.count_feature(Feature::LaterIteration, node.kind == NodeKind::Loop && step.index > 0);
    }

    fn count_lane_start(&mut self, position: usize) {
        let node = &self.nodes()[position];
        let round = self.observed.round;
        let ran_in_this_round = |node: &usize| {
            self.observed.attempts.iter().any(|attempt| attempt.step.node == *node && attempt.round == round)
        };
        let hides_reopened_node =
            |node: &usize| !ran_in_this_round(node) && self.nodes()[*node].ancestors.iter().any(ran_in_this_round);
        self.count_feature(Feature::AncestorRunAgain, round > 0 && node.ancestors.iter().any(hides_reopened_node));
        self.count_feature(Feature::AnswerUsed, matches!(node.kind, NodeKind::Operation { answer_from: Some(_) }));
        if let NodeKind::ForEach { items_from, .. } = node.kind {
            self.count_feature(Feature::Item, true);
            self.count_feature(Feature::ItemFromResults, items_from.is_some());
            let began_earlier = |attempt: &Attempt| attempt.step.node == position && attempt.round < round;
            let keeps_items = items_from.is_some() && self.observed.attempts.iter().any(began_earlier);
            self.count_feature(Feature::StoredItemInLaterRound, keeps_items);
        }
    }

    /// Checks that the ancestors of a step's node have ended, and that the steps before it in its lane are verified.
    pub(super) fn check_step_order(&mut self, step: &Step) {
        let nodes = self.nodes();
        let node = &nodes[step.node];
        let unended = node.ancestors.iter().find(|ancestor| !self.has_ended(**ancestor)).map(|node| &nodes[*node].id);
        let mut earlier_steps = node.lanes[step.lane].steps[..step.index].iter();
        let unverified = earlier_steps.find(|step| self.step_state(step, self.observed.round) != StepState::Verified);
        let awaited = unended.or(unverified.map(|step| &step.name));
        self.require(Promise::AncestorsFirst, awaited.is_none(), || format!("{} starts before {awaited:?}", step.name));
    }

    /// Checks that no item starts once its node must know that more than `maxFailures` have failed.
    fn check_failure_limit(&mut self, first_step: &Step) {
        let node = &self.nodes()[first_step.node];
        let NodeKind::ForEach { max_failures: Some(max_failures), max_parallel, .. } = node.kind else { return };
        let Some(advance) = &self.observed.advance else { return };

        let mut earlier_failures = 0;
        let mut failures_of_this_advance = 0_usize;
        for step in node.steps().filter(|step| self.step_state(step, self.observed.round) == StepState::Failed) {
            let Some(last) = self.observed.attempts_of(step).next_back() else { continue };
            if self.status_of(last) == Some(Status::Cancelled) {
                continue;
            }
            if last.ended_at < Some(advance.began_at) {
                earlier_failures += 1;
            } else if advance.ended_tasks.contains(&last.task) {
                failures_of_this_advance += 1;
            }
        }
        // The items that run beside this one may have failed since it was let through.
        let known = earlier_failures + failures_of_this_advance.saturating_sub(max_parallel - 1);
        let detail = || format!("{} starts after {known} failures", first_step.name);
        self.require(Promise::WithinMaxFailures, known <= max_failures, detail);
    }

    /// Checks the items that are being stored for a for_each, or with `None` their removal.
    pub(super) fn check_items_write(&mut self, node: usize, items: Option<Vec<usize>>) {
        let Node { id, kind, .. } = &self.nodes()[node];
        self.trace(|| format!("the items of {id} become {items:?}"));
        let is_kept = !self.has_attempts(node) || self.observed.items.get(&node) == items.as_ref();
        self.require(Promise::StepsFollowData, is_kept, || format!("the items of {id} change after it has begun"));
        let Some(items) = items else {
            self.observed.items.remove(&node);
            return;
        };

        if let NodeKind::ForEach { items_from: Some(ItemSource { node: source, takes_succeeded }), .. } = *kind {
            let states = self.lane_states(source).unwrap_or_default();
            let is_taken = |lane: &usize| (states[*lane] == StepState::Verified) == takes_succeeded;
            let is_true = (0..states.len()).filter(is_taken).eq(items.iter().copied());
            self.require(Promise::StepsFollowData, is_true, || format!("{id} takes {items:?} from {states:?}"));
        }
        self.observed.items.insert(node, items);
    }

    /// Checks a node's new state, which is in the log already. `is_answered` says that an answer brought it about.
    pub(super) fn check_node_change(&mut self, node: usize, state: &NodeState, is_answered: bool) {
        let id = &self.nodes()[node].id;
        if is_answered {
            let given = self.observed.advance.as_ref().and_then(|advance| advance.answers.get(id));
            let is_given = given == state.input.as_ref();
            self.require(Promise::StepsFollowData, is_given, || format!("nobody answered {id} so"));
        }
        if state.status == NodeStatus::Failed {
            let owner = self.step_owner(node);
            let states = self.lane_states(owner);
            self.require(Promise::AttemptsExact, self.has_failed(owner), || format!("{id} fails with {states:?}"));
            let has_left_items_out = matches!(self.nodes()[node].kind, NodeKind::ForEach { max_failures: Some(_), .. })
                && states.is_some_and(|states| states.contains(&StepState::Unstarted));
            self.count_feature(Feature::ItemLeftOut, has_left_items_out);
        }
    }

    /// Checks that a node whose failure is tolerated may be, and has no attempt left to make.
    pub(super) fn check_toleration(&mut self, node: usize) {
        let owner = self.step_owner(node);
        let states = self.lane_states(owner);
        let id = &self.nodes()[node].id;
        self.require(Promise::AttemptsExact, self.has_ended(owner), || format!("{id} is given up with {states:?}"));
        self.count_feature(Feature::ToleratedFailure, true);
    }

    /// Returns the node whose steps `node` runs. An approval runs its target's.
    pub(super) fn step_owner(&self, node: usize) -> usize {
        match self.nodes()[node].kind {
            NodeKind::Approval { target } => target,
            _ => node,
        }
    }

    /// Returns the step that a stored task is an attempt of.
    pub(super) fn step_of(&self, task: TaskId) -> Option<&'static Step> {
        self.observed.attempt(task).map(|attempt| attempt.step)
    }
}
