//! Recording what pages load as an HTTP archive (HAR 1.2), and serving pages from one.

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
use melra_core::policy::Policy;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    blocking,
    error::{Error, Result, os_failure},
    launch::private_folder,
    link::{Incoming, Link},
    settings::ArchiveUse,
    turn::TIME_TO_ANSWER,
};

const LARGEST_ARCHIVE: u64 = 512 << 20;
const LARGEST_BODY: usize = 16 << 20;
const ENDING: &str = "\n]}}\n";
const SECRET_HEADERS: [&str; 4] = ["authorization", "cookie", "proxy-authorization", "set-cookie"];
/// An archive holds bodies decoded, so these would be wrong.
const TRANSFER_HEADERS: [&str; 3] = ["content-encoding", "content-length", "transfer-encoding"];

pub(super) enum Archive {
    Recording(Mutex<Recording>),
    Replay { responses: Mutex<HashMap<(String, String), VecDeque<Response>>>, policy: Arc<Policy> },
}

/// The file is a whole archive after each entry, so a kill loses nothing.
pub(super) struct Recording {
    file: File,
    /// Where its ending begins.
    length: u64,
    is_empty: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Paused {
    request_id: RequestId,
    request: Asked,
    response_status_code: Option<i64>,
    #[serde(default)]
    response_status_text: String,
    #[serde(default)]
    response_headers: Vec<HeaderEntry>,
}

#[derive(Deserialize)]
struct Asked {
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Response {
    status: i64,
    #[serde(default)]
    headers: Vec<HeaderEntry>,
    #[serde(default)]
    content: Content,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Content {
    size: i64,
    mime_type: String,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<String>,
}

fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

impl Archive {
    pub(super) async fn open(r#use: ArchiveUse, policy: Arc<Policy>) -> Result<Arc<Self>> {
        blocking(move || {
            let (path, opened) = match &r#use {
                ArchiveUse::Record(path) => (path, Recording::create(path).map(|it| Self::Recording(it.into()))),
                ArchiveUse::Replay(path) => (path, load(path).map(|it| Self::Replay { responses: it.into(), policy })),
            };
            opened.map(Arc::new).map_err(|error| Error::Archive(format!("{}: {}", path.display(), os_failure(&error))))
        })
        .await
    }

    pub(super) fn is_replay(&self) -> bool {
        matches!(self, Self::Replay { .. })
    }

    pub(super) fn interception(&self) -> EnableParams {
        let stage = if self.is_replay() { RequestStage::Request } else { RequestStage::Response };
        let pattern = RequestPattern { request_stage: Some(stage), ..Default::default() };
        EnableParams { patterns: Some(vec![pattern]), ..Default::default() }
    }

    pub(super) fn hear(self: &Arc<Self>, browser: &Link, event: &Incoming) {
        let Some(paused) = event.params::<Paused>() else { return };
        let Self::Replay { responses, policy } = &**self else {
            return drop(tokio::spawn(self.clone().record(browser.clone(), paused)));
        };
        let Paused { request_id, request: Asked { method, url, .. }, .. } = paused;
        let is_allowed = policy.rules.check_url(&url).is_ok();
        let mut responses = responses.lock().unwrap_or_else(PoisonError::into_inner);
        // In the order recorded, and then the last for ever.
        let queue = responses.get_mut(&(method, url)).filter(|_| is_allowed);
        match queue.and_then(|queue| if queue.len() > 1 { queue.pop_front() } else { queue.front().cloned() }) {
            Some(response) => browser.tell(response.fulfilling(request_id)),
            None => browser.tell(FailRequestParams::new(request_id, ErrorReason::InternetDisconnected)),
        }
    }

    async fn record(self: Arc<Self>, browser: Link, paused: Paused) {
        let id = paused.request_id.clone();
        if let Some(status) = paused.response_status_code {
            let entry = paused.entry(status, paused.content(&browser).await);
            let appended = blocking(move || match &*self {
                Self::Recording(it) => Ok(it.lock().unwrap_or_else(PoisonError::into_inner).append(&entry)?),
                Self::Replay { .. } => Ok(()),
            });
            if let Err(error) = appended.await {
                tracing::warn!("a response is missing from the HTTP archive: {error}");
            }
        }
        browser.tell(ContinueRequestParams::new(id));
    }
}

impl Paused {
    fn header(&self, name: &str) -> &str {
        self.response_headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case(name))
            .map_or("", |header| &header.value)
    }

