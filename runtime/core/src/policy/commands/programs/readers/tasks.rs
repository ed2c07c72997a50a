//! Reads the names of a project's tasks, and of the packages that a runner starts.

use super::{addresses::host_of, names, prelude::*};
use crate::policy::commands::{
    call::OutwardAction,
    programs::{
        find_row,
        row::{DEPLOY, PUBLISH},
    },
};

/// The words that, after `release` or its like in a task's name, show that the task only prepares or checks one.
const PREPARING_WORDS: &str = "build check dry dryrun local notes lint validate verify";

/// Raises the reach for a task that is plainly named for deploying or publishing, such as `deploy:prod`.
pub(in super::super) fn read_task_name(task: &Word, description: &mut Description) {
    if let Some(action) = action_of_task_name(&task.text) {
        description.raise(Reach::Outward(action));
        description.call.guessed.has_outward_task = true;
    } else {
        let guessed = &mut description.call.guessed;
        guessed.outward = guessed.outward.or(names::action_of_last_word(&task.text));
    }
}

pub(super) fn action_of_task_name(name: &str) -> Option<OutwardAction> {
    let name = name.to_ascii_lowercase();
    let mut words = name.split([':', '-', '_']);
    let action = match words.next()? {
        "deploy" => OutwardAction::Deploy,
        "publish" | "release" => OutwardAction::Publish,
        _ => return None,
    };
    // With `=`, the word sets a variable, as in `make RELEASE_DIR=out`.
    (!name.contains('=') && !words.any(|word| list_contains(PREPARING_WORDS, word))).then_some(action)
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

/// `npm init` downloads and runs the package that its operand names.
pub(in super::super) fn read_initializer(arguments: &Arguments<'_>, description: &mut Description) {
    if !arguments.operands.is_empty() {
        description.raise(Reach::Network);
    }
}

/// An option that makes an install global may come before the subcommand, whose row is not known there.
pub(in super::super) fn read_global_install(arguments: &Arguments<'_>, description: &mut Description) {
    let is_global = arguments.has("-g --global") || arguments.values("--location").any(|place| place.text == "global");
    let can_be_global = !arguments.subcommands.is_empty() && arguments.row.option("--global").is_some();
    if is_global && can_be_global {
        description.mark_routine();
    }
}

pub(in super::super) fn read_package_manager(arguments: &Arguments<'_>, description: &mut Description) {
    read_global_install(arguments, description);
    if arguments.subcommands.is_empty() {
        read_script_or_program(arguments, description);
    }
}

/// Without a subcommand, Yarn installs.
pub(in super::super) fn read_yarn(arguments: &Arguments<'_>, description: &mut Description) {
    if arguments.subcommands.is_empty() && arguments.operands.is_empty() && !arguments.has("-h -v") {
        description.raise(Reach::Network);
    }
    read_package_manager(arguments, description);
}

/// Reads `yarn NAME`, which runs the project's script with that name, or else a package's program or a file.
pub(in super::super) fn read_script_or_program(arguments: &Arguments<'_>, description: &mut Description) {
    let Some(name) = arguments.operand_words().next() else { return };
    // The name of a plain tool, such as `watch` or `sort`, is far more likely to be a script's.
    if find_row(&name.text).is_some_and(|(_, row)| row.runs_code) {
        description.call.paths.clear();
        description
            .wrap(WrappedBody::Words(arguments.words.iter().skip_while(|word| *word != name).cloned().collect()));
    } else if [".js", ".mjs", ".ts", ".tsx"].iter().any(|extension| name.text.ends_with(extension)) {
        description.add_path(name, PathAction::Read);
    }
}

/// Reads `yarn workspace NAME ...`, which runs Yarn again in that workspace.
pub(in super::super) fn read_yarn_workspace(arguments: &Arguments<'_>, description: &mut Description) {
    let Some(name) = arguments.operand_words().next().filter(|_| arguments.operands.len() > 1) else { return };
    let rest = arguments.words.iter().skip_while(|word| *word != name).skip(1).cloned();
    description.wrap(WrappedBody::Words([Word::literal("yarn")].into_iter().chain(rest).collect()));
}

/// A setting that is given with `--config` can name a runner, a linker or an alias.
pub(in super::super) fn read_cargo(arguments: &Arguments<'_>, description: &mut Description) {
    description.call.is_redefined |= arguments.has("--config");
    names::guess_added_subcommand(arguments, description);
}

pub(in super::super) fn read_maven_goals(arguments: &Arguments<'_>, description: &mut Description) {
    for goal in arguments.operand_words() {
        let name = goal.text.rsplit(':').next().unwrap_or_default();
        let releases = goal.text.starts_with("release:") && name != "clean";
        if releases || list_contains("deploy deploy-file site-deploy publish push", name) || goal.text == "jib:build" {
            description.raise(PUBLISH);
        } else if list_contains("get go-offline resolve generate", name) || goal.text.starts_with("versions:") {
            description.raise(Reach::Network);
        }
    }
}

pub(in super::super) fn read_gradle_tasks(arguments: &Arguments<'_>, description: &mut Description) {
    for task in arguments.operand_words() {
        let name = task.text.rsplit([':', '+', '/']).next().unwrap_or_default();
        if name.starts_with("deploy") || name.ends_with("Deploy") {
            description.raise(DEPLOY);
        } else if (name.starts_with("publish") || name.starts_with("upload")) && !name.contains("Local")
            || list_contains("release jib dockerPush", name)
        {
            description.raise(PUBLISH);
        }
    }
}
