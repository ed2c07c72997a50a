//! Takes one event to the kernel. A read that policy allows needs no store before it, and opens none.

use std::{sync::Arc, thread};

use melra_actors::{AppRequest, Kernel};
use melra_core::{
    policy::{Outcome, Policy, findings::SurveyFindings},
    redact::scrub,
    request::Request,
    snapshot::recorder::NotUndoable,
    task::{
        app_call::{AppCall, AppReport, CallKey, ClosedCalls},
        session::{Session, readable_name},
    },
};

use super::{
    answer::answer_for,
    event::{Answer, EventKind, HookEvent, ToolCall},
    judge::{CallJudge, JudgedCall, requests_of},
    tool::Tool,
    workspace::{SessionFolders, is_too_broad, note_fired},
};
use crate::{
    environment::variable, failure::Failure, process::run_async, session::with_kernel_for_apps, settings::Settings,
};

/// An event, with the policy of its session's workspace.
struct EventHandler<'a> {
    event: &'a HookEvent,
    settings: Settings,
    policy: Arc<Policy>,
    folders: SessionFolders,
}

pub(crate) fn handle(event: &HookEvent, mut settings: Settings) -> Result<Answer, Failure> {
    // Only the doctor would miss this.
    let _ = note_fired(event, &settings.home);
    let folders = SessionFolders::follow(event, &settings.home);
    let folders = folders.map_err(|error| Failure::io("finding the session's folder", error))?;
    settings.start_folder = folders.start.clone();
    if matches!(event.kind, EventKind::After { .. }) {
        // Compiling the patterns that redact a record takes a tenth of this process's time, so another core does it.
        let _ = thread::Builder::new().spawn(|| scrub(""));
    }
    let handler = move || Ok::<_, Failure>(EventHandler { event, policy: settings.policy()?, settings, folders });

    match &event.kind {
        EventKind::SessionStart | EventKind::Other => {}
        EventKind::Before { call, .. } | EventKind::After { call, .. } if call.tool.passes_untouched() => {}
        EventKind::Before { call, can_ask } => return handler()?.before(call, *can_ask),
        EventKind::After { call, report } => handler()?.after(call, report)?,
        EventKind::Prompt { .. } | EventKind::Stop | EventKind::SessionEnd => handler()?.move_on()?,
    }
    Ok(Answer::Pass)
}

impl EventHandler<'_> {
    fn before(&self, call: &ToolCall, can_ask: bool) -> Result<Answer, Failure> {
        let Some(JudgedCall { request, findings, decision, .. }) = self.judge(call)? else { return Ok(Answer::Pass) };
        let is_metered = self.policy.rules.capabilities.iter().any(|grant| grant.is_metered());
        if decision.outcome == Outcome::Allow && !decision.effect.is_change() && !is_metered {
            return Ok(Answer::Pass);
        }
        let asked = self.app_request(call, request, findings);
        let task = self.with_kernel(async |kernel| Ok(kernel.start_app_call(&asked, can_ask).await?))?;
        Ok(answer_for(&task, &self.settings.home))
    }

    fn after(&self, call: &ToolCall, report: &AppReport) -> Result<(), Failure> {
        let mut requests = requests_of(self.event.app, &call.tool, &self.folders.latest, &self.policy)?;
        let is_change = |request: &mut Request| request.operation.classify(&self.policy).effect.is_change();
        // A change has its task already, so its paths need no second look.
        let asked = match requests.pop_if(is_change) {
            Some(change) => self.app_request(call, change, SurveyFindings::default()),
            None => match self.judge(call)? {
                Some(read) => self.app_request(call, read.request, read.findings),
                None => return Ok(()),
            },
        };
        self.with_kernel(async |kernel| Ok(kernel.end_app_call(&asked, report.clone()).await?))
    }

    /// Closes the calls that the app has left open, and starts the turn of a prompt.
    fn move_on(&self) -> Result<(), Failure> {
        let session = Session::named(&self.event.session);
        let subagent = self.subagent();
        let closed = match self.event.kind {
            EventKind::SessionEnd => ClosedCalls::OfSession(session.id()),
            _ => ClosedCalls::OfAgent { session: session.id(), subagent: subagent.as_deref() },
        };
        self.with_kernel(async |kernel| {
            // The turn comes first, so that it starts even if an old call cannot be closed.
            if let EventKind::Prompt { text, id } = &self.event.kind
                && !kernel.start_turn(text, id.as_deref()).await?
            {
                return Ok(());
            }
            Ok(kernel.close_app_calls(closed).await?)
        })
    }

    fn judge(&self, call: &ToolCall) -> Result<Option<JudgedCall>, Failure> {
        CallJudge::new(&self.settings, self.policy.clone())?.judge(self.event.app, &call.tool, &self.folders.latest)
    }

    fn subagent(&self) -> Option<String> {
        self.event.subagent.as_deref().map(readable_name)
    }

    fn app_request(&self, call: &ToolCall, request: Request, findings: SurveyFindings) -> AppRequest {
        let app = self.event.app;
        let key = match &call.id {
            Some(id) if app.has_unique_call_ids() => CallKey::UniqueId(id.clone()),
            Some(id) => CallKey::Id(id.clone()),
            None => CallKey::Content(serde_json::to_string(&call.tool).unwrap_or_default()),
        };
        // Starting an app in the folder that a terminal opens in must not copy all of a person's files.
        let is_whole_home = variable("MELRA_WORKSPACE").is_none() && is_too_broad(&self.policy.workspace);
        let may_run_on = app.leaves_commands_running() && matches!(call.tool, Tool::Shell { .. });
        let call = AppCall { app: app.id().into(), subagent: self.subagent(), may_run_on, ..AppCall::default() };
        AppRequest { request, call, key, findings, snapshot_refusal: is_whole_home.then_some(NotUndoable::TooBroad) }
    }

    fn with_kernel<T>(&self, work: impl AsyncFnOnce(&Kernel) -> Result<T, Failure>) -> Result<T, Failure> {
        let session = Session::named(&self.event.session);
        run_async(with_kernel_for_apps(&self.settings, self.policy.clone(), session, work))
    }
}
