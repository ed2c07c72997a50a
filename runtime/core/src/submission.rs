//! Reads a request from the JSON that a client sent, so that none of its fields is dropped unnoticed.

use serde_json::{Map, Value};

use crate::{
    input::{Author, InputReader, Problems},
    operation::{ActionFields, OperationFields, options::OperationOptions},
    refusal::Refusal,
    request::{Budget, Request},
};

/// Checks an agent's request against its schema.
pub(crate) static REQUEST_READER: InputReader<Request<OperationFields>> = InputReader::new(Author::Agent);

/// A command's own timeout comes this long before the end of its task's budget, so that the error names the timeout.
const BUDGET_MARGIN_MS: u64 = 5000;
/// The largest `budget.maxDurationMs` that a request may have.
const MAX_BUDGET_MS: u64 = 900_000;

/// A request from a caller who will see the reply, and so can be told of the fields that a read ignores.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Submission {
    pub request: Request,
    /// The names of the fields that were sent and have no effect. A change never has any.
    pub ignored_fields: Vec<String>,
}

impl From<Request> for Submission {
    fn from(request: Request) -> Self {
        Self { request, ignored_fields: Vec::new() }
    }
}

/// What happens when a read is sent with a field that it cannot honour. A change always refuses such a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum UnusedInRead {
    Ignored,
    Refused,
}

impl Request {
    /// Checks and reads a request as a client sent it.
    ///
    /// A field that the action cannot honour is refused, even in a read. Use [`Submission::read`] for a caller who can
    /// be warned of it instead.
    pub fn read(value: Value) -> Result<Self, Refusal> {
        Ok(Submission::read_with(value, UnusedInRead::Refused)?.request)
    }

    /// Rewrites the other spellings that a request may use. See [`InputReader::normalise_spelling`].
    pub fn respell(value: &mut Value) {
        REQUEST_READER.normalise_spelling(value);
    }
}

impl Submission {
    /// Adds to the ignored fields, for a caller that removed some fields before the request was read.
    pub fn with_ignored_fields(mut self, mut names: Vec<String>) -> Self {
        self.ignored_fields.append(&mut names);
        self
    }

    /// Checks and reads a request as a client sent it, noting the fields that a read cannot honour.
    pub fn read(value: Value) -> Result<Self, Refusal> {
        Self::read_with(value, UnusedInRead::Ignored)
    }

    fn read_with(mut value: Value, unused_in_read: UnusedInRead) -> Result<Self, Refusal> {
        REQUEST_READER.check(&mut value)?;

        // The typed request no longer shows which fields were sent, so these facts are taken first.
        let no_fields = Map::new();
        let fields = value["operation"].as_object().unwrap_or(&no_fields);
        let action = action_of(fields).ok_or_else(|| Refusal::Internal("an action has no list of fields".into()))?;
        let unused_fields = action.unused_fields(fields);
        let sets_max_duration = value["budget"].get("maxDurationMs").is_some();

        let options = OperationOptions::take_from(&mut value["operation"])?;
        let mut request = Request::try_from(REQUEST_READER.build(value)?)?;
        request.operation = options.apply_to(request.operation)?;
        if !sets_max_duration {
            fit_budget_to_timeout(&mut request);
        }

        let may_ignore = action.only_reads && unused_in_read == UnusedInRead::Ignored;
        if !unused_fields.is_empty() && !may_ignore {
            let problems = unused_fields.iter().map(|name| action.unused_field_problem(format!("operation.{name}")));
            return Err(Problems(problems.collect()).into());
        }
        Ok(Self { request, ignored_fields: unused_fields })
    }
}

/// The action that an operation's `kind` and `action` fields name.
fn action_of(fields: &Map<String, Value>) -> Option<ActionFields> {
    let kind = fields.get("kind")?.as_str()?.parse().ok()?;
    ActionFields::find(kind, fields.get("action")?.as_str()?)
}

/// Whether `repeated` is the same request as `stored`, except that its budget was fitted to its timeout.
///
/// A store may hold requests whose default budget was not fitted. Sending one of those again under its idempotency key
/// must not count as a conflict.
pub fn differs_only_by_fitted_budget(mut stored: Request, repeated: &Request) -> bool {
    let had_default_budget = stored.budget.max_duration_ms == Budget::default().max_duration_ms;
    fit_budget_to_timeout(&mut stored);
    had_default_budget && stored == *repeated
}

/// Raises the request's time budget, if need be, so that it outlasts the operation's own timeout.
pub(crate) fn fit_budget_to_timeout(request: &mut Request) {
    if let Some(timeout_ms) = request.operation.as_kind().run_timeout_ms() {
        let needed_ms = (timeout_ms + BUDGET_MARGIN_MS).min(MAX_BUDGET_MS);
        request.budget.max_duration_ms = request.budget.max_duration_ms.max(needed_ms);
    }
}
