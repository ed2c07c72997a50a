//! Reads JSON-RPC messages from clients, within size limits. Input that is not a valid message yields the error to
//! answer it with.

use std::{fmt, io};

use melra_core::input::{JsonLimitError, JsonSize};
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientRequest, ErrorData, JsonObject, JsonRpcMessage, JsonRpcRequest,
    RequestId,
};
use serde::{
    Deserialize, Deserializer,
    de::{Error, IntoDeserializer, Visitor},
};
use serde_json::{Value, value::RawValue};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt},
    runtime::Handle,
};

/// The most bytes in one request, from any source.
pub const MAX_MESSAGE_BYTES: usize = 32 * 1024 * 1024;

/// The most JSON values and keys in a message, not counting a tool's arguments. rmcp copies that part of a message once
/// for each kind of message that it tries to read it as.
const MAX_VALUES_OUTSIDE_ARGUMENTS: usize = 100_000;

/// Input that is refused before it reaches rmcp, with the error to answer it with.
pub(crate) struct BadMessage {
    pub error: ErrorData,
    /// The request's id if it can be found, so that the client's call fails rather than hangs.
    pub id: Option<RequestId>,
}

/// Reads the id of a message and skips the rest without keeping it.
#[derive(Deserialize)]
struct MessageWithId {
    #[serde(deserialize_with = "deserialize_scalar_id")]
    id: RequestId,
}

/// Reads a request id. `RequestId`'s own deserialiser would build a list or an object, however large, before refusing
/// it.
fn deserialize_scalar_id<'de, D: Deserializer<'de>>(input: D) -> Result<RequestId, D::Error> {
    struct ScalarIdVisitor;

    impl Visitor<'_> for ScalarIdVisitor {
        type Value = RequestId;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a number or a string")
        }

        fn visit_i64<E: Error>(self, id: i64) -> Result<RequestId, E> {
            Ok(RequestId::Number(id))
        }

        fn visit_u64<E: Error>(self, id: u64) -> Result<RequestId, E> {
            RequestId::deserialize(id.into_deserializer())
        }

        fn visit_f64<E: Error>(self, id: f64) -> Result<RequestId, E> {
            RequestId::deserialize(id.into_deserializer())
        }

        fn visit_str<E: Error>(self, id: &str) -> Result<RequestId, E> {
            Ok(RequestId::String(id.into()))
        }
    }

    input.deserialize_any(ScalarIdVisitor)
}

/// Finds the text of a call's arguments in a message, without parsing them.
#[derive(Deserialize)]
struct MessageWithArguments<'a> {
    method: String,
    #[serde(borrow)]
    params: ParamsWithArguments<'a>,
}

#[derive(Deserialize)]
struct ParamsWithArguments<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
}

/// Refuses a message, from any transport, that would exceed a limit once parsed. It measures without building anything.
pub(crate) fn check_size(message: &[u8]) -> Result<(), Box<BadMessage>> {
    let refuse = |error| Box::new(BadMessage { error, id: find_request_id(message) });
    let size = JsonSize::of_json(message).map_err(|limit| refuse(over_limit_error("the message", limit)))?;
    // Most messages are within this limit even with their arguments, which then need not be measured.
    if size.values <= MAX_VALUES_OUTSIDE_ARGUMENTS {
        return Ok(());
    }

    let arguments_size = match serde_json::from_slice::<MessageWithArguments<'_>>(message) {
        Ok(call) if call.method == "tools/call" => {
            JsonSize::of_json(call.params.arguments.get().as_bytes()).unwrap_or_default()
        }
        _ => JsonSize::default(),
    };
    if size.values.saturating_sub(arguments_size.values) > MAX_VALUES_OUTSIDE_ARGUMENTS {
        let reason =
            format!("the message has over {MAX_VALUES_OUTSIDE_ARGUMENTS} values and keys outside a tool's arguments");
        return Err(refuse(ErrorData::invalid_request(reason, None)));
    }
    Ok(())
}

/// Decodes a tool's arguments that were sent as JSON text.
pub(crate) fn decode_arguments(text: &str) -> Result<JsonObject, ErrorData> {
    JsonSize::of_json(text.as_bytes()).map_err(|limit| over_limit_error("the text of the arguments", limit))?;
    serde_json::from_str(text).map_err(|_| invalid_call_error())
}

fn over_limit_error(what: &str, limit: JsonLimitError) -> ErrorData {
    let reason = format!("{what} {limit}");
    // Nesting that is too deep is what a JSON parser refuses, so it has the parser's code.
    if limit == JsonLimitError::Depth {
        ErrorData::parse_error(reason, None)
    } else {
        ErrorData::invalid_request(reason, None)
    }
}

fn invalid_call_error() -> ErrorData {
    ErrorData::invalid_params("tools/call takes a name, and arguments that are an object", None)
}

