//! What can be told about a command before it starts: which file it runs, and whether it can start at all.

use std::{
    env,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use melra_core::{
    adapter::Survey,
    operation::terminal::Invocation,
    policy::{
        Policy,
        commands::{self, targets},
    },
};

use super::{error::Error, guard::protocol::Order, lookup, order, paths};
use crate::AdapterContext;

/// These load code from the project wherever they are installed, so the project's own copy can do no more.
const RUN_PROJECT_CODE: [&str; 13] = [
    "python", "pip", "pytest", "py.test", "tox", "nox", "mypy", "pylint", "jest", "vitest", "mocha", "eslint",
    "prettier",
];
/// As much of a script's first line as Linux reads.
const LONGEST_SHEBANG: u64 = 256;

/// Blocks on the file system, and changes nothing.
pub(super) fn of_command(surroundings: &AdapterContext, invocation: &Invocation) -> Result<Survey, Error> {
    let order = order::prepare(surroundings, invocation)?;
    let Invocation { command, args, .. } = invocation;
    if commands::only_reads(command, args) {
        return Ok(Survey::default());
    }
    let policy = &surroundings.policy;
    let file = Path::new(&order.executable);
    let executable = lookup::describe(file, &policy.workspace)?;
    let mut survey = Survey { state: Some(executable.to_state()), ..Survey::default() };
    let by_name = !command.contains('/');
    if by_name && !executable.is_project_tool() {
        return Ok(survey);
    }

    let spelt = if by_name { file.to_owned() } else { targets::spelt_file(invocation) };
    survey.targets = file_targets(file, &spelt, policy);
    if by_name {
        survey.target = survey.targets.first().cloned();
    }
    if !by_name || !hides_a_system_program(&order, &policy.workspace) {
        survey.targets.push(targets::of_name(command));
    }
    if lacks_an_interpreter(file, Path::new(&order.cwd)) {
        survey.obstacle = Some(Error::CommandNotExecutable(command.clone()).into());
    }
    Ok(survey)
}

/// A target for each spelling that really leads to `file`: its own, the request's and the policy's.
fn file_targets(file: &Path, spelt: &Path, policy: &Policy) -> Vec<String> {
    let location = lookup::location(file).unwrap_or_else(|| file.to_owned());
    let listed = policy.rules.allowed_commands.iter().filter(|entry| entry.contains('/')).map(Path::new);
    let mut spellings = vec![location.clone()];
    for spelling in [spelt].into_iter().chain(listed) {
        let spelling = targets::without_dots(spelling);
        let Ok(expanded) = paths::expand_home(&spelling) else { continue };
        if lookup::location(&policy.workspace.join(expanded)).as_ref() == Some(&location) {
            spellings.push(spelling);
        }
    }
    spellings.iter().flat_map(|spelling| targets::of_file(spelling, &policy.workspace)).collect()
}

/// Whether a project's tool takes the place of a program of the same name outside the workspace.
fn hides_a_system_program(order: &Order, workspace: &Path) -> bool {
    let unversioned = order.command.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    if RUN_PROJECT_CODE.contains(&unversioned) {
        return false;
    }
    // MELRA's own `PATH` counts too, since the policy may let a request set the command's.
    let own_path = env::var_os("PATH");
    let folders = order.env.get("PATH").into_iter().chain(&own_path).flat_map(env::split_paths);
    let mut files = folders.chain(["/usr/bin", "/bin"].map(PathBuf::from)).map(|folder| folder.join(&order.command));
    files.any(|file| lookup::is_executable(&file) && lookup::is_trusted(&file, workspace))
}

/// Whether `file` is a script that names no interpreter, or one that is gone, as after a project was moved.
fn lacks_an_interpreter(file: &Path, cwd: &Path) -> bool {
    let Ok(start) = paths::read_start(file, LONGEST_SHEBANG) else { return false };
    let Some(line) = start.strip_prefix(b"#!") else {
        return start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    };
    let line = line.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let interpreter = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty());
    interpreter.is_none_or(|interpreter| !cwd.join(OsStr::from_bytes(interpreter)).exists())
}
