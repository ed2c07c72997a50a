//! Refuses paths that only a shell understands. Taken literally, `~/notes` would make a folder named `~`.

use super::operation_kind::PathField;
use crate::{evidence::Predicate, input::Problem, refusal::Refusal, request::Request};

/// The first part of `path`, if a shell would replace it: `~`, `~user/`, `$NAME/` in capitals, or `${name}`.
pub(crate) fn unexpanded_start(path: &str) -> Option<&str> {
    let first_part = path.split('/').next().unwrap_or_default();
    let is_home = matches!(first_part, "~" | "$HOME");
    let is_braced_variable = first_part.starts_with("${") && first_part.ends_with('}');

    // Without a `/` after it, `~name` or `$NAME` is more likely a file's real name.
    let is_folder = first_part.len() < path.len();
    let is_user_home = first_part.strip_prefix('~').is_some_and(is_user_name);
    let is_variable = first_part.strip_prefix('$').is_some_and(is_variable_name);

    let is_expanded = is_home || is_braced_variable || is_folder && (is_user_home || is_variable);
    is_expanded.then_some(first_part)
}

fn is_user_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_lowercase() || b"+-_".contains(&byte))
}

fn is_variable_name(name: &str) -> bool {
    name.len() > 1 && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

/// Refuses a request with a path that starts with what only a shell would expand. A command's own arguments are checked
/// by the terminal adapter.
pub(crate) fn check_request(request: &Request) -> Result<(), Refusal> {
    let mut paths = request.operation.as_kind().path_fields();
    paths.extend(evidence_paths("requiredEvidence", &request.required_evidence));
    paths.extend(evidence_paths("reconciliation", &request.reconciliation));

    for PathField { field, path } in paths {
        if let Some(start) = unexpanded_start(path) {
            let reason = format!(
                "there is no shell to expand {start}; give an absolute path, or one relative to the workspace \
                 (./{start} names a folder that is really called that)"
            );
            return Err(Refusal::InvalidArguments(Problem::new(field, reason).into()));
        }
    }
    Ok(())
}

/// The paths that the `predicates` of the request's `field` look at.
fn evidence_paths<'a>(field: &'static str, predicates: &'a [Predicate]) -> impl Iterator<Item = PathField<'a>> {
    predicates.iter().filter_map(Predicate::file_path).map(move |path| PathField { field, path })
}
