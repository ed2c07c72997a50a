//! Records what pages load as an HTTP archive (HAR 1.2), or serves pages from such an archive.
//!
//! Either way the browser pauses each request, and waits for this module to answer it or let it continue.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt},
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chromiumoxide::cdp::browser_protocol::{
    fetch::{
        ContinueRequestParams, EnableParams, FailRequestParams, FulfillRequestParams, GetResponseBodyParams,
        HeaderEntry, RequestId, RequestPattern, RequestStage,
    },
    network::ErrorReason,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    blocking::run_blocking,
    devtools::DevToolsClient,
    error::{Error, Result, describe_os_error},
    folders::create_private_folder,
    settings::ArchiveMode,
    timeouts::PAGE_RESPONSE_TIMEOUT,
    transport::IncomingMessage,
};
use crate::{AdapterContext, replaceable::Replaceable};

const MAX_ARCHIVE_BYTES: u64 = 512 << 20;
const MAX_BODY_BYTES: usize = 16 << 20;
/// The text that closes the list of entries and the archive.
const CLOSING_BRACKETS: &str = "\n]}}\n";
/// The headers that are never recorded.
const SECRET_HEADERS: [&str; 4] = ["authorization", "cookie", "proxy-authorization", "set-cookie"];
/// The headers that are not replayed. An archive holds bodies decoded, so these would be wrong.
const TRANSFER_HEADERS: [&str; 3] = ["content-encoding", "content-length", "transfer-encoding"];

/// The responses of an archive by the method and URL of their request, each list in the order of recording.
type RecordedResponses = HashMap<(String, String), VecDeque<RecordedResponse>>;

/// An open archive.
pub(super) enum Archive {
    Recording(Mutex<Recording>),
    /// A request is answered only if the policy of `context` allows its URL.
    Replay {
        responses: Mutex<RecordedResponses>,
        context: Arc<Replaceable<AdapterContext>>,
    },
}

/// An archive that is being written. The file is a whole archive after each entry, so a kill loses nothing.
pub(super) struct Recording {
    file: File,
    /// The offset of the closing brackets, at which the next entry is written.
    length: u64,
    is_empty: bool,
}

/// The parameters of the event `Fetch.requestPaused`. The response is there only while recording.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PausedRequest {
    request_id: RequestId,
    request: RequestInfo,
    response_status_code: Option<i64>,
    #[serde(default)]
    response_status_text: String,
    #[serde(default)]
    response_headers: Vec<HeaderEntry>,
}

#[derive(Deserialize)]
struct RequestInfo {
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
}

/// The `response` of an entry, as far as replaying needs it.
#[derive(Clone, Deserialize)]
pub(super) struct RecordedResponse {
    status: i64,
    #[serde(default)]
    headers: Vec<HeaderEntry>,
    #[serde(default)]
    content: RecordedBody,
}

/// The `content` of a response.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RecordedBody {
    size: i64,
    mime_type: String,
    text: String,
    /// `base64` if the body is not UTF-8 text.
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<String>,
}

fn is_header_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

impl Archive {
    /// Creates the file to record into, replacing any that is there, or reads the file to replay.
    pub(super) async fn open(mode: ArchiveMode, context: Arc<Replaceable<AdapterContext>>) -> Result<Arc<Self>> {
        run_blocking(move || {
            let unusable = |path: &Path, error: io::Error| {
                Error::ArchiveUnusable(format!("{}: {}", path.display(), describe_os_error(&error)))
            };
            let archive = match &mode {
                ArchiveMode::Record(path) => {
                    let recording = Recording::create(path).map_err(|error| unusable(path, error))?;
                    Self::Recording(Mutex::new(recording))
                }
                ArchiveMode::Replay(path) => {
                    let responses = load_responses(path).map_err(|error| unusable(path, error))?;
                    Self::Replay { responses: Mutex::new(responses), context }
                }
            };
            Ok(Arc::new(archive))
        })
        .await
    }

    pub(super) fn is_replay(&self) -> bool {
        matches!(self, Self::Replay { .. })
    }

