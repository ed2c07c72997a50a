//! From the lines of a stream to JSON-RPC messages, with an answer for each line that is not one.

use std::io::{self, BufRead, Read};

use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, JsonObject, JsonRpcMessage, JsonRpcRequest, RequestId,
};
use serde::Deserialize;
use serde_json::Value;

/// In bytes, for a request from any source.
pub const LONGEST_LINE: usize = 32 * 1024 * 1024;

pub(crate) struct BadLine {
    pub error: ErrorData,
    /// Given when it can be found, so that the client's call fails rather than hangs.
    pub id: Option<RequestId>,
}

#[derive(Deserialize)]
struct OnlyId {
    id: RequestId,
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
    let mut value: Value =
        serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).map_err(|error| {
            let error = ErrorData::parse_error(format!("not valid JSON at column {}", error.column()), None);
            BadLine { error, id: serde_json::from_slice(line).ok().map(|OnlyId { id }| id) }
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
    let invalid = || ErrorData::invalid_params("tools/call takes a name, and arguments that are an object", None);
    let params = params.as_object_mut().filter(|params| params.get("name").is_some_and(Value::is_string));
    match params.ok_or_else(invalid)?.remove("arguments").unwrap_or_default() {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(JsonObject::new()),
        Value::String(text) => serde_json::from_str(&text).map_err(|_| invalid()),
        _ => Err(invalid()),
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
