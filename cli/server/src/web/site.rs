//! What `melra serve` offers on a port or a socket, and to whom.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use http::StatusCode;
use melra_core::policy::Mode;
use tokio_util::sync::CancellationToken;
use url::form_urlencoded::byte_serialize;

use super::{
    Listener, Registry, WebError,
    api::Api,
    call::Call,
    listener::Routes,
    loan::Source,
    mcp::Mcp,
    oauth::{self, Authority},
    pages::{DASHBOARD, is_page},
    reply::{Answer, Rejection, redirect},
    secret::Secret,
};
use crate::Handler;

const OPEN_CODE_LIFE: Duration = Duration::from_secs(60);

/// Who may come in.
pub struct Access {
    /// The operator's token. `None` makes one up.
    pub token: Option<String>,
    /// The home that keeps OAuth clients. `None` turns OAuth off, as do a socket and enforced mode.
    pub oauth_home: Option<PathBuf>,
}

pub struct Site {
    /// No web page can reach a socket, and its clients send any `Host`.
    is_on_socket: bool,
    token: Secret,
    open_code: Secret,
    open_code_used: AtomicBool,
    started: Instant,
    oauth: Option<Authority>,
    mcp: Mcp,
    api: Api,
    closing: CancellationToken,
}

impl Site {
    pub fn new(listener: &Listener, handler: Handler, access: Access) -> Result<Self, WebError> {
        let is_on_socket = listener.socket_path().is_some();
        let closing = CancellationToken::new();
        let offers_oauth = !is_on_socket && handler.kernel().policy().rules.mode == Mode::Developer;
        Ok(Self {
            is_on_socket,
            token: access.token.map_or_else(Secret::random::<16>, |token| Ok(token.into()))?,
            open_code: Secret::random::<16>()?,
            open_code_used: AtomicBool::new(false),
            started: Instant::now(),
            oauth: access.oauth_home.filter(|_| offers_oauth).map(|home| Authority::new(Registry::at(home))),
            mcp: Mcp::new(handler.clone(), closing.clone()),
            api: Api::new(Source::Own(handler), closing.clone()),
            closing,
        })
    }

    pub fn token(&self) -> &str {
        self.token.reveal()
    }

    pub fn dashboard_path(&self) -> String {
        format!("/?token={}", byte_serialize(self.token().as_bytes()).collect::<String>())
    }

    /// Leads to the dashboard once. A browser is given this, because other users can read its command line.
    pub fn open_path(&self) -> String {
        format!("/open?code={}", self.open_code.reveal())
    }

    pub async fn serve(self, listener: Listener, stop: impl Future) {
        let closing = self.closing.clone();
        listener.serve(Arc::new(self), closing, stop).await;
    }

    /// The client that is calling, or `None` for the operator.
    fn caller(&self, call: &Call, origin: Option<&str>) -> Result<Option<oauth::registry::Client>, Rejection> {
        let token = call.bearer().map(Into::into).or_else(|| call.query().get("token")).unwrap_or_default();
        if self.token.matches(&token) {
            return Ok(None);
        }
        match self.oauth.as_ref().and_then(|oauth| oauth.holder_of(&token)) {
            Some(client) if call.path() == "/mcp" => Ok(Some(client)),
            Some(_) => Err(Rejection::OperatorTokenRequired),
            None => Err(Rejection::Unauthorized(self.oauth.as_ref().and(origin).map(oauth::metadata_url))),
        }
    }

    fn open(&self, call: &Call) -> Answer {
        call.allow("GET")?;
        let is_right = self.open_code.matches(&call.query().get("code").unwrap_or_default());
        let is_late = self.started.elapsed() > OPEN_CODE_LIFE && !self.open_code_used.load(Ordering::Relaxed);
        if !is_right || is_late {
            Err(Rejection::OpenCodeInvalid)
        } else if self.open_code_used.swap(true, Ordering::Relaxed) {
            Err(Rejection::OpenCodeUsed)
        } else {
            Ok(redirect(StatusCode::SEE_OTHER, &self.dashboard_path()))
        }
    }
}

impl Routes for Site {
    async fn answer(self: Arc<Self>, call: Call) -> Answer {
        let origin = (!self.is_on_socket).then(|| call.own_origin()).transpose()?;
        let oauth = self.oauth.as_ref().zip(oauth::Route::at(call.path()));
        let is_public = oauth.is_some() || call.path() == "/open";
        let client = if is_public { None } else { self.caller(&call, origin.as_deref())? };
        origin.iter().try_for_each(|own| call.check_origin(own))?;
        if let (Some((authority, route)), Some(origin)) = (oauth, &origin) {
            return authority.answer(route, call, origin, &self.token).await;
        }
        match call.path() {
            "/open" => self.open(&call),
            "/mcp" => self.mcp.answer(call, client).await,
            path if is_page(path) => call.allow("GET").map(|()| DASHBOARD.reply()),
            _ => self.api.answer(&call).await,
        }
    }
}
