//! `melra allow`

use std::path::Path;

use melra_actors::{Kernel, Trial};
use melra_core::{
    input::{Author, Form, Problem},
    operation::{Effect, file::normalise},
    pattern::Pattern,
    policy::{
        Mode,
        commands::targets,
        standing::{Allowance, AutoApproval},
        unmatchable::capabilities,
    },
    refusal::Refusal,
    request::Request,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    args::duration,
    failure::{Failure, Outcome},
    session::{with_kernel, with_ledger},
    settings::{Settings, operator},
    terminal::{notice, print_json},
};

const LONGEST_MS: u64 = 366 * 86_400_000;

#[derive(Debug, Clone, clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["capability", "list", "revoke"]))]
pub(crate) struct Allow {
    /// Such as file.edit or 'file.*'. Deleting is covered only where the capability is named in full
    capability: Option<String>,
    /// A path, a URL, or a command as allowedCommands names it. A * matches anything
    #[arg(long, value_name = "PATTERN", default_value = "*", conflicts_with_all = ["list", "revoke"])]
    target: String,
    /// How long, like 30m, 8h or 7d
    #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = duration, conflicts_with_all = ["list", "revoke"])]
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Reply {
    StandingApprovals(Vec<Allowance>),
    Revoked(Allowance),
}

#[derive(Serialize)]
struct Granted {
    #[serde(flatten)]
    allowance: Allowance,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

pub(super) async fn allow(settings: &Settings, arguments: Allow) -> Outcome {
    let Allow { capability, target, for_ms, max, revoke, args_prefix, .. } = arguments;
    match (capability, revoke) {
        (Some(capability), _) => {
            if !(1..=LONGEST_MS).contains(&for_ms) {
                return Err(Failure::Usage(
                    "--for must be from 1s to 366d; for good, use the policy's autoApprove".into(),
                ));
            }
            let policy = settings.policy()?;
            let rule = rule(capability, target, args_prefix, &policy.workspace)?;
            let operator = operator()?;
            notice(&format!(
                "This holds in {}, for tasks in {} mode.",
                policy.workspace.display(),
                match policy.rules.mode {
                    Mode::Developer => "developer",
                    Mode::Enforced => "any",
                }
            ));
            let mut unmatchable = policy.check_matchable(&rule).err().map(|why| why.to_string());
            let allowance = with_kernel(settings, async |kernel| {
                let allowance = kernel.allow(rule, for_ms, max, operator).await?;
                if unmatchable.is_none() {
                    unmatchable = hidden_by_project_tool(kernel, &allowance.rule).await;
                }
                Ok(allowance)
            })
            .await?;
            if let Some(why) = &unmatchable {
                notice(&format!("Warning: this can never match, because {why}."));
            }
            let warning = unmatchable.map(|why| format!("standing_approval_unmatchable: {why}"));
            print_json(&Granted { allowance, warning })
        }
        (None, Some(id)) => {
            let operator = operator()?;
            print_json(&Reply::Revoked(
                with_kernel(settings, async |kernel| Ok(kernel.revoke(&id, &operator).await?)).await?,
            ))
        }
        (None, None) => {
            let workspace = settings.policy()?.workspace.to_string_lossy().into_owned();
            let live = with_ledger(settings, async |ledger| Ok(ledger.allowances(&workspace).await?)).await?;
            print_json(&Reply::StandingApprovals(live.unwrap_or_default()))
        }
    }
    .map(|()| 0)
}

/// Why a rule for a command's name does not cover it, if that name leads to a project's tool which hides a system program.
async fn hidden_by_project_tool(kernel: &Kernel, rule: &AutoApproval) -> Option<String> {
    let name = rule.target.0.strip_prefix("command:").filter(|name| !name.contains(['*', '/']))?;
    let action = ["run", "start"].into_iter().find(|action| rule.capability.matches(&format!("terminal.{action}")))?;
    let operation = json!({"kind": "terminal", "action": action, "command": name, "args": rule.args_prefix});
    let request = json!({"goal": "melra allow", "operation": operation, "requiredEvidence": [{"type": "exit_code"}]});
    let Trial { decision, classified, .. } = kernel.test_policy(Request::read(request).ok()?).await.ok()?;
    let is_hidden = decision.outcome == melra_core::policy::Outcome::Confirm && classified.target != rule.target.0;
    is_hidden
        .then(|| format!("here {name} is the project's own and hides another; allow {} instead", classified.target))
}

fn rule(
    capability: String,
    target: String,
    args_prefix: Vec<String>,
    workspace: &Path,
) -> Result<AutoApproval, Refusal> {
    static FORM: Form<AutoApproval> = Form::new(Author::Operator);
    let invalid = |path, why: &str| Err(Refusal::InvalidArguments(Problem::new(path, why).into()));
    let known = capabilities();
    let pattern = Pattern(capability.clone());
    let named: Vec<_> = known.iter().filter(|known| pattern.matches(known)).collect();
    let only = |kind: &str| named.iter().all(|it| it.starts_with(kind));
    if named.is_empty() {
        return invalid("capability", &format!("matches none of {}", known.join(", ")));
    }
    if !args_prefix.is_empty() && !pattern.matches("terminal.run") && !pattern.matches("terminal.start") {
        return invalid("argsPrefix", "only terminal.run and terminal.start have arguments");
    }
    let given = Pattern(target);
    let target = match targets::command_in(&given, &pattern) {
        _ if given.0.is_empty() => given.0,
        _ if only("file.") => normalise(&given.0, workspace),
        // A leading `*` may stand for `job:` too.
        Some(command) if !given.0.starts_with('*') => command_target(command, workspace),
        _ => given.0,
    };
    let effects = if capability.contains('*') { &[Effect::Mutate][..] } else { &[Effect::Mutate, Effect::Destructive] };
    let rule =
        json!({"id": "new", "capability": capability, "target": target, "argsPrefix": args_prefix, "effects": effects});
    Ok(FORM.read(rule)?)
}

/// Spells a command as its targets are spelt, so that the list of standing approvals shows what is matched.
fn command_target(command: &str, workspace: &Path) -> String {
    let from_workspace = command.contains('/') && !command.starts_with('*');
    if from_workspace {
        return targets::of_file(Path::new(command), workspace).into_iter().next().unwrap_or_default();
    }
    targets::pattern_of(command).0
}
