//! Answers an agent app's hooks, in the place of the kernel.

use melra_core::{
    adapter::Survey,
    policy::findings::SurveyFindings,
    refusal::Refusal,
    snapshot::summary::ChangeSummary,
    task::{
        Phase, Task, Warning,
        app_call::{self, AppCall, AppOutcome, AppReport, CallKey, EarlierTask},
        driver::Order,
        machine::{AppStart, Event},
        planning::RequestDigests,
        records::key,
        session::Session,
    },
};

use crate::{
    catalog::{Intent, PlaintextVault},
    process::Process,
};

/// One call of an app's own tool.
#[derive(Clone)]
pub(crate) struct HookedCall {
    pub intent: &'static Intent,
    pub session: &'static str,
    pub key: CallKey,
    pub can_ask: bool,
}

pub(crate) fn survey_of_app_call() -> Survey {
    Survey::default().with_findings(SurveyFindings { is_run_by_app: true, ..SurveyFindings::default() })
}

impl Process {
    /// The hook before a call.
    pub(crate) async fn start_app_call(&self, call: &HookedCall) -> Result<Task, Refusal> {
        loop {
            match self.try_start_app_call(call).await {
                Ok(Some(task)) => return Ok(task),
                Ok(None) => {}
                Err(refusal) if app_call::lost_race(&refusal) => {}
                Err(refusal) => return Err(refusal),
            }
        }
    }

    async fn try_start_app_call(&self, call: &HookedCall) -> Result<Option<Task>, Refusal> {
        let digests = self.digests_of(call);
        let call_key = digests.idempotency_key.clone().unwrap_or_default();
        let holder = self.with_state(|state| state.store.find_key_holder(&call_key));
        if let Some((earlier, _)) = &holder {
            match app_call::compare_with_earlier(earlier, &digests, &call.key, call.can_ask) {
                EarlierTask::SameCall => {
                    self.with_state(|state| state.count(("races", "hooks answered by an earlier task")));
                    return Ok(Some(earlier.clone()));
                }
                EarlierTask::StillOpen => return self.close_app_call(earlier).await.map(|()| None),
                EarlierTask::Superseded => {}
            }
        }

        let app_call = AppCall { app: "app".into(), ..AppCall::default() };
        let session = Session::named(call.session);
        let survey = survey_of_app_call();
        let mut start = AppStart { survey, call: app_call.clone(), session, key: None, can_ask: call.can_ask };
        if let Some(waiting) = self.find_waiting_app_call(&digests).await? {
            if holder.as_ref().is_none_or(|(earlier, _)| earlier.id != waiting.id) {
                start.key = Some((call_key, holder.map(|(_, version)| version)));
            }
            return self.start_waiting_app_call(waiting, start).await.map(Some);
        }

        let mut draft = self.draft_task(call.intent, Some((call_key, holder)), None)?;
        let task = &mut draft.creation.task;
        task.set_app_call(&app_call);
        if task.phase != Phase::Planned && !task.may_be_asked_in_app(call.can_ask, task.mode) {
            return self.store_draft(draft).await;
        }
        let id = task.id;
        let order = Order::ApplyToDraft(Box::new(draft), Box::new(Event::AppAsked(Box::new(start))));
        self.send_order(id, order).await.map(Some)
    }

    async fn find_waiting_app_call(&self, digests: &RequestDigests) -> Result<Option<Task>, Refusal> {
        let index = key::waiting_app_calls(&digests.effect_digest, &digests.input_digest);
        let mut waiting = Vec::new();
        for id in self.with_state(|state| state.store.tasks_in_index(&index)) {
            waiting.push(self.send_order(id, Order::Apply(Box::new(Event::Ticked))).await?);
        }
        Ok(app_call::choose_waiting(waiting))
    }

    async fn start_waiting_app_call(&self, waiting: Task, mut start: AppStart) -> Result<Task, Refusal> {
        let index = key::recovery_required(&waiting.effect_digest);
        if let Some(unresolved) = self.with_state(|state| state.store.tasks_in_index(&index)).pop() {
            start.survey.caution = Some(Warning::SameEffectUnresolved(&unresolved.to_string()).to_string());
        }
        match self.send_order(waiting.id, Order::Apply(Box::new(Event::AppAsked(Box::new(start))))).await {
            Err(Refusal::ApprovalRequired) => Ok(waiting),
            started => started,
        }
    }

    /// The hook after a call.
    pub(crate) async fn end_app_call(&self, call: &HookedCall, outcome: AppOutcome) -> Result<(), Refusal> {
        let call_key = self.digests_of(call).idempotency_key.unwrap_or_default();
        let Some((task, _)) = self.with_state(|state| state.store.find_key_holder(&call_key)) else { return Ok(()) };
        let report = Box::new(AppReport { outcome, exit_code: None, stdout: String::new(), stderr: String::new() });
        let event = Event::AppReported { report, changes: Some(self.changes_of(&task)) };
        self.send_order(task.id, Order::Apply(Box::new(event))).await.map(drop)
    }

    /// Closes every open call, as the end of its session or the operator's undo does.
    pub(crate) async fn close_app_calls(&self) -> Result<(), Refusal> {
        let open: Vec<_> = self.with_state(|state| {
            let ids = state.store.tasks_in_index(&key::open_app_calls(&state.variant.policy.location()));
            ids.into_iter().filter_map(|id| state.store.task(id).cloned()).collect()
        });
        for task in &open {
            self.close_app_call(task).await?;
        }
        Ok(())
    }

    async fn close_app_call(&self, task: &Task) -> Result<(), Refusal> {
        let event = Event::AppMovedOn { changes: Some(self.changes_of(task)) };
        self.send_order(task.id, Order::Apply(Box::new(event))).await.map(drop)
    }

    /// What a snapshot would show, which is nothing of a push.
    fn changes_of(&self, task: &Task) -> Box<ChangeSummary> {
        let is_visible = !task.reaches_outward() && self.with_state(|state| state.world.has_effect_of(task.id));
        Box::new(ChangeSummary::new(Vec::new(), Vec::new(), is_visible))
    }

    fn digests_of(&self, call: &HookedCall) -> RequestDigests {
        let policy = self.with_state(|state| &state.variant.policy);
        app_call::digests(&call.intent.plan.request, call.session, &call.key, policy, &PlaintextVault)
    }
}
