//! Decides which artifacts go with the tasks that were pruned. An artifact is a file that a task left in the home, such
//! as a screenshot, and its name holds the id of that task.

use std::collections::HashSet;

use melra_core::{
    audit::{
        Entry, Pruning, RecordKind,
        chain::{self, StoredEntry},
    },
    id::TaskId,
    store::{Scan, StoreError},
    task::{Task, records::key},
};

use crate::ledger::{Ledger, decode};

const CHAIN_ENTRIES_PER_PAGE: usize = 512;
/// A task's record can be large, so few are in memory at a time.
const TASKS_PER_PAGE: usize = 64;
const ID_LENGTH: usize = 36;

impl Ledger {
    /// Returns those of the file `names` whose task has been pruned, at any time, and that no stored task mentions.
    ///
    /// The tasks in `assumed_pruned` count as pruned although they are still stored.
    #[doc(hidden)]
    pub async fn prunable_artifacts(
        &self,
        names: Vec<String>,
        assumed_pruned: &HashSet<TaskId>,
    ) -> Result<Vec<String>, StoreError> {
        let owner_of = |name: &str| ids_in(name.as_bytes()).next();
        let mut pruned = HashSet::new();
        let mut absent = HashSet::new();
        for owner in names.iter().filter_map(|name| owner_of(name)) {
            if assumed_pruned.contains(&owner) {
                pruned.insert(owner);
            } else if self.store.get(&key::task(owner)).await?.is_none() {
                absent.insert(owner);
            }
        }
        // Being absent is not enough: a read is stored only when it ends, and a home may be used with another store.
        pruned.extend(self.find_in_prune_records(absent).await?);

        let mut candidates = PrunableArtifacts { names, owners: pruned };
        candidates.names.retain(|name| owner_of(name).is_some_and(|owner| candidates.owners.contains(&owner)));
        self.drop_mentioned(&mut candidates, assumed_pruned).await?;
        Ok(candidates.names)
    }

    /// Returns those of `tasks` that a prune on the audit chain names. The latest prunes are read first.
    async fn find_in_prune_records(&self, mut tasks: HashSet<TaskId>) -> Result<Vec<TaskId>, StoreError> {
        let mut found = Vec::new();
        let mut scan = Scan::last(chain::ENTRIES, CHAIN_ENTRIES_PER_PAGE);
        while !tasks.is_empty() {
            let mut page = self.store.scan(scan.clone()).await?;
            for (key, stored) in &page {
                if let Some(entry) = StoredEntry::decode(key, &stored.value).and_then(|it| Entry::decode(it.entry))
                    && entry.kind == RecordKind::Prune
                    && let Some(pruning) = self.read::<Pruning>(&entry.record_key()).await?
                {
                    found.extend(pruning.value.tasks.into_iter().filter(|task| tasks.remove(task)));
                }
            }
            let Some((last_key, _)) = page.pop() else { break };
            scan.after = Some(last_key);
        }
        Ok(found)
    }

    /// Drops the candidates that a stored task mentions, as an upload of a download does.
    async fn drop_mentioned(
        &self,
        candidates: &mut PrunableArtifacts,
        ignored: &HashSet<TaskId>,
    ) -> Result<(), StoreError> {
        let mut scan = Scan::first(key::TASKS, TASKS_PER_PAGE);
        while !candidates.names.is_empty() {
            let mut page = self.store.scan(scan.clone()).await?;
            for (task_key, stored) in &page {
                let task: Task = decode(task_key, &stored.value)?;
                if ignored.contains(&task.id) {
                    continue;
                }
                candidates.drop_mentioned_in(&stored.value);

                // The readable record is redacted, so a task that may yet run is checked by its exact request too.
                let plan_key = key::plan(task.id);
                if !task.status().is_final()
                    && let Some(sealed) = self.store.get(&plan_key).await?
                {
                    candidates.drop_mentioned_in(&self.vault.open(&plan_key, &sealed.value)?);
                }
            }
            let Some((last_key, _)) = page.pop() else { break };
            scan.after = Some(last_key);
        }
        Ok(())
    }
}

/// The artifacts that go unless a stored task mentions them.
struct PrunableArtifacts {
    names: Vec<String>,
    /// The tasks whose ids are in those names.
    owners: HashSet<TaskId>,
}

impl PrunableArtifacts {
    fn drop_mentioned_in(&mut self, record: &[u8]) {
        // Nearly every record has none of the ids, which spares it the search for each name.
        if ids_in(record).any(|id| self.owners.contains(&id)) {
            let text = String::from_utf8_lossy(record);
            self.names.retain(|name| !text.contains(name));
        }
    }
}

/// Finds everything in `text` that has the form of a task's id.
fn ids_in(text: &[u8]) -> impl Iterator<Item = TaskId> {
    let hyphenated = text.windows(ID_LENGTH).filter(|window| [8, 13, 18, 23].iter().all(|at| window[*at] == b'-'));
    hyphenated.filter_map(|window| str::from_utf8(window).ok()?.parse().ok())
}
