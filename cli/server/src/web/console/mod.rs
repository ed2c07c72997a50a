//! The server of the approval console.
//!
//! It pairs with one browser page, once, and records what the person decides there. It executes nothing.

mod approval_screen;

use std::sync::{Arc, OnceLock};

use melra_actors::now;
use melra_core::{
    id::TaskId,
    policy::Mode,
    task::{Status, approval::DenialReason},
    time::Timestamp,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    api::{ReadApi, query::parse_task_id, tasks::TaskJson},
    error::WebError,
    kernel_source::{KernelProvider, KernelSource},
    listener::{Listener, Router},
    pages::{CONSOLE, is_page_path},
    request::{HttpRequest, MAX_FORM_BYTES},
    response::{HttpResult, Rejection, json_ok},
    secret::Secret,
};

const MAX_NOTE_CHARS: usize = 2000;

/// An event that is shown in the terminal as it happens, so that nothing can be approved unseen.
pub enum ConsoleEvent {
    Paired(Timestamp),
    /// A task was approved, by a console in this mode.
    Approved(TaskId, Mode),
    Denied(TaskId),
    Unpaired,
}

/// The routes of `melra console`, and the state of its pairing.
pub struct Console {
    /// The name that decisions are recorded under.
    approver: String,
    /// The code that a page must present to pair.
    pairing_code: Secret,
    /// The paired page's bearer token. It is set once, so no second page can pair.
    session: OnceLock<Secret>,
    /// Cancelled when the page unpairs or the console stops. No token is accepted after that.
    unpaired: CancellationToken,
    /// Cancelled when the console stops.
    closing: CancellationToken,
    source: KernelSource,
    api: ReadApi,
    on_event: Box<dyn Fn(ConsoleEvent) + Send + Sync>,
}

/// The body of `POST /api/tasks/<id>/approve`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ApproveBody {
    task_id: Option<String>,
    render_digest: Option<String>,
}

/// The body of `POST /api/tasks/<id>/deny`.
#[derive(Deserialize)]
struct DenyBody {
    reason: Option<DenialReason>,
    note: Option<String>,
}

impl Console {
    /// Returns the console, and the provider through which its requests get a kernel. A request waits until the
    /// provider has supplied one.
    pub fn new(
        approver: &str,
        on_event: impl Fn(ConsoleEvent) + Send + Sync + 'static,
    ) -> Result<(Arc<Self>, KernelProvider), WebError> {
        let (source, provider) = KernelSource::on_demand();
        let closing = CancellationToken::new();
        let unpaired = closing.child_token();
        let console = Self {
            approver: format!("console:{approver}"),
            pairing_code: Secret::random::<16>()?,
            session: OnceLock::new(),
            api: ReadApi::new(source.clone(), unpaired.clone()),
            unpaired,
            closing,
            source,
            on_event: Box::new(on_event),
        };
        Ok((Arc::new(console), provider))
    }

    /// Returns the path to open in the browser, which must not be printed. The pairing code is in the fragment, which a
    /// browser sends to no server.
    pub fn pairing_path(&self) -> String {
        format!("/#pair={}", self.pairing_code.reveal())
    }

    pub fn has_paired(&self) -> bool {
        self.session.get().is_some()
    }

    /// Serves on `listener` until `stop` completes.
    pub async fn serve(self: Arc<Self>, listener: Listener, stop: impl Future) {
        let closing = self.closing.clone();
        listener.serve(self, closing, stop).await;
    }

    fn is_from_paired_page(&self, request: &HttpRequest) -> bool {
        let Some(session) = self.session.get() else { return false };
        let Some(token) = request.bearer_token() else { return false };
        !self.unpaired.is_cancelled() && session.matches(token)
    }

    /// Exchanges the pairing code for a session token.
    fn pair(&self, body: &[u8]) -> HttpResult {
        if self.has_paired() {
            return Err(Rejection::AlreadyPaired);
        }
        // The body may be any JSON. Whatever lacks the right code is refused in the same way.
        let body: Value = parse_body(body)?;
        let sent_code = body["code"].as_str().unwrap_or_default();
        if !self.pairing_code.matches(sent_code) {
            return Err(Rejection::PairingCodeInvalid);
        }

        let session = Secret::random::<32>()?;
        let paired_at = now();
        let response = json_ok(&json!({"session": session.reveal(), "pairedAt": paired_at}));
        self.session.set(session).map_err(|_| Rejection::AlreadyPaired)?;
        (self.on_event)(ConsoleEvent::Paired(paired_at));
        response
    }

