//! How a command is named in `allowedCommands`, in grants and in standing approvals.
//!
//! A command has the target `command:<name>`. If it is run by its path, or is one of the project's own tools, it also
//! has a target for each spelling of its file, such as `command:./tools/build`.

use std::path::{Component, Path, PathBuf};

use super::program::{is_allowed, is_never_allowed, is_path, program_name};
use crate::{operation::terminal::Invocation, pattern::Pattern};

/// The start of every target that names a command.
pub const PREFIX: &str = "command:";

/// The target that names a command by its program, such as `command:git`.
pub fn name_target(command: &str) -> String {
    format!("{PREFIX}{}", program_name(command))
}

/// The targets of a file, by spelling alone: first its path from the workspace, then its absolute path.
pub fn file_targets(file: &Path, workspace: &Path) -> Vec<String> {
    // The home folder is not known here, so a path that starts with `~` has only its own spelling.
    if file.starts_with("~") {
        return vec![path_target(file)];
    }
    let absolute = resolve_dots(&workspace.join(file));
    let shared_components = absolute.iter().zip(workspace).take_while(|(left, right)| left == right).count();
    let mut relative: PathBuf = workspace.iter().skip(shared_components).map(|_| "..").collect();
    relative.extend(absolute.iter().skip(shared_components));
    vec![path_target(&relative), path_target(&absolute)]
}

/// The targets of a command that no adapter has looked for, from its spelling alone.
pub(in crate::policy) fn unsurveyed_targets(invocation: &Invocation, workspace: &Path) -> Vec<String> {
    let mut targets = vec![name_target(&invocation.command)];
    if is_path(&invocation.command) {
        targets.extend(file_targets(&command_path(invocation), workspace));
    }
    targets
}

/// A command's path joined to its `cwd`, with `.` and `..` worked out by spelling alone.
pub fn command_path(Invocation { command, cwd, .. }: &Invocation) -> PathBuf {
    match cwd {
        Some(cwd) if !Path::new(command).starts_with("~") => resolve_dots(&Path::new(cwd).join(command)),
        _ => resolve_dots(Path::new(command)),
    }
}

/// Whether `allowed`, the policy's `allowedCommands`, lists the command as it is spelt or lists its file.
pub(in crate::policy) fn is_listed(command: &str, targets: &[String], allowed: &[String], workspace: &Path) -> bool {
    if is_allowed(command, allowed) {
        return true;
    }
    let files = allowed.iter().filter(|entry| is_path(entry));
    let mut listed = files.flat_map(|entry| file_targets(Path::new(entry), workspace));
    !is_never_allowed(command) && listed.any(|target| targets.contains(&target))
}

/// The name or path that a rule's `target` gives, if it gives a command.
///
/// A rule for terminal capabilities alone may leave out the prefix.
pub fn command_in_rule<'a>(target: &'a Pattern, capability: &Pattern) -> Option<&'a str> {
    let needs_prefix = !capability.0.starts_with("terminal.") || target.0.starts_with("job:");
    let command = target.0.strip_prefix(PREFIX);
    if needs_prefix { command } else { command.or(Some(&target.0)) }
}

/// The pattern that a name or a path stands for, in the form that targets have.
pub fn target_pattern(command: &str) -> Pattern {
    Pattern(if is_path(command) { path_target(Path::new(command)) } else { name_target(command) })
}

/// Whether a rule's `target` names the command that has these `targets`.
pub(in crate::policy) fn is_named_by_rule(target: &Pattern, capability: &Pattern, targets: &[String]) -> bool {
    if target.0 == "*" || target.0.strip_prefix(PREFIX) == Some("*") {
        return true;
    }
    let command = command_in_rule(target, capability);
    let pattern = command.map(target_pattern);

    // A name is never matched against a path, or `*test*` would cover every program below a folder `tests`.
    let rule_gives_path = command.is_some_and(is_path);
    let mut comparable = targets.iter().filter(|candidate| is_path(candidate) == rule_gives_path);
    comparable.any(|candidate| {
        target.matches(candidate) || pattern.as_ref().is_some_and(|pattern| pattern.matches(candidate))
    })
}

/// The target that names a command by `path`. A relative path always begins with `./`, `..` or `~`.
fn path_target(path: &Path) -> String {
    let path = resolve_dots(path);
    let is_anchored = path.is_absolute() || path.starts_with("..") || path.starts_with("~");
    let anchor = if is_anchored { "" } else { "./" };
    format!("{PREFIX}{anchor}{}", path.display())
}

/// `path` with `.` and `..` worked out by spelling alone. It keeps only the `..` that climb above its start or `~`.
pub fn resolve_dots(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if result.as_os_str() == "/" => {}
            Component::ParentDir if result.file_name().is_some() && result.as_os_str() != "~" => {
                result.pop();
            }
            part => result.push(part),
        }
    }
    result
}
