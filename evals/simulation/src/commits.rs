//! Carries a commit to the store and back. On the way the commit or its reply can be lost, and its process can crash.

use melra_core::store::{Commit, StoreError, Version};

use crate::{process::Process, state::State};

/// A commit that is known to be in the store.
pub(crate) struct Landed {
    pub version: Version,
}

/// The two moments around a commit at which a process may crash.
#[derive(Clone, Copy)]
enum CrashPoint {
    BeforeCommit,
    AfterCommit,
}

impl CrashPoint {
    /// The report's label for a crash here. A swept crash is the one that the seed names; others come at random.
    fn label(self, is_swept: bool) -> &'static str {
        match self {
            Self::BeforeCommit if is_swept => "before a commit, swept",
            Self::BeforeCommit => "before a commit, at random",
            Self::AfterCommit if is_swept => "after a commit, swept",
            Self::AfterCommit => "after a commit, at random",
        }
    }
}

impl Process {
    /// Sends a commit once. After [`StoreError::Unavailable`] it may or may not have landed.
    pub(crate) async fn try_commit(&self, commit: Commit) -> Result<Version, StoreError> {
        let no_reply = || StoreError::Unavailable { detail: "no reply".into() };

        self.message_delay().await;
        self.pass_crash_point(CrashPoint::BeforeCommit).await;
        if self.with_state(|state| state.draw_fault("commit lost")) {
            return Err(no_reply());
        }

        let version = self.with_state(|state| state.apply_commit(self.slot, &commit))?;

        self.pass_crash_point(CrashPoint::AfterCommit).await;
        self.message_delay().await;
        if self.with_state(|state| state.draw_fault("commit landed, reply lost")) {
            return Err(no_reply());
        }
        Ok(version)
    }

    /// Sends a commit again and again until the store answers, for callers that have no logic of their own for that.
    pub(crate) async fn commit_until_answered(&self, commit: Commit) -> Result<Landed, StoreError> {
        loop {
            match self.try_commit(commit.clone()).await {
                Err(StoreError::Unavailable { .. }) => {}
                answer => return answer.map(|version| Landed { version }),
            }
        }
    }

    /// Crashes if this is the crash point that the seed names, and otherwise at the schedule's rate of crashes.
    async fn pass_crash_point(&self, point: CrashPoint) {
        let is_swept = self.with_state(|state| {
            state.outcome.crash_points += 1;
            state.outcome.crash_points == state.seed.crash_point
        });

        if is_swept {
            // The schedules of one scenario share only what came before their crash.
            self.with_state(|state| state.rng.diverge(state.seed.crash_point));
        }
        if is_swept || self.with_state(|state| state.rng.percent(state.fault_rates.crashes)) {
            self.crash(point.label(is_swept)).await;
        }
    }
}

impl State {
    /// Applies a commit from the process in `slot` as a real store would, and has the checks look at each write.
    fn apply_commit(&mut self, slot: usize, commit: &Commit) -> Result<Version, StoreError> {
        if let Some(version) = self.store.version_of_commit(commit.id) {
            return Ok(version);
        }
        if let Some(key) = self.store.first_conflict(commit) {
            self.count(("races", "commits refused as stale"));
            self.trace(|| format!("p{slot} loses the race for {key:.20}"));
            return Err(StoreError::Conflict { key: key.into() });
        }

        let version = self.store.assign_version(commit.id);
        for write in &commit.writes {
            self.check_write(slot, write, version);
            self.store.apply_write(write, version, self.now);
        }
        Ok(version)
    }
}