    /// Returns the command that makes the browser pause each request: before it is sent when replaying, and once its
    /// response has arrived when recording.
    pub(super) fn interception_command(&self) -> EnableParams {
        let stage = if self.is_replay() { RequestStage::Request } else { RequestStage::Response };
        let pattern = RequestPattern { request_stage: Some(stage), ..Default::default() };
        EnableParams { patterns: Some(vec![pattern]), ..Default::default() }
    }

    /// Handles the event `Fetch.requestPaused`.
    pub(super) fn handle_paused_request(self: &Arc<Self>, browser: &DevToolsClient, event: &IncomingMessage) {
        let Some(paused) = event.params::<PausedRequest>() else { return };
        match &**self {
            Self::Recording(_) => {
                tokio::spawn(self.clone().record_and_continue(browser.clone(), paused));
            }
            Self::Replay { responses, context } => {
                let PausedRequest { request_id, request, .. } = paused;
                let is_allowed = context.get().policy.rules.check_url(&request.url).is_ok();
                let response = if is_allowed { take_next_response(responses, request) } else { None };
                match response {
                    Some(response) => browser.send_unawaited(response.into_fulfill_command(request_id)),
                    None => {
                        browser.send_unawaited(FailRequestParams::new(request_id, ErrorReason::InternetDisconnected))
                    }
                }
            }
        }
    }

    /// Appends the request and its response to the archive, and then lets the page have the response.
    async fn record_and_continue(self: Arc<Self>, browser: DevToolsClient, paused: PausedRequest) {
        // A request that failed has no status, and is not recorded.
        if let Some(status) = paused.response_status_code {
            let entry = paused.to_archive_entry(status, paused.fetch_body(&browser).await);
            let appended = run_blocking(move || {
                if let Self::Recording(recording) = &*self {
                    recording.lock().unwrap_or_else(PoisonError::into_inner).append(&entry)?;
                }
                Ok(())
            });
            if let Err(error) = appended.await {
                tracing::warn!("a response is missing from the HTTP archive: {error}");
            }
        }
        browser.send_unawaited(ContinueRequestParams::new(paused.request_id));
    }
}

/// Returns the responses to a request in the order of their recording, and after that the last one for ever.
fn take_next_response(responses: &Mutex<RecordedResponses>, request: RequestInfo) -> Option<RecordedResponse> {
    let mut responses = responses.lock().unwrap_or_else(PoisonError::into_inner);
    let queue = responses.get_mut(&(request.method, request.url))?;
    if queue.len() > 1 { queue.pop_front() } else { queue.front().cloned() }
}

impl PausedRequest {
    /// Returns the value of a header, or an empty text if the response lacks it.
    fn response_header(&self, name: &str) -> &str {
        self.response_headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case(name))
            .map_or("", |header| &header.value)
    }

    /// Fetches the response's body from the browser. A body that is endless or too large is recorded as empty.
    async fn fetch_body(&self, browser: &DevToolsClient) -> RecordedBody {
        let mut content =
            RecordedBody { mime_type: self.response_header("content-type").into(), ..RecordedBody::default() };
        let is_endless = content.mime_type.starts_with("text/event-stream");
        if is_endless
            || self.response_header("content-length").parse().is_ok_and(|length: usize| length > MAX_BODY_BYTES)
        {
            return content;
        }
        let body = browser
            .with_timeout(10 * PAGE_RESPONSE_TIMEOUT)
            .call(GetResponseBodyParams::new(self.request_id.clone()))
            .await;
        // A redirect has no body.
        let Ok(body) = body else { return content };
        let bytes =
            if body.base64_encoded { BASE64_STANDARD.decode(&body.body).unwrap_or_default() } else { body.body.into() };
        if bytes.len() <= MAX_BODY_BYTES {
            content.size = bytes.len() as i64;
            match String::from_utf8(bytes) {
                Ok(text) => content.text = text,
                Err(binary) => {
                    content.text = BASE64_STANDARD.encode(binary.as_bytes());
                    content.encoding = Some("base64".into());
                }
            }
        }
        content
    }

    /// Returns the JSON of an entry. Cookies, credentials and the body of the request stay out. The format requires
    /// many fields that are not measured here, which get empty values.
    fn to_archive_entry(&self, status: i64, content: RecordedBody) -> String {
        let mut sent = Vec::new();
        for (name, value) in &self.request.headers {
            if !is_header_among(&SECRET_HEADERS, name) {
                sent.push(HeaderEntry::new(name, value));
            }
        }
        let received: Vec<_> =
            self.response_headers.iter().filter(|header| !is_header_among(&SECRET_HEADERS, &header.name)).collect();

        let entry = json!({
            "startedDateTime": jiff::Timestamp::now().to_string(), "time": 0,
            "request": {
                "method": self.request.method, "url": self.request.url, "httpVersion": "", "headers": sent,
                "cookies": [], "queryString": [], "headersSize": -1, "bodySize": -1,
            },
            "response": {
                "status": status, "statusText": self.response_status_text, "httpVersion": "", "headers": received,
                "content": content, "redirectURL": self.response_header("location"), "cookies": [],
                "headersSize": -1, "bodySize": -1,
            },
            "cache": {}, "timings": {"send": 0, "wait": 0, "receive": 0},
        });
        entry.to_string()
    }
}

