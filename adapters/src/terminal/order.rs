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

use super::{error::Error, guard::protocol::Order, lookup, paths, repository, sandbox::Layers};
use crate::AdapterContext;

const INHERITED: [&str; 8] = ["PATH", "HOME", "USER", "TMPDIR", "PATHEXT", "SYSTEMROOT", "WINDIR", "COMSPEC"];
/// Also inherited. They say which environment or version of a language the user's shell has active.
const TOOLCHAINS: [&str; 12] = [
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "NVM_BIN",
    "NVM_DIR",
    "VOLTA_HOME",
    "RBENV_ROOT",
    "RBENV_VERSION",
    "JAVA_HOME",
    "GOROOT",
];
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
pub(super) fn prepare(surroundings: &AdapterContext, invocation: &Invocation) -> Result<Order, Error> {
    let Invocation { command, args, cwd, env, .. } = invocation;
    let mut texts = [command].into_iter().chain(args).chain(cwd).chain(env.keys()).chain(env.values());
    if texts.any(|text| text.contains('\0')) {
        return Err(Error::ContainsNull);
    }
    let workspace = &surroundings.policy.workspace;
    let only_reads = commands::only_reads(command, args);
    let rules = &surroundings.policy.rules;
    let pty = invocation.pty;
    let policy_is_exposed =
        || surroundings.policy_file.as_ref().is_some_and(|file| paths::passes_through(file, workspace));
    if rules.mode == Mode::Enforced && !only_reads && policy_is_exposed() {
        return Err(Error::PolicyInsideWorkspace);
    }
    if let Some(arg) = commands::unexpanded_home(command, args) {
        return Err(Error::HomeNotExpanded(arg.into()));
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

    let folders = lookup::folders(&env.remove("PATH").unwrap_or_default(), &surroundings.policy, only_reads);
    let path = env::join_paths(&folders).ok().filter(|path| rules.unhinged || !path.is_empty());
    env.insert("PATH".into(), path.ok_or(Error::PathEmpty)?);
    if !only_reads
        && !env.contains_key("VIRTUAL_ENV")
        && let Some(active) = virtual_environment(&folders, &cwd)
    {
        env.insert("VIRTUAL_ENV".into(), active.into());
    }
    let executable = lookup::locate(command, &cwd, &folders, &surroundings.policy, only_reads)?;

    // A program may find its own files by the name that it was started with, and would not understand `~`.
    let command = if command.starts_with("~/") { executable.to_string_lossy().into_owned() } else { command.clone() };
    let executable = executable.into();
    let args = args.clone();
    let cwd = cwd.into();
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
    let names = INHERITED.into_iter().chain(TOOLCHAINS).chain(settable());
    let inherited = names.filter_map(|name| Some((name.into(), env::var_os(name)?)));
    let requested = requested.iter().map(|(name, value)| (name.clone(), value.into()));
    Ok(inherited.chain(requested).chain(UNATTENDED.map(|(name, value)| (name.into(), value.into()))).collect())
}

/// The first Python environment on `PATH`. An agent app may hand MELRA the shell's `PATH` without its `VIRTUAL_ENV`.
fn virtual_environment(folders: &[PathBuf], cwd: &Path) -> Option<PathBuf> {
    let mut roots = folders.iter().filter_map(|folder| Some(cwd.join(folder.parent()?)));
    roots.find(|root| root.join("pyvenv.cfg").is_file())
}
