//! Surveys a command, which is to inspect it before it starts: which executable it would run, and whether it can start
//! at all.
//!
//! Everything here blocks on the file system, and changes nothing.

use std::{
    env,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use melra_core::{
    adapter::Survey,
    operation::{TerminalOp, terminal::Invocation},
    policy::{Authorization, Policy, commands::targets},
};

use super::{error::TerminalError, guard::protocol::CommandSpec, lookup, paths, resolve::resolve_command};
use crate::AdapterContext;

/// Programs that load code from the project wherever they are installed, so that the project's own copy can do no more.
const PROJECT_CODE_RUNNERS: [&str; 13] = [
    "python", "pip", "pytest", "py.test", "tox", "nox", "mypy", "pylint", "jest", "vitest", "mocha", "eslint",
    "prettier",
];
/// How much of a script's first line Linux reads.
const MAX_SHEBANG_BYTES: u64 = 256;

/// Surveys `invocation`. For a change, the survey's state is the executable, and its targets are what policy must
/// allow.
pub(super) fn survey_command(
    context: &AdapterContext,
    operation: &TerminalOp,
    invocation: &Invocation,
) -> Result<Survey, TerminalError> {
    // The command is not decided yet, so it is resolved as it would be for the person who is asked about it.
    let access = context.policy.command_access(operation, Authorization::Person, None);
    let spec = resolve_command(context, invocation, &access)?;
    let command = &invocation.command;
    if access.only_reads {
        return Ok(Survey::default());
    }

    let policy = &context.policy;
    let file = Path::new(&spec.executable);
    let executable = lookup::describe_executable(file, &policy.workspace)?;
    let mut survey = Survey { state: Some(executable.to_state()), ..Survey::default() };
    let is_bare_name = !command.contains('/');
    // A project's tool is an executable that an agent could replace. Policy judges any other program by its name alone.
    if is_bare_name && !executable.is_project_tool() {
        return Ok(survey);
    }

    let requested_spelling = if is_bare_name { file.to_owned() } else { targets::command_path(invocation) };
    survey.targets = file_targets(file, &requested_spelling, policy);
    if is_bare_name {
        survey.target = survey.targets.first().cloned();
    }
    // A rule that allows a system program by name must not cover a project's file that only shares that name.
    if !is_bare_name || !shadows_system_program(&spec, &policy.workspace) {
        survey.targets.push(targets::name_target(command));
    }
    if lacks_interpreter(file, Path::new(&spec.cwd)) {
        survey.obstacle = Some(TerminalError::CommandNotExecutable(command.clone()).into());
    }
    Ok(survey)
}

/// Returns a target for each spelling that really leads to `file`: its own path, the request's, and the policy's.
fn file_targets(file: &Path, requested_spelling: &Path, policy: &Policy) -> Vec<String> {
    let location = lookup::resolve_parent(file).unwrap_or_else(|| file.to_owned());
    let policy_spellings = policy.rules.allowed_commands.iter().filter(|entry| entry.contains('/')).map(Path::new);

    let mut spellings = vec![location.clone()];
    for spelling in [requested_spelling].into_iter().chain(policy_spellings) {
        let spelling = targets::resolve_dots(spelling);
        let Ok(expanded) = paths::expand_home(&spelling) else { continue };
        if lookup::resolve_parent(&policy.workspace.join(expanded)).as_ref() == Some(&location) {
            spellings.push(spelling);
        }
    }
    spellings.iter().flat_map(|spelling| targets::file_targets(spelling, &policy.workspace)).collect()
}

/// Whether the project's tool in `spec` takes the place of a program of the same name outside the workspace.
fn shadows_system_program(spec: &CommandSpec, workspace: &Path) -> bool {
    let name_without_version = spec.command.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    if PROJECT_CODE_RUNNERS.contains(&name_without_version) {
        return false;
    }

    // MELRA's own `PATH` counts too, since the policy may let a request set the command's.
    let own_path = env::var_os("PATH");
    let listed_folders = spec.env.get("PATH").into_iter().chain(&own_path).flat_map(env::split_paths);
    let folders = listed_folders.chain(["/usr/bin", "/bin"].map(PathBuf::from));
    let mut namesakes = folders.map(|folder| folder.join(&spec.command));
    namesakes.any(|file| lookup::is_executable(&file) && lookup::is_trusted(&file, workspace))
}

/// Whether `file` is a script that names no interpreter, or one that is gone, as after a project was moved.
fn lacks_interpreter(file: &Path, cwd: &Path) -> bool {
    let Ok(start) = paths::read_start(file, MAX_SHEBANG_BYTES) else { return false };
    let Some(after_shebang) = start.strip_prefix(b"#!") else {
        // A file that begins with plain text is a script, and any other is taken for a binary.
        return start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    };
    let first_line = after_shebang.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let interpreter = first_line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty());
    interpreter.is_none_or(|interpreter| !cwd.join(OsStr::from_bytes(interpreter)).exists())
}
