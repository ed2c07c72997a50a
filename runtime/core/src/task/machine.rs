//! The task state machine: `step(task, event) → (task, records, commands)`.
//!
//! The caller commits the records, and carries out the commands only once that commit is on disk. A crash at any
//! point is answered by [`Event::Restarted`], through this same function.

use std::{sync::Arc, time::Duration};

use uuid::Uuid;

use super::{
    Ending, Phase, Status, Task,
    approval::{Answer, Denial, DenialReason},
    judgement::Opinion,
    receipt::{Certificate, Proof, Receipt},
    reconcile::{Inquiry, Resolution},
    step::Control,
};
use crate::{
    adapter::{Confinement, Fault, Output, Permit, Survey},
    id::{ProcessId, RunId},
    policy::{
        Mode, Policy,
        circuit::Circuit,
        grants::{Usage, Usages},
        standing::Allowance,
    },
    redact::scrub,
    refusal::Refusal,
    request::Plan,
    store::{Vault, Version},
    time::Timestamp,
};

/// All that a decision depends on, beyond the task and the event.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub policy: &'a Policy,
    pub vault: &'a dyn Vault,
    pub me: ProcessId,
    pub now: Timestamp,
    pub mint: &'a dyn Fn() -> Uuid,
    pub plan: &'a Arc<Plan>,
    pub meters: &'a Meters,
}

/// The records that a task shares with other tasks.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Meters {
    pub usages: Usages,
    pub circuit: Option<Circuit>,
    /// For a step, its run's.
    pub control: Control,
    /// For a change, its workspace's.
    pub allowances: Vec<Allowance>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    ExecuteAsked {
        answer: Option<Answer>,
        look: Look,
    },
    /// An execute of a parked task, or recovery's own initiative.
    ReconcileAsked {
        by_caller: bool,
    },
    CancelAsked,
    /// Nobody is to be asked about a task that could not run when it was planned.
    Obstructed,
    Approved {
        render_digest: String,
        approver: String,
    },
    Denied {
        reason: DenialReason,
        note: Option<String>,
        approver: String,
    },
    Resolved(Resolution),
    Judged(Opinion),
    /// Time has passed.
    Ticked,
    /// An unclaimed read is slow enough that other processes should see it running.
    Lingered,
    BudgetExpired,
    /// This process was told to exit.
    Interrupted,
    /// This process lost its session, so others may take it for dead.
    CutOff,
    /// Comes just before `Returned`, for a command.
    Confined(Confinement),
    /// The worker is gone. `stopped` is why it was told to stop, if it was.
    Returned {
        outcome: Result<Arc<Output>, Fault>,
        stopped: Option<Stop>,
    },
    Verified {
        output: Arc<Output>,
        proof: Proof,
    },
    Inquired(Inquiry),
    /// The claim landed only after its caller had been given an error, and nothing was dispatched.
    ClaimWithdrawn {
        before: Box<Task>,
    },
    /// Its actor or process died, and all that it had started is gone.
    Restarted,
}

/// The world just before a claim.
#[derive(Debug, Clone, PartialEq)]
pub struct Look {
    pub survey: Result<Survey, Fault>,
    /// See [`super::Claim::already_held`].
    pub already_held: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Cancelled,
    OutOfTime,
    Interrupted,
}

#[derive(Debug)]
pub enum Command {
    /// Send [`Event::BudgetExpired`] after this long, and listen for a cancel from other processes.
    StartBudget(Duration),
    /// Answered by [`Event::Returned`].
    Dispatch {
        permit: Permit,
        attempt: u32,
        after: Duration,
    },
    Stop(Stop),
    /// Answered by [`Event::Verified`]. `None` stands for the stored result.
    Verify(Option<Arc<Output>>),
    /// Answered by [`Event::Inquired`].
    Inquire,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Record {
    Task,
    Plan(Arc<Plan>),
    Result(Arc<Output>),
    Receipt(Box<Receipt>),
    Certificate(Box<Certificate>),
    Usage {
        grant: String,
        usage: Usage,
    },
    Circuit(Option<Circuit>),
    /// Makes the commit land only if the workspace's allowances are as they were read, and may replace them.
    Allowances(Option<Vec<Allowance>>),
    /// See [`Survey::keepsake`].
    Keepsake(Arc<[u8]>),
    /// Tells the owner, another process, to stop.
    CancelMark,
    /// Takes an idempotency key, whose record was last at `seen`.
    Key {
        key: String,
        seen: Option<Version>,
    },
    /// Writes nothing, and makes the commit land only if the run's control record has not changed.
    UnderControl(RunId),
}

#[derive(Debug)]
pub struct Step {
    pub task: Task,
    /// One atomic commit. If it is empty, the task has moved in memory only, or not at all.
    pub records: Vec<Record>,
    pub commands: Vec<Command>,
    /// The exact result, for the caller who waits.
    pub output: Option<Arc<Output>>,
}

/// A step in the making.
pub(super) struct Turn<'a> {
    pub step: Step,
    pub setting: Setting<'a>,
}

