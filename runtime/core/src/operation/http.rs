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

// An HTTP request. Other kinds have one type for the fields that a client sends and another for the checked operation.
// This kind has a single action, which takes every field, so one type serves as both.
//
// The doc comments on its fields are the terse descriptions that agents see in the tool schema. A field marked
// `x-uncommon` is accepted, but is left out of the short form of that schema.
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
    // The value of the `Idempotency-Key` header, by which the receiving server can recognise a repeated request.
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
    // The amount is in the currency's smallest unit, such as cents.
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

    /// Classifies the request without consulting a policy. Only a GET or a HEAD without a body is a read.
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
            // This is the strongest effect that a request can have. `classify` decides the effect of each one.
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

    /// A URL is taken to name the same resource whichever machine sends to it. So if the outcome of a request is
    /// unknown on one machine, the same request from another machine that shares the store counts as a repeat.
    fn is_same_on_every_machine(&self) -> bool {
        true
    }

    /// The request goes to this URL, so the policy's network rules must admit it.
    fn destination_url(&self) -> Option<&str> {
        Some(&self.url)
    }

    /// Whoever may send this request may also check its evidence at the same scheme, host and port. This is the URL of
    /// `destination_url` again, but the two methods differ for a browser action, which has a destination and earns no
    /// such right.
    fn own_origin_url(&self) -> Option<&str> {
        Some(&self.url)
    }

    fn spend(&self) -> Option<&Spend> {
        self.spend.as_ref()
    }

    /// If the response is lost, a predicate can still insert these values into a URL, as in `{{idempotencyKey}}`, to
    /// ask the server whether the request took effect.
    fn reconciliation_facts(&self, task: TaskId) -> Value {
        json!({"taskId": task, "url": self.url, "method": self.method, "idempotencyKey": self.idempotency_key})
    }
}

/// The target that policy matches for `url`. It has no user, password, query or fragment, which may be secret.
///
/// The URL is spelt as it will be sent, so that `..` and odd spellings cannot slip past a pattern.
pub fn url_target(url: &str) -> String {
    let Ok(mut parsed) = Url::parse(url) else {
        // A text that is no URL is never sent, but its target is still stored and shown. So the parts that may be
        // secret are cut off by their punctuation: all from the first `?` or `#`, and all up to the last `@`.
        let without_query = url.split(['?', '#']).next().unwrap_or_default();
        let without_user = without_query.rsplit('@').next().unwrap_or_default();
        return without_user.to_owned();
    };
    parsed.set_query(None);
    parsed.set_fragment(None);
    // These two fail only for a URL that cannot have a user.
    let _ = parsed.set_username("");
    let _ = parsed.set_password(None);
    parsed.into()
}
