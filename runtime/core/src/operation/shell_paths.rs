//! Paths that only a shell understands. Taken literally, `~/notes` would make a folder named `~`.

use super::{Operation, browser::Step};
use crate::{evidence::Predicate, input::Problem, refusal::Refusal, request::Request};

const HOME_FOLDER: &[&str] = &["~", "$HOME", "${HOME}"];

/// Refuses a request with a path that starts with a shell's name for the home folder. A command's own arguments are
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
        let first = path.split('/').next().unwrap_or_default();
        if HOME_FOLDER.contains(&first) {
            let why = format!(
                "there is no shell to expand {first}; give an absolute path, or one relative to the workspace \
                 (./{first} names a folder that is really called that)"
            );
            return Err(Refusal::InvalidArguments(Problem::new(field, why).into()));
        }
    }
    Ok(())
}
