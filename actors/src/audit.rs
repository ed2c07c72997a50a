//! Reads and verifies the audit chain, the hash-linked list of receipts and decisions. Nothing here writes.
//!
//! An *entry* is one link of the chain, and names a stored *record*. A *line* is an entry together with its record.
//! The *tip* is the position of the last entry, and a *head* is a tip that has been signed.

use std::{ops::ControlFlow, pin::pin};

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    audit::{
        BreakReason, Entry, ExportLine, Head, HistoryVerifier, RecordKind, TrustAnchors, Verification,
        chain::{self, Position, StoredEntry},
    },
    store::{Scan, StoreError},
    task::records::key,
};

use crate::ledger::Ledger;

pub use crate::compat::audit::*;

const ENTRIES_PER_PAGE: usize = 512;
/// Records can be large, so only this many are in memory at a time.
const MAX_RECORDS_IN_MEMORY: usize = 32;

impl Ledger {
    /// Signs the current end of the audit chain.
    pub async fn audit_head(&self) -> Result<Head, StoreError> {
        Head::sign(self.read_chain_tip().await?, &*self.vault)
    }

    /// Reads the position of the chain's last entry.
    async fn read_chain_tip(&self) -> Result<Position, StoreError> {
        let tip = self.store.get(chain::TIP).await?;
        Position::of_tip(tip.as_ref().map(|tip| tip.value.as_slice()))
    }

    /// Checks the chain against the stored records, and the records against the chain. `anchors` holds a head
    /// or a key that the operator saved earlier. Other processes may write meanwhile.
    pub async fn verify_history(&self, anchors: TrustAnchors) -> Result<Verification, StoreError> {
        let tip_at_start = self.read_chain_tip().await?;
        let stored_record_count = self.count_keys(key::RECEIPTS).await? + self.count_keys(key::CERTIFICATES).await?;

        let mut verifier = HistoryVerifier::new(anchors);
        let mut chained_record_count = 0;
        let mut was_pruned_meanwhile = false;
        let check_line = |line: ExportLine| {
            verifier.check_line(&line);
            if matches!(line.kind, RecordKind::Receipt | RecordKind::Certificate) && line.record.is_some() {
                chained_record_count += 1;
            }
            if line.kind == RecordKind::Prune && line.sequence > tip_at_start.sequence {
                was_pruned_meanwhile = true;
            }
            if verifier.wants_more() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        if let Some(head) = ChainReader::default().read(self, check_line).await? {
            verifier.check_head(head);
        }

        // The chain must name every stored receipt and certificate. If a prune ran meanwhile, the two
        // counts cannot be compared.
        let mut verification = verifier.finish();
        if stored_record_count > chained_record_count && !was_pruned_meanwhile {
            verification.break_after_end(BreakReason::Unchained);
        }
        Ok(verification)
    }

    async fn count_keys(&self, prefix: &str) -> Result<usize, StoreError> {
        let mut count = 0;
        let mut after = None;
        loop {
            let mut page = self.store.scan(Scan { after, ..Scan::first(prefix, MAX_RECORDS_IN_MEMORY) }).await?;
            count += page.len();
            let Some((last_key, _)) = page.pop() else { return Ok(count) };
            after = Some(last_key);
        }
    }
}

/// Reads the audit chain from its start, and can be paused. It holds nothing of the store, so it can go on after the
/// store has been closed and opened again.
#[derive(Debug, Default)]
pub struct ChainReader {
    /// The key of the last entry that was visited.
    last_visited: Option<String>,
    /// The tip when it was most recently read, which is where the reader stops.
    end: Option<Position>,
    /// Whether an entry's record was absent since `end` was read. The prune that removed it may lie past `end`, so
    /// the reader must then go on to the new tip.
    saw_absent_record: bool,
}

impl ChainReader {
    /// Visits the lines in order. Returns the head that follows the last one, or `None` if `visit` asked for a pause.
    pub async fn read(
        &mut self,
        ledger: &Ledger,
        mut visit: impl FnMut(ExportLine) -> ControlFlow<()>,
    ) -> Result<Option<Head>, StoreError> {
        loop {
            let end = match self.end {
                Some(end) => end,
                None => ledger.read_chain_tip().await?,
            };
            self.end = Some(end);

            let scan = Scan { after: self.last_visited.clone(), ..Scan::first(chain::ENTRIES, ENTRIES_PER_PAGE) };
            let mut page = ledger.store.scan(scan).await?;
            let end_key = chain::key(end.sequence);
            page.retain(|(key, _)| *key <= end_key);
            if page.is_empty() {
                if !self.saw_absent_record {
                    return Ok(Some(Head::sign(end, &*ledger.vault)?));
                }
                self.saw_absent_record = false;
                self.end = None;
                continue;
            }

            let lines = stream::iter(page).map(|(key, stored)| async move {
                let line = read_line(ledger, &key, &stored.value).await?;
                Ok::<_, StoreError>((key, line))
            });
            let mut lines = pin!(lines.buffered(MAX_RECORDS_IN_MEMORY));
            while let Some((key, line)) = lines.try_next().await? {
                self.last_visited = Some(key);
                let Some(line) = line else { continue };
                if line.record.is_none() {
                    self.saw_absent_record = true;
                }
                if visit(line).is_break() {
                    return Ok(None);
                }
            }
        }
    }
}

/// Joins an entry of the chain with the record that it names. Returns `None` for an entry that cannot be decoded,
/// which a verifier then finds missing.
async fn read_line(ledger: &Ledger, key: &str, value: &[u8]) -> Result<Option<ExportLine>, StoreError> {
    let Some(stored_entry) = StoredEntry::decode(key, value) else { return Ok(None) };
    let Some(entry) = Entry::decode(stored_entry.entry) else { return Ok(None) };
    let record = ledger.store.get(&entry.record_key()).await?;
    Ok(Some(ExportLine::new(stored_entry, entry, record.map(|record| record.value))))
}
