//! Paths that only a shell understands. Taken literally, `~/notes` would make a folder named `~`.

use super::{Operation, browser::Step};
use crate::{evidence::Predicate, input::Problem, refusal::Refusal, request::Request};

/// The first part of `path`, if a shell would replace it: `~`, `~user/`, `$NAME/` in capitals, or `${name}`.
pub(crate) fn unexpanded_start(path: &str) -> Option<&str> {
    let first = path.split('/').next().unwrap_or_default();
    let is_folder = first.len() < path.len();
    let is_user = |name: &str| name.bytes().all(|byte| byte.is_ascii_lowercase() || b"+-_".contains(&byte));
    let is_variable = |name: &str| name.len() > 1 && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let is_expanded = matches!(first, "~" | "$HOME")
        || first.starts_with("${") && first.ends_with('}')
        || is_folder
            && (first.strip_prefix('~').is_some_and(is_user) || first.strip_prefix('$').is_some_and(is_variable));
    is_expanded.then_some(first)
}

/// Refuses a request with a path that starts with what only a shell would expand. A command's own arguments are
/// judged by its adapter.
pub(crate) fn refuse(request: &Request) -> Result<(), Refusal> {
    let mut paths: Vec<(&str, &str)> = Vec::new();
    match &request.operation {
        Operation::File(file) => {
            paths.extend(file.path().map(|path| ("operation.path", path)));
            paths.extend(file.destination().map(|path| ("operation.destination", path)));
        }
        Operation::Browser(browser) => {
            if let Step::Upload { file_paths, .. } = &browser.step {
                paths.extend(file_paths.iter().map(|path| ("operation.filePaths", path.as_str())));
            }
        }
        _ => {}
    }
    paths.extend(request.required_evidence.iter().filter_map(Predicate::file).map(|path| ("requiredEvidence", path)));
    paths.extend(request.reconciliation.iter().filter_map(Predicate::file).map(|path| ("reconciliation", path)));

    for (field, path) in paths {
        if let Some(first) = unexpanded_start(path) {
            let why = format!(
                "there is no shell to expand {first}; give an absolute path, or one relative to the workspace \
                 (./{first} names a folder that is really called that)"
            );
            return Err(Refusal::InvalidArguments(Problem::new(field, why).into()));
        }
    }
    Ok(())
}
