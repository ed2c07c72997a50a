//! What a process does with a run, in the place of the kernel: plan it, keep its log, and halt or resume it.

mod coordinator;
pub(crate) mod graph;
mod host;

use melra_core::{
    id::{CommitId, RunId},
    store::{Expect, StoreError, Version, Write},
    task::{
        Task,
        machine::Event,
        records::{Stored, key as task_key, put},
        step::Control,
    },
};
use melra_workflows::{
    Caller, Change, Log, RunStatus, Supplied, WorkflowError,
    records::{self, Head, key},
};

use crate::{catalog::WORKSPACE, checks::Promise, process::Process, state::State};
use graph::Graph;

/// The run of a schedule.
#[derive(Clone, Copy)]
pub(crate) struct Subject {
    pub id: RunId,
    pub graph: &'static Graph,
}

struct Journal {
    log: Log,
    head: Stored<Head>,
}

impl Journal {
    fn load(process: &Process, subject: Subject) -> Result<Self, WorkflowError> {
        let (origin, head) = process.with(|it| (it.store.replayed.clone(), it.store.read(&key::run(subject.id))));
        origin.zip(head).map(|(origin, head)| Self { log: origin.into(), head }).ok_or(WorkflowError::NotFound)
    }

    async fn save(&mut self, process: &Process, expect: Expect, rider: Option<Write>) -> Result<Version, StoreError> {
        let id = CommitId(process.with(|state| state.rng.uuid()));
        let (mut commit, head) = records::commit(id, Some(&self.head), self.head.value.clone(), &self.log);
        commit.expects.insert(0, expect);
        commit.writes.extend(rider);
        let version = process.commit(commit).await?.version;
        self.head = Stored { value: head, version };
        self.log.saved();
        process.with(|state| {
            // Another process may have added to the log while the reply was on its way.
            let live = self.log.snapshot();
            let replayed = state.store.replayed.as_ref();
            let agrees = replayed.is_some_and(|it| it.run.state_version > live.run.state_version || it == live);
            state.require(Promise::Replays, agrees, || "the log replays to another run than its writer has".into());
        });
        Ok(version)
    }
}

impl State {
    pub(crate) fn run_status(&self) -> Option<RunStatus> {
        self.store.replayed.as_ref().map(|origin| origin.run.status)
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.run_status().and_then(RunStatus::halt).is_some()
    }
}

impl Process {
    pub(crate) async fn plan_run(&self, subject: Subject) -> Result<(), WorkflowError> {
        let (id, now) = self.with(|state| (CommitId(state.rng.uuid()), state.now));
        let log = Log::create(subject.id, &subject.graph.workflow, "definition", None, now)?;
        let head = Head::new(WORKSPACE.into(), "definition".into(), log.run());
        Ok(self.commit(records::commit(id, None, head, &log).0).await.map(drop)?)
    }

    /// Pauses, resumes or cancels a run. The event and the control record land together.
    pub(crate) async fn command(&self, subject: Subject, change: Change) -> Result<(), WorkflowError> {
        let key = task_key::control(subject.id);
        loop {
            let mut journal = Journal::load(self, subject)?;
            let (now, version) = self.with(|state| (state.now, state.store.entry(&key).map(|entry| entry.version)));
            journal.log.record(change.clone(), now)?;
            let control = put(key.clone(), &Control { halt: journal.log.run().status.halt(), ..Control::default() });
            if journal.log.unsaved().is_empty()
                || journal.save(self, Expect { key: key.clone(), version }, Some(control)).await.is_ok()
            {
                break;
            }
        }
        if self.with(|state| state.run_status()) == Some(RunStatus::Cancelled) {
            for task in self.open_steps(subject.id) {
                drop(self.tell(task.id, Event::CancelAsked).await);
            }
            self.rebuild(subject).await;
        }
        Ok(())
    }

    pub(crate) async fn recover_run(&self, subject: Subject) {
        if self.with(|state| state.store.entry(&subject.lease()).is_some()) {
            self.rebuild(subject).await;
        }
    }

    async fn rebuild(&self, subject: Subject) {
        let nothing =
            Supplied { approvals: Vec::new(), inputs: Default::default(), by: Caller::Agent, mode: Default::default() };
        self.coordinate(subject, None, nothing).await;
    }

    fn open_steps(&self, run: RunId) -> Vec<Task> {
        self.with(|State { store, .. }| {
            store.indexed(&task_key::open_steps(run)).into_iter().filter_map(|id| store.task(id).cloned()).collect()
        })
    }
}
