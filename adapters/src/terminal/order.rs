//! Turns an invocation into exactly what will be started: the executable, its folder and its environment.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use melra_core::{
    operation::terminal::Invocation,
    policy::{Mode, commands},
};
use rustix::fs::{Access, access};

use super::{error::Error, guard::protocol::Order, paths, repository, sandbox::Layers};
use crate::Surroundings;

const INHERITED: [&str; 8] = ["PATH", "HOME", "USER", "TMPDIR", "PATHEXT", "SYSTEMROOT", "WINDIR", "COMSPEC"];
/// Inherited too, and a request may set them.
const SETTABLE: [&str; 5] = ["CI", "LANG", "LC_ALL", "NO_COLOR", "TERM"];
/// Nobody is there to page, edit or type a password.
const UNATTENDED: [(&str, &str); 10] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];
/// What a command's own terminal understands. MELRA's `TERM` describes another.
const TERMINAL_TYPE: &str = "xterm-256color";

/// Blocks on the file system, and changes nothing.
pub(super) fn prepare(surroundings: &Surroundings, invocation: &Invocation) -> Result<Order, Error> {
    let Invocation { command, args, cwd, env, .. } = invocation;
    let mut texts = [command].into_iter().chain(args).chain(cwd).chain(env.keys()).chain(env.values());
    if texts.any(|text| text.contains('\0')) {
        return Err(Error::ContainsNull);
    }
    let (workspace, only_reads) = (&surroundings.policy.workspace, commands::only_reads(command, args));
    let (rules, pty) = (&surroundings.policy.rules, invocation.pty);
    let policy_is_exposed =
        || surroundings.policy_file.as_ref().is_some_and(|file| paths::passes_through(file, workspace));
    if rules.mode == Mode::Enforced && !only_reads && policy_is_exposed() {
        return Err(Error::PolicyInsideWorkspace);
    }
    let cwd = paths::confine(surroundings, invocation, only_reads)?;
    let mut env = environment(&rules.command_env, env)?;
    if pty && !invocation.env.contains_key("TERM") {
        env.insert("TERM".into(), TERMINAL_TYPE.into());
    }
    if only_reads {
        // That file could add `--pre`, which runs a program.
        env.remove("RIPGREP_CONFIG_PATH");
    }

    // The agent can write to the workspace, so a program found there is not the one that the policy named.
    let is_trusted = |path: &Path| rules.unhinged || path.is_absolute() && !paths::passes_through(path, workspace);
    let folders: Vec<_> =
        env::split_paths(&env.remove("PATH").unwrap_or_default()).filter(|folder| is_trusted(folder)).collect();
    let path = env::join_paths(&folders).ok().filter(|path| rules.unhinged || !path.is_empty());
    env.insert("PATH".into(), path.ok_or(Error::PathEmpty)?);
    let places = if command.contains('/') { std::slice::from_ref(&cwd) } else { &folders };
    let candidates = places.iter().map(|place| cwd.join(place).join(command));
    let executable = find(command, candidates.filter(|file| !only_reads || is_trusted(file)))?.into();

    let (command, args, cwd) = (command.clone(), args.clone(), cwd.into());
    let mut order = Order { executable, command, args, cwd, env, pty, sandbox: Layers::default(), scratch: None };
    if rules.mode == Mode::Enforced && commands::name(&order.command) == "git" {
        repository::confine(&mut order, invocation, workspace)?;
    }
    Ok(order)
}

fn environment(listed: &[String], requested: &BTreeMap<String, String>) -> Result<BTreeMap<String, OsString>, Error> {
    let settable = || SETTABLE.into_iter().chain(listed.iter().map(String::as_str));
    if let Some(name) = requested.keys().find(|name| !settable().any(|allowed| allowed == *name)) {
        return Err(Error::VariableNotAllowed(name.clone()));
    }
    let inherited = INHERITED.into_iter().chain(settable()).filter_map(|name| Some((name.into(), env::var_os(name)?)));
    let requested = requested.iter().map(|(name, value)| (name.clone(), value.into()));
    Ok(inherited.chain(requested).chain(UNATTENDED.map(|(name, value)| (name.into(), value.into()))).collect())
}

pub(super) fn find(command: &str, candidates: impl Iterator<Item = PathBuf>) -> Result<PathBuf, Error> {
    let mut failure: fn(String) -> Error = Error::CommandNotFound;
    for file in candidates.filter(|file| file.exists()) {
        if is_executable(&file) {
            return Ok(file.components().collect());
        }
        failure = Error::CommandNotExecutable;
    }
    Err(failure(command.into()))
}

fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, Access::EXEC_OK).is_ok()
}
