//! Finds a stricter rule that takes away the effect of a new one, since of the rules that match the strictest wins.

use melra_actors::now;
use melra_core::{
    policy::{AdvanceApproval, EvaluationContext, Outcome, Policy, Reason, Rule, RuleDecision},
    request::Request,
};
use serde_json::{Value, json};

use super::list::all_rules;
use crate::{policy_files::edit::has_same_conditions, settings::Settings};

/// The name of a stricter rule that has the same conditions as `rule`, or that decides a plain example of it.
///
/// A stricter rule that is only an exception to `rule`, as `git push` is to `git`, does not count.
pub(super) fn find_stricter_rule(settings: &Settings, policy: &Policy, rule: &Rule) -> Option<String> {
    let written = json!(rule);
    for other in all_rules(settings).ok()? {
        let decision = other.rule["decision"].as_str().and_then(|name| name.parse::<RuleDecision>().ok());
        if decision > Some(rule.decision) && has_same_conditions(&other.rule, &written) {
            return Some(other.name);
        }
    }
    example_operations(rule).into_iter().find_map(|operation| stricter_rule_for(policy, rule, operation))
}

fn stricter_rule_for(policy: &Policy, rule: &Rule, operation: Value) -> Option<String> {
    let targets: Vec<_> = operation["path"].as_str().map(str::to_owned).into_iter().collect();
    let evidence = json!([{"type": "result_equals", "path": "success", "value": true}]);
    let request = json!({"goal": "an example", "operation": operation, "requiredEvidence": evidence});
    let request = Request::read(request).ok()?;
    let classified = request.operation.classify(policy);
    let is_other_capability = rule.capability.as_ref().is_some_and(|pattern| !pattern.matches(&classified.capability));
    let is_other_effect = rule.effects.as_ref().is_some_and(|effects| !effects.contains(&classified.effect));
    if is_other_capability || is_other_effect {
        return None;
    }

    let usages = Default::default();
    let context = EvaluationContext {
        targets: &targets,
        usages: &usages,
        now: now(),
        prior: AdvanceApproval::None,
        allowances: &[],
    };
    let decision = policy.evaluate(&request, context).decision;
    let strictness = match decision.outcome {
        Outcome::Allow => RuleDecision::Allow,
        Outcome::Confirm => RuleDecision::Ask,
        Outcome::Deny => RuleDecision::Deny,
    };
    match decision.typed_reason() {
        Reason::Rule(name) if strictness > rule.decision => Some(name.to_owned()),
        _ => None,
    }
}

/// Operations that the rule is about. They are judged, and never run.
fn example_operations(rule: &Rule) -> Vec<Value> {
    if let Some(command) = &rule.command {
        let mut words = command.split_whitespace();
        let program = words.next();
        let flag = rule.flags.iter().flatten().take(1).map(String::as_str);
        let args: Vec<_> = words.chain(flag).chain(rule.path.as_deref()).collect();
        return vec![json!({"kind": "terminal", "action": "run", "command": program, "args": args})];
    }
    if let Some((server, tool)) = rule.tool.as_ref().and_then(|tool| tool.0.split_once('/')) {
        return vec![json!({"kind": "mcp", "action": "call", "server": server, "tool": tool})];
    }
    if let Some(host) = &rule.host {
        let request =
            |method| json!({"kind": "http", "action": "request", "method": method, "url": format!("https://{host}/")});
        return vec![request("GET"), request("POST")];
    }

    let Some(pattern) = &rule.path else { return Vec::new() };
    // A pattern's wildcards match their own spelling. One that ends in a slash is about the files in a folder.
    let path = pattern.trim_start_matches('/');
    let path = if path.ends_with('/') { format!("{path}file") } else { path.to_owned() };
    vec![
        json!({"kind": "file", "action": "read", "path": path}),
        json!({"kind": "file", "action": "write", "path": path, "content": ""}),
    ]
}
