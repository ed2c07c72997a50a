//! What `melra workflow run` does while a run waits for a person. On a terminal it asks, and with `--wait` it waits.
//! Either way it notices a decision that is made elsewhere. The store is closed between its looks.

use std::{cell::Cell, collections::HashMap, time::Duration};

use melra_actors::{DecisionMark, Kernel};
use melra_core::{
    id::{RunId, TaskId},
    policy::Mode,
    refusal::Refusal,
    task::TaskError,
};
use melra_workflows::{NodeKind, NodeStatus, Run, RunStatus, WorkflowError};

use super::{
    args::{MAX_INPUT_CHARS, Supplied},
    summary::load_mode_flag,
};
use crate::{
    args::Global,
    commands::approval_request::{ApprovalRequest, Consent},
    failure::Failure,
    session::{with_kernel, with_ledger},
    settings::{Settings, mode_flag},
    signals,
    terminal::{notice, prompt, report::short_id},
};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Waiter<'a> {
    settings: &'a Settings,
    asks: bool,
    waits: bool,
    has_named_settling: Cell<bool>,
    /// The standing decisions as they were before the last advance, and the digest of its policy.
    decisions: Option<(DecisionMark, String)>,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(settings: &'a Settings, waits: bool, global: &Global) -> Self {
        Self {
            settings,
            asks: !global.json && prompt::is_interactive(),
            waits,
            has_named_settling: Cell::new(false),
            decisions: None,
        }
    }

    /// Notes what has been decided so far. Call this before an advance, so that nothing decided during it is missed.
    pub(super) async fn note_decisions(&mut self, kernel: &Kernel, run: RunId) -> Result<(), Failure> {
        if self.asks || self.waits {
            self.decisions = Some((kernel.ledger().decision_mark(run).await?, kernel.policy().digest.clone()));
        }
        Ok(())
    }

    /// Returns what the next advance is to be given, or `None` if nothing will move the run.
    pub(super) async fn until_unblocked(&self, run: &Run) -> Result<Option<Supplied>, Failure> {
        if run.status == RunStatus::RecoveryRequired {
            return Ok(self.wait_for_reconciliation(run).await?.then(Supplied::default));
        }
        // A failed run may wait for the approval of a step of its rollback.
        let is_waiting = match run.status {
            RunStatus::AwaitingApproval | RunStatus::AwaitingInput => true,
            RunStatus::Failed => run.nodes.values().any(|state| state.status == NodeStatus::AwaitingApproval),
            _ => false,
        };
        if !is_waiting {
            return Ok(None);
        }
        if self.asks
            && let Some(supplied) = self.ask(run).await?
        {
            return Ok(Some(supplied));
        }
        if !self.waits {
            return Ok(None);
        }

        let mode_flag = load_mode_flag(self.settings, run.id).await?;
        let termination = signals::listen_for_termination()?;
        notice(&format!("Waiting: {}", describe_wait(run, mode_flag)));
        poll_until(run.id, termination, async || self.has_news(run).await).await?;
        Ok(Some(Supplied::default()))
    }

    /// Waits a moment and returns true, if it is only too early to conclude that a step's change did not happen. A run
    /// of an older schema does so only with `--wait`, since scripts rely on its exit.
    async fn wait_for_reconciliation(&self, run: &Run) -> Result<bool, Failure> {
        let is_settling = with_ledger(self.settings, async |ledger| {
            if !self.waits && !ledger.workflow(run.id).await?.is_retryable() {
                return Ok(false);
            }
            for step in ledger.open_steps(run.id).await? {
                if ledger.task(step).await?.typed_error() == Some(TaskError::ReconciliationSettling) {
                    return Ok(true);
                }
            }
            Ok(false)
        });
        if is_settling.await? != Some(true) {
            return Ok(false);
        }
        let termination = signals::listen_for_termination()?;
        if !self.has_named_settling.replace(true) {
            notice("Waiting until the reconciliation of an interrupted change can tell that it did not happen.");
        }
        poll_until(run.id, termination, async || Ok(true)).await?;
        Ok(true)
    }

    /// Returns the run once no other process is advancing it. With `--wait`, it must not be paused either.
    pub(super) async fn until_released(&self, id: RunId) -> Result<Run, Failure> {
        let read = async || {
            with_ledger(self.settings, async |ledger| Ok((ledger.run(id).await?, ledger.is_being_advanced(id).await?)))
                .await
        };
        let is_released = async || {
            let Some((run, is_being_advanced)) = read().await? else { return Ok(true) };
            let is_paused = matches!(run.status, RunStatus::Paused | RunStatus::Suspended);
            Ok(!(is_being_advanced || is_paused && self.waits))
        };
        poll_until(id, signals::listen_for_termination()?, is_released).await?;
        let (run, _) = read().await?.ok_or(WorkflowError::NotFound)?;
        Ok(run)
    }

    /// Tells whether an advance could now do something that the last one could not.
    async fn has_news(&self, run: &Run) -> Result<bool, Failure> {
        let Some((mark, policy_digest)) = &self.decisions else { return Ok(true) };
        if self.settings.policy().is_ok_and(|policy| policy.digest != *policy_digest) {
            return Ok(true);
        }
        Ok(with_ledger(self.settings, async |ledger| Ok(ledger.has_news(run, mark).await?)).await?.unwrap_or(true))
    }

    /// Asks the person, until they answer or `is_decided` finds that somebody has done so elsewhere.
    async fn unless_decided<T>(
        &self,
        asking: impl Future<Output = Result<T, Failure>>,
        is_decided: impl AsyncFn() -> Result<bool, Failure>,
    ) -> Result<Asked<T>, Failure> {
        let mut asking = std::pin::pin!(asking);
        loop {
            if let Ok(answer) = tokio::time::timeout(LOOK_INTERVAL, &mut asking).await {
                return Ok(Asked::Answered(answer?));
            }
            if is_decided().await? {
                prompt::discard_typed_text();
                notice("\nThat was decided elsewhere.");
                return Ok(Asked::DecidedElsewhere);
            }
        }
    }

    /// Asks for the approvals or the answer that the run waits for. Returns `None` if the person gives nothing.
    async fn ask(&self, run: &Run) -> Result<Option<Supplied>, Failure> {
        if self.ask_for_step_approvals(run).await? {
            // The approvals are in the store already, so the next advance needs nothing more.
            return Ok(Some(Supplied::default()));
        }
        if run.status == RunStatus::Failed {
            return Ok(None);
        }
        self.ask_for_input(run).await
    }

    /// Asks the question of each node that awaits input, until the person answers one.
    async fn ask_for_input(&self, run: &Run) -> Result<Option<Supplied>, Failure> {
        let workflow = with_ledger(self.settings, async |ledger| Ok(ledger.workflow(run.id).await?)).await?;
        for (position, (node_id, state)) in run.nodes.iter().enumerate() {
            if state.status != NodeStatus::AwaitingInput {
                continue;
            }
            let (choices, max_chars) = match workflow.as_ref().map(|workflow| &workflow.nodes[position].kind) {
                Some(NodeKind::HumanInput { choices, max_length, .. }) => (choices.as_slice(), *max_length),
                _ => (&[][..], MAX_INPUT_CHARS),
            };
            let question = state.prompt.as_deref().unwrap_or_default();
            let asking = prompt::ask_node_input(node_id, question, choices, max_chars);
            match self.unless_decided(asking, async || self.has_moved(run).await).await? {
                Asked::Answered(None) => {}
                Asked::Answered(Some(answer)) => {
                    return Ok(Some(Supplied { input: vec![(node_id.clone(), answer)], ..Supplied::default() }));
                }
                Asked::DecidedElsewhere => return Ok(Some(Supplied::default())),
            }
        }
        Ok(None)
    }

    /// Tells whether the run has had an event since it was as `run`.
    async fn has_moved(&self, run: &Run) -> Result<bool, Failure> {
        let sequence = with_ledger(self.settings, async |ledger| Ok(ledger.last_sequence(run.id).await?)).await?;
        Ok(sequence != Some(run.state_version))
    }

    /// Asks about each waiting step until the person declines one, which stays waiting. Returns whether any was
    /// decided, here or elsewhere.
    async fn ask_for_step_approvals(&self, run: &Run) -> Result<bool, Failure> {
        let settings = self.settings;
        let mut steps =
            with_ledger(settings, async |ledger| Ok(ledger.open_steps(run.id).await?)).await?.unwrap_or_default();
        let order: HashMap<_, _> = run.nodes.values().flat_map(|state| &state.task_ids).zip(0..).collect();
        steps.sort_by_key(|step| order.get(step).copied().unwrap_or(usize::MAX));
        let policy = settings.policy()?;
        let mode = policy.rules.mode;
        let mut has_approved_any = false;
        for &step in &steps {
            let Some(request) = load_approval_request(settings, step, mode).await? else { continue };
            let flag = mode_flag(request.task.mode);
            if !has_approved_any && steps.len() > 1 {
                let uses_references = request.task.step.is_some_and(|step| step.uses_references);
                let references_flag = if uses_references { " --with-references" } else { "" };
                notice(&format!(
                    "{} steps wait. `melra workflow approve {}{references_flag}{flag}` approves a whole run at once.",
                    steps.len(),
                    short_id(run.id)
                ));
            }
            let is_decided = async || self.is_decided(run.id, step, mode).await;
            let consent = match self.unless_decided(request.ask(settings, &policy), is_decided).await? {
                Asked::Answered(Some(consent)) => consent,
                Asked::Answered(None) => {
                    notice(&format!(
                        "Not approved. The step still waits; `melra approve {}{flag} --deny` refuses it.",
                        short_id(step)
                    ));
                    break;
                }
                Asked::DecidedElsewhere => return Ok(true),
            };
            let covers_others =
                matches!(consent, Consent::WithStandingApproval(_)) || settings.policy()?.digest != policy.digest;
            match with_kernel(settings, async |kernel| request.approve(kernel, consent).await).await {
                // If the wait has expired meanwhile, the next advance renews it and the person is asked again.
                Ok(_) | Err(Failure::Refused(Refusal::ApprovalExpired | Refusal::NotAwaitingApproval(_))) => {
                    has_approved_any = true
                }
                Err(failure) => return Err(failure),
            }
            if covers_others {
                break;
            }
        }
        Ok(has_approved_any)
    }

    /// Tells whether a step no longer needs this person's approval, or may be covered by a new standing one.
    async fn is_decided(&self, run: RunId, step: TaskId, mode: Mode) -> Result<bool, Failure> {
        let mark = self.decisions.as_ref().map(|(mark, _)| mark);
        let is_decided = with_ledger(self.settings, async |ledger| {
            Ok(!ledger.task(step).await?.needs_approval(mode) || Some(&ledger.decision_mark(run).await?) != mark)
        });
        Ok(is_decided.await?.unwrap_or(true))
    }
}

