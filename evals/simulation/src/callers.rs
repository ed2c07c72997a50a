//! The calls that agents, operators and other programs make, each to a process that is drawn at random.

use std::collections::HashMap;

use melra_core::task::{
    Phase, Task,
    approval::{Answer, DenialReason},
    machine::Event,
    reconcile::{Applied, Resolution},
    workflow_step::Halt,
};
use melra_workflows::{AdvanceInputs, Caller, NodeStatus, Until};

use crate::{
    app::AppSession,
    catalog::{Intent, IntentKind, PlaintextVault, VARIANTS_PER_INTENT},
    process::Process,
    run::{SimulatedRun, graph::NodeKind},
    state::State,
};

const OPERATOR: &str = "cli:ana";

/// What a caller does to one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskAction {
    /// Executes the task, with the right approval phrase if one is wanted.
    Execute,
    /// Tries to execute the task with no phrase, or with a wrong one.
    ExecuteUnapproved,
    Approve,
    Deny,
    Cancel,
    /// The task's process is told to exit.
    Interrupt,
    /// An operator finds out what became of a task that requires recovery, and says so.
    Resolve,
}

/// One thing that happens to a process from outside.
#[derive(Clone, Copy)]
pub(crate) enum Call {
    Plan(&'static Intent),
    /// Acts on the newest task of an intent, or without one on any task that has not ended.
    Task(TaskAction, Option<&'static Intent>),
    PlanRun(SimulatedRun),
    Advance(SimulatedRun),
    Halt(SimulatedRun, Halt),
    Resume(SimulatedRun),
    /// Gives a run that has failed, as a whole or in part, another try.
    RetryRun(SimulatedRun),
    /// Makes one sweep of recovery, over the tasks and then over the run if there is one.
    Recover(Option<SimulatedRun>),
    /// An agent app runs its own tools.
    Converse(AppSession),
    /// Closes the calls that apps have left open.
    CloseAppCalls,
    /// Another program overwrites all files.
    OverwriteFiles,
    /// The process crashes, wherever it is in its work.
    Kill,
}

impl Process {
    /// Makes a call after `delay_ms`, over a network that may lose, delay or repeat it.
    pub(crate) fn send_call(&self, delay_ms: u64, call: Call) {
        for _ in 0..self.with_state(|state| state.draw_delivery_count(call)) {
            let receiver = self.draw_process();
            let arrival = self.with_state(State::draw_arrival_time).plus_ms(delay_ms);
            receiver.schedule_call(arrival, receiver.clone().serve_call(call));
        }
    }

    /// Carries a call out. Its result is ignored here, because the checks see each reply as it is given.
    async fn serve_call(self, call: Call) {
        match call {
            Call::Plan(intent) => {
                let _ = self.plan(intent).await;
            }
            Call::Task(action, intent) => {
                if let Some(task) = self.with_state(|state| state.choose_task(action, intent))
                    && let Some(event) = self.event_for(action, &task)
                {
                    let _ = self.apply_and_await(task.id, event).await;
                }
            }
            Call::PlanRun(run) => {
                let _ = self.plan_run(run).await;
            }
            Call::Advance(run) => {
                let approvals = self.with_state(State::answer_open_challenges);
                let until = self.with_state(|state| state.rng.pick(&[Until::Wave, Until::Blocked, Until::Blocked]));
                let inputs = AdvanceInputs {
                    approvals,
                    inputs: self.with_state(|state| state.answer_questions(run)),
                    by: Caller::Agent,
                    mode: Default::default(),
                };
                let _ = self.coordinate_run(run, Some(until), inputs).await;
            }
            Call::Halt(run, halt) => {
                let _ = self.halt_run(run, halt).await;
            }
            Call::Resume(run) => {
                let _ = self.resume_run(run).await;
            }
            Call::RetryRun(run) => {
                let _ = self.retry_run(run).await;
            }
            Call::Recover(run) => {
                self.recover_tasks().await;
                if let Some(run) = run {
                    self.recover_run(run).await;
                }
            }
            Call::Converse(session) => self.converse(session).await,
            Call::CloseAppCalls => {
                let _ = self.close_app_calls().await;
            }
            Call::OverwriteFiles => self.with_state(|state| {
                state.world.overwrite_files();
                state.trace(|| "somebody else writes to the files".into());
            }),
            Call::Kill => self.crash("at any moment").await,
        }
    }

    /// The event that carries an action out, or `None` if the action makes no sense for the task as it is.
    fn event_for(&self, action: TaskAction, task: &Task) -> Option<Event> {
        match action {
            TaskAction::Execute => Some(self.execute_event(task, self.with_state(|state| state.agree_to(task)))),
            TaskAction::ExecuteUnapproved => {
                let mut wrong_answer = None;
                if let Some(challenge) = task.challenge()
                    && self.with_state(|state| state.rng.percent(50))
                {
                    wrong_answer = Some(Answer { approval_id: challenge.approval_id, phrase: "APPROVE".into() });
                }
                Some(self.execute_event(task, wrong_answer))
            }
            TaskAction::Approve => {
                self.with_state(|state| state.agree_to(task));
                let render_digest = task.challenge()?.render_digest(task, &PlaintextVault);
                Some(Event::Approved { render_digest, approver: OPERATOR.into() })
            }
            TaskAction::Deny => {
                Some(Event::Denied { reason: DenialReason::NotNow, note: None, approver: OPERATOR.into() })
            }
            TaskAction::Cancel => Some(Event::CancelAsked),
            // Only the exit of its own process interrupts a task.
            TaskAction::Interrupt if task.owner() == Some(self.id()) => Some(Event::Interrupted),
            TaskAction::Interrupt => None,
            TaskAction::Resolve => {
                let was_applied = self.with_state(|state| state.world.has_effect_of(task.id));
                let outcome = if was_applied { Applied::Yes } else { Applied::No };
                Some(Event::Resolved(Resolution { outcome, note: None, operator: OPERATOR.into() }))
            }
        }
    }
}

impl State {
    /// Draws how many times a call arrives.
    fn draw_delivery_count(&mut self, call: Call) -> usize {
        // Planning twice without an idempotency key asks for two effects, so such a call arrives exactly once. So does
        // an app's session, which is no message.
        if matches!(call, Call::Plan(intent) if intent.kind != IntentKind::Keyed) || matches!(call, Call::Converse(_)) {
            1
        } else if self.draw_fault("call lost") {
            0
        } else if self.draw_fault("call repeated") {
            2
        } else {
            1
        }
    }

    /// Records that a person agrees to a task, and returns the right answer to its challenge, if it has one.
    fn agree_to(&mut self, task: &Task) -> Option<Answer> {
        let challenge = task.challenge()?;
        self.observed.approvals.push((task.id, self.observed.round));
        Some(Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() })
    }

    /// Agrees to the tasks that await approval, but overlooks some while messages are unreliable.
    fn answer_open_challenges(&mut self) -> Vec<Answer> {
        let awaiting: Vec<_> = self.store.all_tasks().filter(|task| task.challenge().is_some()).cloned().collect();
        let mut answers = Vec::new();
        for task in &awaiting {
            let is_overlooked = self.rng.percent(self.fault_rates.messages);
            if !is_overlooked {
                answers.extend(self.agree_to(task));
            }
        }
        answers
    }

    /// Answers the questions that are open, and at times one that has not been asked yet or has been answered already.
    fn answer_questions(&mut self, run: SimulatedRun) -> HashMap<String, String> {
        let mut answers = HashMap::new();
        for node in run.graph.nodes.iter().filter(|node| node.kind == NodeKind::HumanInput) {
            let status = self.store.replayed.as_ref().map(|snapshot| snapshot.run.nodes[&node.id].status);
            if status == Some(NodeStatus::AwaitingInput) || self.rng.percent(30) {
                answers.insert(node.id.clone(), self.rng.index(VARIANTS_PER_INTENT).to_string());
            }
        }
        answers
    }

    /// Picks the task that a [`Call::Task`] is about, if any fits.
    fn choose_task(&mut self, action: TaskAction, intent: Option<&Intent>) -> Option<Task> {
        let fits = |task: &&Task| {
            if action == TaskAction::Resolve {
                // An operator resolves only a task that requires recovery and that reconciliation has given up on.
                return matches!(task.phase, Phase::Parked { ask_again: false, .. });
            }
            match intent {
                Some(intent) => task.goal() == intent.name,
                None => !task.status().is_final(),
            }
        };

        let newest_first: Vec<_> = self.store.all_tasks().rev().filter(fits).collect();
        if newest_first.is_empty() {
            return None;
        }
        let index = if intent.is_some() { 0 } else { self.rng.index(newest_first.len()) };
        Some(newest_first[index].clone())
    }
}
