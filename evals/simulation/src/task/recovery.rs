//! Recovery's sweep over the tasks, in the place of the recovery actor.

use melra_core::{
    id::{ProcessId, TaskId},
    task::{
        driver::Order,
        machine::Event,
        records::{OpenReason, key},
    },
};

use crate::{process::Process, state::State};

impl Process {
    /// Makes one sweep. It finds its work through the indexes alone, so a task that they miss is never recovered.
    pub(crate) async fn recover_tasks(&self) {
        let this_process = self.id();
        for (id, event) in self.with_state(|state| find_unattended_tasks(state, this_process)) {
            // The next sweep tries a task again that could not be written now.
            let _ = self.send_order(id, Order::Apply(Box::new(event))).await;
        }
    }
}

/// Finds the tasks that are overdue, may be abandoned or require recovery, each with the event to send it.
fn find_unattended_tasks(state: &State, this_process: ProcessId) -> Vec<(TaskId, Event)> {
    let store = &state.store;
    let mut events = Vec::new();

    let end_of_overdue = format!("{}{}", key::APPROVALS_DUE, state.now.plus_ms(1).sortable());
    let overdue =
        store.keys(key::APPROVALS_DUE).filter(|key| **key < end_of_overdue).filter_map(|key| key::task_in(key));
    events.extend(overdue.map(|id| (id, Event::Ticked)));

    for key in store.keys(&key::open(&state.variant.policy.location())) {
        let Some(id) = key::task_in(key) else { continue };
        match store.read(key).map(|stored| stored.value) {
            // Only the task's driver knows whether this process is still working on a task that it owns.
            Some(OpenReason::OwnedBy(owner)) if owner == this_process || !state.is_alive(owner) => {
                events.push((id, Event::Ticked))
            }
            Some(OpenReason::OwnedBy(_)) => {}
            Some(OpenReason::RecoveryRequired) | None => events.push((id, Event::ReconcileAsked { by_caller: false })),
        }
    }
    events
}
