//! Takes an HTTP operation through its stages: policy, name lookup, credentials, sending, and reading the response.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Observation, Output, Permit, Probe, Survey, SurveyPurpose},
    operation::{HttpOp, Operation},
    policy::{Credential, Mode, Policy, Rules},
};

use super::{
    connection::{ConnectedFlag, LazyTlsConfig, build_client},
    credential::LoadedCredentials,
    destination::checked_addresses,
    error::{HttpError, RequestFailure},
    request::build_request,
    response::HttpResult,
};
use crate::{AdapterContext, replaceable::Replaceable};

/// Performs the HTTP operations, and answers probes, which are requests made to check a task's evidence.
#[derive(Debug)]
pub struct HttpAdapter {
    policy: Replaceable<Policy>,
    tls: LazyTlsConfig,
}

/// A request that has passed the checks which need no name lookup and no secret.
struct CheckedRequest<'a> {
    url: url::Url,
    request: reqwest::Request,
    /// The credentials that policy attaches to this request, with their names.
    credentials: Vec<(&'a str, &'a Credential)>,
}

impl<'a> CheckedRequest<'a> {
    fn new(rules: &'a Rules, operation: &HttpOp) -> Result<Self, HttpError> {
        let url = rules.check_url(&operation.url)?;
        let request = build_request(operation, url.clone())?;
        let credentials =
            rules.credentials_for(operation, &url).map_err(|name| HttpError::CredentialOutOfScope(name.into()))?;
        Ok(Self { url, request, credentials })
    }
}

impl HttpAdapter {
    pub fn new(context: AdapterContext) -> Self {
        Self { policy: Replaceable::new(context.policy), tls: LazyTlsConfig::default() }
    }

    /// Sends the request and reads its response, unless its timeout passes or `stopped` resolves first.
    async fn send(
        &self,
        operation: &HttpOp,
        mode: Mode,
        stopped: impl Future<Output = ()>,
    ) -> Result<HttpResult, RequestFailure> {
        let connected = ConnectedFlag::default();
        let timeout = Duration::from_millis(operation.timeout_ms);
        let outcome = tokio::select! {
            biased;
            () = stopped => Err(HttpError::Stopped),
            outcome = tokio::time::timeout(timeout, self.exchange(operation, mode, &connected)) => {
                outcome.unwrap_or(Err(HttpError::Timeout))
            }
        };
        // The exchange has been dropped by now, so a connection that is not up yet never will be.
        outcome.map_err(|error| RequestFailure { error, maybe_sent: connected.is_set() })
    }

    /// Runs every stage of one request, with no time limit. Sets `connected` once something may have been sent.
    async fn exchange(
        &self,
        operation: &HttpOp,
        mode: Mode,
        connected: &ConnectedFlag,
    ) -> Result<HttpResult, HttpError> {
        let process_policy = self.policy.get();
        let policy = process_policy.for_mode(mode);
        let CheckedRequest { url, mut request, credentials } = CheckedRequest::new(&policy.rules, operation)?;
        let addresses = checked_addresses(&policy.rules, &url).await?;
        let LoadedCredentials { names, headers, masker } = LoadedCredentials::load(&credentials).await?;
        request.headers_mut().extend(headers);

        let client = build_client(addresses, self.tls.for_url(&url).await?, connected.clone())?;
        let response = client.execute(request).await.map_err(HttpError::from_send_error)?;
        HttpResult::read(response, operation, url, names, masker).await
    }
}

#[async_trait]
impl Adapter for HttpAdapter {
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Http(operation) = permit.operation() else {
            return Err(Fault::Refused("operation_kind_mismatch".into()));
        };
        self.send(operation, permit.mode(), handle.stopped()).await?.to_output()
    }

    /// Warns at planning of a refusal that needs no lookup and no secret, so that nobody is asked to approve it.
    async fn survey(&self, operation: &Operation, purpose: SurveyPurpose) -> Result<Survey, Fault> {
        if purpose == SurveyPurpose::Planning
            && let Operation::Http(operation) = operation
            && let Err(error) = CheckedRequest::new(&self.policy.get().rules, operation)
        {
            let obstacle = RequestFailure { error, maybe_sent: false }.into();
            return Ok(Survey { obstacle: Some(obstacle), ..Survey::default() });
        }
        Ok(Survey::default())
    }

    fn set_policy(&self, policy: &Arc<Policy>) {
        self.policy.set(policy.clone());
    }

    /// Sends a probe's request under the same policy as an operation. A response of any status is an answer.
    async fn observe(&self, probe: &Probe) -> Observation {
        let operation = match probe {
            // A probe comes with no permit, so it must change nothing.
            Probe::Http(operation) if !operation.classify().effect.is_change() => operation,
            _ => return Observation::Unanswerable("evidence_verifier_unavailable".into()),
        };
        let never_stopped = std::future::pending();
        let result = match self.send(operation, self.policy.get().rules.mode, never_stopped).await {
            Ok(result) => result,
            Err(failure) => return failure.into(),
        };
        match result.to_output() {
            Ok(output) => Observation::Response(output.result),
            Err(fault) => Observation::Silent(fault.to_string()),
        }
    }
}
