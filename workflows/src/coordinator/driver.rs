//! The coordinator of one advance. It asks the scheduler what to do, hands out the work, and saves the run's events.

use std::{sync::Arc, time::Duration};

use melra_core::{
    store::{StoreError, Write},
    to_json,
};

use super::{
    journal::{CommitExtras, Journal},
    lease::Lease,
    opening::OpenRun,
    runtime::{CoordinatorFlaw, CoordinatorRuntime},
    store::RunStore,
    work::{CoordinatorMessage, Work},
};
use crate::{
    AdvanceInputs, AdvanceScope, NodeRunner, NodeState, Run, Scheduler, SchedulerAction, WorkResult, Workflow,
    WorkflowError, records::key,
};

/// Events wait this long to be saved together. A node can be rebuilt from its tasks, so a crash loses nothing.
const SAVE_DELAY: Duration = Duration::from_millis(25);
/// A save waits at most this long for a command, such as a pause, that keeps losing the race to commit.
const MAX_YIELD: Duration = Duration::from_secs(2);

/// Drives one advance or rebuild of a run.
pub struct Coordinator<R> {
    runtime: R,
    workflow: Arc<Workflow>,
    inputs: Arc<AdvanceInputs>,
    scope: AdvanceScope,
    journal: Journal,
    lease: Lease,
    /// The scheduler exists from when the steps of earlier advances have been brought up to date until the advance
    /// finishes.
    scheduler: Option<Scheduler>,
    /// For a rebuild, the nodes as it last loaded or saved them.
    nodes_under_rebuild: Option<Vec<NodeState>>,
    /// The run's active time before this advance began.
    earlier_active_ms: u64,
    /// Encrypted answers from people, which go into the same commit as their nodes' events.
    unsaved_answers: Vec<Write>,
    is_save_timer_running: bool,
}

impl<R: CoordinatorRuntime> Coordinator<R> {
    /// Begins an advance by bringing up to date the steps that earlier advances left open.
    pub fn start(run: OpenRun, inputs: Arc<AdvanceInputs>, mut runtime: R) -> Self {
        let OpenRun { workflow, journal, lease, scope } = run;
        runtime.spawn(Work::SettleSteps);
        Self {
            earlier_active_ms: journal.head.value.active_ms,
            nodes_under_rebuild: scope.until.is_none().then(|| journal.log.run().nodes.values().cloned().collect()),
            runtime,
            workflow,
            inputs,
            scope,
            journal,
            lease,
            scheduler: None,
            unsaved_answers: Vec::new(),
            is_save_timer_running: false,
        }
    }

    /// Handles one message. Returns the run once the advance is over, and `None` while work is outstanding.
    ///
    /// An error also ends the advance, and may leave the lease behind. Recovery or the next advance then rebuilds the
    /// run. Either way, drop the coordinator once the advance is over.
    pub async fn handle(&mut self, message: CoordinatorMessage) -> Result<Option<Run>, WorkflowError> {
        let actions = match message {
            CoordinatorMessage::StepsSettled(result) => {
                result?;
                self.begin_scheduling()?
            }
            CoordinatorMessage::WorkFinished(result) => {
                let result = result?;
                self.queue_answer(&result)?;
                self.schedule_after(result)?
            }
            CoordinatorMessage::SaveDue => {
                self.is_save_timer_running = false;
                if self.has_unsaved_events() {
                    self.save(self.lease.extras_to_keep()).await?;
                }
                return Ok(None);
            }
        };
        self.carry_out(actions).await
    }

    /// Returns the run with all its events applied, whether or not they are saved yet.
    pub fn run(&self) -> &Run {
        self.journal.log.run()
    }

    fn has_unsaved_events(&self) -> bool {
        !self.journal.log.unsaved_events().is_empty()
    }

    fn begin_scheduling(&mut self) -> Result<Vec<SchedulerAction>, WorkflowError> {
        self.runtime.on_scheduling_began(&self.workflow, self.journal.log.run());
        let now = self.runtime.store().now();
        let (scheduler, actions) = Scheduler::begin(self.scope, &self.workflow, &mut self.journal.log, now)?;
        self.scheduler = Some(scheduler);
        Ok(actions)
    }

    /// Gives the result of some work to the scheduler, and returns what is to be done next.
    fn schedule_after(&mut self, result: WorkResult) -> Result<Vec<SchedulerAction>, WorkflowError> {
        let Some(scheduler) = &mut self.scheduler else { return Ok(Vec::new()) };
        scheduler.handle_result(result, &self.workflow, &mut self.journal.log, self.runtime.store().now())
    }

