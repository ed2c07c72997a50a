//! One HTTP request.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Classification, Effect, Risk, Trait};
use crate::{input::number, names::named};

named!(HttpAction { Request = "request" });

named!(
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

    /// A request with no headers and no body, as verification sends.
    pub fn bare(method: Method, url: String, timeout_ms: u64) -> Self {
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

    pub fn classify(&self) -> Classification {
        let reads = matches!(self.method, Method::Get | Method::Head) && self.content.is_none();
        let (effect, risk) = if reads { (Effect::Read, Risk::Low) } else { (Effect::Mutate, Risk::Medium) };
        let capability = format!("http.{}", self.method.name().to_ascii_lowercase());
        Classification { capability, target: target(&self.url), effect, risk, traits: vec![Trait::Network] }
    }
}

/// The URL as it is sent, so that `..` and odd spellings cannot slip past a pattern, less all that may be secret.
pub fn target(url: &str) -> String {
    let Ok(mut parsed) = Url::parse(url) else {
        let located = url.split(['?', '#']).next().unwrap_or_default();
        return located.rsplit('@').next().unwrap_or_default().to_owned();
    };
    parsed.set_query(None);
    parsed.set_fragment(None);
    // These fail only for a URL that cannot have a user.
    let _ = (parsed.set_username(""), parsed.set_password(None));
    parsed.into()
}
