//! The reply to a tool call, and its conversion into an MCP response.

use std::borrow::Cow;

use melra_actors::{PolicyNotices, Report};
use melra_core::{operation::Kind, refusal::Refusal, task::Task};
use melra_workflows::WorkflowError;
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, InputRequiredResult};
use serde::Serialize;
use serde_json::Value;

use crate::{
    images,
    limit::{ReplyKind, ReplyLimit},
};

/// The advice to an agent after the person has declined an approval form.
pub(crate) const DECLINED_ADVICE: &str =
    "The person was asked and did not approve, so nothing ran; do not go ahead unless they tell you to.";

/// Most replies fit a buffer of this size, which then never has to grow.
const USUAL_REPLY_BYTES: usize = 6000;

/// What a tool answers, before the reply limit is applied.
pub(crate) enum ToolReply {
    /// A result as JSON text, followed by any images.
    Json { json: String, kind: ReplyKind, images: Vec<ContentBlock> },
    /// An error text, which starts with a stable code.
    Refused(String),
    /// A question for the person. The client sends the call again with their answer.
    InputRequired(InputRequiredResult),
}

impl ToolReply {
    /// Serialises a reply that the reply limit need not treat specially.
    pub(crate) fn json(reply: &impl Serialize) -> Result<Self, WorkflowError> {
        Self::json_of_kind(ReplyKind::Other, reply)
    }

    /// Serialises a reply that describes a workflow run.
    pub(crate) fn run_json(reply: &impl Serialize) -> Result<Self, WorkflowError> {
        Self::json_of_kind(ReplyKind::Run, reply)
    }

    /// Serialises a reply that holds the result in `report`, and attaches that result's images.
    pub(crate) fn result_json(reply: &impl Serialize, report: &Report) -> Result<Self, WorkflowError> {
        let mut json = serialize(reply)?;
        let images = images::extract_images(report, &mut json);
        Ok(Self::Json { json, kind: ReplyKind::of_task(&report.task), images })
    }

    fn json_of_kind(kind: ReplyKind, reply: &impl Serialize) -> Result<Self, WorkflowError> {
        Ok(Self::Json { json: serialize(reply)?, kind, images: Vec::new() })
    }

    /// Builds the MCP response, with its texts cut to fit `limit` if there is one. It ends with any `notices`.
    pub(crate) fn into_response(self, limit: Option<ReplyLimit>, mut notices: PolicyNotices) -> CallToolResponse {
        if let Some(limit) = limit {
            for notice in notices.policy_error.iter_mut().chain(&mut notices.policy_needs_restart) {
                *notice = limit.fit_notice(notice);
            }
        }
        match self {
            Self::InputRequired(question) => question.into(),
            Self::Refused(mut refusal) => {
                for notice in notices.policy_error.iter().chain(&notices.policy_needs_restart) {
                    refusal += &format!("\n{notice}");
                }
                let text = match limit {
                    Some(limit) => limit.fit_refusal(&refusal),
                    None => refusal,
                };
                CallToolResult::error(vec![ContentBlock::text(text)]).into()
            }
            Self::Json { json, kind, images } => {
                // The notices are added after the cut, so that they neither go missing nor push out the result.
                let notice_bytes = if notices.is_empty() { 0 } else { melra_core::to_json(&notices).len() };
                let mut texts = match limit {
                    Some(limit) => limit.fit(json, kind, notice_bytes),
                    None => vec![json],
                };
                if let Some(json) = texts.first_mut() {
                    add_policy_notices(json, &notices);
                }
                let content = texts.into_iter().map(ContentBlock::text).chain(images).collect();
                CallToolResult::success(content).into()
            }
        }
    }
}

/// Adds the notices, if there are any, as the last members of the JSON object `reply`.
pub(crate) fn add_policy_notices(reply: &mut String, notices: &PolicyNotices) {
    if notices.is_empty() {
        return;
    }
    let (Ok(notices), Some(closing_brace)) = (serialize(notices), reply.rfind('}')) else { return };
    let separator = if reply.starts_with("{}") { "" } else { "," };
    reply.replace_range(closing_brace..=closing_brace, &notices.replacen('{', separator, 1));
}

pub(crate) fn serialize(reply: &impl Serialize) -> Result<String, Refusal> {
    let mut json = Vec::with_capacity(USUAL_REPLY_BYTES);
    serde_json::to_writer(&mut json, reply).map_err(|error| Refusal::Internal(error.to_string()))?;
    String::from_utf8(json).map_err(|error| Refusal::Internal(error.to_string()))
}

/// Replaces `<taskId>` in `advice` with the task's id, so that the commands in it can be pasted as they are.
pub(crate) fn fill_in_task_id(advice: &str, task: &Task) -> String {
    advice.replace("<taskId>", &task.id.to_string())
}

/// Returns the task's result for a short reply. The elements of a browser's page lose their many null fields.
pub(crate) fn compact_result(report: &Report) -> Option<Cow<'_, Value>> {
    let result = &report.output.as_ref()?.result;
    if report.task.kind() != Some(Kind::Browser) {
        return Some(Cow::Borrowed(result));
    }

    let mut result = result.clone();
    if let Some(Value::Array(elements)) = result.get_mut("elements") {
        for element in elements.iter_mut().filter_map(Value::as_object_mut) {
            element.retain(|_, value| !value.is_null());
        }
    }
    Some(Cow::Owned(result))
}
