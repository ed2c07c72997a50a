//! Looks at each write just before it is applied, and passes it to the checks for its sort of record.

use melra_core::{
    store::{Version, Write},
    task::records::key::{self, KeyKind},
};

use crate::{promise::Promise, state::State};

const RUN_EVENTS: &str = "event/";
const RUN_SNAPSHOTS: &str = "snapshot/";
const RUN_ITEMS: &str = "items/";
/// The prefixes of the records that are written once and never change.
const WRITE_ONCE_PREFIXES: [&str; 3] = [key::RECEIPTS, key::CERTIFICATES, RUN_EVENTS];

impl State {
    /// Checks a write that the process in `slot` is committing at `version`.
    pub(crate) fn check_write(&mut self, slot: usize, write: &Write, version: Version) {
        let key = write.key();
        if WRITE_ONCE_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) {
            self.require(Promise::FinalNeverChanges, self.store.entry(key).is_none(), || {
                format!("{key} is written again")
            });
        }

        if let Write::Delete { .. } = write
            && let Some(node) = node_of_items(key)
        {
            self.check_items_write(node, None);
        }
        let Write::Put { value, .. } = write else { return };
        if let Err(error) = self.decode_and_check(slot, key, value, version) {
            self.require(Promise::Durable, false, || format!("{key} cannot be read back: {error}"));
        }
    }

    fn decode_and_check(&mut self, slot: usize, key: &str, value: &[u8], version: Version) -> serde_json::Result<()> {
        if KeyKind::of(key) == KeyKind::Task {
            self.check_task_write(slot, serde_json::from_slice(value)?, version);
        } else if key.starts_with(RUN_EVENTS) {
            self.check_event_write(slot, &serde_json::from_slice(value)?);
        } else if key.starts_with(RUN_SNAPSHOTS) {
            self.check_snapshot_write(serde_json::from_slice(value)?);
        } else if let Some(node) = node_of_items(key) {
            self.check_items_write(node, Some(serde_json::from_slice(value)?));
        }
        Ok(())
    }
}

/// Returns the position of the for_each whose items are stored under `key`, if it is such a key.
fn node_of_items(key: &str) -> Option<usize> {
    key.strip_prefix(RUN_ITEMS)?.rsplit('/').next()?.parse().ok()
}
