//! `melra allow` grants, lists and revokes standing approvals, which approve a kind of change in advance.
//!
//! A standing approval that an operator gives here is stored as an [`Allowance`].

use std::path::Path;

use melra_actors::{Kernel, PolicyTestResult};
use melra_core::{
    input::{Author, InputReader, Problem},
    operation::{Effect, Kind, file::normalise_path},
    pattern::Pattern,
    policy::{
        Mode, Outcome,
        commands::targets,
        standing::{Allowance, AutoApproval},
        unmatchable::all_capabilities,
    },
    refusal::Refusal,
    request::Request,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    args::parse_duration,
    environment::operator,
    exit_code,
    failure::{CommandResult, Failure},
    session::{with_kernel, with_ledger},
    settings::Settings,
    terminal::{notice, print_json},
};

const MAX_DURATION_MS: u64 = 366 * 86_400_000;

// The arguments of `melra allow`.
#[derive(Debug, Clone, clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["capability", "list", "revoke"]))]
pub(crate) struct Allow {
    /// Such as file.edit or 'file.*'. Deleting is covered only where the capability is named in full
    capability: Option<String>,
    /// A path, a URL, or a command as allowedCommands names it. A * matches anything
    #[arg(long, value_name = "PATTERN", default_value = "*", conflicts_with_all = ["list", "revoke"])]
    target: String,
    /// How long, like 30m, 8h or 7d
    #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = parse_duration, conflicts_with_all = ["list", "revoke"])]
    for_ms: u64,
    /// For at most this many changes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), conflicts_with_all = ["list", "revoke"])]
    max: Option<u64>,
    /// Print the standing approvals of this workspace
    #[arg(long)]
    list: bool,
    /// End one at once, by its id or the start of it
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    revoke: Option<String>,
    /// What a command's arguments must start with
    #[arg(last = true, conflicts_with_all = ["list", "revoke"])]
    args_prefix: Vec<String>,
}

/// The JSON output of `--list` and of `--revoke`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Output {
    StandingApprovals(Vec<Allowance>),
    Revoked(Allowance),
}

