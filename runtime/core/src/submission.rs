//! Reading a request as a client sent it, so that no field of it is dropped unnoticed.

use serde_json::{Map, Value};

use crate::{
    input::{Author, Form, Problems},
    operation::{ActionFields, FileOptions, Operation, OperationFields, TerminalOp},
    refusal::Refusal,
    request::{Budget, Request},
};

pub(crate) static FORM: Form<Request<OperationFields>> = Form::new(Author::Agent);

/// A command's own timeout comes this long before the end of its task's budget, so that the error names the timeout.
const BUDGET_MARGIN_MS: u64 = 5000;
const LONGEST_BUDGET_MS: u64 = 900_000;

/// A request from a caller who will see the reply, and so can be told of the fields that a read ignores.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Submission {
    pub request: Request,
    /// The fields that were sent and have no effect. A change has none.
    pub ignored_fields: Vec<String>,
}

impl From<Request> for Submission {
    fn from(request: Request) -> Self {
        Self { request, ignored_fields: Vec::new() }
    }
}

/// What becomes of a field that a read cannot honour. A change always refuses one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnusedInRead {
    Ignored,
    Refused,
}

impl Submission {
    /// For a front end that has set fields aside itself.
    pub fn ignoring(mut self, mut names: Vec<String>) -> Self {
        self.ignored_fields.append(&mut names);
        self
    }

    pub fn read(value: Value) -> Result<Self, Refusal> {
        Self::read_with(value, UnusedInRead::Ignored)
    }

    pub(crate) fn read_with(mut value: Value, in_read: UnusedInRead) -> Result<Self, Refusal> {
        FORM.check(&mut value)?;
        let no_fields = Map::new();
        let fields = value["operation"].as_object().unwrap_or(&no_fields);
        let action = action_of(fields).ok_or_else(|| Refusal::Internal("an action has no list of fields".into()))?;
        let unused = action.unused(fields);
        let file_options = FileOptions::among(fields)?;
        let has_budget = value["budget"].get("maxDurationMs").is_some();

        let mut request = Request::try_from(FORM.build(value)?)?;
        if let Operation::File(file) = request.operation {
            let file = file.with_options(file_options);
            file.check_options()?;
            request.operation = Operation::File(file);
        }
        if !has_budget {
            fit_budget_to_timeout(&mut request);
        }

        let may_ignore = action.only_reads && in_read == UnusedInRead::Ignored;
        if !unused.is_empty() && !may_ignore {
            let problems = unused.iter().map(|name| action.problem(format!("operation.{name}")));
            return Err(Problems(problems.collect()).into());
        }
        Ok(Self { request, ignored_fields: unused })
    }
}

fn action_of(fields: &Map<String, Value>) -> Option<ActionFields> {
    let kind = fields.get("kind")?.as_str()?.parse().ok()?;
    ActionFields::of(kind, fields.get("action")?.as_str()?)
}

/// Whether `repeated` is `stored` but for a budget that now follows its timeout, which format 1 left at the default.
pub fn differs_only_by_fitted_budget(mut stored: Request, repeated: &Request) -> bool {
    let had_default = stored.budget.max_duration_ms == Budget::default().max_duration_ms;
    fit_budget_to_timeout(&mut stored);
    had_default && stored == *repeated
}

pub(crate) fn fit_budget_to_timeout(request: &mut Request) {
    if let Operation::Terminal(TerminalOp::Run(invocation)) = &request.operation {
        let needed = (invocation.timeout_ms + BUDGET_MARGIN_MS).min(LONGEST_BUDGET_MS);
        request.budget.max_duration_ms = request.budget.max_duration_ms.max(needed);
    }
}
