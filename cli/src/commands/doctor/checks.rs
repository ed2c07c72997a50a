//! The checks of MELRA's own settings and folders. They only look.

use std::{
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use melra_adapters::resolved;
use melra_core::policy::{Mode, Policy, Source, UNSAFE_LOCAL_WARNING};
use rustix::{
    fs::{Access, access},
    process::geteuid,
};

use super::Finding;
use crate::{
    commands::setup::home::POLICY_FILE,
    failure::Failure,
    settings::{Settings, is_on, lies_in, path_variable},
    terminal::report::shell_word,
};

const OTHER_WORKSPACE: &str = "export MELRA_WORKSPACE=/path/to/project";
const GROUP_AND_OTHERS: u32 = 0o077;

pub(super) fn guardrails(settings: &Settings, policy: &Policy) -> Finding {
    if policy.rules.unhinged {
        Finding::warn(UNSAFE_LOCAL_WARNING, restore_guardrails(settings))
    } else {
        Finding::pass("on")
    }
}

fn restore_guardrails(settings: &Settings) -> String {
    match settings.asked_mode() {
        _ if is_on("MELRA_UNHINGED") => "unset MELRA_UNHINGED".into(),
        (_, true) => "melra doctor  # without --unsafe-local".into(),
        (_, false) => edit_policy(settings, "remove unhinged"),
    }
}

pub(super) fn mode(settings: &Settings, policy: &Policy, objection: Option<Failure>) -> Finding {
    match objection {
        Some(unknown @ Failure::ModeUnknown(_)) => Finding::fail(unknown, "unset MELRA_MODE"),
        _ if policy.rules.mode == Mode::Enforced && policy.rules.unhinged => {
            Finding::fail(Failure::EnforcedAndUnsafe, restore_guardrails(settings))
        }
        _ => Finding::pass(policy.rules.mode),
    }
}

pub(super) fn workspace(workspace: &Path, error: Option<Failure>) -> Finding {
    let word = shell_word(workspace);
    match error {
        Some(error) if workspace.exists() => Finding::fail(error, OTHER_WORKSPACE),
        Some(error) => Finding::fail(error, format!("mkdir -p {word}")),
        None if is_usable(workspace) => Finding::pass(workspace.display()),
        None => Finding::fail(format!("{word} cannot be both read and written"), format!("chmod u+rwx {word}")),
    }
}

pub(super) fn data_directory(home: &Path) -> Finding {
    const ELSEWHERE: &str = "export MELRA_HOME=/path/to/a/folder/of/yours";
    let word = shell_word(home);
    let nearest = home.ancestors().find(|folder| folder.exists());
    let private = format!("chmod 700 {word}");
    match home.metadata() {
        Err(_) if nearest.is_some_and(is_usable) => Finding::pass(format!("{word}, to be created on first use")),
        Err(_) => Finding::fail(format!("{word} cannot be created"), ELSEWHERE),
        Ok(found) if !found.is_dir() => Finding::fail(format!("{word} is not a folder"), ELSEWHERE),
        Ok(found) if !is_usable(home) => {
            let is_mine = found.uid() == geteuid().as_raw();
            Finding::fail(format!("{word} is not writable"), if is_mine { &private } else { ELSEWHERE })
        }
        Ok(found) if found.mode() & GROUP_AND_OTHERS != 0 => {
            Finding::warn(format!("{word} is open to other users"), private)
        }
        Ok(_) => Finding::pass(home.display()),
    }
}

fn is_usable(folder: &Path) -> bool {
    folder.is_dir() && access(folder, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

pub(super) fn data_location(home: &Path, policy: &Policy) -> Finding {
    if policy.workspace.starts_with(home) {
        return Finding::fail(Failure::WorkspaceInsideHome(home.into()), OTHER_WORKSPACE);
    }
    if !home.starts_with(&policy.workspace) {
        return Finding::pass("outside the workspace");
    }
    // The usual home is inside only when the workspace is far too wide.
    let is_usual = std::env::home_dir().is_some_and(|user| resolved(&user).starts_with(&policy.workspace));
    let next = if is_usual { OTHER_WORKSPACE } else { "export MELRA_HOME=~/.melra" };
    Finding::by_mode(policy, format!("{} is inside the workspace, where commands write", home.display()), next)
}

pub(super) fn policy(settings: &Settings, error: Option<Failure>) -> Finding {
    let Some(error) = error else {
        return Finding::pass(settings.policy_file.as_deref().map_or("built in".into(), Path::to_string_lossy));
    };
    let next = match &error {
        Failure::PolicyInvalid { file, .. } if file.is_file() => edit(file, "mend it"),
        Failure::PolicyInvalid { file, .. } if file.is_symlink() => format!("rm {}", shell_word(file)),
        _ => "unset MELRA_POLICY".into(),
    };
    Finding::fail(error, next)
}

pub(super) fn loopback(settings: &Settings, policy: &Policy) -> Option<Finding> {
    (policy.rules.mode == Mode::Enforced && policy.rules.allows_localhost()).then(|| {
        let detail = "allowLocalhost lets an agent reach every service on this machine";
        Finding::warn(detail, edit_policy(settings, "remove allowLocalhost"))
    })
}

pub(super) fn policy_write(settings: &Settings, policy: &Policy) -> Finding {
    const SAFE: &str = "/etc/melra/policy.json";
    if policy.rules.mode != Mode::Enforced {
        return Finding::pass("matters only in enforced mode");
    }
    let file = policy_file(settings);
    // An owner can make a file writable, and whoever can write a folder can swap what is in it.
    let can_alter = |path: &&Path| {
        access(*path, Access::WRITE_OK).is_ok() || path.metadata().is_ok_and(|it| it.uid() == geteuid().as_raw())
    };
    let target = resolved(&file);
    let Some(open) = file.ancestors().chain(target.ancestors()).find(can_alter) else {
        return Finding::pass("this user cannot alter the policy");
    };
    let first = if file.exists() { "" } else { "melra init --mode enforced && " };
    let next = if geteuid().is_root() {
        "sudo -u <user> melra doctor  # run MELRA as a user other than root".into()
    } else {
        let word = shell_word(&file);
        format!("{first}sudo mkdir -p /etc/melra && sudo install -m 644 {word} {SAFE} && export MELRA_POLICY={SAFE}")
    };
    Finding::warn(format!("this user can alter {}, and so the policy", open.display()), next)
}

/// `browser` is its profile and archives, or why they cannot lie where they do.
pub(super) fn secret_location(policy: &Policy, browser: Result<Vec<PathBuf>, Finding>) -> Option<Finding> {
    let mut secrets = match browser {
        Ok(paths) => paths,
        Err(finding) => return Some(finding),
    };
    secrets.extend(policy.rules.credentials.values().filter_map(|credential| match &credential.source {
        Source::File(file) => Some(file.clone()),
        Source::Env(_) => None,
    }));
    let Some(exposed) = secrets.iter().find(|secret| lies_in(secret, &policy.workspace)) else {
        return (!secrets.is_empty()).then(|| Finding::pass("outside the workspace"));
    };
    let detail = format!("{} is inside the workspace, where commands read", exposed.display());
    Some(Finding::by_mode(policy, detail, move_out(exposed)))
}

fn move_out(secret: &Path) -> String {
    format!("mv {} ~/  # then point its setting at the new place", shell_word(secret))
}

pub(super) fn socket() -> Option<Finding> {
    let socket = std::path::absolute(path_variable("MELRA_SOCKET")?).ok()?;
    let word = shell_word(&socket);
    let folder = socket.parent().unwrap_or(&socket);
    Some(match socket.symlink_metadata() {
        Err(_) if folder.is_dir() => Finding::pass(format!("{word}, to be created by `melra serve --socket`")),
        Err(_) => Finding::fail(format!("{word} has no parent folder"), format!("mkdir -p {}", shell_word(folder))),
        Ok(found) if !found.file_type().is_socket() => {
            Finding::fail(format!("{word} is not a socket"), "export MELRA_SOCKET=~/.melra/melra.sock")
        }
        Ok(found) if found.mode() & GROUP_AND_OTHERS != 0 => {
            Finding::fail(format!("{word} is open to other users"), format!("chmod 600 {word}"))
        }
        Ok(_) => Finding::pass(socket.display()),
    })
}

fn policy_file(settings: &Settings) -> PathBuf {
    settings.policy_file.clone().unwrap_or_else(|| settings.home.join(POLICY_FILE))
}

pub(super) fn edit_policy(settings: &Settings, change: &str) -> String {
    edit(&policy_file(settings), change)
}

pub(super) fn edit(file: &Path, change: &str) -> String {
    format!("${{EDITOR:-vi}} {}  # {change}", shell_word(file))
}
