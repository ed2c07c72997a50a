//! Shows a person a task that awaits approval, asks for their decision, and records an approval.

use melra_actors::{Kernel, Ledger, now};
use melra_core::{
    display::escape_hidden,
    policy::{Policy, Rule, standing::AutoApproval},
    refusal::Refusal,
    request::Plan,
    task::{Task, approval_screen, view::Disclosure},
};

use crate::{
    environment::operator,
    failure::Failure,
    ids,
    policy_files::edit::add_rule,
    session::with_ledger,
    settings::Settings,
    terminal::{
        notice, pretty_json, prompt,
        report::{short_id, shorten},
    },
};

/// The prompt offers a standing approval, which approves similar changes in advance. It lasts this long.
const OFFERED_STANDING_APPROVAL_MS: u64 = 3_600_000;
const MAX_HEADLINE_CHARS: usize = 200;

/// A task that awaits approval, with all that a person is shown of it.
pub(super) struct ApprovalRequest {
    pub task: Task,
    pub plan: Plan,
    /// The digest of what is shown. An approval names it, so it counts only for exactly what the person saw.
    pub render_digest: String,
}

/// What a person agreed to.
pub(super) enum Consent {
    ThisTaskOnly,
    /// The person approved the task, and also gave this standing approval for changes like it.
    WithStandingApproval(AutoApproval),
}

impl ApprovalRequest {
    /// Loads the plan of `task`. Fails if the task does not await approval.
    pub(super) async fn load(ledger: &Ledger, task: Task) -> Result<Self, Failure> {
        let render_digest = ledger.render_digest(&task).ok_or(Refusal::NotAwaitingApproval(task.status()))?;
        Ok(Self { plan: ledger.plan(task.id).await?, task, render_digest })
    }

    /// Opens the store for just long enough to load the waiting task whose id starts with `id_prefix`.
    pub(super) async fn find(settings: &Settings, id_prefix: &str) -> Result<Self, Failure> {
        let request = with_ledger(settings, async |ledger| {
            let id = ids::find_task_awaiting_approval(ledger, id_prefix).await?;
            Self::load(ledger, ledger.task(id).await?).await
        });
        request.await?.ok_or_else(|| ids::task_not_found(id_prefix))
    }

    /// Shows the task and asks whether to approve it. Returns `None` if the person declines.
    pub(super) async fn ask(&self, settings: &Settings, policy: &Policy) -> Result<Option<Consent>, Failure> {
        self.show();

        // Standing approvals and rules hold for this process's workspace, so none is offered for a task from another.
        let mut offered_rule = None;
        let mut lasting_rules = Vec::new();
        if self.task.belongs_to(policy) {
            offered_rule = AutoApproval::offered_for(&self.task, &self.plan.request.operation);
            lasting_rules = self.task.explanation().unwrap_or_default().offered_rules;
        }
        if let Some(rule) = &offered_rule {
            prompt::show_labelled("Or answer allow", &format!("to approve this and, for an hour, all {rule}"));
        }
        if !lasting_rules.is_empty() {
            prompt::show_labelled("Or answer always", "to approve this and stop asking, as above");
        }
        prompt::show_labelled("Or answer json", "to see the whole request first");

        loop {
            let answer = prompt::read_line("\nApprove? [y/N] ").await?.unwrap_or_default();
            match answer.to_lowercase().as_str() {
                "y" | "yes" => return Ok(Some(Consent::ThisTaskOnly)),
                "allow" => return Ok(offered_rule.map(Consent::WithStandingApproval)),
                "always" if !lasting_rules.is_empty() => {
                    add_rules(settings, &lasting_rules)?;
                    if self.task.decision.policy_digest != policy.digest {
                        notice(
                            "This task was planned under another policy. If its server has its own MELRA_POLICY, add the rule there.",
                        );
                    }
                    return Ok(Some(Consent::ThisTaskOnly));
                }
                "json" => self.show_contract(),
                _ => return Ok(None),
            }
        }
    }

    /// Shows what the task is asked to do, then its diff, and last what a person must not miss.
    fn show(&self) {
        let Self { task, plan, render_digest } = self;
        prompt::show_labelled("Asks to", &shorten(&task.summary(), MAX_HEADLINE_CHARS));
        let diff = plan.preview.as_ref().map(|preview| preview.diff.as_str()).filter(|diff| !diff.is_empty());
        if let Some(diff) = diff {
            prompt::show_diff(diff);
        }

        // Only a diff can stand in for a long field. The middle of a long command may be what matters.
        let rows = if diff.is_some() { approval_screen::summary_rows } else { approval_screen::rows };
        prompt::show_labelled_rows(rows(task, plan, now()));
        // The digest is not wrapped, so that it can be copied.
        notice(&format!("Digest {render_digest}"));
    }

    /// Shows the task's contract, which states in full what it would do.
    fn show_contract(&self) {
        let contract = pretty_json(&self.task.contract(&self.plan.request, Disclosure::WithoutPhrase));
        let lines: Vec<_> = contract.lines().map(|line| format!("  {}", prompt::wrap_beside_labels(line))).collect();
        notice(&format!("Contract\n{}", lines.join("\n")));
    }

    /// Records the approval, and any standing approval that came with it. Returns the approved task.
    pub(super) async fn approve(&self, kernel: &Kernel, consent: Consent) -> Result<Task, Failure> {
        let task = kernel.approve(self.task.id, self.render_digest.clone(), operator()?).await?;
        if let Consent::WithStandingApproval(rule) = consent {
            let allowance = kernel.allow(rule, OFFERED_STANDING_APPROVAL_MS, None, operator()?).await?;
            notice(&format!("Allowed for an hour. `melra allow --revoke {}` ends that.", short_id(allowance.rule.id)));
        }
        Ok(task)
    }
}

fn add_rules(settings: &Settings, rules: &[Rule]) -> Result<(), Failure> {
    for rule in rules {
        let added = add_rule(settings, rule)?.listed;
        let (file, name) = (escape_hidden(&added.file), escape_hidden(&added.name));
        notice(&format!("Added a rule to {file}. `melra policy remove {name}` takes it out."));
    }
    Ok(())
}