    fn unpair(&self) -> HttpResult {
        self.unpaired.cancel();
        (self.on_event)(ConsoleEvent::Unpaired);
        json_ok(&json!({"unpaired": true}))
    }

    async fn approve(self: Arc<Self>, id: TaskId, ApproveBody { task_id, render_digest }: ApproveBody) -> HttpResult {
        if task_id.and_then(|sent| sent.parse().ok()) != Some(id) {
            return Err(Rejection::TaskMismatch);
        }
        let digest = render_digest.filter(|digest| !digest.is_empty()).ok_or(Rejection::RenderDigestRequired)?;

        let lease = self.source.lease().await?;
        let task = lease.kernel().approve(id, digest, self.approver.clone()).await?;
        (self.on_event)(ConsoleEvent::Approved(id, lease.kernel().policy().rules.mode));
        json_ok(&json!({"decision": task.notes.approved_by}))
    }

    async fn deny(self: Arc<Self>, id: TaskId, DenyBody { reason, note }: DenyBody) -> HttpResult {
        if note.as_ref().is_some_and(|note| note.chars().count() > MAX_NOTE_CHARS) {
            return Err(Rejection::invalid_field("note", format!("a note has at most {MAX_NOTE_CHARS} characters")));
        }
        let reason = reason.unwrap_or(DenialReason::Other);
        let note = note.filter(|note| !note.trim().is_empty());

        let task = self.source.lease().await?.kernel().deny(id, reason, note, self.approver.clone()).await?;
        if task.status() != Status::Cancelled {
            return Err(Rejection::NotCancellable(task.status()));
        }
        (self.on_event)(ConsoleEvent::Denied(id));
        json_ok(&json!({"task": TaskJson::from(&task)}))
    }
}

impl Router for Console {
    /// Anyone on this machine may load the page and try to pair. Every other route needs the token of the paired page.
    async fn route(self: Arc<Self>, mut request: HttpRequest) -> HttpResult {
        let origin = request.server_origin()?;
        let path = request.path().to_owned();
        let is_public = is_page_path(&path) || path == "/pair";
        if !is_public && !self.is_from_paired_page(&request) {
            return Err(Rejection::Unauthorized(None));
        }
        request.check_origin(&origin)?;

        if is_page_path(&path) {
            request.require_method("GET")?;
            return Ok(CONSOLE.response());
        }
        // A decision runs in a Tokio task of its own, so that the terminal shows it even if the page has gone.
        let segments: Vec<_> = path.split('/').skip(1).collect();
        match segments[..] {
            ["pair"] => self.pair(&read_post(&mut request).await?),
            ["unpair"] => {
                read_post(&mut request).await?;
                self.unpair()
            }
            ["api", "tasks", id, "approval"] => {
                request.require_method("GET")?;
                let lease = self.source.lease().await?;
                approval_screen::show(lease.kernel(), parse_task_id(id)?).await
            }
            ["api", "tasks", id, "approve"] => {
                let body = parse_body(&read_post(&mut request).await?)?;
                tokio::spawn(self.approve(parse_task_id(id)?, body)).await?
            }
            ["api", "tasks", id, "deny"] => {
                let body = parse_body(&read_post(&mut request).await?)?;
                tokio::spawn(self.deny(parse_task_id(id)?, body)).await?
            }
            _ => self.api.handle(&request).await,
        }
    }
}

/// Reads the body of a POST. It requires `Origin` and JSON, so that in a browser only a script of the console's own
/// page could have sent it.
async fn read_post(request: &mut HttpRequest) -> Result<bytes::Bytes, Rejection> {
    request.require_method("POST")?;
    if !request.has_origin() {
        return Err(Rejection::OriginNotAllowed);
    }
    request.require_json()?;
    request.read_body(MAX_FORM_BYTES).await
}

/// Parses a JSON body. An empty body counts as `{}`.
fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, Rejection> {
    let json = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(json).map_err(|error| Rejection::invalid_field("body", error))
}
