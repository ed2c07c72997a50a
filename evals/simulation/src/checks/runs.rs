//! The promises about runs.

use melra_core::task::{Status, Task};
use melra_workflows::{Event, Fact, Origin, RunStatus};

use super::Promise;
use crate::{run::graph::Graph, state::State};

impl State {
    pub(super) fn event_written(&mut self, seat: usize, event: &Event) {
        self.note(|| match &event.fact {
            Fact::NodeChanged { node_id, state, .. } => format!("p{seat} logs {node_id}: {}", state.status),
            Fact::Created(_) => format!("p{seat} logs the run's creation"),
            fact => format!("p{seat} logs {fact:?}"),
        });
        let was = self.run_status();
        if let (None, Fact::Created(origin)) = (was, &event.fact) {
            self.store.replayed = Some((**origin).clone());
        }
        let follows = self.store.replayed.as_mut().is_some_and(|origin| origin.run.apply(event).is_ok());
        self.require(Promise::Replays, follows, || format!("event {} does not follow", event.sequence));
        let reopened =
            matches!(was, Some(RunStatus::VerifiedComplete | RunStatus::Cancelled)) && was != self.run_status();
        self.require(Promise::Final, !reopened, || format!("the run changes after {was:?}"));
        self.witness.changes += 1;
    }

    pub(super) fn snapshot_written(&mut self, snapshot: Origin) {
        self.require(Promise::Replays, self.store.replayed == Some(snapshot), || "a snapshot differs".into());
    }

    /// The newest task of an intent.
    fn task_of(&self, name: &str) -> Option<&Task> {
        self.store.all().rfind(|task| task.goal() == name)
    }

    fn status_of(&self, name: &str) -> Option<Status> {
        self.task_of(name).map(Task::status)
    }

    fn is_applied(&self, name: &str) -> bool {
        matches!(self.status_of(name), Some(Status::VerifiedSuccess | Status::Partial))
    }

    /// Whether the effect of `later` was sent only after `earlier` had ended. Steps that overlap have no order.
    fn followed(&self, later: &str, earlier: &str) -> bool {
        let ended = self.task_of(earlier).and_then(|task| self.witness.ends.iter().find(|(id, _)| *id == task.id));
        let sent = self.world.effects.iter().find(|effect| effect.intent.name == later);
        ended.zip(sent).is_some_and(|((_, ended_at), effect)| effect.sent_at > *ended_at)
    }

    pub(super) fn step_claimed(&mut self, task: &Task) {
        let name = task.goal();
        let undoes = self.witness.graph.map_or(&[][..], |graph| &graph.undoes);
        self.require(Promise::Halts, !self.is_halted(), || format!("{name} is claimed in a halted run"));
        let Some((_, target)) = undoes.iter().find(|(undo, _)| undo == name) else {
            let is_behind = self.witness.rolling_back;
            return self
                .require(Promise::KnownBeforeRollback, !is_behind, || format!("{name} starts after a rollback"));
        };
        self.witness.rolling_back = true;
        self.count(("races", "compensations claimed"));
        let in_doubt =
            |it: &&Task| matches!(it.status(), Status::Running | Status::Verifying | Status::RecoveryRequired);
        let unknown = self.store.all().filter(|it| it.is_change()).find(in_doubt).map(|it| it.goal().to_owned());
        self.require(Promise::KnownBeforeRollback, unknown.is_none(), || format!("{name} starts beside {unknown:?}"));
        self.require(Promise::Unwound, self.is_applied(target), || format!("{name} undoes what was not applied"));
        let skipped = undoes.iter().find(|(undo, other)| {
            self.followed(other, target) && self.status_of(undo) != Some(Status::VerifiedSuccess)
        });
        self.require(Promise::NewestFirst, skipped.is_none(), || format!("{name} starts before {skipped:?}"));
    }

    pub(crate) fn check_run_at_rest(&mut self, graph: &Graph) {
        let open = self.store.all().find(|task| !task.status().is_final()).map(|task| task.goal().to_owned());
        self.require(Promise::Rests, open.is_none(), || format!("the step {open:?} is left open"));
        let is_verified = |name: &String| self.status_of(name) == Some(Status::VerifiedSuccess);
        let status = self.run_status();
        let (promise, kept, ending) = match status {
            Some(RunStatus::VerifiedComplete) => {
                let is_whole = graph.certain.iter().all(is_verified) && !self.witness.rolling_back;
                (Promise::TrueSuccess, is_whole, "verified_complete")
            }
            Some(RunStatus::Failed) => {
                let unwound = graph.undoes.iter().all(|(undo, target)| is_verified(undo) == self.is_applied(target));
                let ending = if self.witness.rolling_back { "failed, rolled back" } else { "failed, nothing to undo" };
                (Promise::Unwound, unwound, ending)
            }
            Some(RunStatus::Cancelled) => (Promise::Rests, true, "cancelled"),
            Some(RunStatus::RecoveryRequired) => {
                let stopped = graph.undoes.iter().any(|(undo, _)| self.task_of(undo).is_some() && !is_verified(undo));
                (Promise::Rests, stopped, "stopped by a failed compensation")
            }
            _ => (Promise::Rests, false, "unfinished"),
        };
        self.require(promise, kept, || format!("the run rests as {status:?}"));
        self.count(("runs at rest", ending));
    }
}
