//! An agent app that runs its own tools, and calls MELRA's hooks around each. It dies with its hook's process.

use futures::future::join;
use melra_core::task::{
    Task,
    app_call::{AppOutcome, CallKey},
    records::key,
};

use crate::{catalog::Intent, process::Process, task::HookedCall, world::Effect};

/// One conversation, in which the agent makes the same call again and again.
#[derive(Clone, Copy)]
pub(crate) struct AppSession {
    pub name: &'static str,
    pub intent: &'static Intent,
    pub calls: u64,
    pub can_ask: bool,
    pub gives_call_ids: bool,
    /// Whether two hooks are installed, so that each event is delivered twice at once.
    pub has_two_hooks: bool,
}

impl Process {
    pub(crate) async fn converse(&self, session: AppSession) {
        for _ in 0..session.calls {
            let key = match session.gives_call_ids {
                true => CallKey::Id(self.with_state(|state| state.rng.uuid()).to_string()),
                false => CallKey::Content(session.intent.name.clone()),
            };
            let call = HookedCall { intent: session.intent, session: session.name, key, can_ask: session.can_ask };
            self.make_call(&call, session.has_two_hooks).await;
            self.sleep_ms(self.with_state(|state| state.rng.below(40))).await;
        }
    }

    async fn make_call(&self, call: &HookedCall, has_two_hooks: bool) {
        let unknown_index = key::recovery_required(&call.intent.digests.effect_digest);
        let unknown_before = self.with_state(|state| state.store.tasks_in_index(&unknown_index));
        let answers = match has_two_hooks {
            true => <[_; 2]>::from(join(self.start_app_call(call), self.start_app_call(call)).await).into(),
            false => vec![self.start_app_call(call).await],
        };
        // An app runs a call only if every hook lets it.
        let Ok(tasks) = answers.into_iter().collect::<Result<Vec<_>, _>>() else { return };
        let Some(first) = tasks.first().filter(|_| tasks.iter().all(|task| task.is_with_app())) else { return };
        // If the first hook's task was closed before the second hook answered, the call runs as the second's.
        let is_open = |task: &&Task| self.with_state(|state| state.store.task(task.id).is_some_and(Task::is_with_app));
        let task = tasks.iter().find(is_open).unwrap_or(first);

        let outcome = self.with_state(|state| {
            state.check_app_go_ahead(&tasks, &unknown_before);
            if task.was_asked_in_app() && state.rng.percent(30) {
                state.count(("app calls", "declined at the app's prompt"));
                return state.rng.percent(50).then_some(AppOutcome::NotRun);
            }
            state.check_app_effect(task, &call.key);
            let now = state.now;
            state.world.effects.push(Effect { intent: call.intent, task: task.id, sent_at: now, visible_at: now });
            let outcomes = [AppOutcome::Succeeded, AppOutcome::NotGiven, AppOutcome::Interrupted];
            let is_reported = !state.rng.percent(state.fault_rates.dispatches / 2);
            state.count(("app calls", if is_reported { "run and reported" } else { "run and never reported" }));
            is_reported.then(|| state.rng.pick(&outcomes))
        });

        // A hook that fails after a call leaves the call open.
        match outcome {
            Some(outcome) if has_two_hooks => {
                let _ = join(self.end_app_call(call, outcome), self.end_app_call(call, outcome)).await;
            }
            Some(outcome) => drop(self.end_app_call(call, outcome).await),
            None => {}
        }
    }
}
