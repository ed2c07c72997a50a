//! OAuth for apps on this machine: the authorization code flow with PKCE. Only the operator's token lets one in.

mod consent;
pub(super) mod registry;
mod rules;

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use http::StatusCode;
use melra_actors::now;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    WebError,
    call::{Call, Fields, LONGEST_FORM},
    reply::{Answer, Rejection, Reply, json_with, redirect},
    secret::{Secret, random_hex},
};
use registry::{Book, Client, Registry};
use rules::{Flaw, Petition, is_redirect_uri};

const SCOPE: &str = "melra";
const CODE_LIFE: Duration = Duration::from_secs(300);
const MOST_CODES: usize = 100;
const MOST_REDIRECT_URIS: usize = 10;
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy)]
pub(super) enum Route {
    Resource,
    Server,
    Register,
    Authorize,
    Token,
}

pub(super) struct Authority {
    registry: Registry,
    /// Oldest first.
    codes: Mutex<VecDeque<Code>>,
}

struct Code {
    secret: Secret,
    petition: Petition,
    issued: Instant,
}

#[derive(Deserialize)]
struct Registration {
    #[serde(default)]
    redirect_uris: Value,
    client_name: Option<String>,
}

/// OAuth's own errors have another shape than the rest.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Flawed(#[from] Flaw),
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Broken(#[from] WebError),
}

impl Route {
    pub(super) fn at(path: &str) -> Option<Self> {
        let document = path.strip_prefix("/.well-known/").map(|name| name.strip_suffix("/mcp").unwrap_or(name));
        match (document, path) {
            (Some("oauth-protected-resource"), _) => Some(Self::Resource),
            (Some("oauth-authorization-server" | "openid-configuration"), _) => Some(Self::Server),
            (_, "/oauth/register") => Some(Self::Register),
            (_, "/oauth/authorize") => Some(Self::Authorize),
            (_, "/oauth/token") => Some(Self::Token),
            _ => None,
        }
    }

    fn methods(self) -> &'static str {
        match self {
            Self::Resource | Self::Server => "GET",
            Self::Authorize => "GET, POST",
            Self::Register | Self::Token => "POST",
        }
    }
}

pub(super) fn metadata_url(origin: &str) -> String {
    format!("{origin}/.well-known/oauth-protected-resource")
}

impl Authority {
    pub(super) fn new(registry: Registry) -> Self {
        Self { registry, codes: Mutex::default() }
    }

    pub(super) fn holder_of(&self, token: &str) -> Option<Client> {
        (!token.is_empty()).then(|| self.registry.read().ok()?.holder_of(token).cloned())?
    }

    pub(super) async fn answer(&self, route: Route, call: Call, origin: &str, operator: &Secret) -> Answer {
        call.allow(route.methods())?;
        let answered = match route {
            Route::Resource => Ok(json_with(StatusCode::OK, &resource_metadata(origin))),
            Route::Server => Ok(json_with(StatusCode::OK, &server_metadata(origin))),
            Route::Register => self.register(call).await,
            Route::Authorize if call.is_post() => self.decide(call, operator).await,
            Route::Authorize => self.ask(&call),
            Route::Token => self.redeem(call).await,
        };
        answered.or_else(|failure| match failure {
            Failure::Flawed(flaw) => Ok(flaw.reply()),
            Failure::Rejected(rejection) => Err(rejection),
            Failure::Broken(error) => Err(error.into()),
        })
    }

    async fn register(&self, mut call: Call) -> Result<Reply, Failure> {
        call.require_json()?;
        // Apps register, and pages do not.
        if call.has_origin() {
            return Err(Rejection::OriginNotAllowed.into());
        }
        let Registration { redirect_uris, client_name } =
            serde_json::from_slice(&call.body(LONGEST_FORM).await?).map_err(|_| Flaw::Metadata)?;
        // Desktop apps also list the address of their web version. The reply tells them which ones were kept.
        let offered = redirect_uris.as_array().into_iter().flatten().filter_map(Value::as_str);
        let kept: Vec<_> =
            offered.filter(|uri| is_redirect_uri(uri)).take(MOST_REDIRECT_URIS).map(Into::into).collect();
        if kept.is_empty() {
            return Err(Flaw::RedirectUri.into());
        }
        let name = client_name.as_deref().map(str::trim).filter(|name| !name.is_empty()).unwrap_or("unnamed client");
        let client = Client {
            id: random_hex::<16>()?,
            name: name.chars().take(LONGEST_NAME).collect(),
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
            "client_id_issued_at": client.registered_at.0 / 1000,
        });
        self.change(Flaw::RegistrationFull, |book| book.register(client)).await?;
        Ok(json_with(StatusCode::CREATED, &registered))
    }

    fn ask(&self, call: &Call) -> Result<Reply, Failure> {
        Ok(consent::ask(&Petition::asked(call.query(), &self.registry.read()?)?))
    }

    async fn decide(&self, mut call: Call, operator: &Secret) -> Result<Reply, Failure> {
        let body = call.body(LONGEST_FORM).await?;
        let form = Fields(&body);
        let petition = Petition::read(form, &self.registry.read()?)?;
        if form.get("decision").as_deref() != Some("approve") {
            return Ok(redirect(StatusCode::FOUND, petition.way_back("error", "access_denied")?.as_str()));
        }
        if !operator.matches(form.get("operator_token").unwrap_or_default().trim()) {
            return Ok(consent::ask_again(&petition));
        }
        let secret = Secret::random::<32>()?;
        let client = petition.client.id.clone();
        let way_back = petition.way_back("code", secret.reveal())?;
        self.change(Flaw::Client, move |book| book.approve(&client, now())).await?;
        let mut codes = self.codes();
        if codes.len() >= MOST_CODES {
            codes.pop_front();
        }
        codes.push_back(Code { secret, petition, issued: Instant::now() });
        Ok(redirect(StatusCode::FOUND, way_back.as_str()))
    }

    async fn redeem(&self, mut call: Call) -> Result<Reply, Failure> {
        let body = call.body(LONGEST_FORM).await?;
        let form = Fields(&body);
        if form.get("grant_type").as_deref() != Some("authorization_code") {
            return Err(Flaw::GrantType.into());
        }
        let code = self.spend(&form.get("code").unwrap_or_default());
        let code = code.filter(|code| code.issued.elapsed() < CODE_LIFE && code.petition.is_redeemed_by(form));
        let client = code.ok_or(Flaw::Grant)?.petition.client.id;
        let token = random_hex::<32>()?;
        let issued = json!({"access_token": token, "token_type": "Bearer", "scope": SCOPE});
        self.change(Flaw::Grant, move |book| book.issue(client, &token, now())).await?;
        Ok(json_with(StatusCode::OK, &issued))
    }

    fn spend(&self, given: &str) -> Option<Code> {
        let mut codes = self.codes();
        let place = codes.iter().position(|code| code.secret.matches(given))?;
        codes.remove(place)
    }

    fn codes(&self) -> MutexGuard<'_, VecDeque<Code>> {
        self.codes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn change(
        &self,
        if_declined: Flaw,
        edit: impl FnOnce(&mut Book) -> Option<()> + Send + 'static,
    ) -> Result<(), Failure> {
        let registry = self.registry.clone();
        let changed = tokio::task::spawn_blocking(move || registry.change(edit)).await.map_err(Rejection::from)??;
        Ok(changed.ok_or(if_declined)?)
    }
}

fn resource_metadata(origin: &str) -> Value {
    json!({
        "resource": format!("{origin}/mcp"),
        "authorization_servers": [origin],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    })
}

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
