//! The doctor's checks of MELRA's own settings and folders. They change nothing.
//!
//! The home is the folder that holds MELRA's records. The guardrails are approval and confinement, which
//! `--unsafe-local` and the policy's `unhinged` turn off.

use std::{
    fs::Metadata,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use melra_adapters::resolve_links;
use melra_core::{
    enforced_mode::EnforcedModeError,
    links,
    policy::{Mode, Policy, Source, UNSAFE_LOCAL_WARNING},
};
use rustix::{
    fs::{Access, access},
    process::geteuid,
};

use super::finding::{Finding, edit_command};
use crate::{
    agent_apps::launch::POLICY_FILE,
    environment::{is_on, path_variable},
    failure::Failure,
    settings::Settings,
    terminal::report::shell_quote,
};

const CHOOSE_OTHER_WORKSPACE: &str = "export MELRA_WORKSPACE=/path/to/project";
const CHOOSE_OTHER_HOME: &str = "export MELRA_HOME=/path/to/a/folder/of/yours";

pub(super) fn check_guardrails(settings: &Settings, policy: &Policy) -> Finding {
    if policy.rules.unhinged {
        Finding::warn(UNSAFE_LOCAL_WARNING, restore_guardrails_command(settings))
    } else {
        Finding::pass("on")
    }
}

/// Returns the command that undoes whatever turned the guardrails off: a variable, a flag or the policy.
fn restore_guardrails_command(settings: &Settings) -> String {
    let is_unsafe_local = settings.requested.unsafe_local;
    if is_on("MELRA_UNHINGED") {
        "unset MELRA_UNHINGED".into()
    } else if is_unsafe_local {
        "melra doctor  # without --unsafe-local".into()
    } else {
        edit_policy_command(settings, "remove unhinged")
    }
}

/// Checks that the mode is a known one, and that enforced mode is not combined with turning the guardrails off.
pub(super) fn check_mode(settings: &Settings, policy: &Policy, mode_error: Option<Failure>) -> Finding {
    if let Some(error @ Failure::ModeUnknown(_)) = mode_error {
        return Finding::fail(error, "unset MELRA_MODE");
    }
    if policy.rules.mode == Mode::Enforced && policy.rules.unhinged {
        return Finding::fail(EnforcedModeError::UnsafeLocal, restore_guardrails_command(settings));
    }
    Finding::pass(policy.rules.mode)
}

/// Checks that the workspace can be read and written. `error` is the reason that the settings refused it, if they did.
pub(super) fn check_workspace(workspace: &Path, error: Option<Failure>) -> Finding {
    let quoted = shell_quote(workspace);
    match error {
        Some(error) if workspace.exists() => Finding::fail(error, CHOOSE_OTHER_WORKSPACE),
        Some(error) => Finding::fail(error, format!("mkdir -p {quoted}")),
        None if is_usable_folder(workspace) => Finding::pass(workspace.display()),
        None => Finding::fail(format!("{quoted} cannot be both read and written"), format!("chmod u+rwx {quoted}")),
    }
}

/// Checks that the home is a private folder that this user can write, or can be created as one.
pub(super) fn check_home_permissions(home: &Path) -> Finding {
    let quoted = shell_quote(home);
    let Ok(metadata) = home.metadata() else {
        let nearest_existing = home.ancestors().find(|folder| folder.exists());
        if nearest_existing.is_some_and(is_usable_folder) {
            return Finding::pass(format!("{quoted}, to be created on first use"));
        }
        return Finding::fail(format!("{quoted} cannot be created"), CHOOSE_OTHER_HOME);
    };

    let make_private = format!("chmod 700 {quoted}");
    if !metadata.is_dir() {
        return Finding::fail(format!("{quoted} is not a folder"), CHOOSE_OTHER_HOME);
    }
    if !is_usable_folder(home) {
        let fix = if is_owned_by_this_user(&metadata) { &make_private } else { CHOOSE_OTHER_HOME };
        return Finding::fail(format!("{quoted} is not writable"), fix);
    }
    if is_open_to_other_users(&metadata) {
        return Finding::warn(format!("{quoted} is open to other users"), make_private);
    }
    Finding::pass(home.display())
}

/// Checks that neither the home nor the workspace lies inside the other.
pub(super) fn check_home_location(home: &Path, policy: &Policy) -> Finding {
    if policy.workspace.starts_with(home) {
        return Finding::fail(Failure::WorkspaceInsideHome(home.into()), CHOOSE_OTHER_WORKSPACE);
    }
    if !home.starts_with(&policy.workspace) {
        return Finding::pass("outside the workspace");
    }

    // If the workspace holds the user's whole home folder, it is the workspace that should change.
    let is_workspace_too_wide =
        std::env::home_dir().is_some_and(|user_home| resolve_links(&user_home).starts_with(&policy.workspace));
    let fix = if is_workspace_too_wide { CHOOSE_OTHER_WORKSPACE } else { "export MELRA_HOME=~/.melra" };
    Finding::fail_if_enforced(policy, format!("{} is inside the workspace, where commands write", home.display()), fix)
}

/// Reports which policy is in force, or the `error` that kept it from loading.
pub(super) fn check_policy_loads(settings: &Settings, error: Option<Failure>) -> Finding {
    let Some(error) = error else {
        return Finding::pass(settings.policy_file.as_deref().map_or("built in".into(), Path::to_string_lossy));
    };
    let fix = match &error {
        Failure::PolicyInvalid { file, .. } if file.is_file() => edit_command(file, "mend it"),
        Failure::PolicyInvalid { file, .. } if file.is_symlink() => format!("rm {}", shell_quote(file)),
        Failure::PolicyInvalid { file, .. } if Some(file) != settings.policy_file.as_ref() => {
            format!("make {} a regular file that you can read", shell_quote(file))
        }
        _ => "unset MELRA_POLICY".into(),
    };
    Finding::fail(error, fix)
}

/// Warns if a policy in enforced mode lets agents reach this machine's own services.
pub(super) fn check_loopback(settings: &Settings, policy: &Policy) -> Option<Finding> {
    if policy.rules.mode != Mode::Enforced || !policy.rules.allows_localhost() {
        return None;
    }
    let detail = "allowLocalhost lets an agent reach every service on this machine";
    Some(Finding::warn(detail, edit_policy_command(settings, "remove allowLocalhost")))
}

/// Warns, in enforced mode, if the user that MELRA runs as could alter the policy.
pub(super) fn check_policy_is_protected(settings: &Settings, policy: &Policy) -> Finding {
    const PROTECTED_PATH: &str = "/etc/melra/policy.json";
    if policy.rules.mode != Mode::Enforced {
        return Finding::pass("matters only in enforced mode");
    }

    // Whoever can write a folder can swap what is in it, so every folder above the file and its link target counts.
    let file = policy_path(settings);
    let link_target = resolve_links(&file);
    let Some(alterable) = file.ancestors().chain(link_target.ancestors()).find(|path| can_alter(path)) else {
        return Finding::pass("this user cannot alter the policy");
    };

    let fix = if geteuid().is_root() {
        "sudo -u <user> melra doctor  # run MELRA as a user other than root".into()
    } else {
        let create = if file.exists() { "" } else { "melra init --mode enforced && " };
        let install =
            format!("sudo mkdir -p /etc/melra && sudo install -m 644 {} {PROTECTED_PATH}", shell_quote(&file));
        format!("{create}{install} && export MELRA_POLICY={PROTECTED_PATH}")
    };
    Finding::warn(format!("this user can alter {}, and so the policy", alterable.display()), fix)
}

/// Checks that no file with secrets lies in the workspace. Returns `None` if there are no such files.
///
/// `browser_paths` are the browser's profile and archives, or the finding that they cannot lie where they do.
pub(super) fn check_secret_locations(policy: &Policy, browser_paths: Result<Vec<PathBuf>, Finding>) -> Option<Finding> {
    let mut secret_paths = match browser_paths {
        Ok(paths) => paths,
        Err(finding) => return Some(finding),
    };
    for credential in policy.rules.credentials.values() {
        if let Source::File(file) = &credential.source {
            secret_paths.push(file.clone());
        }
    }
    if secret_paths.is_empty() {
        return None;
    }

    let Some(exposed) = secret_paths.iter().find(|path| links::is_inside(path, &policy.workspace, Path::canonicalize))
    else {
        return Some(Finding::pass("outside the workspace"));
    };
    let detail = format!("{} is inside the workspace, where commands read", exposed.display());
    let fix = format!("mv {} ~/  # then point its setting at the new place", shell_quote(exposed));
    Some(Finding::fail_if_enforced(policy, detail, fix))
}

/// Checks the path in `MELRA_SOCKET`. Returns `None` if that variable is not set.
pub(super) fn check_socket() -> Option<Finding> {
    let socket = std::path::absolute(path_variable("MELRA_SOCKET")?).ok()?;
    let quoted = shell_quote(&socket);
    let folder = socket.parent().unwrap_or(&socket);
    Some(match socket.symlink_metadata() {
        Err(_) if folder.is_dir() => Finding::pass(format!("{quoted}, to be created by `melra serve --socket`")),
        Err(_) => Finding::fail(format!("{quoted} has no parent folder"), format!("mkdir -p {}", shell_quote(folder))),
        Ok(metadata) if !metadata.file_type().is_socket() => {
            Finding::fail(format!("{quoted} is not a socket"), "export MELRA_SOCKET=~/.melra/melra.sock")
        }
        Ok(metadata) if is_open_to_other_users(&metadata) => {
            Finding::fail(format!("{quoted} is open to other users"), format!("chmod 600 {quoted}"))
        }
        Ok(_) => Finding::pass(socket.display()),
    })
}

pub(super) fn edit_policy_command(settings: &Settings, change: &str) -> String {
    edit_command(&policy_path(settings), change)
}

/// Returns the path of the policy file, or the path at which the home would have one.
fn policy_path(settings: &Settings) -> PathBuf {
    settings.policy_file.clone().unwrap_or_else(|| settings.home.join(POLICY_FILE))
}

fn is_usable_folder(folder: &Path) -> bool {
    folder.is_dir() && access(folder, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

/// Returns whether this user can write `path`, or owns it and so could make it writable.
fn can_alter(path: &Path) -> bool {
    access(path, Access::WRITE_OK).is_ok() || path.metadata().is_ok_and(|metadata| is_owned_by_this_user(&metadata))
}

fn is_owned_by_this_user(metadata: &Metadata) -> bool {
    metadata.uid() == geteuid().as_raw()
}

fn is_open_to_other_users(metadata: &Metadata) -> bool {
    metadata.mode() & 0o077 != 0
}
