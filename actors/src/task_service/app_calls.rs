//! Takes the calls that an agent app makes with its own tools through the task state machine.

use std::sync::Arc;

use melra_core::{
    adapter::{Preview, Survey},
    operation::Kind,
    policy::findings::SurveyFindings,
    refusal::Refusal,
    request::{Plan, Request},
    snapshot::recorder::NotUndoable,
    store::{Scan, StoreError, Version},
    task::{
        Phase, Task, Warning,
        app_call::{self, AppCall, AppOutcome, AppReport, CallKey, EarlierTask},
        draft::Draft,
        machine::{AppStart, Event},
        planning::RequestDigests,
        records::key,
    },
};

use super::{SurveyedRequest, TaskOrigin, service::TaskService};
use crate::task::Order;

/// One call of an app's own tool, as both of its hooks describe it.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct AppRequest {
    pub request: Request,
    pub call: AppCall,
    pub key: CallKey,
    /// What the paths that the call names really are.
    pub findings: SurveyFindings,
    /// Why no snapshot of the whole workspace may be made, if there is a reason.
    pub snapshot_refusal: Option<NotUndoable>,
}

/// The task that has a call's key, with the version of the key's record.
type KeyHolder = Option<(Task, Version)>;

impl TaskService {
    /// See [`Kernel::start_app_call`](crate::Kernel::start_app_call).
    pub(crate) async fn start_app_call(&self, asked: &AppRequest, can_ask: bool) -> Result<Task, Refusal> {
        let digests = self.digests_of(asked);
        let mut has_expired_overdue = false;
        loop {
            match self.try_start_app_call(asked, &digests, can_ask).await {
                Ok(Some(task)) => return Ok(task),
                Ok(None) => {}
                Err(refusal) if app_call::lost_race(&refusal) => {}
                Err(Refusal::Store(StoreError::Ceiling { .. })) if has_expired_overdue => {
                    return Err(Refusal::TooManyPendingApprovals(self.policy().rules.max_pending_approvals));
                }
                Err(Refusal::Store(StoreError::Ceiling { .. })) => {
                    self.expire_overdue_approvals().await?;
                    has_expired_overdue = true;
                }
                Err(refusal) => return Err(refusal),
            }
        }
    }

    /// Returns `None` if it has only cleared the way, and must be called again.
    async fn try_start_app_call(
        &self,
        asked: &AppRequest,
        digests: &RequestDigests,
        can_ask: bool,
    ) -> Result<Option<Task>, Refusal> {
        let holder = self.holder_of_call_key(digests).await?;
        if let Some((earlier, _)) = &holder {
            match app_call::compare_with_earlier(earlier, digests, &asked.key, can_ask) {
                EarlierTask::SameCall => return Ok(Some(earlier.clone())),
                EarlierTask::StillOpen => return self.close_app_call(earlier).await.map(|()| None),
                EarlierTask::Superseded => {}
            }
        }

        let surveyed = self.survey_app_call(asked, digests).await?;
        let mut start = AppStart {
            survey: surveyed.survey.clone().unwrap_or_default(),
            call: asked.call.clone(),
            session: self.current_session().await?,
            key: None,
            can_ask,
        };
        if let Some(waiting) = self.find_waiting_app_call(digests).await? {
            if holder.as_ref().is_none_or(|(earlier, _)| earlier.id != waiting.id) {
                start.key = keys_to_take(digests, &holder).pop();
            }
            return self.start_waiting_app_call(waiting, start).await.map(Some);
        }

        let draft = self.draft_app_call(asked, &surveyed, &holder).await?;
        let task = &draft.creation.task;
        if let Some((earlier, _)) = holder.filter(|(earlier, _)| app_call::repeats_denial(earlier, task)) {
            return Ok(Some(earlier));
        }
        if task.phase == Phase::Planned || task.may_be_asked_in_app(can_ask, self.policy().rules.mode) {
            return self.apply_to_draft(draft, Event::AppAsked(Box::new(start))).await.map(Some);
        }
        self.store_draft(&draft.creation, &draft.readings).await?;
        Ok(Some(draft.creation.task))
    }

    /// Lets a call go ahead as the task that an earlier one left waiting, if that has its approval or needs none now.
    async fn start_waiting_app_call(&self, waiting: Task, mut start: AppStart) -> Result<Task, Refusal> {
        if let Some(unresolved) = self.ledger().unresolved_task_with_effect(&waiting.effect_digest).await? {
            start.survey.caution = Some(Warning::SameEffectUnresolved(&unresolved.to_string()).to_string());
        }
        match self.apply_event(waiting.id, Event::AppAsked(Box::new(start))).await {
            Err(Refusal::ApprovalRequired | Refusal::ApprovalAwaitingOperator) => Ok(waiting),
            started => Ok(started?.task),
        }
    }

