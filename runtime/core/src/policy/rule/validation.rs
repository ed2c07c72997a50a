//! Finds the rules that could never match, so that nobody believes in a protection which does not exist.

use super::Rule;
use crate::{
    input::Problem,
    operation::{ActionFields, Effect, Kind},
    policy::unmatchable::all_capabilities,
};

/// For each field, the starts of the capabilities whose operations have what it matches.
const PATH_CAPABILITIES: &[&str] = &["file.", "terminal.run", "terminal.shell", "terminal.start", "browser.upload"];
const COMMAND_CAPABILITIES: &[&str] = &["terminal.run", "terminal.shell", "terminal.start"];
const HOST_CAPABILITIES: &[&str] = &["http.", "browser.", "terminal.run", "terminal.shell", "terminal.start"];
const TOOL_CAPABILITIES: &[&str] = &["mcp.call"];

/// What is wrong with the rule, apart from the syntax of its patterns. Each problem's path is a field, or is empty.
pub(super) fn problems(rule: &Rule) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, flag) in rule.flags.iter().flatten().enumerate() {
        if !flag.starts_with('-') || flag.trim_start_matches('-').is_empty() || flag.contains(['=', ' ']) {
            problems
                .push(Problem::new(format!("flags[{index}]"), "must be one option with no value, like --force or -f"));
        }
    }
    if rule.tool.as_ref().is_some_and(|tool| !tool.0.contains(['/', '*'])) {
        problems
            .push(Problem::new("tool", "can never match: it must be <server>/<tool>, or <server>/* for all of them"));
    }
    problems.extend(find_contradiction(rule));
    problems
}

/// Finds fields that no single operation could match together.
fn find_contradiction(rule: &Rule) -> Option<Problem> {
    let fields = [
        ("path", rule.path.is_some(), PATH_CAPABILITIES),
        ("command", rule.command.is_some(), COMMAND_CAPABILITIES),
        ("flags", rule.flags.is_some(), COMMAND_CAPABILITIES),
        ("host", rule.host.is_some(), HOST_CAPABILITIES),
        ("tool", rule.tool.is_some(), TOOL_CAPABILITIES),
    ];
    let given: Vec<_> = fields.iter().filter(|(_, is_given, _)| *is_given).collect();
    if given.is_empty() && rule.capability.is_none() && rule.effects.is_none() {
        let reason = "needs a command, path, host, tool, capability or effects; for everything, give the capability *";
        return Some(Problem::new("", reason));
    }

    let mut candidates = all_capabilities();
    if let Some(pattern) = &rule.capability {
        candidates.retain(|capability| pattern.matches(capability));
        if candidates.is_empty() {
            return Some(Problem::new(
                "capability",
                "can never match: it names no capability, such as file.write or file.*",
            ));
        }
    }
    for (field, _, starts) in given {
        candidates.retain(|capability| starts.iter().any(|start| capability.starts_with(start)));
        if candidates.is_empty() {
            let reason = format!("can never match: no operation that the rule's other fields match has a {field}");
            return Some(Problem::new(*field, reason));
        }
    }
    let effects = rule.effects.as_ref()?;
    let has_effect = |capability: &String| effects.iter().any(|effect| can_have_effect(capability, *effect));
    let reason = "can never match: no operation that the rule's other fields match has one of these effects";
    (!candidates.iter().any(has_effect)).then(|| Problem::new("effects", reason))
}

fn can_have_effect(capability: &str, effect: Effect) -> bool {
    let Some((kind, action)) = capability.split_once('.') else { return false };
    let Ok(kind) = kind.parse() else { return false };
    match (kind, ActionFields::find(kind, action)) {
        // Their effect depends on the request.
        (Kind::Terminal | Kind::Mcp, _) | (_, None) => true,
        (_, Some(action)) => action.effect == effect,
    }
}
