//! Filters an upstream server's stdout before rmcp reads it: drops lines that are not messages, and repairs small
//! mistakes in those that are.
//!
//! Unfiltered, rmcp ignores an answer that is not quite JSON-RPC, so that the call waits until it times out. rmcp also
//! answers each line of a JSON log with an error, which the server may log in turn.

use std::{io, sync::LazyLock};

use melra_core::input::{EmbeddedJson, JsonLimitError};
use regex::{Captures, Regex};
use rmcp::model::{ErrorCode, JsonObject};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::call_result::{is_truthy, reports_error};

const BUFFER_BYTES: usize = 64 * 1024;
/// Only a client sends these, so on a server's stdout they are its log of what it received.
const CLIENT_METHODS: [&str; 5] = ["initialize", "server/discover", "subscriptions/listen", "tools/call", "tools/list"];

/// Matches `NaN` and `Infinity`, which Python writes and JSON lacks. It also captures whole strings, so that those
/// words are left alone inside one.
static NON_FINITE: LazyLock<Regex> = LazyLock::new(|| compile(r#"("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#));
/// Matches any escape, and captures one that is half of a surrogate pair. JavaScript leaves such a half where it cuts
/// a text inside an emoji.
static LONE_SURROGATE: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?i-u:\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2}))|\\."));

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn compile(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// Returns a stream of the messages in `stdout`, one a line.
///
/// A line over `max_line_bytes` bytes passes as it is, for rmcp to refuse.
pub(super) fn filter_messages(stdout: impl AsyncRead + Unpin + Send + 'static, max_line_bytes: usize) -> DuplexStream {
    let (writer, reader) = tokio::io::duplex(BUFFER_BYTES);
    tokio::spawn(copy_messages(BufReader::with_capacity(BUFFER_BYTES, stdout), writer, max_line_bytes as u64));
    reader
}

async fn copy_messages(
    mut input: BufReader<impl AsyncRead + Unpin>,
    mut output: DuplexStream,
    max_line_bytes: u64,
) -> io::Result<()> {
    let mut is_inside_long_line = false;
    loop {
        let mut line = Vec::new();
        if (&mut input).take(max_line_bytes).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let is_cut = line.len() as u64 == max_line_bytes && !line.ends_with(b"\n");
        if is_cut || is_inside_long_line {
            output.write_all(&line).await?;
        } else {
            let messages = match parse_messages(&line) {
                Ok(messages) => messages,
                Err(limit) => {
                    tracing::warn!("another MCP server's message {limit}");
                    // Ending the stream ends the session, so a call that waits for this message fails at once.
                    return Err(io::Error::other(limit));
                }
            };
            for message in messages {
                output.write_all(format!("{message}\n").as_bytes()).await?;
            }
        }
        is_inside_long_line = is_cut;
    }
}

/// Returns the messages on one line, which may hold a batch.
///
/// JSON after other words is never taken for a message: it may be a proxy's log of what another server answered.
fn parse_messages(line: &[u8]) -> Result<Vec<Value>, JsonLimitError> {
    let line = String::from_utf8_lossy(line);
    let line = line.trim_start_matches('\u{feff}').trim();
    if !line.starts_with(['{', '[']) {
        return Ok(Vec::new());
    }
    let parsed = match EmbeddedJson::default().parse(line)? {
        None => EmbeddedJson::default().parse(&as_strict_json(line))?,
        parsed => parsed,
    };
    let batch = match parsed {
        Some(Value::Array(batch)) => batch,
        message => Vec::from_iter(message),
    };
    Ok(batch.into_iter().filter_map(repair_message).collect())
}

/// Replaces what common encoders write although JSON does not allow it.
fn as_strict_json(line: &str) -> String {
    let finite =
        NON_FINITE.replace_all(line, |found: &Captures| found.get(1).map_or("null", |value| value.as_str()).to_owned());
    let replace_lone_half =
        |found: &Captures| if found.get(1).is_some() { "\u{fffd}".to_owned() } else { found[0].to_owned() };
    LONE_SURROGATE.replace_all(&finite, replace_lone_half).into()
}

/// Returns `message` as valid JSON-RPC, or `None` if it is not a message for the client.
fn repair_message(message: Value) -> Option<Value> {
    let Value::Object(mut message) = message else { return None };
    // A line of a JSON log may have an `id` and a `result` too, but it has other fields beside them.
    let is_bare_answer = message.iter().all(|(key, value)| match key.as_str() {
        "id" | "error" => true,
        "result" => value.is_object() || value.is_null(),
        _ => false,
    });
    if !message.contains_key("jsonrpc") && !is_bare_answer {
        return None;
    }
    // A message with a method and no answer is the server's own request or notification.
    if let Some(method) = message.get("method").and_then(Value::as_str)
        && !["result", "error"].iter().any(|key| message.get(*key).is_some_and(|value| !value.is_null()))
    {
        if CLIENT_METHODS.contains(&method) {
            return None;
        }
        message.retain(|_, value| !value.is_null());
        return Some(message.into());
    }
    let id = message.remove("id")?;
    // An error counts even beside a result.
    if let Some(error) = message.remove("error").filter(is_truthy) {
        return Some(json!({"jsonrpc": "2.0", "id": id, "error": repair_error(&error)}));
    }
    let mut result = message.remove("result")?;
    if let Some(result) = result.as_object_mut() {
        repair_result(result);
    }
    let mut answer = json!({"jsonrpc": "2.0", "id": id});
    answer["result"] = result;
    Some(answer)
}

/// Gives an error of any shape the code and message that JSON-RPC requires.
fn repair_error(error: &Value) -> Value {
    let code = error["code"].as_i64().or_else(|| error["code"].as_str()?.parse().ok());
    let code = code.and_then(|code| i32::try_from(code).ok()).unwrap_or(ErrorCode::INTERNAL_ERROR.0);
    let message = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into);
    json!({"code": code, "message": message, "data": error["data"]})
}

/// Moves misspelled fields to their MCP names.
///
/// rmcp would drop the fields that it does not know, and with them the sign of a failure.
fn repair_result(result: &mut JsonObject) {
    if reports_error(result) && (result.contains_key("content") || result.contains_key("structuredContent")) {
        result.insert("isError".into(), true.into());
    }
    for (misspelled, key) in [("structured_content", "structuredContent"), ("next_cursor", "nextCursor")] {
        if let Some(value) = result.remove(misspelled) {
            result.entry(key).or_insert(value);
        }
    }
}
