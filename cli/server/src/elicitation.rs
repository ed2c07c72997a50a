//! Asking the person for an approval in their agent app, so that the agent need not be trusted to ask.
//!
//! In a session the question is a request to the client. Under 2026-07-28 it is the call's result, and the answer
//! comes with the same call sent again.

use melra_actors::{Kernel, now};
use melra_core::{
    display::{shorten, visible},
    id::TaskId,
    policy::Mode,
    refusal::Refusal,
    task::{Task, screen},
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

const QUESTION: &str = "approval";
const FIELD: &str = "approve";
const MOST_CHARACTERS_A_FIELD: usize = 5000;
const APPROVER: &str = "elicitation";

/// The person behind a client that can show a form.
pub(crate) enum Person {
    InSession(Peer<RoleServer>),
    /// With their answer, if this call brings one.
    Stateless(Option<Answered>),
}

pub(crate) struct Answered {
    task: TaskId,
    render_digest: String,
    choice: Choice,
}

/// What came of a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Choice {
    Approved,
    NotApproved(NotApproved),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NotApproved {
    /// The person said no.
    Declined,
    /// The form was dismissed or never shown, as in an app that runs with no person at it.
    Unanswered,
}

pub(crate) enum Consulted {
    Approved,
    NotApproved(NotApproved),
    /// The call must end with this, and will be sent again.
    Asking(InputRequiredResult),
}

impl Person {
    /// In enforced mode the agent's app is no channel to the operator.
    pub(crate) fn of(call: &CallToolRequestParams, context: &RequestContext<RoleServer>, mode: Mode) -> Option<Self> {
        context.client_capabilities()?.elicitation.filter(|it| mode == Mode::Developer && it.supports_form())?;
        let is_stateless = context.protocol_version()?.as_str() >= ProtocolVersion::V_2026_07_28.as_str();
        Some(if is_stateless { Self::Stateless(Answered::of(call)) } else { Self::InSession(context.peer.clone()) })
    }

    /// The task that an earlier round of this call asked about.
    pub(crate) fn asked_about(&self) -> Option<TaskId> {
        if let Self::Stateless(Some(answered)) = self { Some(answered.task) } else { None }
    }

    /// Puts a task that awaits approval to them, and records a yes.
    pub(crate) async fn consult(&self, kernel: &Kernel, task: &Task) -> Result<Consulted, Refusal> {
        let (Some(challenge), Some(digest)) = (task.challenge(), kernel.ledger().render_digest(task)) else {
            return Err(Refusal::NotAwaitingApproval(task.status()));
        };
        let (choice, digest) = match self {
            Self::InSession(peer) => {
                let patience = challenge.expires_at.since(now());
                let answer = peer.create_elicitation_with_timeout(form(kernel, task).await?, Some(patience)).await;
                (Choice::of(answer.ok().as_ref()), digest)
            }
            Self::Stateless(Some(answered)) if answered.task == task.id => {
                (answered.choice, answered.render_digest.clone())
            }
            Self::Stateless(_) => {
                let question = InputRequest::Elicitation(ElicitRequest::new(form(kernel, task).await?));
                let state = format!("{}:{digest}", task.id);
                return Ok(Consulted::Asking(InputRequiredResult::new(
                    Some([(QUESTION.into(), question)].into()),
                    Some(state),
                )));
            }
        };
        match choice {
            Choice::Approved => kernel.approve(task.id, digest, APPROVER.into()).await.map(|_| Consulted::Approved),
            Choice::NotApproved(why) => Ok(Consulted::NotApproved(why)),
        }
    }
}

impl Answered {
    fn of(call: &CallToolRequestParams) -> Option<Self> {
        let (task, render_digest) = call.request_state.as_ref()?.split_once(':')?;
        let answer = call.input_responses.as_ref().and_then(|all| ElicitResult::deserialize(all.get(QUESTION)?).ok());
        Some(Self {
            task: task.parse().ok()?,
            render_digest: render_digest.into(),
            choice: Choice::of(answer.as_ref()),
        })
    }
}

impl Choice {
    /// Some apps accept every form with its defaults, so accepting alone is no answer.
    fn of(answer: Option<&ElicitResult>) -> Self {
        let ticked = answer.and_then(|answer| answer.content.as_ref()?[FIELD].as_bool());
        match (answer.map(|answer| &answer.action), ticked) {
            (Some(ElicitationAction::Accept), Some(true)) => Self::Approved,
            (Some(ElicitationAction::Accept), Some(false)) | (Some(ElicitationAction::Decline), _) => {
                Self::NotApproved(NotApproved::Declined)
            }
            _ => Self::NotApproved(NotApproved::Unanswered),
        }
    }
}

async fn form(kernel: &Kernel, task: &Task) -> Result<ElicitRequestParams, Refusal> {
    let planned = kernel.planned_as(task.clone()).await?;
    let mut lines = vec!["An agent asks MELRA to do this.".to_owned()];
    let rows = screen::rows(task, &planned.plan, now());
    if rows.iter().any(|(_, text)| text.chars().nth(MOST_CHARACTERS_A_FIELD).is_some()) {
        lines.push(format!(
            "WARNING: part of it is too long to show here. `melra approve {}` shows all of it.",
            task.id
        ));
    }
    lines.extend(
        rows.iter().map(|(label, text)| format!("{label}: {}", visible(&shorten(text, MOST_CHARACTERS_A_FIELD)))),
    );
    if let Some(diff) = planned.outlook().preview.filter(|diff| !diff.is_empty()) {
        lines.push("Diff:".into());
        lines.extend(screen::diff_lines(diff).map(|line| format!("    {}", visible(&line.replace('\t', "    ")))));
    }
    let schema = ElicitationSchema::builder().required_bool_with(FIELD, |field| field.title("Approve this")).build();
    let requested_schema = schema.map_err(|why| Refusal::Internal(why.into()))?;
    Ok(ElicitRequestParams::FormElicitationParams { meta: None, message: lines.join("\n"), requested_schema })
}
