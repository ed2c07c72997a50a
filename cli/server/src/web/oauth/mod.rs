//! OAuth for apps on this machine: the authorization code flow with PKCE.
//!
//! Any app may register, but only the operator's token, entered on the consent page, lets it in.

mod authorization;
mod consent;
mod error;
pub(super) mod registry;

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use http::StatusCode;
use melra_actors::now;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{
    error::WebError,
    request::{FormFields, HttpRequest, MAX_FORM_BYTES},
    response::{HttpResponse, HttpResult, Rejection, json_response, redirect},
    secret::{Secret, random_hex},
};
use authorization::{AuthorizationRequest, is_local_redirect_uri};
use error::OAuthError;
use registry::{OAuthClient, OAuthRegistry, RegistryContents};

const SCOPE: &str = "melra";
const CODE_LIFETIME: Duration = Duration::from_secs(300);
const MAX_CODES: usize = 100;
const MAX_REDIRECT_URIS: usize = 10;
const MAX_CLIENT_NAME_CHARS: usize = 200;

/// The routes of OAuth, none of which needs a bearer token.
#[derive(Clone, Copy)]
pub(super) enum Route {
    ResourceMetadata,
    ServerMetadata,
    Register,
    Authorize,
    Token,
}

/// Registers clients, asks the operator for consent, and issues tokens.
pub(super) struct AuthorizationServer {
    registry: OAuthRegistry,
    /// The codes that have been issued and not yet used, oldest first.
    codes: Mutex<VecDeque<AuthorizationCode>>,
}

/// A single-use code that the operator has granted, and that its client exchanges for a token.
struct AuthorizationCode {
    secret: Secret,
    authorization: AuthorizationRequest,
    issued: Instant,
}

/// The body of `POST /oauth/register`.
#[derive(Deserialize)]
struct RegistrationBody {
    /// Any JSON is accepted here, so that a value which is not a list gets OAuth's error for redirect URIs.
    #[serde(default)]
    redirect_uris: Value,
    client_name: Option<String>,
}

/// Why an OAuth route failed. OAuth's own errors are answered in another shape than the rest.
#[derive(Debug, thiserror::Error)]
enum RouteError {
    #[error(transparent)]
    OAuth(#[from] OAuthError),
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Internal(#[from] WebError),
}

impl Route {
    pub(super) fn from_path(path: &str) -> Option<Self> {
        if let Some(document) = path.strip_prefix("/.well-known/") {
            // A client may add the resource's path, `/mcp`, to the name of a document (RFC 9728).
            return match document.strip_suffix("/mcp").unwrap_or(document) {
                "oauth-protected-resource" => Some(Self::ResourceMetadata),
                "oauth-authorization-server" | "openid-configuration" => Some(Self::ServerMetadata),
                _ => None,
            };
        }
        match path {
            "/oauth/register" => Some(Self::Register),
            "/oauth/authorize" => Some(Self::Authorize),
            "/oauth/token" => Some(Self::Token),
            _ => None,
        }
    }

    fn methods(self) -> &'static str {
        match self {
            Self::ResourceMetadata | Self::ServerMetadata => "GET",
            Self::Authorize => "GET, POST",
            Self::Register | Self::Token => "POST",
        }
    }
}

/// Returns the URL at which a client learns how to get a token.
pub(super) fn metadata_url(origin: &str) -> String {
    format!("{origin}/.well-known/oauth-protected-resource")
}

impl AuthorizationServer {
    pub(super) fn new(registry: OAuthRegistry) -> Self {
        Self { registry, codes: Mutex::default() }
    }

    /// Returns the client that was issued `token`. A registry that cannot be read grants nothing.
    pub(super) async fn client_with_token(&self, token: &str) -> Option<OAuthClient> {
        if token.is_empty() {
            return None;
        }
        let contents = self.read_registry().await.ok()?;
        contents.client_with_token(token).cloned()
    }

    pub(super) async fn handle(
        &self,
        route: Route,
        request: HttpRequest,
        origin: &str,
        operator_token: &Secret,
    ) -> HttpResult {
        request.require_method(route.methods())?;
        let outcome = match route {
            Route::ResourceMetadata => Ok(json_response(StatusCode::OK, &resource_metadata(origin))),
            Route::ServerMetadata => Ok(json_response(StatusCode::OK, &server_metadata(origin))),
            Route::Register => self.register(request).await,
            Route::Authorize if request.is_post() => self.record_decision(request, operator_token).await,
            Route::Authorize => self.show_consent_page(&request).await,
            Route::Token => self.issue_token(request).await,
        };
        match outcome {
            Ok(response) => Ok(response),
            Err(RouteError::OAuth(error)) => Ok(error.into_response()),
            Err(RouteError::Rejected(rejection)) => Err(rejection),
            Err(RouteError::Internal(error)) => Err(error.into()),
        }
    }

