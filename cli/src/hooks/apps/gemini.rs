//! Gemini CLI. It gives no id of a call. It is never told to ask, because without a terminal it then waits for ever.

use melra_core::{
    snapshot::summary::ChangeKind,
    task::app_call::{AppOutcome, AppReport},
};
use serde_json::{Value, json};

use super::{
    Environment, WireError,
    claude_code::EDIT,
    fields::Fields,
    tool_shapes::{self, EditFields},
    wire::{EventType, Wire, command_report, plain_report},
};
use crate::hooks::tool::Tool;

const REPLACE: EditFields = EditFields { all: "allow_multiple", ..EDIT };

pub(super) struct Gemini;

/// Reads the names of events that no other app has.
pub(super) fn own_event_type(name: &str) -> Option<EventType> {
    match name {
        "BeforeAgent" => Some(EventType::Prompt),
        "BeforeTool" => Some(EventType::Before),
        "AfterTool" => Some(EventType::After),
        "AfterAgent" => Some(EventType::Stop),
        _ => None,
    }
}

impl Wire for Gemini {
    fn event_type(&self, name: &str) -> EventType {
        own_event_type(name).unwrap_or_else(|| EventType::from_common_name(name))
    }

    fn project_folder(&self, _payload: Fields, environment: Environment) -> Option<String> {
        environment("GEMINI_PROJECT_DIR")
    }

    fn tool(&self, name: &str, input: Fields) -> Result<Tool, WireError> {
        match name {
            "run_shell_command" => {
                tool_shapes::shell(input, input.optional_name("dir_path")?, input.is_true("is_background"))
            }
            "read_file" => tool_shapes::read(input, "file_path"),
            "read_many_files" => Ok(Tool::Read { paths: input.names("include")? }),
            "list_directory" => tool_shapes::list(input, "dir_path"),
            "glob" => tool_shapes::glob(input, "dir_path"),
            "grep_search" | "search_file_content" => tool_shapes::search(input, "dir_path", "include_pattern"),
            "write_file" => tool_shapes::write(input, "file_path", "content"),
            "replace" => REPLACE.edit(input),
            "web_fetch" => web_fetch(input),
            _ => Ok(Tool::Unknown),
        }
    }

    /// The name of an MCP tool does not show where the server's name ends, so `mcp_context` is read instead.
    fn called_tool(&self, payload: Fields) -> Result<Tool, WireError> {
        let input = payload.nested("tool_input");
        if payload.has("mcp_context") {
            let context = payload.nested("mcp_context");
            return Ok(tool_shapes::mcp(context.text("server_name")?, context.text("tool_name")?, input));
        }
        Ok(with_both_spellings(self.tool(payload.text("tool_name")?, input)?, input))
    }

    fn report(&self, payload: Fields, tool: &Tool) -> AppReport {
        let response = payload.nested("tool_response");
        let text = response.first_text(&["llmContent"]).map(without_wrapper);
        let mut report = match (tool, text) {
            (Tool::Shell { .. }, _) => shell_report(text.unwrap_or_default(), response.first_text(&["returnDisplay"])),
            _ => plain_report(AppOutcome::Succeeded, text),
        };
        if response.has("error") && report.outcome != AppOutcome::Interrupted {
            report.outcome = AppOutcome::Failed;
        }
        report
    }

    fn encode_denial(&self, reason: &str) -> Value {
        json!({"decision": "deny", "reason": reason})
    }
}

/// The app drops a leading `@` unless a file has that name, so such a call may be about either path.
fn with_both_spellings(tool: Tool, input: Fields) -> Tool {
    let spellings = |path: String| {
        let stripped = path.strip_prefix('@').map(|rest| rest.trim_start_matches('/').to_owned());
        [path].into_iter().chain(stripped)
    };
    match tool {
        Tool::Read { paths } => Tool::Read { paths: paths.into_iter().flat_map(spellings).collect() },
        Tool::Write { path, .. } if path.starts_with('@') => {
            tool_shapes::other_change(input, spellings(path), ChangeKind::Added)
        }
        Tool::Edit { path, .. } if path.starts_with('@') => {
            tool_shapes::other_change(input, spellings(path), ChangeKind::Modified)
        }
        other => other,
    }
}

fn without_wrapper(text: &str) -> &str {
    let inner = text.strip_prefix("<untrusted_context>\n").and_then(|rest| rest.strip_suffix("\n</untrusted_context>"));
    inner.unwrap_or(text)
}

/// Reads the text that the model gets for a command: `Output: `, the output, and a line for each thing that went wrong.
/// An exit code of 0 is left out. `displayed` is what the person is shown, which is usually the output alone.
fn shell_report(text: &str, displayed: Option<&str>) -> AppReport {
    let Some(body) = text.strip_prefix("Output: ") else {
        let was_cancelled = text.starts_with("Command was cancelled") || text.starts_with("Command was automatically");
        return plain_report(if was_cancelled { AppOutcome::Interrupted } else { AppOutcome::NotGiven }, Some(text));
    };
    // The output is set aside where it is known, so that a line of its own is not taken for the app's.
    let known_output = displayed.filter(|output| body.starts_with(output));
    let ending = &body[known_output.map_or(0, str::len)..];
    let output = known_output.or(Some(body));
    let is_about_processes = |line: &&str| line.starts_with("Background PIDs: ") || line.starts_with("Process Group ");
    let last_line = ending.lines().rfind(|line| !is_about_processes(line)).unwrap_or_default();
    match last_line.split_once(": ") {
        Some(("Exit Code", number)) => command_report(number.parse().ok(), output),
        Some(("Signal", _)) => plain_report(AppOutcome::Failed, output),
        _ => plain_report(AppOutcome::Succeeded, output),
    }
}

/// The tool takes its URLs from the words of `prompt`, or from `url` if the person has turned on direct fetching.
fn web_fetch(input: Fields) -> Result<Tool, WireError> {
    let mut urls = Vec::from_iter(input.optional_name("url")?);
    if urls.is_empty() || input.has("prompt") {
        urls.extend(input.text("prompt")?.split_whitespace().filter_map(url_in_word));
    }
    Ok(Tool::Fetch { urls })
}

/// Returns the web address in a word of prose, without the punctuation around it.
fn url_in_word(word: &str) -> Option<String> {
    let lowercase = word.to_ascii_lowercase();
    let start = ["http://", "https://"].iter().filter_map(|scheme| lowercase.find(scheme)).min()?;
    Some(word.get(start..)?.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '>', '"', '\'', '`']).to_owned())
}