/// Every method blocks on the file system.
impl Recording {
    fn create(path: &Path) -> io::Result<Self> {
        if let Some(folder) = path.parent() {
            create_private_folder(folder)?;
        }
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        // The mode above applies only to a file that did not exist.
        file.set_permissions(Permissions::from_mode(0o600))?;

        let creator = json!({"name": "melra", "version": melra_core::VERSION});
        let mut recording = Self { file, length: 0, is_empty: true };
        recording.write(&format!(r#"{{"log":{{"version":"1.2","creator":{creator},"entries":["#))?;
        Ok(recording)
    }

    fn append(&mut self, entry: &str) -> io::Result<()> {
        if self.length + (entry.len() + ",\n".len() + CLOSING_BRACKETS.len()) as u64 > MAX_ARCHIVE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let separator = if self.is_empty { "" } else { "," };
        self.write(&format!("{separator}\n{entry}"))?;
        self.is_empty = false;
        Ok(())
    }

    /// Writes `text` over the closing brackets, and puts them back after it in the same write.
    fn write(&mut self, text: &str) -> io::Result<()> {
        self.file.write_all_at([text, CLOSING_BRACKETS].concat().as_bytes(), self.length)?;
        self.length += text.len() as u64;
        Ok(())
    }
}

/// Reads the responses of an archive. This blocks on the file system.
fn load_responses(path: &Path) -> io::Result<RecordedResponses> {
    #[derive(Deserialize)]
    struct Har {
        log: Log,
    }
    #[derive(Deserialize)]
    struct Log {
        entries: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        request: Request,
        response: RecordedResponse,
    }
    #[derive(Deserialize)]
    struct Request {
        method: String,
        url: String,
    }

    if path.metadata()?.len() > MAX_ARCHIVE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let har: Har = serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;

    let mut responses = RecordedResponses::new();
    // Other recorders give a request that failed the status 0 or -1.
    for Entry { request, response } in har.log.entries.into_iter().filter(|entry| entry.response.status >= 200) {
        responses.entry((request.method, request.url)).or_default().push_back(response);
    }
    Ok(responses)
}

impl RecordedResponse {
    /// Returns the command that answers a paused request with this response.
    fn into_fulfill_command(mut self, request: RequestId) -> FulfillRequestParams {
        self.headers
            .retain(|header| !header.name.starts_with(':') && !is_header_among(&TRANSFER_HEADERS, &header.name));
        let RecordedBody { text, encoding, .. } = self.content;
        let body = if encoding.as_deref() == Some("base64") { text } else { BASE64_STANDARD.encode(text) };
        FulfillRequestParams {
            response_headers: Some(self.headers),
            body: Some(body.into()),
            // Without a phrase, the browser refuses a status that it does not know.
            response_phrase: Some("Replayed".into()),
            ..FulfillRequestParams::new(request, self.status)
        }
    }
}
