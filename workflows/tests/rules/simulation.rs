//! Stands in for the coordinator: it carries out a schedule's actions in a random order, and may crash or be paused.

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use futures::{FutureExt, future::LocalBoxFuture};
use melra_core::{
    id::RunId,
    task::{Ending, Phase, step::Halt},
};
use melra_workflows::{
    Action, Caller, Change, Drive, Event, Gear, Heard, Host, Log, NodeKind, Schedule, Scope, Supplied, Until, Workflow,
};
use uuid::Uuid;

use crate::world::{Dice, Pretend, World, ended};

pub(crate) struct Simulation {
    pub workflow: Arc<Workflow>,
    pub host: Arc<Pretend>,
    /// The run as it is on disk, and the events that are there.
    pub stored: Log,
    pub events: Vec<Event>,
    pub crashed: bool,
}

impl Simulation {
    pub(crate) fn new(workflow: Workflow, dice: Dice) -> Self {
        let workflow = Arc::new(workflow);
        let host = Arc::new(Pretend(Mutex::new(World::new(workflow.clone(), dice))));
        let mut stored = Log::create(RunId(Uuid::nil()), &workflow, "digest", None, host.now()).unwrap();
        Self { events: stored.saved(), workflow, host, stored, crashed: false }
    }

    pub(crate) fn one_in(&self, odds: usize) -> bool {
        self.host.world().dice.one_in(odds)
    }

    /// As from another process. It may be refused.
    pub(crate) fn command(&mut self, change: Change) {
        let _ = self.stored.record(change, self.host.now());
        self.events.extend(self.stored.saved());
        self.host.world().paused = self.stored.run().status.halt().is_some();
    }

    fn save(&mut self, log: &mut Log) {
        if self.stored.run().state_version + log.unsaved().len() as u64 != log.run().state_version {
            log.rebase(self.stored.snapshot().clone(), self.host.now()).unwrap();
        }
        self.events.extend(log.saved());
        self.stored = log.clone();
    }

    pub(crate) fn advance(&mut self, until: Option<Until>, supplied: Supplied, is_disturbed: bool) {
        let mut log = self.stored.clone();
        let supplied = Arc::new(supplied);
        let workflow = self.workflow.clone();
        let scope = Scope { rebuilds: std::mem::take(&mut self.crashed), until };
        let (mut schedule, mut actions) = Schedule::begin(scope, &workflow, &mut log, self.host.now()).unwrap();
        let mut busy: Vec<LocalBoxFuture<'_, Heard>> = Vec::new();
        loop {
            for action in actions.drain(..) {
                match action {
                    Action::Save => self.save(&mut log),
                    Action::Wake => {}
                    Action::Finish => {
                        assert!(busy.is_empty(), "finished with work in hand");
                        assert_eq!(schedule.error, None);
                        return self.save(&mut log);
                    }
                    work => busy.push(self.start(work, &log, &supplied)),
                }
            }
            if self.one_in(10) {
                self.save(&mut log);
            }
            if is_disturbed && self.one_in(80) {
                self.command(Change::Halt { halt: Halt::Paused, by: Caller::Agent, over_agent: false });
            }
            if is_disturbed && self.one_in(40) {
                let mut world = self.host.world();
                (0..world.steps.len()).for_each(|step| world.lose(step));
                self.crashed = true;
                return;
            }
            let next = self.host.world().dice.below(busy.len());
            if let Poll::Ready(heard) = busy[next].poll_unpin(&mut Context::from_waker(Waker::noop())) {
                drop(busy.swap_remove(next));
                actions = schedule.hear(heard, &workflow, &mut log, self.host.now()).unwrap();
            }
        }
    }

    fn start(&self, work: Action, log: &Log, supplied: &Arc<Supplied>) -> LocalBoxFuture<'static, Heard> {
        let host = self.host.clone();
        let workflow = self.workflow.clone();
        let run = log.run();
        match work {
            Action::Drive(at, gear) => {
                let node = &workflow.nodes[at];
                let is_ready = node.depends_on.iter().all(|id| run.nodes[id].status.is_done());
                assert!(is_ready || gear == Gear::Look, "{} was started before its dependencies", node.id);
                let drive = Drive::new(workflow, supplied.clone(), run, at, gear);
                async move { Heard::Rested(at, Box::new(drive.run(&*host).await)) }.boxed_local()
            }
            Action::Rank(targets) => {
                let id = run.id;
                async move { Heard::Ranked(Drive::applied(&workflow, id, &targets, &*host).await.unwrap()) }
                    .boxed_local()
            }
            _ => async move {
                let mut world = host.world();
                for at in 0..world.steps.len() {
                    let step = &world.steps[at];
                    let is_forward = !matches!(workflow.nodes[step.node].kind, NodeKind::Compensation { .. });
                    if is_forward && matches!(step.task.phase, Phase::Planned | Phase::Held { .. }) {
                        world.set(at, ended(Ending::Cancelled));
                    }
                }
                Heard::Withdrawn
            }
            .boxed_local(),
        }
    }
}