/// What `execute` may go on to do with a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Course {
    Claim,
    Reconcile,
    ReportBlocked,
}

/// The checks of `execute` that need no look at the world.
pub fn course(task: &Task, policy: &Policy, now: Timestamp) -> Result<Course, Refusal> {
    match task.phase {
        Phase::Blocked => Ok(Course::ReportBlocked),
        Phase::Ended { ending: Ending::Lapsed, .. } => Err(Refusal::ApprovalExpired),
        Phase::Running(_) | Phase::Verifying(_) | Phase::Judging { .. } | Phase::Ended { .. } => {
            Err(Refusal::NotExecutable(task.status()))
        }
        _ if !task.may_run_under(policy) => Err(task.belongs_elsewhere()),
        _ if task.mode == Mode::Enforced && policy.rules.unhinged => Err(Refusal::EnforcedRefusesUnsafe),
        _ if task.is_overdue(now) => Err(Refusal::ApprovalExpired),
        Phase::Parked { .. } => Ok(Course::Reconcile),
        Phase::Planned | Phase::Held { .. } => Ok(Course::Claim),
    }
}

pub fn step(task: &Task, event: Event, setting: Setting<'_>) -> Result<Step, Refusal> {
    use {Event::*, Phase::*};
    let Setting { now, me, policy, vault, .. } = setting;
    let process = policy.rules.mode;
    let strictest = policy.under(task.mode);
    let mut turn = Turn::new(task.clone(), Setting { policy: &strictest, ..setting });
    let overdue = task.is_overdue(now);
    match (&task.phase, event) {
        (_, ExecuteAsked { answer, look }) => match course(task, policy, now)? {
            Course::Claim => turn.claim(answer.as_ref(), look)?,
            Course::Reconcile => turn.inquire(true),
            Course::ReportBlocked => {}
        },

        (Held { .. }, Ticked) if overdue => turn.withdraw(Ending::Lapsed, &Refusal::ApprovalExpired.to_string()),
        (Ended { ending: Ending::Lapsed, .. }, Approved { .. }) => return Err(Refusal::ApprovalExpired),
        (Held { challenge, .. }, Approved { render_digest, approver }) => {
            if now >= challenge.expires_at {
                return Err(Refusal::ApprovalExpired);
            }
            if process < task.mode {
                return Err(Refusal::ApprovalNeedsEnforcedMode);
            }
            let approval = challenge.approval(task, approver, process.into(), now, vault);
            if approval.provenance.render_digest != render_digest {
                return Err(Refusal::ApprovalRenderMismatch);
            }
            turn.step.task.notes.approved_by = Some(approval);
            turn.enter(Held { challenge: challenge.clone(), until: now.plus_ms(policy.rules.approval_ttl_ms()) });
        }
        (_, Approved { .. }) => return Err(Refusal::NotAwaitingApproval(task.status())),
        (Held { .. }, Denied { reason, note, approver }) => {
            let note = note.as_deref().map(scrub);
            turn.step.task.notes.denial =
                Some(Denial { reason, note, channel: process.into(), approver, decided_at: now });
            turn.withdraw(Ending::Cancelled, &format!("approval_denied:{reason}"));
        }

        (Planned | Held { .. }, CancelAsked) => turn.withdraw(Ending::Cancelled, &Fault::Stopped.to_string()),
        (Held { .. }, Obstructed) => task.obstacle().into_iter().for_each(|why| turn.withdraw(Ending::Failed, why)),
        (Running(claim), CancelAsked) if claim.owner != me => turn.step.records.push(Record::CancelMark),
        (Running(_), CancelAsked) => turn.command(Command::Stop(Stop::Cancelled)),
        // Hanging up would not call back a request that was sent, only lose its answer.
        (Running(_), CutOff) if task.is_change() && task.is_http() => {}
        (Running(_), Interrupted | CutOff) => turn.command(Command::Stop(Stop::Interrupted)),
        (Running(_), BudgetExpired) => turn.command(Command::Stop(Stop::OutOfTime)),
        // A change that was stored as verifying without its result could never be verified after a crash.
        (Running(_) | Verifying(_), Lingered) if !task.is_change() => turn.save(),
        (Running(claim), ClaimWithdrawn { before }) => turn.unclaim(claim, *before),

        (Running(_), Confined(mut confinement)) => {
            confinement.protected_files_changed.iter_mut().for_each(|path| *path = scrub(path));
            turn.step.task.notes.confinement = confinement;
        }
        (Running(claim), Returned { outcome, stopped }) => turn.returned(claim, outcome, stopped),
        (Verifying(claim), Verified { output, proof }) => turn.verified(claim, output, proof),

        (Parked { claim, .. }, Returned { outcome, stopped }) if task.awaits_word_from(me) => {
            turn.returned(claim, outcome, stopped)
        }
        (Parked { claim, .. }, Verified { output, proof }) if task.awaits_word_from(me) => {
            turn.verified(claim, output, proof)
        }

        (Judging { .. }, Ticked) if overdue => turn.questions_expired(),
        (_, Judged(opinion)) => turn.judged(opinion, process)?,

        (Running(claim) | Verifying(claim), Restarted) if !task.is_change() => {
            turn.step.task.paid = task.paid.clone().or_else(|| claim.charge.clone());
            turn.step.task.notes.approved_by = None;
            turn.step.task.notes.attempts = None;
            turn.note_error("interrupted_read_ready_for_retry");
            turn.enter(Planned);
        }
        // Silence is not failure: the effect may have landed.
        (Running(claim), Restarted) => turn.interrupted(claim),
        (Verifying(claim), Restarted) if task.may_be_checked_under(claim, policy) => {
            turn.enter(Verifying(super::Claim { owner: me, ..claim.clone() }));
            turn.command(Command::Verify(None));
        }

        (Parked { ask_again, .. }, ReconcileAsked { by_caller }) if by_caller || *ask_again => turn.inquire(by_caller),
        (Parked { claim, since, .. }, Inquired(inquiry)) => turn.inquired(claim, *since, inquiry),
        (Parked { claim, .. }, Resolved(resolution)) => turn.resolved(claim, resolution),
        (_, Resolved(_)) => return Err(Refusal::NotResolvable(task.status())),

        // Late, repeated or beside the point: it changes nothing.
        (
            _,
            ReconcileAsked { .. }
            | CancelAsked
            | Obstructed
            | Denied { .. }
            | Ticked
            | Lingered
            | BudgetExpired
            | Interrupted
            | CutOff
            | Confined(_)
            | Returned { .. }
            | Verified { .. }
            | Inquired(_)
            | ClaimWithdrawn { .. }
            | Restarted,
        ) => {}
    }
    Ok(turn.step)
}

