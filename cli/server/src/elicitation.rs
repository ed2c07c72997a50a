//! Asks the person for an approval with a form in their agent app (MCP "elicitation"), so that the agent need not be
//! trusted to ask.
//!
//! In a session, the form is a request from the server to the client. Under the stateless protocol of 2026-07-28, the
//! form is the result of the tool call, and the client sends the same call again with the answer.

use melra_actors::{Kernel, now};
use melra_core::{
    display::{escape_hidden, shorten},
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    task::{Task, approval_screen},
};
use rmcp::{
    Peer, RoleServer,
    model::{
        CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
        InputRequest, InputRequiredResult, ProtocolVersion,
    },
    service::RequestContext,
};
use serde::Deserialize;

/// The key under which a stateless client gets the form and returns its answer.
const QUESTION_KEY: &str = "approval";
/// The name of the form's one checkbox.
const CHECKBOX_FIELD: &str = "approve";
/// The most characters that the form shows of one row of the task's description.
const MAX_ROW_CHARS: usize = 5000;
/// The approver that is recorded for an approval given in a form.
const APPROVER: &str = "elicitation";

/// How an approval form reaches the client's user.
pub(crate) enum ApprovalForm {
    /// The form is sent as a request on the client's session.
    InSession(Peer<RoleServer>),
    /// The form is returned as the call's result. This holds the answer, if this call brings one.
    Stateless(Option<StatelessAnswer>),
}

/// The answer to a form, as a stateless client sends it along with the repeated call.
pub(crate) struct StatelessAnswer {
    task: TaskId,
    /// The digest of what the form showed. The approval is bound to it.
    render_digest: String,
    choice: Choice,
}

/// What the person did with a form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Choice {
    Approved,
    NotApproved(NotApproved),
}

/// Why a form brought no approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NotApproved {
    /// The person said no.
    Declined,
    /// The form was dismissed or never shown, as in an app that runs unattended.
    Unanswered,
}

/// What came of [`ApprovalForm::ask`].
pub(crate) enum FormOutcome {
    /// The person approved, and the approval is recorded.
    Approved,
    NotApproved(NotApproved),
    /// The call must end with this question, and the client will send it again with the answer.
    InputRequired(InputRequiredResult),
}

impl ApprovalForm {
    /// Chooses how to send a form during `call`.
    ///
    /// Returns `None` if the client cannot show a form, and always outside developer mode, where the agent's app is not
    /// a trusted channel to the operator.
    pub(crate) fn for_call(
        call: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        mode: Mode,
    ) -> Option<Self> {
        let elicitation = context.client_capabilities()?.elicitation?;
        if mode != Mode::Developer || !elicitation.supports_form() {
            return None;
        }

        // Protocol versions are dates in the form YYYY-MM-DD, so comparing them as text puts them in order.
        let is_stateless = context.protocol_version()?.as_str() >= ProtocolVersion::V_2026_07_28.as_str();
        if is_stateless {
            Some(Self::Stateless(StatelessAnswer::from_call(call)))
        } else {
            Some(Self::InSession(context.peer.clone()))
        }
    }

    /// Returns the task that an earlier round of this call asked about, if this call brings an answer.
    pub(crate) fn answered_task(&self) -> Option<TaskId> {
        match self {
            Self::Stateless(Some(answer)) => Some(answer.task),
            Self::Stateless(None) | Self::InSession(_) => None,
        }
    }

