//! The approval console. It pairs with one page, once, and records what the person decides there. It executes nothing.

mod screen;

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
    Lender, Listener, WebError,
    api::{Api, task_id, tasks::Shown},
    call::{Call, LONGEST_FORM},
    listener::Routes,
    loan::Source,
    pages::{CONSOLE, is_page},
    reply::{Answer, Rejection, json},
    secret::Secret,
};

const LONGEST_NOTE: usize = 2000;

/// What the terminal is told as it happens, so that nothing can be approved unseen.
pub enum Happened {
    Paired(Timestamp),
    Approved(TaskId, Mode),
    Denied(TaskId),
    Unpaired,
}

pub struct Console {
    approver: String,
    code: Secret,
    session: OnceLock<Secret>,
    unpaired: CancellationToken,
    closing: CancellationToken,
    source: Source,
    api: Api,
    tell: Box<dyn Fn(Happened) + Send + Sync>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Approve {
    task_id: Option<String>,
    render_digest: Option<String>,
}

#[derive(Deserialize)]
struct Deny {
    reason: Option<DenialReason>,
    note: Option<String>,
}

impl Console {
    /// Its requests wait until the [`Lender`] gives them a kernel.
    pub fn new(
        approver: &str,
        tell: impl Fn(Happened) + Send + Sync + 'static,
    ) -> Result<(Arc<Self>, Lender), WebError> {
        let (source, lender) = Source::borrowed();
        let closing = CancellationToken::new();
        let unpaired = closing.child_token();
        let console = Self {
            approver: format!("console:{approver}"),
            code: Secret::random::<16>()?,
            session: OnceLock::new(),
            api: Api::new(source.clone(), unpaired.clone()),
            unpaired,
            closing,
            source,
            tell: Box::new(tell),
        };
        Ok((Arc::new(console), lender))
    }

    /// For the browser only. The code is in the fragment, which a browser sends to no server.
    pub fn pairing_path(&self) -> String {
        format!("/#pair={}", self.code.reveal())
    }

    pub fn has_paired(&self) -> bool {
        self.session.get().is_some()
    }

    pub async fn serve(self: Arc<Self>, listener: Listener, stop: impl Future) {
        let closing = self.closing.clone();
        listener.serve(self, closing, stop).await;
    }

    fn admits(&self, call: &Call) -> bool {
        let presented = self.session.get().zip(call.bearer());
        !self.unpaired.is_cancelled() && presented.is_some_and(|(session, given)| session.matches(given))
    }

    fn pair(&self, body: &[u8]) -> Answer {
        if self.has_paired() {
            return Err(Rejection::AlreadyPaired);
        }
        if !read::<Value>(body)?["code"].as_str().is_some_and(|code| self.code.matches(code)) {
            return Err(Rejection::PairingCodeInvalid);
        }
        let session = Secret::random::<32>()?;
        let paired_at = now();
        let reply = json(&json!({"session": session.reveal(), "pairedAt": paired_at}));
        self.session.set(session).map_err(|_| Rejection::AlreadyPaired)?;
        (self.tell)(Happened::Paired(paired_at));
        reply
    }

    fn unpair(&self) -> Answer {
        self.unpaired.cancel();
        (self.tell)(Happened::Unpaired);
        json(&json!({"unpaired": true}))
    }

    async fn approve(self: Arc<Self>, id: TaskId, Approve { task_id, render_digest }: Approve) -> Answer {
        if task_id.and_then(|named| named.parse().ok()) != Some(id) {
            return Err(Rejection::TaskMismatch);
        }
        let digest = render_digest.filter(|digest| !digest.is_empty()).ok_or(Rejection::RenderDigestRequired)?;
        let loan = self.source.loan().await?;
        let task = loan.kernel().approve(id, digest, self.approver.clone()).await?;
        (self.tell)(Happened::Approved(id, loan.kernel().policy().rules.mode));
        json(&json!({"decision": task.notes.approved_by}))
    }

    async fn deny(self: Arc<Self>, id: TaskId, Deny { reason, note }: Deny) -> Answer {
        if note.as_ref().is_some_and(|note| note.chars().count() > LONGEST_NOTE) {
            return Err(Rejection::invalid("note", format!("a note has at most {LONGEST_NOTE} characters")));
        }
        let reason = reason.unwrap_or(DenialReason::Other);
        let note = note.filter(|note| !note.trim().is_empty());
        let task = self.source.loan().await?.kernel().deny(id, reason, note, self.approver.clone()).await?;
        if task.status() != Status::Cancelled {
            return Err(Rejection::NotCancellable(task.status()));
        }
        (self.tell)(Happened::Denied(id));
        json(&json!({"task": Shown::from(&task)}))
    }
}

impl Routes for Console {
    async fn answer(self: Arc<Self>, mut call: Call) -> Answer {
        let origin = call.own_origin()?;
        let path = call.path().to_owned();
        if !(is_page(&path) || path == "/pair" || self.admits(&call)) {
            return Err(Rejection::Unauthorized(None));
        }
        call.check_origin(&origin)?;
        // A decision has a task of its own, so that the terminal hears of it even if the page has gone.
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            _ if is_page(&path) => call.allow("GET").map(|()| CONSOLE.reply()),
            ["pair"] => self.pair(&posted(&mut call).await?),
            ["unpair"] => posted(&mut call).await.and_then(|_| self.unpair()),
            ["api", "tasks", id, "approval"] => {
                call.allow("GET")?;
                screen::show(self.source.loan().await?.kernel(), task_id(id)?).await
            }
            ["api", "tasks", id, "approve"] => {
                let asked = read(&posted(&mut call).await?)?;
                tokio::spawn(self.approve(task_id(id)?, asked)).await?
            }
            ["api", "tasks", id, "deny"] => {
                let asked = read(&posted(&mut call).await?)?;
                tokio::spawn(self.deny(task_id(id)?, asked)).await?
            }
            _ => self.api.answer(&call).await,
        }
    }
}

/// The body of a POST that only a script of the console's own page could have sent from a browser.
async fn posted(call: &mut Call) -> Result<bytes::Bytes, Rejection> {
    call.allow("POST")?;
    if !call.has_origin() {
        return Err(Rejection::OriginNotAllowed);
    }
    call.require_json()?;
    call.body(LONGEST_FORM).await
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Rejection> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| Rejection::invalid("body", error))
}
