//! Reads the names of a project's tasks, and of the packages that a runner starts.

use super::{addresses::host_of, prelude::*};
use crate::policy::commands::programs::row::{DEPLOY, PUBLISH};

/// The words that, after `release` or its like in a task's name, show that the task only prepares or checks one.
const PREPARING_WORDS: &str = "build check dry dryrun local notes test lint validate verify docs";

/// Raises the reach for a task that is plainly named for deploying or publishing, such as `deploy:prod`.
pub(in super::super) fn read_task_name(task: &Word, description: &mut Description) {
    let name = task.text.to_ascii_lowercase();
    let mut words = name.split([':', '-', '_']);
    let reach = match words.next() {
        Some("deploy") => DEPLOY,
        Some("publish" | "release") => PUBLISH,
        _ => return,
    };
    // With `=`, the word sets a variable, as in `make RELEASE_DIR=out`.
    if !name.contains('=') && !words.any(|word| list_contains(PREPARING_WORDS, word)) {
        description.raise(reach);
    }
}

/// The program that a package such as `vercel@latest` or `@railway/cli` provides. A version has to be downloaded.
pub(in super::super) fn program_of_package(package: &Word, description: &mut Description) -> Word {
    if package.text.contains(':') {
        description.raise(Reach::Network);
        description.add_host(host_of(package).filter(|_| package.text.contains("://")));
        return package.clone();
    }
    let scoped = package.text.strip_prefix('@');
    let name = scoped.unwrap_or(&package.text);
    let (name, version) = name.split_at(name.find(['@', '=']).unwrap_or(name.len()));
    if !version.is_empty() {
        description.raise(Reach::Network);
    }
    match scoped.and(name.split_once('/')) {
        Some((scope, "cli")) => package.part(scope),
        Some((_, name)) => package.part(name),
        None => package.part(name),
    }
}