    /// Asks the person about a task that awaits approval, and records the approval if they give it.
    pub(crate) async fn ask(&self, kernel: &Kernel, task: &Task) -> Result<FormOutcome, Refusal> {
        let not_awaiting = || Refusal::NotAwaitingApproval(task.status());
        let challenge = task.challenge().ok_or_else(not_awaiting)?;
        // The render digest covers all that the form shows, and binds the approval to that.
        let mut render_digest = kernel.ledger().render_digest(task).ok_or_else(not_awaiting)?;

        let choice = match self {
            Self::InSession(peer) => {
                let timeout = challenge.expires_at.since(now());
                let form = build_form(kernel, task).await?;
                let answer = peer.create_elicitation_with_timeout(form, Some(timeout)).await;
                Choice::from_answer(answer.ok().as_ref())
            }
            Self::Stateless(Some(answer)) if answer.task == task.id => {
                // The approval must quote the digest of the form that the person saw, so that it is refused if the task
                // has changed since.
                render_digest = answer.render_digest.clone();
                answer.choice
            }
            // This call brings no answer about this task, so the form is returned as its result.
            Self::Stateless(_) => {
                let question = InputRequest::Elicitation(ElicitRequest::new(build_form(kernel, task).await?));
                let questions = [(QUESTION_KEY.into(), question)].into();
                let request_state = format!("{}:{render_digest}", task.id);
                return Ok(FormOutcome::InputRequired(InputRequiredResult::new(Some(questions), Some(request_state))));
            }
        };

        match choice {
            Choice::Approved => {
                kernel.approve(task.id, render_digest, APPROVER.into()).await?;
                Ok(FormOutcome::Approved)
            }
            Choice::NotApproved(reason) => Ok(FormOutcome::NotApproved(reason)),
        }
    }
}

impl StatelessAnswer {
    /// Reads the `<task id>:<render digest>` that was sent out with the form, and the answer that came back with it.
    fn from_call(call: &CallToolRequestParams) -> Option<Self> {
        let (task, render_digest) = call.request_state.as_ref()?.split_once(':')?;
        let response = call.input_responses.as_ref().and_then(|responses| responses.get(QUESTION_KEY));
        let answer = response.and_then(|response| ElicitResult::deserialize(response).ok());
        Some(Self {
            task: task.parse().ok()?,
            render_digest: render_digest.into(),
            choice: Choice::from_answer(answer.as_ref()),
        })
    }
}

impl Choice {
    /// Some apps accept every form with its defaults, so an accepted form is judged by its checkbox alone.
    fn from_answer(answer: Option<&ElicitResult>) -> Self {
        let Some(answer) = answer else { return Self::NotApproved(NotApproved::Unanswered) };
        let checkbox = answer.content.as_ref().and_then(|content| content[CHECKBOX_FIELD].as_bool());
        match answer.action {
            ElicitationAction::Accept => match checkbox {
                Some(true) => Self::Approved,
                Some(false) => Self::NotApproved(NotApproved::Declined),
                None => Self::NotApproved(NotApproved::Unanswered),
            },
            ElicitationAction::Decline => Self::NotApproved(NotApproved::Declined),
            _ => Self::NotApproved(NotApproved::Unanswered),
        }
    }
}

/// Builds the form: a description of the task, its diff if it has one, and a checkbox.
async fn build_form(kernel: &Kernel, task: &Task) -> Result<ElicitRequestParams, Refusal> {
    let planned = kernel.planned_as(task.clone()).await?;
    let rows = approval_screen::rows(task, &planned.plan, now());

    let mut lines = vec!["An agent asks MELRA to do this.".to_owned()];
    let is_any_row_cut = rows.iter().any(|(_, text)| text.chars().nth(MAX_ROW_CHARS).is_some());
    if is_any_row_cut {
        lines.push(format!(
            "WARNING: part of it is too long to show here. `melra approve {}` shows all of it.",
            task.id
        ));
    }
    for (label, text) in &rows {
        lines.push(format!("{label}: {}", escape_hidden(&shorten(text, MAX_ROW_CHARS))));
    }
    let diff = planned.change_preview().preview.unwrap_or_default();
    if !diff.is_empty() {
        lines.push("Diff:".into());
        for line in approval_screen::diff_lines(diff) {
            lines.push(format!("    {}", escape_hidden(&line.replace('\t', "    "))));
        }
    }

    let requested_schema = ElicitationSchema::builder()
        .required_bool_with(CHECKBOX_FIELD, |field| field.title("Approve this"))
        .build()
        .map_err(|reason| Refusal::Internal(reason.into()))?;
    Ok(ElicitRequestParams::FormElicitationParams { meta: None, message: lines.join("\n"), requested_schema })
}
