//! `melra allow`

use std::path::Path;

use melra_core::{
    input::{Author, Form, Problem},
    operation::{Effect, Kind, file::normalise, http::Method},
    pattern::Pattern,
    policy::{
        Mode,
        standing::{Allowance, AutoApproval},
    },
    refusal::Refusal,
};
use serde::Serialize;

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
    /// A path, command:<name> or URL, in which * matches anything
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
            let (rule, operator) = (rule(capability, target, args_prefix, &policy.workspace)?, operator()?);
            notice(&format!(
                "This holds in {}, for tasks in {} mode.",
                policy.workspace.display(),
                match policy.rules.mode {
                    Mode::Developer => "developer",
                    Mode::Enforced => "any",
                }
            ));
            print_json(
                &with_kernel(settings, async |kernel| Ok(kernel.allow(rule, for_ms, max, operator).await?)).await?,
            )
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

fn rule(
    capability: String,
    target: String,
    args_prefix: Vec<String>,
    workspace: &Path,
) -> Result<AutoApproval, Refusal> {
    static FORM: Form<AutoApproval> = Form::new(Author::Operator);
    let invalid = |path, why: &str| Err(Refusal::InvalidArguments(Problem::new(path, why).into()));
    let (known, pattern) = (capabilities(), Pattern(capability.clone()));
    let named: Vec<_> = known.iter().filter(|known| pattern.matches(known)).collect();
    let only = |kind: &str| named.iter().all(|it| it.starts_with(kind));
    if named.is_empty() {
        return invalid("capability", &format!("matches none of {}", known.join(", ")));
    }
    if only("terminal.") && !["*", "command:", "job:"].iter().any(|start| target.starts_with(start)) {
        return invalid("target", "a command is named like command:npm");
    }
    if !args_prefix.is_empty() && !pattern.matches("terminal.run") && !pattern.matches("terminal.start") {
        return invalid("argsPrefix", "only terminal.run and terminal.start have arguments");
    }
    let target = if only("file.") && !target.is_empty() { normalise(&target, workspace) } else { target };
    let effects = if capability.contains('*') { &[Effect::Mutate][..] } else { &[Effect::Mutate, Effect::Destructive] };
    let rule = serde_json::json!({"id": "new", "capability": capability, "target": target, "argsPrefix": args_prefix, "effects": effects});
    Ok(FORM.read(rule)?)
}

fn capabilities() -> Vec<String> {
    let of_kind = |kind: &Kind| match kind {
        Kind::Http => Method::ALL.iter().map(|method| format!("http.{}", method.name().to_lowercase())).collect(),
        _ => kind.actions().iter().map(|action| format!("{kind}.{action}")).collect::<Vec<_>>(),
    };
    Kind::ALL.iter().flat_map(of_kind).collect()
}
