//! Turns a request's invocation into exactly what will be started: the executable, its folder and its environment.
//!
//! Everything here blocks on the file system, and changes nothing.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use melra_core::{
    operation::{file::normalise_path, terminal::Invocation},
    policy::{
        CommandAccess, Mode,
        commands::{self, path_arguments, possible_paths},
    },
};

use super::{
    environment::build_environment,
    error::TerminalError,
    guard::protocol::CommandSpec,
    lookup,
    paths::{self, PathWalker},
    repository,
    sandbox::SandboxLayers,
};
use crate::AdapterContext;

/// Links into `/proc` that lead a command only to its own streams, and so are not checked.
const OWN_STREAMS: [&str; 3] = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// Resolves `invocation`, or says why it may not run. The result has no sandbox yet.
pub(super) fn resolve_command(
    context: &AdapterContext,
    invocation: &Invocation,
    access: &CommandAccess,
) -> Result<CommandSpec, TerminalError> {
    let Invocation { command, args, .. } = invocation;
    let policy = &context.policy;
    let is_enforced = policy.rules.mode == Mode::Enforced;
    let only_reads = access.only_reads;

    if contains_nul(invocation) {
        return Err(TerminalError::ContainsNull);
    }
    if is_enforced && !only_reads && is_policy_file_in_workspace(context) {
        return Err(TerminalError::PolicyInsideWorkspace);
    }
    if let Some(arg) = commands::unexpanded_path_argument(command, args) {
        return Err(TerminalError::HomeNotExpanded(arg.into()));
    }
    let cwd = check_paths(context, invocation, access)?;

    let mut env = build_environment(invocation, &policy.rules.command_env)?;
    if only_reads {
        // The file that this variable names could add `--pre`, which runs a program.
        env.remove("RIPGREP_CONFIG_PATH");
    }
    let mut search_folders = lookup::search_folders(&env.remove("PATH").unwrap_or_default(), policy, only_reads);
    if access.prefers_system_programs {
        search_folders.sort_by_cached_key(|folder| !lookup::is_trusted(folder, &policy.workspace));
    }
    let search_path = env::join_paths(&search_folders).map_err(|_| TerminalError::SearchPathEmpty)?;
    // An empty `PATH` stands for the current folder, which only unsafe-local mode (`unhinged`) may search.
    if search_path.is_empty() && !policy.rules.unhinged {
        return Err(TerminalError::SearchPathEmpty);
    }
    env.insert("PATH".into(), search_path);
    if !only_reads
        && !env.contains_key("VIRTUAL_ENV")
        && let Some(virtual_environment) = find_virtual_environment(&search_folders, &cwd)
    {
        env.insert("VIRTUAL_ENV".into(), virtual_environment.into());
    }

    // Policy judged a script as bash reads it, so no file of the workspace may stand in for bash.
    let executable = lookup::find_executable(command, &cwd, &search_folders, policy, only_reads || access.is_script)?;
    // A program may find its own files by the name that it was started with, and would not understand `~`.
    let command = if command.starts_with("~/") { executable.to_string_lossy().into_owned() } else { command.clone() };
    let mut spec = CommandSpec {
        executable: executable.into(),
        command,
        args: args.clone(),
        cwd: cwd.into(),
        env,
        pty: invocation.pty,
        sandbox: SandboxLayers::default(),
        mounts: None,
        scratch: None,
    };
    if is_enforced && commands::program_name(&spec.command) == "git" {
        repository::confine_git_to_workspace(&mut spec, invocation, &policy.workspace)?;
    }
    Ok(spec)
}

/// Whether any text of `invocation` holds a NUL, which the system cannot pass to a program.
fn contains_nul(Invocation { command, args, cwd, env, .. }: &Invocation) -> bool {
    let mut texts = [command].into_iter().chain(args).chain(cwd).chain(env.keys()).chain(env.values());
    texts.any(|text| text.contains('\0'))
}

/// Whether the policy file lies in the workspace or is reached through it, so that a command could replace it.
fn is_policy_file_in_workspace(context: &AdapterContext) -> bool {
    context.policy_file.as_ref().is_some_and(|file| paths::passes_through(file, &context.policy.workspace))
}

/// Refuses a `cwd` or an argument that leads somewhere off limits. Returns the `cwd`, with its links resolved.
fn check_paths(
    context: &AdapterContext,
    invocation: &Invocation,
    access: &CommandAccess,
) -> Result<PathBuf, TerminalError> {
    let workspace = &context.policy.workspace;
    let rules = &context.policy.rules;
    // The reserved paths are MELRA's home, its policy file and the files that hold credentials.
    let reserved_paths = context.reserved_paths();
    let is_reserved =
        |path: &Path| reserved_paths.iter().any(|reserved| path.starts_with(reserved)) || is_in_a_process_folder(path);
    let mut walker = PathWalker::default();

    let requested_cwd = Path::new(invocation.cwd.as_deref().unwrap_or("."));
    let cwd_route = walker.walk(workspace, &paths::expand_home(requested_cwd)?, is_reserved)?;
    if !cwd_route.destination.starts_with(workspace) && !rules.unhinged {
        return Err(TerminalError::CwdOutsideWorkspace);
    }
    if cwd_route.touched_watched_path {
        return Err(TerminalError::PathReserved);
    }
    let cwd = cwd_route.destination;
    // With `.` appended, this also fails if `cwd` is a file, or a folder that cannot be entered.
    fs::metadata(cwd.join(".")).map_err(|error| TerminalError::os("cwd must be an existing folder", &error))?;

    if access.is_script {
        return Ok(cwd);
    }

    // Policy has already sent a path for approval if its spelling shows that it is outside the workspace.
    let is_spelt_as_inside =
        |path| Path::new(&normalise_path(&requested_cwd.join(path).to_string_lossy(), workspace)).is_relative();
    // This folder holds the browser's screenshots and downloads. It is the one part of MELRA's home that a read may
    // name.
    let artifacts = context.home.join("artifacts");
    let named_paths = path_arguments(&invocation.command, &invocation.args).into_iter().flat_map(possible_paths);
    for path in named_paths.filter(|path| !OWN_STREAMS.contains(path)) {
        let route = walker.walk(&cwd, Path::new(path), is_reserved)?;
        let reads_an_artifact = access.only_reads && route.destination.starts_with(&artifacts);
        if route.touched_watched_path && !reads_an_artifact {
            return Err(TerminalError::PathReserved);
        }
        if rules.mode == Mode::Enforced && !route.destination.starts_with(workspace) && is_spelt_as_inside(path) {
            return Err(TerminalError::PathOutsideWorkspace);
        }
    }
    Ok(cwd)
}

/// Whether `path` is in `/proc/<pid>`.
///
/// Such a folder can hold MELRA's environment, and its links lead elsewhere for the command than they do for MELRA.
fn is_in_a_process_folder(path: &Path) -> bool {
    let Ok(below_proc) = path.strip_prefix("/proc") else { return false };
    let first_name = below_proc.iter().next().and_then(|name| name.to_str());
    first_name.is_some_and(|name| name.parse::<u32>().is_ok())
}

/// Finds the first Python virtual environment that has a folder on `PATH`.
///
/// An agent app may hand MELRA the shell's `PATH` without its `VIRTUAL_ENV`.
fn find_virtual_environment(search_folders: &[PathBuf], cwd: &Path) -> Option<PathBuf> {
    let mut roots = search_folders.iter().filter_map(|folder| Some(cwd.join(folder.parent()?)));
    roots.find(|root| root.join("pyvenv.cfg").is_file())
}