    /// If `result` holds a person's answer, encrypts that answer and keeps it for the next save.
    fn queue_answer(&mut self, result: &WorkResult) -> Result<(), WorkflowError> {
        if let WorkResult::NodeStopped(node, outcome) = result
            && let Some((answer, _)) = &outcome.answer
        {
            let key = key::answer(self.run().id, *node);
            let value = self.runtime.seal(&key, &to_json(answer))?;
            self.unsaved_answers.push(Write::Put { key, value });
        }
        Ok(())
    }

    /// Carries out the scheduler's actions in order. Returns the run if one of them finishes the advance.
    async fn carry_out(&mut self, actions: Vec<SchedulerAction>) -> Result<Option<Run>, WorkflowError> {
        for action in actions {
            match action {
                SchedulerAction::Save => self.save(self.lease.extras_to_keep()).await?,
                SchedulerAction::WakeSleepers => self.runtime.wake_sleepers(),
                SchedulerAction::RunNode(node, mode) => {
                    let runner = NodeRunner::new(self.workflow.clone(), self.inputs.clone(), self.run(), node, mode)
                        .in_round(self.journal.log.round());
                    self.runtime.spawn(Work::RunNode(Box::new(runner)));
                }
                SchedulerAction::WithdrawSteps => self.runtime.spawn(Work::WithdrawSteps),
                SchedulerAction::OrderTargets(targets) => {
                    let work = Work::OrderTargets { workflow: self.workflow.clone(), run: self.run().id, targets };
                    self.runtime.spawn(work);
                }
                SchedulerAction::Finish => return self.finish().await.map(Some),
            }
        }

        if self.has_unsaved_events() && !self.is_save_timer_running {
            self.is_save_timer_running = true;
            self.runtime.start_save_timer(SAVE_DELAY);
        }
        Ok(None)
    }

    /// Saves the last events and releases the lease. Then fails with the first error that a node raised, if any did.
    async fn finish(&mut self) -> Result<Run, WorkflowError> {
        self.save(self.lease.extras_to_release()).await?;
        match self.scheduler.take().and_then(|scheduler| scheduler.error) {
            Some(error) => Err(error),
            None => Ok(self.run().clone()),
        }
    }

    /// Commits the unsaved events and answers with `extras`, trying again after each version conflict.
    async fn save(&mut self, mut extras: CommitExtras) -> Result<(), WorkflowError> {
        self.runtime.yield_to_command(MAX_YIELD).await;
        let active_ms = self.active_ms();
        extras.writes.append(&mut self.unsaved_answers);

        loop {
            match self.journal.save(self.runtime.store(), active_ms, extras.clone()).await {
                Ok(saved) => {
                    if let Some(nodes) = &mut self.nodes_under_rebuild {
                        *nodes = self.journal.log.run().nodes.values().cloned().collect();
                    }
                    self.runtime.on_saved(self.journal.log.run(), saved.events);
                    return Ok(());
                }
                // A conflict on the lease means that another process now advances the run. Any other conflict means
                // that a command has added to the log.
                Err(StoreError::Conflict { key }) if key == self.lease.key => return Err(WorkflowError::LeaseLost),
                Err(StoreError::Conflict { .. }) => self.rebase().await?,
                // The commit is unconfirmed. Only a fresh load can tell whether it landed, so the advance ends here.
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Takes in the events that another process has added, and makes the unsaved changes again on top of them.
    async fn rebase(&mut self) -> Result<(), WorkflowError> {
        self.runtime.on_version_conflict();
        let store = self.runtime.store();
        let stored = Journal::load(store, self.journal.log.run().id).await?;
        // A rebuild holds no lease, so the run can be advanced or retried under it. What it found is then out of date.
        let is_overtaken =
            self.nodes_under_rebuild.as_ref().is_some_and(|nodes| !stored.log.run().nodes.values().eq(nodes));
        if is_overtaken || stored.log.round() != self.journal.log.round() {
            return Err(WorkflowError::LeaseLost);
        }
        self.journal.head = stored.head;
        // Only the simulation plants a flaw, to show that its checks catch one.
        if self.runtime.planted_flaw() == Some(CoordinatorFlaw::SkipsRebase) {
            return Ok(());
        }
        self.journal.log.rebase(stored.log, store.now())
    }

    /// Returns the time that counts against the run's budget. A rebuild, which has no `until`, adds nothing to that
    /// time.
    fn active_ms(&self) -> u64 {
        match self.scope.until {
            Some(_) => self.earlier_active_ms + self.runtime.elapsed().as_millis() as u64,
            None => self.earlier_active_ms,
        }
    }
}
