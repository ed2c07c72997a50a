//! The routes that `melra serve` offers on a port or a socket, and who may use each.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use http::StatusCode;
use melra_actors::Kernel;
use melra_core::policy::Mode;
use tokio_util::sync::CancellationToken;
use url::form_urlencoded::byte_serialize;

use super::{
    api::ReadApi,
    error::WebError,
    kernel_source::KernelSource,
    listener::{Listener, Router},
    mcp::McpEndpoint,
    oauth::{
        self, AuthorizationServer,
        registry::{OAuthClient, OAuthRegistry},
    },
    pages::{DASHBOARD, is_page_path},
    request::HttpRequest,
    response::{HttpResult, Rejection, redirect},
    secret::Secret,
};
use crate::handler::Handler;

/// How long after the server's start the code of `/open` can be used.
const OPEN_CODE_LIFETIME: Duration = Duration::from_secs(60);

/// How callers of a server authenticate.
pub struct AuthSettings {
    /// The operator's token. With `None`, a random one is generated.
    pub token: Option<String>,
    /// The home that keeps OAuth clients. `None` turns OAuth off, as do a socket and enforced mode.
    pub oauth_home: Option<PathBuf>,
}

/// The HTTP server of `melra serve`: MCP, the dashboard with its read-only API, and OAuth.
pub struct WebServer {
    /// On a socket, `Host` and `Origin` are not checked: no web page can reach it, and its clients send any `Host`.
    is_on_socket: bool,
    operator_token: Secret,
    /// The single-use code that `/open` exchanges for the dashboard's URL.
    open_code: Secret,
    open_code_used: AtomicBool,
    started: Instant,
    oauth: Option<AuthorizationServer>,
    kernel: Kernel,
    mcp: McpEndpoint,
    api: ReadApi,
    /// Cancelled when the server stops, which ends open streams.
    closing: CancellationToken,
}

impl WebServer {
    pub fn new(listener: &Listener, handler: Handler, auth: AuthSettings) -> Result<Self, WebError> {
        let is_on_socket = listener.socket_path().is_some();
        let operator_token = match auth.token {
            Some(token) => Secret::from(token),
            None => Secret::random::<16>()?,
        };
        let may_offer_oauth = !is_on_socket && handler.kernel().policy().rules.mode == Mode::Developer;
        let oauth = match auth.oauth_home {
            Some(home) if may_offer_oauth => Some(AuthorizationServer::new(OAuthRegistry::in_home(home))),
            _ => None,
        };

        let closing = CancellationToken::new();
        Ok(Self {
            is_on_socket,
            operator_token,
            open_code: Secret::random::<16>()?,
            open_code_used: AtomicBool::new(false),
            started: Instant::now(),
            oauth,
            kernel: handler.kernel().clone(),
            mcp: McpEndpoint::new(handler.clone(), closing.clone()),
            api: ReadApi::new(KernelSource::Permanent(handler), closing.clone()),
            closing,
        })
    }

    /// Returns the operator's token.
    pub fn token(&self) -> &str {
        self.operator_token.reveal()
    }

    /// Returns the dashboard's path, with the operator's token in its query.
    pub fn dashboard_path(&self) -> String {
        format!("/?token={}", byte_serialize(self.token().as_bytes()).collect::<String>())
    }

    /// Returns a path that redirects to the dashboard once. A browser is started with this rather than the token,
    /// because other users can read its command line.
    pub fn open_path(&self) -> String {
        format!("/open?code={}", self.open_code.reveal())
    }

    /// Serves on `listener` until `stop` completes.
    pub async fn serve(self, listener: Listener, stop: impl Future) {
        let closing = self.closing.clone();
        listener.serve(Arc::new(self), closing, stop).await;
    }

    /// The OAuth server, unless there is none or the policy has since been edited to enforced mode.
    async fn oauth(&self) -> Option<&AuthorizationServer> {
        let oauth = self.oauth.as_ref()?;
        let mode = self.kernel.with_current_policy().await.policy().rules.mode;
        (mode == Mode::Developer).then_some(oauth)
    }

    /// Returns the OAuth client whose token the request has, or `None` if it has the operator's.
    async fn authenticate(
        &self,
        request: &HttpRequest,
        origin: Option<&str>,
    ) -> Result<Option<OAuthClient>, Rejection> {
        let token = match request.bearer_token() {
            Some(token) => token.into(),
            None => request.query().get("token").unwrap_or_default(),
        };
        if self.operator_token.matches(&token) {
            return Ok(None);
        }

        let Some(oauth) = self.oauth().await else { return Err(Rejection::Unauthorized(None)) };
        match oauth.client_with_token(&token).await {
            Some(client) if request.path() == "/mcp" => Ok(Some(client)),
            Some(_) => Err(Rejection::OperatorTokenRequired),
            None => Err(Rejection::Unauthorized(origin.map(oauth::metadata_url))),
        }
    }

    /// Answers `/open`: the first request with the right code is redirected to the dashboard.
    fn redeem_open_code(&self, request: &HttpRequest) -> HttpResult {
        request.require_method("GET")?;
        let is_right_code = self.open_code.matches(&request.query().get("code").unwrap_or_default());
        // A code that was used is reported as used, however late it is sent again.
        let has_expired = self.started.elapsed() > OPEN_CODE_LIFETIME && !self.open_code_used.load(Ordering::Relaxed);
        if !is_right_code || has_expired {
            return Err(Rejection::OpenCodeInvalid);
        }

        let was_used = self.open_code_used.swap(true, Ordering::Relaxed);
        if was_used {
            return Err(Rejection::OpenCodeUsed);
        }
        Ok(redirect(StatusCode::SEE_OTHER, &self.dashboard_path()))
    }
}

impl Router for WebServer {
    /// Checks the `Host`, the token and the `Origin`, in that order, and then routes. `/open` and the routes of OAuth
    /// need no token, because they are how a caller gets one.
    async fn route(self: Arc<Self>, request: HttpRequest) -> HttpResult {
        let origin = if self.is_on_socket { None } else { Some(request.server_origin()?) };
        let oauth_route = match oauth::Route::from_path(request.path()) {
            Some(route) => self.oauth().await.map(|oauth| (oauth, route)),
            None => None,
        };
        let is_public = oauth_route.is_some() || request.path() == "/open";
        let client = if is_public { None } else { self.authenticate(&request, origin.as_deref()).await? };

        if let Some(origin) = &origin {
            request.check_origin(origin)?;
            if let Some((oauth, route)) = oauth_route {
                return oauth.handle(route, request, origin, &self.operator_token).await;
            }
        }
        match request.path() {
            "/open" => self.redeem_open_code(&request),
            "/mcp" => self.mcp.handle(request, client).await,
            path if is_page_path(path) => {
                request.require_method("GET")?;
                Ok(DASHBOARD.response())
            }
            _ => self.api.handle(&request).await,
        }
    }
}