    /// See [`Kernel::end_app_call`](crate::Kernel::end_app_call).
    pub(crate) async fn end_app_call(&self, asked: &AppRequest, report: AppReport) -> Result<(), Refusal> {
        let digests = self.digests_of(asked);
        let holder = self.holder_of_call_key(&digests).await?;
        let has_run = report.outcome != AppOutcome::NotRun;
        let report = Box::new(report);
        if let Some((task, _)) = holder.as_ref().filter(|(task, _)| task.awaits_app_report()) {
            let is_over = has_run && report.outcome != AppOutcome::StillRunning;
            let changes = if is_over { self.context.snapshot_after(task.id).await.map(Box::new) } else { None };
            return self.apply_event(task.id, Event::AppReported { report, changes }).await.map(drop);
        }

        let is_change = asked.request.operation.classify(self.policy()).effect.is_change();
        let is_repeat = holder.as_ref().is_some_and(|(task, _)| app_call::repeats_read(task, &digests, &asked.key));
        // A change that gets here was reported already, was closed before this report came, or had no hook before it.
        // There is no snapshot to compare with in any of those cases.
        if is_change || is_repeat || !has_run {
            return Ok(());
        }
        let surveyed = self.survey_app_call(asked, &digests).await?;
        let draft = self.draft_app_call(asked, &surveyed, &holder).await?;
        // A read that policy does not allow was stopped, and its task says so already.
        if draft.creation.task.phase != Phase::Planned {
            return Ok(());
        }
        match self.apply_to_draft(draft, Event::AppReported { report, changes: None }).await {
            Ok(_) | Err(Refusal::IdempotencyKeyConflict) => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }

    /// The workspace's calls that apps have not reported yet, newest first.
    pub(crate) async fn open_app_calls(&self) -> Result<Vec<Task>, Refusal> {
        let index = key::open_app_calls(&self.policy().location());
        let mut tasks = Vec::new();
        for (key, _) in self.ledger().scan_while(&index, None, |_| true).await? {
            if let Some(id) = key::task_in(&key) {
                tasks.push(self.ledger().stored_task(id).await?);
            }
        }
        tasks.sort_by_key(|stored| std::cmp::Reverse(stored.version));
        Ok(tasks.into_iter().map(|stored| stored.value).filter(Task::is_with_app).collect())
    }

    /// Ends a call that its app will not report, by what the workspace shows.
    pub(crate) async fn close_app_call(&self, task: &Task) -> Result<(), Refusal> {
        let changes = self.context.snapshot_after_unreported(task.id).await.map(Box::new);
        self.apply_event(task.id, Event::AppMovedOn { changes }).await.map(drop)
    }

    fn digests_of(&self, asked: &AppRequest) -> RequestDigests {
        app_call::digests(&asked.request, self.own_session().id(), &asked.key, self.policy(), &*self.ledger().vault)
    }

    async fn holder_of_call_key(&self, digests: &RequestDigests) -> Result<KeyHolder, Refusal> {
        match &digests.idempotency_key {
            Some(key) => self.find_key_holder(key).await,
            None => Ok(None),
        }
    }

    /// Finds the task of the same call that awaits approval, or has it and has not run.
    async fn find_waiting_app_call(&self, digests: &RequestDigests) -> Result<Option<Task>, Refusal> {
        let index = key::waiting_app_calls(&digests.effect_digest, &digests.input_digest);
        let limit = self.policy().rules.max_pending_approvals as usize;
        let mut waiting = Vec::new();
        for (key, _) in self.ledger().store.scan(Scan::first(index, limit)).await? {
            if let Some(id) = key::task_in(&key) {
                waiting.push(self.status(id).await?);
            }
        }
        Ok(app_call::choose_waiting(waiting))
    }

    /// Adds to the findings the undo record of a change that policy does not deny.
    async fn survey_app_call(&self, asked: &AppRequest, digests: &RequestDigests) -> Result<SurveyedRequest, Refusal> {
        let mut plan = Plan { mode: self.policy().rules.mode, ..asked.request.clone().into() };
        let mut survey = Survey::default().with_findings(asked.findings.clone());
        let mut not_undoable = None;
        let operation = &plan.request.operation;
        let changes_files = matches!(operation.kind(), Kind::File | Kind::Terminal)
            && operation.classify(self.policy()).effect.is_change();
        if changes_files && !self.would_deny(&plan.request, &survey).await? {
            let snapshot = match &asked.snapshot_refusal {
                _ if operation.kind() == Kind::File => self.context.snapshot_paths_before(&asked.findings).await,
                Some(reason) => Err(reason.clone()),
                None => self.context.snapshot_before(&plan).await,
            };
            match snapshot {
                Ok(record) => survey.keepsake = record,
                Err(reason) => not_undoable = Some(reason),
            }
            plan.preview = Some(Preview { diff: String::new(), undoable: not_undoable.is_none() });
        }
        let (plan, digests) = (Arc::new(plan), digests.clone());
        Ok(SurveyedRequest { plan, digests, survey: Ok(survey), ignored_fields: Vec::new(), not_undoable })
    }

    async fn draft_app_call(
        &self,
        asked: &AppRequest,
        surveyed: &SurveyedRequest,
        holder: &KeyHolder,
    ) -> Result<Draft, Refusal> {
        let origin = TaskOrigin { keys: keys_to_take(&surveyed.digests, holder), ..TaskOrigin::default() };
        let mut draft = self.draft_task(surveyed, origin).await?;
        draft.creation.task.set_app_call(&asked.call);
        Ok(draft)
    }

    async fn apply_to_draft(&self, draft: Draft, event: Event) -> Result<Task, Refusal> {
        let id = draft.creation.task.id;
        Ok(self.tasks.send_order(id, Order::ApplyToDraft(Box::new(draft), Box::new(event))).await?.task)
    }
}

fn keys_to_take(digests: &RequestDigests, holder: &KeyHolder) -> Vec<(String, Option<Version>)> {
    let seen = holder.as_ref().map(|(_, version)| *version);
    digests.idempotency_key.iter().map(|key| (key.clone(), seen)).collect()
}
