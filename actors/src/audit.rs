//! Reading a home's chain: its signed head, its lines in order, and whether it is whole. Nothing here changes a record.

use std::{ops::ControlFlow, pin::pin};

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    audit::{
        Entry, Head, Kept, Kind, Line, Reason, Verification, Verifier,
        chain::{self, Appended, Position},
    },
    store::{Scan, StoreError},
    task::records::key,
};

use crate::Ledger;

const ENTRIES_A_PAGE: usize = 512;
/// Records can be large, so few are in memory at a time.
const RECORDS_AT_ONCE: usize = 32;

impl Ledger {
    pub async fn audit_head(&self) -> Result<Head, StoreError> {
        Head::sign(self.tip().await?, &*self.vault)
    }

    async fn tip(&self) -> Result<Position, StoreError> {
        Position::of_tip(self.store.get(chain::TIP).await?.as_ref().map(|tip| &tip.value[..]))
    }

    /// Checks the chain against the stored records, and them against it. Other processes may write meanwhile.
    pub async fn verify_history(&self, kept: Kept) -> Result<Verification, StoreError> {
        let began = self.tip().await?;
        let stored = self.count_keys(key::RECEIPTS).await? + self.count_keys(key::CERTIFICATES).await?;
        let mut verifier = Verifier::new(kept);
        let mut chained = 0;
        let mut pruned_meanwhile = false;
        let check = |line: Line| {
            verifier.line(&line);
            chained += usize::from(matches!(line.kind, Kind::Receipt | Kind::Certificate) && line.record.is_some());
            pruned_meanwhile |= line.kind == Kind::Prune && line.sequence > began.sequence;
            if verifier.wants_more() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        if let Some(head) = Reader::default().read(self, check).await? {
            verifier.head(head);
        }
        let mut verification = verifier.finish();
        if stored > chained && !pruned_meanwhile {
            verification.refuse_unless_broken(Reason::Unchained);
        }
        Ok(verification)
    }

    async fn count_keys(&self, prefix: &str) -> Result<usize, StoreError> {
        let mut count = 0;
        let mut after = None;
        loop {
            let mut page = self.store.scan(Scan { after, ..Scan::first(prefix, RECORDS_AT_ONCE) }).await?;
            count += page.len();
            let Some((last, _)) = page.pop() else { return Ok(count) };
            after = Some(last);
        }
    }
}

/// A walk along the chain. It holds nothing of the store, so it can go on in a later session.
#[derive(Debug, Default)]
pub struct Reader {
    /// The key of the last entry that was visited.
    after: Option<String>,
    end: Option<Position>,
    /// Whether a record was absent since `end` was read. The prune that removed it may lie past `end`.
    must_look_further: bool,
}

impl Reader {
    /// Visits the lines in order. Returns the head that follows the last one, or `None` if `visit` asked for a pause.
    pub async fn read(
        &mut self,
        ledger: &Ledger,
        mut visit: impl FnMut(Line) -> ControlFlow<()>,
    ) -> Result<Option<Head>, StoreError> {
        loop {
            let end = match self.end {
                Some(end) => end,
                None => *self.end.insert(ledger.tip().await?),
            };
            let scan = Scan { after: self.after.clone(), ..Scan::first(chain::ENTRIES, ENTRIES_A_PAGE) };
            let mut page = ledger.store.scan(scan).await?;
            let last = chain::key(end.sequence);
            page.retain(|(key, _)| *key <= last);
            if page.is_empty() {
                if !std::mem::take(&mut self.must_look_further) {
                    return Head::sign(end, &*ledger.vault).map(Some);
                }
                self.end = None;
            }
            let lines = stream::iter(page)
                .map(|(key, stored)| async move { line_of(ledger, &key, &stored.value).await.map(|line| (key, line)) });
            let mut lines = pin!(lines.buffered(RECORDS_AT_ONCE));
            while let Some((key, line)) = lines.try_next().await? {
                self.after = Some(key);
                self.must_look_further |= line.as_ref().is_some_and(|line| line.record.is_none());
                if line.is_some_and(|line| visit(line).is_break()) {
                    return Ok(None);
                }
            }
        }
    }
}

/// `None` for an entry that cannot be read, which a verifier then finds missing.
async fn line_of(ledger: &Ledger, key: &str, value: &[u8]) -> Result<Option<Line>, StoreError> {
    let decoded = Appended::decode(key, value).and_then(|appended| Some((appended, Entry::decode(appended.entry)?)));
    let Some((appended, entry)) = decoded else { return Ok(None) };
    let stored = ledger.store.get(&entry.record_key()).await?;
    Ok(Some(Line::new(appended, entry, stored.map(|stored| stored.value))))
}
