//! The shell around the schedule, in the place of the coordinator actor: one advance or rebuild of a run.

use std::sync::{Arc, atomic::Ordering::Relaxed, mpsc};

use melra_core::{
    id::ProcessId,
    store::{Expect, StoreError, Write},
    task::records::{Stored, put},
};
use melra_workflows::{Action, Drive, Heard, RunStatus, Schedule, Scope, Supplied, Until, WorkflowError, records::key};

use super::{Journal, Subject, host::RunHost};
use crate::{catalog::WORKSPACE, checks::Promise, process::Process};

const SAVE_WITHIN_MS: u64 = 25;

struct Coordinator {
    host: Arc<RunHost>,
    subject: Subject,
    journal: Journal,
    lease: Expect,
}

impl Subject {
    pub(crate) fn lease(self) -> String {
        format!("{}{}", key::leases(WORKSPACE), self.id)
    }
}

impl Process {
    /// Advances a run, or with no `until` only rebuilds it from its tasks.
    pub(crate) async fn coordinate(&self, subject: Subject, until: Option<Until>, supplied: Supplied) {
        if self.with(|state| std::mem::replace(&mut state.seats[self.seat].coordinating, true)) {
            return;
        }
        let host = RunHost { process: self.clone(), run: subject.id, closed: false.into(), woken: false.into() };
        let host = Arc::new(host);
        let ended = match Coordinator::open(host.clone(), subject, until).await {
            Ok(Some((coordinator, scope))) => coordinator.advance(scope, Arc::new(supplied)).await,
            opened => opened.map(drop),
        };
        host.closed.store(true, Relaxed);
        self.with(|state| {
            state.seats[self.seat].coordinating = false;
            state.note(|| format!("p{} ends its advance until {until:?}: {ended:?}", self.seat));
            let is_sound = !matches!(ended, Err(WorkflowError::HistoryInvalid));
            state.require(Promise::Replays, is_sound, || "an advance made an event that does not follow".into());
        });
    }
}

impl Coordinator {
    /// `None` if the run is not to be advanced.
    async fn open(
        host: Arc<RunHost>,
        subject: Subject,
        until: Option<Until>,
    ) -> Result<Option<(Self, Scope)>, WorkflowError> {
        let process = &host.process;
        let key = subject.lease();
        loop {
            let mut journal = Journal::load(process, subject)?;
            let status = journal.head.value.status;
            if until.is_some() && (status == RunStatus::VerifiedComplete || status.halt().is_some()) {
                return Ok(None);
            }
            let (me, held) = process.with(|state| (state.seats[process.seat].id, state.store.read::<ProcessId>(&key)));
            let (holder, version) = held.map(|Stored { value, version }| (value, version)).unzip();
            if holder.is_some_and(|holder| holder != me && process.with(|state| state.is_alive(holder))) {
                return Err(WorkflowError::LeaseHeld);
            }
            let mut lease = Expect { key: key.clone(), version };
            if until.is_some() {
                match journal.save(process, lease.clone(), Some(put(key.clone(), &me))).await {
                    Ok(version) => lease.version = Some(version),
                    Err(_) => continue,
                }
            }
            let scope = Scope { rebuilds: holder.is_some() || until.is_none(), until };
            process.with(|state| state.note(|| format!("p{} begins an advance: {scope:?}", process.seat)));
            return Ok(Some((Self { host, subject, journal, lease }, scope)));
        }
    }

    async fn advance(mut self, scope: Scope, supplied: Arc<Supplied>) -> Result<(), WorkflowError> {
        let process = self.host.process.clone();
        let workflow = &self.subject.graph.workflow;
        let (tell, mailbox) = mpsc::channel();
        let now = || process.with(|state| state.now);
        self.host.settle_steps().await?;
        let (mut schedule, mut actions) = Schedule::begin(scope, workflow, &mut self.journal.log, now())?;
        let mut save_at = None;
        loop {
            for action in std::mem::take(&mut actions) {
                let host = self.host.clone();
                let tell = tell.clone();
                process.with(|state| state.note(|| format!("p{} run: {action:?}", process.seat)));
                match action {
                    Action::Save => self.save(None).await?,
                    Action::Wake => host.woken.store(true, Relaxed),
                    Action::Drive(node, gear) => {
                        let drive = Drive::new(workflow.clone(), supplied.clone(), self.journal.log.run(), node, gear);
                        process.spawn(async move {
                            drop(tell.send(Ok(Heard::Rested(node, Box::new(drive.run(&*host).await)))));
                        });
                    }
                    Action::Withdraw => process.spawn(async move {
                        drop(tell.send(host.withdraw_steps().await.map(|()| Heard::Withdrawn).map_err(Into::into)));
                    }),
                    Action::Rank(targets) => process.spawn(async move {
                        drop(tell.send(Drive::applied(workflow, host.run, &targets, &*host).await.map(Heard::Ranked)));
                    }),
                    Action::Finish => return self.save(Some(Write::Delete { key: self.lease.key.clone() })).await,
                }
            }
            if self.journal.log.unsaved().is_empty() {
                save_at = None;
            } else if now() >= *save_at.get_or_insert(now().plus_ms(SAVE_WITHIN_MS)) {
                self.save(None).await?;
            }
            if let Ok(heard) = mailbox.try_recv() {
                actions = schedule.hear(heard?, workflow, &mut self.journal.log, now())?;
            } else {
                process.wait(8).await;
                self.host.closed.fetch_or(process.with(|state| state.is_halted()), Relaxed);
            }
        }
    }

    async fn save(&mut self, rider: Option<Write>) -> Result<(), WorkflowError> {
        let process = &self.host.process;
        loop {
            match self.journal.save(process, self.lease.clone(), rider.clone()).await {
                Ok(_) => return Ok(()),
                Err(StoreError::Conflict { key }) if key == self.lease.key => return Err(WorkflowError::LeaseLost),
                Err(_) => {
                    let fresh = Journal::load(process, self.subject)?;
                    self.journal.head = fresh.head;
                    self.journal.log.rebase(fresh.log.snapshot().clone(), process.with(|state| state.now))?;
                    process.with(|state| state.count(("races", "logs rebased")));
                }
            }
        }
    }
}
