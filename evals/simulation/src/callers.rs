//! What agents, operators and bystanders do, each at a process of their own choosing.

use melra_core::{
    task::{
        Phase, Task,
        approval::{Answer, DenialReason},
        machine::Event,
        reconcile::{Applied, Resolution},
        step::Halt,
    },
    time::Timestamp,
};
use melra_workflows::{Caller, Change, Supplied, Until};

use crate::{
    catalog::{ClearVault, Intent, Kind},
    process::Process,
    run::Subject,
    state::State,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// With the phrase, if one is wanted.
    Execute,
    /// With no phrase or a wrong one.
    Sneak,
    Approve,
    Deny,
    Cancel,
    Interrupt,
    /// An operator finds out what became of a parked task, and says so.
    Resolve,
}

#[derive(Clone, Copy)]
pub(crate) enum Call {
    Plan(&'static Intent),
    /// For the newest task of an intent, or else for any that has not ended.
    Task(Order, Option<&'static Intent>),
    PlanRun(Subject),
    Advance(Subject),
    Halt(Subject, Halt),
    Resume(Subject),
    Recover(Option<Subject>),
    Meddle,
    Kill,
}

impl State {
    /// The right answer to a task's challenge. Asking for it stands for a person's yes.
    fn consent(&mut self, task: &Task) -> Option<Answer> {
        let challenge = task.challenge()?;
        self.witness.consents.push(task.id);
        Some(Answer { approval_id: challenge.approval_id, phrase: challenge.phrase() })
    }
}

impl Process {
    /// Makes a call in `ms`, by way of a network that may lose, delay or repeat it.
    pub(crate) fn send(&self, ms: u64, call: Call) {
        // Planning twice without a key asks for two effects.
        let is_repeatable = !matches!(call, Call::Plan(intent) if intent.kind != Kind::Keyed);
        let copies = self.with(|state| match is_repeatable {
            true if state.mishap("call lost") => 0,
            true if state.mishap("call repeated") => 2,
            _ => 1,
        });
        for _ in 0..copies {
            let (process, at): (_, Timestamp) = (self.any(), self.with(|state| state.arrival().plus_ms(ms)));
            process.clone().call_at(at, async move { process.serve(call).await });
        }
    }

    async fn serve(&self, call: Call) {
        match call {
            Call::Plan(intent) => drop(self.plan(intent).await),
            Call::Task(order, intent) => {
                if let Some(task) = self.with(|state| choose(state, order, intent))
                    && let Some(event) = self.event(order, &task)
                {
                    drop(self.tell(task.id, event).await);
                }
            }
            Call::PlanRun(subject) => drop(self.plan_run(subject).await),
            Call::Advance(subject) => {
                let (until, approvals) = self.with(|state| {
                    let held: Vec<_> = state.store.all().filter(|task| task.challenge().is_some()).cloned().collect();
                    let approvals = held.iter().filter_map(|task| {
                        if state.rng.percent(state.weather.messages) { None } else { state.consent(task) }
                    });
                    let approvals = approvals.collect();
                    (state.rng.pick(&[Until::Wave, Until::Blocked, Until::Blocked]), approvals)
                });
                let supplied =
                    Supplied { approvals, inputs: Default::default(), by: Caller::Agent, mode: Default::default() };
                self.coordinate(subject, Some(until), supplied).await;
            }
            Call::Halt(subject, halt) => {
                drop(self.command(subject, Change::Halt { halt, by: Caller::Agent, over_agent: false }).await);
            }
            Call::Resume(subject) => drop(self.command(subject, Change::Resume(Caller::Agent)).await),
            Call::Recover(subject) => {
                self.recover_tasks().await;
                if let Some(subject) = subject {
                    self.recover_run(subject).await;
                }
            }
            Call::Meddle => self.with(|state| {
                state.world.meddlings.push(state.world.effects.len());
                state.note(|| "somebody else writes to the files".into());
            }),
            Call::Kill => self.crash("at any moment").await,
        }
    }

    fn event(&self, order: Order, task: &Task) -> Option<Event> {
        let approver = "cli:ana".to_owned();
        Some(match order {
            Order::Execute => self.execution(task, self.with(|state| state.consent(task))),
            Order::Sneak => {
                let guess = task.challenge().filter(|_| self.with(|state| state.rng.percent(50)));
                self.execution(task, guess.map(|it| Answer { approval_id: it.approval_id, phrase: "APPROVE".into() }))
            }
            Order::Approve => {
                self.with(|state| state.consent(task));
                Event::Approved { render_digest: task.challenge()?.render_digest(task, &ClearVault), approver }
            }
            Order::Deny => Event::Denied { reason: DenialReason::NotNow, note: None, approver },
            Order::Cancel => Event::CancelAsked,
            // Only its own process's exit interrupts a task.
            Order::Interrupt => {
                (task.owner()? == self.with(|state| state.seats[self.seat].id)).then_some(Event::Interrupted)?
            }
            Order::Resolve => {
                let applied = self.with(|state| state.world.was_reached_by(task.id));
                let outcome = if applied { Applied::Yes } else { Applied::No };
                Event::Resolved(Resolution { outcome, note: None, operator: approver })
            }
        })
    }
}

fn choose(state: &mut State, order: Order, intent: Option<&Intent>) -> Option<Task> {
    let fits = |task: &&Task| match (order, intent) {
        // Whatever reconciliation can settle is left to it.
        (Order::Resolve, _) => matches!(task.phase, Phase::Parked { ask_again: false, .. }),
        (_, Some(intent)) => task.goal() == intent.name,
        (_, None) => !task.status().is_final(),
    };
    let fitting: Vec<_> = state.store.all().rev().filter(fits).collect();
    let at = if intent.is_some() { 0 } else { state.rng.index(fitting.len().max(1)) };
    fitting.get(at).copied().cloned()
}
