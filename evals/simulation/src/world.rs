//! What lies behind the adapters: an HTTP provider and a disk, which remember every effect.

use melra_core::{id::TaskId, time::Timestamp};

use crate::{
    adapters::DispatchResult,
    catalog::{FILE_CONTENT_SHA256, Intent},
};

/// A request that was sent, whether or not it had an effect.
pub(crate) struct SentRequest {
    pub task: TaskId,
    pub sent_at: Timestamp,
    pub result: DispatchResult,
}

/// A change that was applied, or a read that was answered.
pub(crate) struct Effect {
    pub intent: &'static Intent,
    /// The task that was dispatched.
    pub task: TaskId,
    pub sent_at: Timestamp,
    /// From when on a probe can see the effect.
    pub visible_at: Timestamp,
}

/// The truth about what has happened, against which MELRA's records are checked.
#[derive(Default)]
pub(crate) struct World {
    /// All requests, oldest first.
    pub requests: Vec<SentRequest>,
    /// All effects, oldest first.
    pub effects: Vec<Effect>,
    /// For each time that another program overwrote all files, how many effects had come before.
    overwrites: Vec<usize>,
}

impl World {
    pub(crate) fn has_effect_of(&self, task: TaskId) -> bool {
        self.effects.iter().any(|effect| effect.task == task)
    }

    pub(crate) fn last_request_of(&self, task: TaskId) -> Option<&SentRequest> {
        self.requests.iter().rfind(|request| request.task == task)
    }

    /// Whether a probe at `now` finds the effect of the intent with this name.
    pub(crate) fn is_visible(&self, name: &str, now: Timestamp) -> bool {
        self.effects.iter().any(|effect| effect.intent.name == name && effect.visible_at <= now)
    }

    /// Has another program overwrite all files with new content.
    ///
    /// It never puts back what was there before, because no check of a file could detect that.
    pub(crate) fn overwrite_files(&mut self) {
        self.overwrites.push(self.effects.len());
    }

    pub(crate) fn were_files_overwritten(&self) -> bool {
        !self.overwrites.is_empty()
    }

    /// The hash of what a file holds now, or `None` if there is no such file.
    pub(crate) fn file_hash(&self, path: &str) -> Option<String> {
        let effects_since_overwrite = &self.effects[self.overwrites.last().copied().unwrap_or(0)..];
        if effects_since_overwrite.iter().any(|effect| effect.intent.name == path) {
            Some(FILE_CONTENT_SHA256.into())
        } else if self.were_files_overwritten() {
            Some(format!("other-{}", self.overwrites.len()))
        } else {
            None
        }
    }
}