    async fn content(&self, browser: &Link) -> Content {
        let mut content = Content { mime_type: self.header("content-type").into(), ..Content::default() };
        let is_endless = content.mime_type.starts_with("text/event-stream");
        if is_endless || self.header("content-length").parse().is_ok_and(|length: usize| length > LARGEST_BODY) {
            return content;
        }
        let body = browser.within(10 * TIME_TO_ANSWER).call(GetResponseBodyParams::new(self.request_id.clone())).await;
        // A redirect has none.
        let Ok(body) = body else { return content };
        let bytes =
            if body.base64_encoded { BASE64_STANDARD.decode(&body.body).unwrap_or_default() } else { body.body.into() };
        if bytes.len() <= LARGEST_BODY {
            content.size = bytes.len() as i64;
            (content.text, content.encoding) = match String::from_utf8(bytes) {
                Ok(text) => (text, None),
                Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), Some("base64".into())),
            };
        }
        content
    }

    /// Cookies, credentials and what was posted stay out. The format asks for many fields that are not measured.
    fn entry(&self, status: i64, content: Content) -> String {
        let kept = |(name, value): (&String, &String)| {
            (!is_among(&SECRET_HEADERS, name)).then(|| HeaderEntry::new(name, value))
        };
        let sent: Vec<_> = self.request.headers.iter().filter_map(kept).collect();
        let received: Vec<_> = self.response_headers.iter().filter_map(|it| kept((&it.name, &it.value))).collect();
        let entry = json!({
            "startedDateTime": jiff::Timestamp::now().to_string(), "time": 0,
            "request": {
                "method": self.request.method, "url": self.request.url, "httpVersion": "", "headers": sent,
                "cookies": [], "queryString": [], "headersSize": -1, "bodySize": -1,
            },
            "response": {
                "status": status, "statusText": self.response_status_text, "httpVersion": "", "headers": received,
                "content": content, "redirectURL": self.header("location"), "cookies": [], "headersSize": -1, "bodySize": -1,
            },
            "cache": {}, "timings": {"send": 0, "wait": 0, "receive": 0},
        });
        entry.to_string()
    }
}

impl Recording {
    fn create(path: &Path) -> io::Result<Self> {
        path.parent().map(private_folder).transpose()?;
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        let creator = json!({"name": "melra", "version": melra_core::VERSION});
        let mut recording = Self { file, length: 0, is_empty: true };
        recording.write(&format!(r#"{{"log":{{"version":"1.2","creator":{creator},"entries":["#))?;
        Ok(recording)
    }

    fn append(&mut self, entry: &str) -> io::Result<()> {
        if self.length + (entry.len() + 2 + ENDING.len()) as u64 > LARGEST_ARCHIVE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.write(&format!("{}\n{entry}", if self.is_empty { "" } else { "," }))?;
        self.is_empty = false;
        Ok(())
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        self.file.write_all_at([text, ENDING].concat().as_bytes(), self.length)?;
        self.length += text.len() as u64;
        Ok(())
    }
}

/// By method and URL.
fn load(path: &Path) -> io::Result<HashMap<(String, String), VecDeque<Response>>> {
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
        response: Response,
    }
    #[derive(Deserialize)]
    struct Request {
        method: String,
        url: String,
    }
    if path.metadata()?.len() > LARGEST_ARCHIVE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let har: Har = serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
    let mut responses = HashMap::<_, VecDeque<_>>::new();
    // Other recorders give a request that failed the status 0 or -1.
    for Entry { request, response } in har.log.entries.into_iter().filter(|entry| entry.response.status >= 200) {
        responses.entry((request.method, request.url)).or_default().push_back(response);
    }
    Ok(responses)
}

impl Response {
    fn fulfilling(mut self, request: RequestId) -> FulfillRequestParams {
        self.headers.retain(|header| !header.name.starts_with(':') && !is_among(&TRANSFER_HEADERS, &header.name));
        let Content { text, encoding, .. } = self.content;
        let body = if encoding.as_deref() == Some("base64") { text } else { BASE64_STANDARD.encode(text) };
        FulfillRequestParams {
            response_headers: Some(self.headers),
            body: Some(body.into()),
            // Without one, the browser refuses a status that it does not know.
            response_phrase: Some("Replayed".into()),
            ..FulfillRequestParams::new(request, self.status)
        }
    }
}