enum Asked<T> {
    Answered(T),
    DecidedElsewhere,
}

/// Looks again and again until `is_over`, or fails once `termination` gives the exit code of a signal.
async fn poll_until(
    run: RunId,
    termination: impl Future<Output = u8>,
    is_over: impl AsyncFn() -> Result<bool, Failure>,
) -> Result<(), Failure> {
    let mut termination = std::pin::pin!(termination);
    loop {
        if let Ok(code) = tokio::time::timeout(LOOK_INTERVAL, &mut termination).await {
            return Err(Failure::Interrupted {
                code,
                advice: format!("`melra workflow run {}` carries on", short_id(run)),
            });
        }
        if is_over().await? {
            return Ok(());
        }
    }
}

/// Says what a run waits for, as the command that gives it.
fn describe_wait(run: &Run, mode_flag: &str) -> String {
    let id = short_id(run.id);
    let mut nodes = run.nodes.iter();
    let command = nodes.find_map(|(node_id, state)| match (&state.approval, state.status) {
        (Some(approval), _) => Some(format!("melra approve {}", short_id(approval.challenge.task_id))),
        (None, NodeStatus::AwaitingInput) => Some(format!("melra workflow advance {id} --input {node_id}=<answer>")),
        _ => None,
    });
    format!("{}{mode_flag}", command.unwrap_or_else(|| format!("melra workflow inspect {id}")))
}

/// Returns `None` unless the task of `step` needs an approval that can be given in `mode`.
async fn load_approval_request(
    settings: &Settings,
    step: TaskId,
    mode: Mode,
) -> Result<Option<ApprovalRequest>, Failure> {
    let request = with_ledger(settings, async |ledger| {
        let task = ledger.task(step).await?;
        if !task.needs_approval(mode) || mode < task.mode {
            return Ok(None);
        }
        ApprovalRequest::load(ledger, task).await.map(Some)
    });
    Ok(request.await?.flatten())
}