/// The JSON output for a new standing approval.
#[derive(Serialize)]
struct GrantOutput {
    #[serde(flatten)]
    allowance: Allowance,
    /// The warning says why the standing approval can never match a task, if that is so.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

pub(crate) async fn allow(settings: &Settings, mut arguments: Allow) -> CommandResult {
    if let Some(capability) = arguments.capability.take() {
        grant(settings, capability, arguments).await?;
    } else if let Some(id_prefix) = &arguments.revoke {
        revoke(settings, id_prefix).await?;
    } else {
        list(settings).await?;
    }
    Ok(exit_code::SUCCESS)
}

async fn grant(settings: &Settings, capability: String, arguments: Allow) -> Result<(), Failure> {
    let Allow { target, for_ms, max, args_prefix, .. } = arguments;
    if !(1..=MAX_DURATION_MS).contains(&for_ms) {
        return Err(Failure::Usage("--for must be from 1s to 366d; for good, use the policy's autoApprove".into()));
    }
    let policy = settings.policy()?;
    let rule = build_rule(capability, target, args_prefix, &policy.workspace)?;
    let operator = operator()?;

    let covered_modes = match policy.rules.mode {
        Mode::Developer => "developer",
        Mode::Enforced => "any",
    };
    notice(&format!("This holds in {}, for tasks in {covered_modes} mode.", policy.workspace.display()));

    let mut unmatchable_reason = policy.check_matchable(&rule).err().map(|reason| reason.to_string());
    let allowance = with_kernel(settings, async |kernel| {
        let allowance = kernel.allow(rule, for_ms, max, operator).await?;
        if unmatchable_reason.is_none() {
            unmatchable_reason = explain_shadowed_command(kernel, &allowance.rule).await;
        }
        Ok(allowance)
    })
    .await?;

    if let Some(reason) = &unmatchable_reason {
        notice(&format!("Warning: this can never match, because {reason}."));
    }
    let warning = unmatchable_reason.map(|reason| format!("standing_approval_unmatchable: {reason}"));
    print_json(&GrantOutput { allowance, warning })
}

async fn revoke(settings: &Settings, id_prefix: &str) -> Result<(), Failure> {
    let operator = operator()?;
    let revoked = with_kernel(settings, async |kernel| Ok(kernel.revoke(id_prefix, &operator).await?)).await?;
    print_json(&Output::Revoked(revoked))
}

async fn list(settings: &Settings) -> Result<(), Failure> {
    let workspace = settings.policy()?.workspace.to_string_lossy().into_owned();
    let allowances = with_ledger(settings, async |ledger| Ok(ledger.allowances(&workspace).await?)).await?;
    print_json(&Output::StandingApprovals(allowances.unwrap_or_default()))
}

/// Returns a warning if `rule` names a command that, in this workspace, is a project's tool which shadows a system
/// program. Such a tool's target is its path, so a rule for the bare name does not cover it.
async fn explain_shadowed_command(kernel: &Kernel, rule: &AutoApproval) -> Option<String> {
    let name = rule.target.0.strip_prefix("command:").filter(|name| !name.contains(['*', '/']))?;
    let action = ["run", "start"].into_iter().find(|action| rule.capability.matches(&format!("terminal.{action}")))?;

    // The policy is asked about a sample call that the rule is meant to cover.
    let operation = json!({"kind": "terminal", "action": action, "command": name, "args": rule.args_prefix});
    let request = json!({"goal": "melra allow", "operation": operation, "requiredEvidence": [{"type": "exit_code"}]});
    let PolicyTestResult { decision, classified, .. } = kernel.test_policy(Request::read(request).ok()?).await.ok()?;

    let is_shadowed = decision.outcome == Outcome::Confirm && classified.target != rule.target.0;
    if !is_shadowed {
        return None;
    }
    Some(format!("here {name} is the project's own and hides another; allow {} instead", classified.target))
}

/// Checks the command line's patterns, and builds from them a rule like those of the policy's `autoApprove`.
fn build_rule(
    capability: String,
    target: String,
    args_prefix: Vec<String>,
    workspace: &Path,
) -> Result<AutoApproval, Refusal> {
    static RULE_READER: InputReader<AutoApproval> = InputReader::new(Author::Operator);
    let invalid = |path, reason: &str| Err(Refusal::InvalidArguments(Problem::new(path, reason).into()));

    let capability_pattern = Pattern(capability.clone());
    let matched_kinds = kinds_matched_by(&capability_pattern);
    if matched_kinds.is_empty() {
        return invalid("capability", &format!("matches none of {}", all_capabilities().join(", ")));
    }
    let covers_commands = capability_pattern.matches("terminal.run") || capability_pattern.matches("terminal.start");
    if !args_prefix.is_empty() && !covers_commands {
        return invalid("argsPrefix", "only terminal.run and terminal.start have arguments");
    }

    // The target is spelt as a task's would be. An empty one stays empty, for the rule's reader to judge.
    let target = if target.is_empty() {
        target
    } else if matched_kinds == [Kind::File] {
        normalise_path(&target, workspace)
    } else {
        normalise_if_command(Pattern(target), &capability_pattern, workspace)
    };
    // A destructive change is covered only where its capability is named in full.
    let effects = if capability.contains('*') { &[Effect::Mutate][..] } else { &[Effect::Mutate, Effect::Destructive] };
    let rule =
        json!({"id": "new", "capability": capability, "target": target, "argsPrefix": args_prefix, "effects": effects});
    Ok(RULE_READER.read(rule)?)
}

/// Returns the kinds of operation that have a capability which `pattern` matches.
fn kinds_matched_by(pattern: &Pattern) -> Vec<Kind> {
    let is_matched = |kind: &Kind| kind.capabilities().iter().any(|capability| pattern.matches(capability));
    Kind::ALL.iter().copied().filter(is_matched).collect()
}

/// Spells a target that names a command as a task's target is spelt, so that the list of standing approvals shows what
/// is matched. Any other target is returned as it is.
fn normalise_if_command(target: Pattern, capability: &Pattern, workspace: &Path) -> String {
    // A leading `*` may stand for `job:` as well as for `command:`.
    if target.0.starts_with('*') {
        return target.0;
    }
    let Some(command) = targets::command_in_rule(&target, capability) else { return target.0 };

    let is_path = command.contains('/') && !command.starts_with('*');
    if is_path {
        return targets::file_targets(Path::new(command), workspace).into_iter().next().unwrap_or_default();
    }
    targets::target_pattern(command).0
}
