//! The `http` kind, which sends one HTTP request.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{
    classification::{Classification, Effect, Trait},
    description::{ActionDescription, KindDescription},
    operation_kind::OperationKind,
};
use crate::{id::TaskId, input::number, names::named, policy::Policy};

pub use crate::compat::operation_http::*;

named!(
    /// The only action of the `http` kind.
    HttpAction { Request = "request" }
);

named!(
    /// The HTTP methods that a request may use.
    #[derive(Default)]
    Method {
        #[default]
        Get = "GET",
        Head = "HEAD",
        Post = "POST",
        Put = "PUT",
        Patch = "PATCH",
        Delete = "DELETE",
    }
);

// An HTTP request. With only one action there is nothing to narrow, so this is also the form that a client sends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpOp {
    pub action: HttpAction,
    #[serde(default)]
    pub method: Method,
    #[schemars(length(min = 1, max = 4096))]
    pub url: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "propertyNames" = {"minLength": 1, "maxLength": 256},
        "additionalProperties" = {"type": "string", "maxLength": 8192},
        "maxProperties" = 256,
    ))]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 200_000))]
    pub content: Option<String>,
    /// http: sent as Idempotency-Key
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-uncommon" = true))]
    pub spend: Option<Spend>,
    #[serde(default = "number::<{ HttpOp::DEFAULT_RESPONSE_BYTES }>")]
    #[schemars(range(min = 1000, max = 10_485_760))]
    #[schemars(extend("x-uncommon" = true))]
    pub max_response_bytes: u64,
    #[serde(default = "number::<30_000>")]
    #[schemars(range(min = 100, max = 120_000))]
    pub timeout_ms: u64,
}

/// The money that a request moves, as its sender declares it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    #[schemars(length(min = 1, max = 100))]
    pub provider: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub account: Option<String>,
    /// In minor units
    #[schemars(range(max = 1_000_000_000_000_u64))]
    pub amount: u64,
    #[schemars(regex(pattern = "^[A-Z]{3}$"))]
    pub currency: String,
}

impl HttpOp {
    const DEFAULT_RESPONSE_BYTES: u64 = 1_048_576;

    /// Builds a request with no headers and no body, as verification sends.
    pub fn without_headers_or_body(method: Method, url: String, timeout_ms: u64) -> Self {
        Self {
            action: HttpAction::Request,
            method,
            url,
            headers: BTreeMap::new(),
            content: None,
            idempotency_key: None,
            spend: None,
            max_response_bytes: Self::DEFAULT_RESPONSE_BYTES,
            timeout_ms,
        }
    }

    /// Classifies the request, which takes no policy. Only a GET or a HEAD without a body is a read.
    pub fn classify(&self) -> Classification {
        let only_reads = matches!(self.method, Method::Get | Method::Head) && self.content.is_none();
        let effect = if only_reads { Effect::Read } else { Effect::Mutate };
        Classification {
            capability: format!("http.{}", self.method.capability_suffix()),
            target: url_target(&self.url),
            effect,
            risk: effect.usual_risk(),
            traits: vec![Trait::Network],
        }
    }
}

impl Method {
    /// What follows `http.` in the capability of a request with this method.
    fn capability_suffix(self) -> String {
        self.name().to_ascii_lowercase()
    }
}

impl OperationKind for HttpOp {
    fn describe() -> KindDescription {
        let request = ActionDescription {
            name: HttpAction::Request.name(),
            effect: Effect::Mutate,
            fields: &[
                "method",
                "url",
                "headers",
                "content",
                "idempotencyKey",
                "spend",
                "maxResponseBytes",
                "timeoutMs",
            ],
        };
        let example = json!({"kind": "http", "action": "request", "url": "https://example.com/"});
        KindDescription {
            capability_suffixes: Method::ALL.iter().map(|method| method.capability_suffix()).collect(),
            ..KindDescription::new([request], example)
        }
    }

    fn classify(&self, _policy: &Policy) -> Classification {
        // This is the inherent method above, which adapters call without a policy.
        HttpOp::classify(self)
    }

    fn is_same_on_every_machine(&self) -> bool {
        true
    }

    fn destination_url(&self) -> Option<&str> {
        Some(&self.url)
    }

    fn own_origin_url(&self) -> Option<&str> {
        Some(&self.url)
    }

    fn spend(&self) -> Option<&Spend> {
        self.spend.as_ref()
    }

    fn reconciliation_facts(&self, task: TaskId) -> Value {
        json!({"taskId": task, "url": self.url, "method": self.method, "idempotencyKey": self.idempotency_key})
    }
}

/// The target that policy matches for `url`. It has no user, password, query or fragment, which may be secret.
///
/// The URL is spelt as it will be sent, so that `..` and odd spellings cannot slip past a pattern.
pub fn url_target(url: &str) -> String {
    let Ok(mut parsed) = Url::parse(url) else {
        let without_query = url.split(['?', '#']).next().unwrap_or_default();
        return without_query.rsplit('@').next().unwrap_or_default().to_owned();
    };
    parsed.set_query(None);
    parsed.set_fragment(None);
    // These two fail only for a URL that cannot have a user.
    let _ = parsed.set_username("");
    let _ = parsed.set_password(None);
    parsed.into()
}