    /// Registers a new client, which is not yet approved.
    async fn register(&self, mut request: HttpRequest) -> Result<HttpResponse, RouteError> {
        request.require_json()?;
        // Only apps may register. A request with an `Origin` comes from a web page.
        if request.has_origin() {
            return Err(Rejection::OriginNotAllowed.into());
        }
        let body = request.read_body(MAX_FORM_BYTES).await?;
        let RegistrationBody { redirect_uris, client_name } =
            serde_json::from_slice(&body).map_err(|_| OAuthError::InvalidClientMetadata)?;

        // Desktop apps also list the address of their web version. The response tells them which ones were kept.
        let offered = redirect_uris.as_array().into_iter().flatten().filter_map(Value::as_str);
        let kept: Vec<_> =
            offered.filter(|uri| is_local_redirect_uri(uri)).take(MAX_REDIRECT_URIS).map(Into::into).collect();
        if kept.is_empty() {
            return Err(OAuthError::InvalidRedirectUri.into());
        }

        let name = client_name.as_deref().map(str::trim).filter(|name| !name.is_empty()).unwrap_or("unnamed client");
        let client = OAuthClient {
            id: random_hex::<16>()?,
            name: name.chars().take(MAX_CLIENT_NAME_CHARS).collect(),
            redirect_uris: kept,
            registered_at: now(),
            approved_at: None,
        };
        let registered = json!({
            "client_id": client.id,
            "client_name": client.name,
            "redirect_uris": client.redirect_uris,
            "grant_types": ["authorization_code"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
            // OAuth counts seconds, and a `Timestamp` counts milliseconds.
            "client_id_issued_at": client.registered_at.0 / 1000,
        });
        self.update_registry(|contents| contents.register(client)).await?;
        Ok(json_response(StatusCode::CREATED, &registered))
    }

    async fn show_consent_page(&self, request: &HttpRequest) -> Result<HttpResponse, RouteError> {
        let contents = self.read_registry().await?;
        let authorization = AuthorizationRequest::from_query(request.query(), &contents)?;
        Ok(consent::first_page(&authorization))
    }

    /// Answers the consent page's form. The browser is sent back to the client with a code, or with an error.
    async fn record_decision(
        &self,
        mut request: HttpRequest,
        operator_token: &Secret,
    ) -> Result<HttpResponse, RouteError> {
        let body = request.read_body(MAX_FORM_BYTES).await?;
        let form = FormFields(&body);
        let authorization = AuthorizationRequest::from_form(form, &self.read_registry().await?)?;
        if form.get("decision").as_deref() != Some("approve") {
            return Ok(redirect(StatusCode::FOUND, authorization.redirect_url("error", "access_denied")?.as_str()));
        }
        if !operator_token.matches(form.get("operator_token").unwrap_or_default().trim()) {
            return Ok(consent::page_after_wrong_token(&authorization));
        }

        let secret = Secret::random::<32>()?;
        let redirect_url = authorization.redirect_url("code", secret.reveal())?;
        let client_id = authorization.client.id.clone();
        self.update_registry(move |contents| contents.approve(&client_id, now())).await?;

        let mut codes = self.lock_codes();
        if codes.len() >= MAX_CODES {
            codes.pop_front();
        }
        codes.push_back(AuthorizationCode { secret, authorization, issued: Instant::now() });
        Ok(redirect(StatusCode::FOUND, redirect_url.as_str()))
    }

    /// Exchanges a code for an access token. The code is used up even if the exchange fails.
    async fn issue_token(&self, mut request: HttpRequest) -> Result<HttpResponse, RouteError> {
        let body = request.read_body(MAX_FORM_BYTES).await?;
        let form = FormFields(&body);
        if form.get("grant_type").as_deref() != Some("authorization_code") {
            return Err(OAuthError::UnsupportedGrantType.into());
        }
        let code = self.take_code(&form.get("code").unwrap_or_default()).ok_or(OAuthError::InvalidGrant)?;
        if code.issued.elapsed() >= CODE_LIFETIME || !code.authorization.is_redeemed_by(form) {
            return Err(OAuthError::InvalidGrant.into());
        }

        let client_id = code.authorization.client.id;
        let token = random_hex::<32>()?;
        let issued = json!({"access_token": token, "token_type": "Bearer", "scope": SCOPE});
        self.update_registry(move |contents| contents.add_token(client_id, &token, now())).await?;
        Ok(json_response(StatusCode::OK, &issued))
    }

    fn take_code(&self, given: &str) -> Option<AuthorizationCode> {
        let mut codes = self.lock_codes();
        let index = codes.iter().position(|code| code.secret.matches(given))?;
        codes.remove(index)
    }

    fn lock_codes(&self) -> MutexGuard<'_, VecDeque<AuthorizationCode>> {
        self.codes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the registry on a blocking thread, so that a hung file system cannot stall the runtime.
    async fn read_registry(&self) -> Result<RegistryContents, RouteError> {
        let registry = self.registry.clone();
        let read = spawn_blocking(move || registry.read()).await.map_err(Rejection::from)?;
        Ok(read?)
    }

    /// Applies `edit` to the registry on a blocking thread, and returns once the change is on disk.
    async fn update_registry(
        &self,
        edit: impl FnOnce(&mut RegistryContents) -> Result<(), OAuthError> + Send + 'static,
    ) -> Result<(), RouteError> {
        let registry = self.registry.clone();
        let updated = spawn_blocking(move || registry.update(edit)).await.map_err(Rejection::from)?;
        let edit_result = updated?;
        Ok(edit_result?)
    }
}

/// Builds the document that tells a client which server issues tokens for `/mcp` (RFC 9728).
fn resource_metadata(origin: &str) -> Value {
    json!({
        "resource": format!("{origin}/mcp"),
        "authorization_servers": [origin],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    })
}

/// Builds the document that tells a client where the routes of OAuth are, and what they support (RFC 8414).
fn server_metadata(origin: &str) -> Value {
    json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/oauth/authorize"),
        "token_endpoint": format!("{origin}/oauth/token"),
        "registration_endpoint": format!("{origin}/oauth/register"),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "scopes_supported": [SCOPE],
    })
}
