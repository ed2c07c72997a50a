//! The digests that bind a challenge to its task, and an approval to exactly what the approver was shown.
//!
//! A challenge is the request that a person approve one task.

use super::{
    approval::{Approval, Challenge, Channel, Provenance},
    state::Task,
};
use crate::{id::ApprovalId, store::Vault, time::Timestamp, to_json};

impl Challenge {
    /// Makes the challenge for a task that starts to wait for a person.
    pub(super) fn new(task: &Task, approval_id: ApprovalId, expires_at: Timestamp, vault: &dyn Vault) -> Self {
        let action_digest = vault.digest("action", format!("{}:{}", task.id, task.effect_digest).as_bytes());
        Self { approval_id, task_id: task.id, action_digest, expires_at }
    }

    /// A keyed digest of all that an approval screen shows of `task`. An operator's approval must quote it.
    pub fn render_digest(&self, task: &Task, vault: &dyn Vault) -> String {
        let shown = (self, &task.input_digest, task.location().to_string(), &task.decision, &task.notes.warning);
        vault.digest("render", &to_json(&shown))
    }

    /// Makes the record that `approver` said yes to `task` as it is now.
    pub(super) fn to_approval(
        &self,
        task: &Task,
        approver: String,
        channel: Channel,
        now: Timestamp,
        vault: &dyn Vault,
    ) -> Approval {
        let render_digest = self.render_digest(task, vault);
        let provenance = Provenance { render_digest, channel, approver, decided_at: now };
        Approval { approval_id: self.approval_id, task_id: task.id, provenance }
    }
}
