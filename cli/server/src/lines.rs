//! From the lines of a stream to JSON-RPC messages, with an answer for each line that is not one.

use std::{
    fmt,
    io::{self, BufRead, Read},
};

use melra_core::input::{OverLimit, Size};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, JsonObject, JsonRpcMessage, JsonRpcRequest, RequestId,
};
use serde::{
    Deserialize, Deserializer,
    de::{Error, IntoDeserializer, Visitor},
};
use serde_json::{Value, value::RawValue};

/// In bytes, for a request from any source.
pub const LONGEST_LINE: usize = 32 * 1024 * 1024;

/// rmcp copies all of a message but a tool's arguments once for each kind of message that it tries to read it as.
const MAX_VALUES_OUTSIDE_ARGUMENTS: usize = 100_000;

pub(crate) struct BadLine {
    pub error: ErrorData,
    /// Given when it can be found, so that the client's call fails rather than hangs.
    pub id: Option<RequestId>,
}

#[derive(Deserialize)]
struct OnlyId {
    #[serde(deserialize_with = "scalar_id")]
    id: RequestId,
}

/// `RequestId` builds whatever it is given before it refuses a list or an object, however large.
fn scalar_id<'de, D: Deserializer<'de>>(input: D) -> Result<RequestId, D::Error> {
    struct Scalar;

    impl Visitor<'_> for Scalar {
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

    input.deserialize_any(Scalar)
}

#[derive(Deserialize)]
struct OnlyArguments<'a> {
    method: String,
    #[serde(borrow)]
    params: ArgumentsParam<'a>,
}

#[derive(Deserialize)]
struct ArgumentsParam<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
}

/// Refuses a message from any transport whose tree would be past a limit. Nothing is built before that is known.
pub(crate) fn check_size(message: &[u8]) -> Result<(), Box<BadLine>> {
    let bad = |error| Box::new(BadLine { error, id: id_of(message) });
    let size = Size::of_json(message).map_err(|limit| bad(over_limit("the message", limit)))?;
    if size.values <= MAX_VALUES_OUTSIDE_ARGUMENTS {
        return Ok(());
    }
    let in_arguments = match serde_json::from_slice::<OnlyArguments<'_>>(message) {
        Ok(call) if call.method == "tools/call" => Size::of_json(call.params.arguments.get().as_bytes()),
        _ => Ok(Size::default()),
    };
    if size.values.saturating_sub(in_arguments.unwrap_or_default().values) > MAX_VALUES_OUTSIDE_ARGUMENTS {
        let why =
            format!("the message has over {MAX_VALUES_OUTSIDE_ARGUMENTS} values and keys outside a tool's arguments");
        return Err(bad(ErrorData::invalid_request(why, None)));
    }
    Ok(())
}

/// Decodes a tool's arguments that were sent as JSON text.
pub(crate) fn decode_arguments(text: &str) -> Result<JsonObject, ErrorData> {
    Size::of_json(text.as_bytes()).map_err(|limit| over_limit("the text of the arguments", limit))?;
    serde_json::from_str(text).map_err(|_| invalid_call())
}

fn over_limit(what: &str, limit: OverLimit) -> ErrorData {
    let why = format!("{what} {limit}");
    // Nesting that is too deep is what a JSON parser refuses, so it has the parser's code.
    if limit == OverLimit::Depth { ErrorData::parse_error(why, None) } else { ErrorData::invalid_request(why, None) }
}

fn invalid_call() -> ErrorData {
    ErrorData::invalid_params("tools/call takes a name, and arguments that are an object", None)
}

/// The parser passes over the rest of the message without keeping it.
fn id_of(message: &[u8]) -> Option<RequestId> {
    serde_json::from_slice(message).ok().map(|OnlyId { id }| id)
}

/// `None` at the end of the stream. Blank lines are passed over.
pub(crate) fn next_message(input: &mut impl BufRead) -> io::Result<Option<Result<ClientJsonRpcMessage, Box<BadLine>>>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        if input.take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
    }
    if line.len() <= LONGEST_LINE || line.ends_with(b"\n") {
        return Ok(Some(parse(&line)));
    }
    // The id may come last. The parser passes over the rest without keeping it.
    let mut rest = RestOfLine { input, ended: false };
    let id = serde_json::from_reader(io::BufReader::new(line.as_slice().chain(&mut rest))).ok().map(|OnlyId { id }| id);
    io::copy(&mut rest, &mut io::sink())?;
    Ok(Some(Err(BadLine { error: ErrorData::invalid_request("the message is over 32 MiB", None), id }.into())))
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Box<BadLine>> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    check_size(line)?;
    let mut value: Value = serde_json::from_slice(line).map_err(|error| {
        let error = ErrorData::parse_error(format!("not valid JSON at column {}", error.column()), None);
        BadLine { error, id: id_of(line) }
    })?;
    let id = RequestId::deserialize(&value["id"]).ok();
    let bad = |error| Box::new(BadLine { error, id: id.clone() });
    // Kept aside, because rmcp copies a message once for each kind that it tries to read it as.
    let arguments =
        (value["method"] == "tools/call").then(|| take_arguments(&mut value["params"])).transpose().map_err(bad)?;
    let mut message = serde_json::from_value(value)
        .map_err(|_| bad(ErrorData::invalid_request("not a JSON-RPC 2.0 message", None)))?;
    if let JsonRpcMessage::Request(JsonRpcRequest { request: ClientRequest::CallToolRequest(call), .. }) = &mut message
    {
        call.params.arguments = arguments;
    }
    Ok(message)
}

/// Some clients send a tool's arguments as `null`, or as JSON text.
fn take_arguments(params: &mut Value) -> Result<JsonObject, ErrorData> {
    let params = params.as_object_mut().filter(|params| params.get("name").is_some_and(Value::is_string));
    match params.ok_or_else(invalid_call)?.remove("arguments").unwrap_or_default() {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(JsonObject::new()),
        Value::String(text) => decode_arguments(&text),
        _ => Err(invalid_call()),
    }
}

struct RestOfLine<'a, R> {
    input: &'a mut R,
    ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let mut piece = Vec::new();
        self.input.take(into.len() as u64).read_until(b'\n', &mut piece)?;
        self.ended = piece.ends_with(b"\n");
        piece.as_slice().read(into)
    }
}