fn find_request_id(message: &[u8]) -> Option<RequestId> {
    serde_json::from_slice(message).ok().map(|MessageWithId { id }| id)
}

/// Reads messages from a stream that has one on each line.
pub(crate) struct MessageReader<R> {
    /// This is `None` once the stream has failed.
    input: Option<R>,
}

impl<R: AsyncBufRead + Unpin + Send + 'static> MessageReader<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { input: Some(input) }
    }

    /// Reads the next line that is not blank as a message. Returns `None` once the stream has ended or failed.
    pub(crate) async fn next(&mut self) -> Option<Result<ClientJsonRpcMessage, Box<BadMessage>>> {
        let mut input = self.input.take()?;
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            if (&mut input).take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await.ok()? == 0 {
                return None;
            }
        }
        if line.len() <= MAX_MESSAGE_BYTES || line.ends_with(b"\n") {
            self.input = Some(input);
            return Some(parse_message(&line));
        }

        // The parser that can stream through a line waits for its input, so it needs a thread that may block.
        let (input, id) = tokio::task::spawn_blocking(move || skip_long_line(&line, input)).await.ok()?.ok()?;
        self.input = Some(input);
        let error = ErrorData::invalid_request("the message is over 32 MiB", None);
        Some(Err(Box::new(BadMessage { error, id })))
    }
}

/// Reads to the end of a line that is too long to keep, and finds its id, which may come last. `start` has been read.
fn skip_long_line<R: AsyncBufRead + Unpin>(start: &[u8], input: R) -> io::Result<(R, Option<RequestId>)> {
    let mut rest = RestOfLine { input, ended: false };
    let whole_line = io::BufReader::new(io::Read::chain(start, &mut rest));
    let id = serde_json::from_reader(whole_line).ok().map(|MessageWithId { id }| id);
    io::copy(&mut rest, &mut io::sink())?;
    Ok((rest.input, id))
}

fn parse_message(line: &[u8]) -> Result<ClientJsonRpcMessage, Box<BadMessage>> {
    // A byte order mark is skipped, because the JSON parser would refuse it.
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    check_size(line)?;
    let mut value: Value = serde_json::from_slice(line).map_err(|error| {
        let error = ErrorData::parse_error(format!("not valid JSON at column {}", error.column()), None);
        BadMessage { error, id: find_request_id(line) }
    })?;
    let id = RequestId::deserialize(&value["id"]).ok();
    let refuse = |error| Box::new(BadMessage { error, id: id.clone() });

    // The arguments are set aside, because rmcp copies a message once for each kind that it tries to read it as.
    let mut arguments = None;
    if value["method"] == "tools/call" {
        arguments = Some(take_arguments(&mut value["params"]).map_err(refuse)?);
    }
    let mut message = match (&id, read_tool_call(&value)) {
        (Some(id), Some(call)) => JsonRpcMessage::request(ClientRequest::CallToolRequest(call), id.clone()),
        _ => serde_json::from_value(value)
            .map_err(|_| refuse(ErrorData::invalid_request("not a JSON-RPC 2.0 message", None)))?,
    };
    if let JsonRpcMessage::Request(JsonRpcRequest { request: ClientRequest::CallToolRequest(call), .. }) = &mut message
    {
        call.params.arguments = arguments;
    }
    Ok(message)
}

/// Reads a well-formed `tools/call` directly. rmcp would first try a dozen other kinds of request.
fn read_tool_call(message: &Value) -> Option<CallToolRequest> {
    let is_reply = message.get("result").is_some() || message.get("error").is_some();
    if message["jsonrpc"] != "2.0" || is_reply {
        return None;
    }
    CallToolRequest::deserialize(message).ok()
}

/// Removes the arguments from the params of a `tools/call`. Some clients send them as `null`, or as JSON text.
fn take_arguments(params: &mut Value) -> Result<JsonObject, ErrorData> {
    let Value::Object(params) = params else { return Err(invalid_call_error()) };
    if !params.get("name").is_some_and(Value::is_string) {
        return Err(invalid_call_error());
    }
    match params.remove("arguments").unwrap_or_default() {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(JsonObject::new()),
        Value::String(text) => decode_arguments(&text),
        _ => Err(invalid_call_error()),
    }
}

/// A blocking reader that ends after the next line end of `input`.
struct RestOfLine<R> {
    input: R,
    ended: bool,
}

impl<R: AsyncBufRead + Unpin> io::Read for RestOfLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let mut piece = Vec::new();
        let mut limited = (&mut self.input).take(buffer.len() as u64);
        Handle::current().block_on(limited.read_until(b'\n', &mut piece))?;
        self.ended = piece.ends_with(b"\n");
        io::Read::read(&mut piece.as_slice(), buffer)
    }
}
