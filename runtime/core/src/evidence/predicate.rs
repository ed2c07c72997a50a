//! The statements about the world, or about a result, that a request can ask MELRA to check.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    input::number,
    names::named,
    operation::{Operation, http::Method},
    pattern::Pattern,
    refusal::Refusal,
};

named!(
    /// Whose word an item rests on: the adapter's, MELRA's own look, a second party's, or a judge's.
    Strength {
        // The adapter's own result says so.
        Execution = "execution",
        // MELRA read the file or the record itself.
        State = "state",
        // A server said so in answer to a separate request.
        Independent = "independent",
        // A person or a model judged it so.
        Semantic = "semantic",
    }
);

named!(
    /// The HTTP methods that a check may use, neither of which changes anything.
    #[derive(Default)]
    ReadMethod {
        #[default]
        Get = "GET",
        Head = "HEAD",
    }
);

/// A JSON value that is neither a list nor an object.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Scalar {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(String),
}

impl JsonSchema for Scalar {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["string", "number", "boolean", "null"]})
    }
}

impl Scalar {
    /// Compares without coercion, except that JSON does not tell 1 from 1.0.
    pub fn equals(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Null, Value::Null) => true,
            (Self::Bool(expected), Value::Bool(found)) => expected == found,
            (Self::Text(expected), Value::String(found)) => expected == found,
            (Self::Number(expected), Value::Number(found)) => {
                let has_float = expected.is_f64() || found.is_f64();
                if has_float { expected.as_f64() == found.as_f64() } else { expected == found }
            }
            _ => false,
        }
    }
}

// One statement in a request's `requiredEvidence` or `reconciliation`. Doc comments here are part of the tool schema.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Predicate {
    ResultEquals {
        /// A dotted path in the result, or for file_* a file
        #[schemars(length(min = 1, max = 512))]
        path: String,
        value: Scalar,
    },
    ResultContains {
        #[schemars(length(min = 1, max = 512))]
        path: String,
        #[schemars(length(max = 10_000))]
        value: String,
    },
    ExitCode {
        #[serde(default)]
        value: i64,
    },
    UrlMatches {
        #[schemars(length(min = 1, max = 2000))]
        pattern: Pattern,
    },
    PageContains {
        #[schemars(length(min = 1, max = 10_000))]
        text: String,
    },
    FileExists {
        #[schemars(length(min = 1, max = 4096))]
        path: String,
    },
    FileAbsent {
        #[schemars(length(min = 1, max = 4096))]
        path: String,
    },
    FileHash {
        #[schemars(length(min = 1, max = 4096))]
        path: String,
        #[schemars(regex(pattern = "^[0-9a-f]{64}$"))]
        sha256: String,
    },
    FileContains {
        #[schemars(length(min = 1, max = 4096))]
        path: String,
        #[schemars(length(min = 1, max = 10_000))]
        text: String,
    },
    // MELRA fetches `url` itself, and expects `value` at the dotted `path` in the response.
    HttpResourceMatches {
        /// {{path}} inserts a value from the result
        #[schemars(length(min = 1, max = 4096))]
        url: String,
        #[serde(default)]
        #[schemars(extend("x-uncommon" = true))]
        method: ReadMethod,
        #[schemars(length(min = 1, max = 512))]
        path: String,
        value: Scalar,
        #[serde(default = "number::<15_000>")]
        #[schemars(range(min = 100, max = 60_000))]
        #[schemars(extend("x-uncommon" = true))]
        timeout_ms: u64,
        // In reconciliation, how long the server may take to show the change. Until then, a miss proves nothing.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(max = 3_600_000))]
        #[schemars(extend("x-uncommon" = true))]
        settle_ms: Option<u64>,
    },
    // A verifier that the embedding program has registered makes the check.
    Custom {
        #[schemars(length(min = 1, max = 128))]
        #[schemars(extend("x-uncommon" = true))]
        verifier: String,
        #[serde(default)]
        #[schemars(extend("maxProperties" = 64))]
        #[schemars(extend("x-uncommon" = true))]
        params: BTreeMap<String, Scalar>,
    },
    // A judge, who may be a person or a model, answers `question`.
    Semantic {
        #[schemars(length(min = 1, max = 10_000))]
        question: String,
        #[serde(default)]
        #[schemars(length(max = 20), inner(length(min = 1, max = 512)))]
        #[schemars(extend("x-uncommon" = true))]
        artifacts: Vec<String>,
    },
}

impl Predicate {
    /// The `type` of the item of evidence that reports this predicate.
    pub fn item_type(&self) -> String {
        let name = match self {
            Self::ResultEquals { .. } => "result_equals",
            Self::ResultContains { .. } => "result_contains",
            Self::ExitCode { .. } => "exit_code",
            Self::UrlMatches { .. } => "url_matches",
            Self::PageContains { .. } => "page_contains",
            Self::FileExists { .. } => "file_exists",
            Self::FileAbsent { .. } => "file_absent",
            Self::FileHash { .. } => "file_hash",
            Self::FileContains { .. } => "file_contains",
            Self::HttpResourceMatches { .. } => "http_resource_matches",
            Self::Semantic { .. } => "semantic",
            Self::Custom { verifier, .. } => return format!("custom:{verifier}"),
        };
        name.into()
    }

    /// Whose word a check of this predicate rests on.
    pub fn strength(&self) -> Strength {
        match self {
            Self::HttpResourceMatches { .. } => Strength::Independent,
            Self::Semantic { .. } => Strength::Semantic,
            Self::FileExists { .. } | Self::FileAbsent { .. } | Self::FileHash { .. } | Self::FileContains { .. } => {
                Strength::State
            }
            _ => Strength::Execution,
        }
    }

    /// The path of the file that the predicate looks at.
    pub fn file_path(&self) -> Option<&str> {
        match self {
            Self::FileExists { path }
            | Self::FileAbsent { path }
            | Self::FileHash { path, .. }
            | Self::FileContains { path, .. } => Some(path),
            _ => None,
        }
    }

    /// Refuses a predicate that nothing here can check. `verifiers` are the names that `custom` may use.
    pub fn check_verifier(&self, verifiers: &[String]) -> Result<(), Refusal> {
        match self {
            Self::Custom { verifier, .. } if !verifiers.contains(verifier) => {
                Err(Refusal::VerifierUnavailable(verifier.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Whether checking the predicate means asking another party, which may take long.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::HttpResourceMatches { .. } | Self::Custom { .. })
    }

    /// Makes the predicate that the result's value at `path` is `true`.
    pub fn result_is_true(path: &str) -> Self {
        Self::ResultEquals { path: path.into(), value: Scalar::Bool(true) }
    }

    /// The evidence of a change whose request names none.
    pub fn defaults_for(operation: &Operation) -> Vec<Self> {
        operation.as_kind().default_evidence()
    }
}

impl From<ReadMethod> for Method {
    fn from(method: ReadMethod) -> Self {
        match method {
            ReadMethod::Get => Self::Get,
            ReadMethod::Head => Self::Head,
        }
    }
}
