//! One HTTP request on one connection, to an address that policy has checked.
//!
//! Until that connection is up, nothing can have been sent. From then on, anything may have been.

mod body;
mod compression;
mod connection;
mod credential;
pub(crate) mod destination;
mod echo;
mod error;
mod request;
mod response;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose},
    operation::{HttpOp, Operation},
    policy::{Credential, Mode, Policy, Rules},
};

use crate::AdapterContext;
use connection::Connected;
use credential::Secrets;
use error::Failure;
use response::Response;
pub(crate) use {connection::Tls, error::HttpError};

#[derive(Debug)]
pub struct HttpAdapter {
    policy: Arc<Policy>,
    tls: Tls,
}

/// A request that has passed the checks which need nothing from outside.
struct Prepared<'a> {
    url: url::Url,
    request: reqwest::Request,
    credentials: Vec<(&'a str, &'a Credential)>,
}

impl<'a> Prepared<'a> {
    fn new(rules: &'a Rules, operation: &HttpOp) -> Result<Self, HttpError> {
        let url = rules.check_url(&operation.url)?;
        let request = request::build(operation, url.clone())?;
        let credentials = rules.credentials_for(operation, &url).map_err(|name| HttpError::NotCovered(name.into()))?;
        Ok(Self { url, request, credentials })
    }
}

impl HttpAdapter {
    pub fn new(surroundings: AdapterContext) -> Self {
        Self { policy: surroundings.policy, tls: Tls::default() }
    }

    async fn send(
        &self,
        operation: &HttpOp,
        mode: Mode,
        stopped: impl Future<Output = ()>,
    ) -> Result<Response, Failure> {
        let connected = Connected::default();
        let limit = Duration::from_millis(operation.timeout_ms);
        let ended = tokio::select! {
            biased;
            () = stopped => Err(HttpError::Stopped),
            ended = tokio::time::timeout(limit, self.exchange(operation, mode, &connected)) => {
                ended.unwrap_or(Err(HttpError::Timeout))
            }
        };
        // The exchange has been dropped by now, so a connection that is not up yet never will be.
        ended.map_err(|error| Failure { error, maybe_sent: connected.get() })
    }

    async fn exchange(&self, operation: &HttpOp, mode: Mode, connected: &Connected) -> Result<Response, HttpError> {
        let policy = self.policy.under(mode);
        let rules = &policy.rules;
        let Prepared { url, mut request, credentials } = Prepared::new(rules, operation)?;
        let addresses = destination::checked_addresses(rules, &url).await?;
        let Secrets { names, headers, echoes } = Secrets::read(&credentials).await?;
        request.headers_mut().extend(headers);

        let client = connection::client(addresses, self.tls.for_url(&url).await?, connected.clone())?;
        let reply = client.execute(request).await.map_err(HttpError::before_response)?;
        Response::read(reply, operation, url, names, echoes).await
    }
}

/// A client for an address that the operator configured, which is no agent's choice and so passes no policy.
#[cfg(feature = "browser")]
pub(crate) async fn operators_client(url: &url::Url) -> Result<reqwest::Client, String> {
    let client = async {
        connection::client(destination::addresses(url).await?, Tls::default().for_url(url).await?, Connected::default())
    };
    client.await.map_err(|error: HttpError| error.to_string())
}

#[async_trait]
impl Adapter for HttpAdapter {
    async fn dispatch(&self, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Http(operation) = permit.operation() else {
            return Err(Fault::Refused("operation_kind_mismatch".into()));
        };
        self.send(operation, permit.mode(), leash.stopped()).await?.output()
    }

    /// Warns of a refusal that needs no lookup and no secret, so that nobody is asked to approve it.
    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        let (Operation::Http(operation), SurveyPurpose::Planning) = (operation, purpose) else {
            return Ok(Survey::default());
        };
        let refusal = Prepared::new(&self.policy.rules, operation).err();
        Ok(Survey { obstacle: refusal.map(|error| Failure { error, maybe_sent: false }.into()), ..Survey::default() })
    }

    async fn observe(&self, probe: &Probe) -> Observation {
        match probe {
            // A probe comes with no permit, so it must change nothing.
            Probe::Http(operation) if !operation.classify().effect.is_change() => {
                match self
                    .send(operation, self.policy.rules.mode, std::future::pending())
                    .await
                    .map(|response| response.output())
                {
                    Ok(Ok(output)) => Observation::Response(output.result),
                    Ok(Err(fault)) => Observation::Silent(fault.to_string()),
                    Err(failure) => failure.into(),
                }
            }
            _ => Observation::Unanswerable("evidence_verifier_unavailable".into()),
        }
    }
}