impl<'a> Turn<'a> {
    pub(super) fn new(task: Task, setting: Setting<'a>) -> Self {
        Self { step: Step { task, records: Vec::new(), commands: Vec::new(), output: None }, setting }
    }

    pub(super) fn command(&mut self, command: Command) {
        self.step.commands.push(command);
    }

    pub(super) fn save(&mut self) {
        self.step.task.updated_at = self.setting.now.max(self.step.task.updated_at);
        if !self.step.records.iter().any(|record| matches!(record, Record::Task)) {
            self.step.records.push(Record::Task);
        }
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        self.step.task.phase = phase;
        self.save();
    }

    pub(super) fn note_error(&mut self, error: &str) {
        self.step.task.notes.error = Some(scrub(error).chars().take(10_000).collect());
    }

    pub(super) fn certify(&mut self, proof: Proof) {
        let id = crate::id::CertificateId((self.setting.mint)());
        self.step.task.notes.certificate_id = Some(id);
        self.step.records.push(Record::Certificate(Box::new(Certificate::new(id, &self.step.task, proof))));
    }

    /// Ends a task that never started.
    fn withdraw(&mut self, ending: Ending, error: &str) {
        debug_assert!(matches!(self.step.task.status(), Status::Planned | Status::AwaitingApproval));
        self.step.task.notes.approved_by = None;
        self.note_error(error);
        self.enter(Phase::Ended { ending, dispatched: false });
        self.certify(Proof::default());
    }
}
