//! Encodes a group of commits as one call of the SQL function `melra.commit`, which `commit.sql` defines.
//!
//! The group's writes are folded to one effect for each key, so that the server checks and writes the whole group with
//! a few statements. It applies all of the commits or none.

use std::{
    collections::{BTreeMap, HashSet},
    time::UNIX_EPOCH,
};

use melra_core::{
    store::{Commit, StoreError, Version, Write},
    time::Timestamp,
};
use tokio_postgres::{Error, Row, types::ToSql};

use super::{notifications, session::Session};
use crate::error::not_a_counter;

/// The arguments of `melra.commit`. Arrays that are listed together have one element for each key.
#[derive(Default)]
pub(super) struct CommitGroup {
    ids: Vec<Vec<u8>>,

    expected_keys: Vec<Vec<u8>>,
    expected_versions: Vec<Option<i64>>,

    put_keys: Vec<Vec<u8>>,
    /// The server fills in the value of a counter.
    put_values: Vec<Vec<u8>>,
    /// How far the key's version is below that of the group's last commit.
    put_distances: Vec<i64>,

    deleted_keys: Vec<Vec<u8>>,

    counted_keys: Vec<Vec<u8>>,
    /// A counter that is overwritten afterwards has no amount, and is only checked.
    amounts: Vec<Option<i64>>,
    lows: Vec<i64>,
    highs: Vec<i64>,

    audit_entries: Vec<Vec<u8>>,
    notification: String,
}

/// What became of a group. Only for a group of one commit does an outcome other than `Applied` say all there is to say.
pub(super) enum GroupOutcome {
    /// The commits have consecutive versions, and this is the last.
    Applied(Version),
    /// Nothing was written, because one of the commits had already landed, with this version.
    Repeated(Version),
    /// Nothing was written, because one of the commits cannot be applied.
    Refused(StoreError),
}

/// All that a group does to one key.
#[derive(Default)]
struct KeyEffect {
    /// The sum of the counts that come before any put or delete, and so start from the stored value.
    counter_update: Option<CounterUpdate>,
    /// What the last put or delete, and the counts after it, leave.
    overwrite: Option<Overwrite>,
    /// How many commits of the group follow the last one that writes the key.
    distance: i64,
}

/// An addition of `amount` to a stored counter, which passes no ceiling and does not overflow if the counter starts in
/// `low..=high`.
struct CounterUpdate {
    amount: i64,
    low: i64,
    high: i64,
}

/// A write whose result does not depend on the stored value.
enum Overwrite {
    Put(Vec<u8>),
    Delete,
}

impl KeyEffect {
    /// Folds a `Write::Count` of `key` into this effect.
    fn add_count(&mut self, key: &str, amount: i64, ceiling: Option<i64>) -> Result<(), StoreError> {
        let ceiling = ceiling.unwrap_or(i64::MAX);
        let ceiling_reached = || StoreError::Ceiling { key: key.into() };

        // After a put or a delete the counter's value is known, so the count is decided here.
        if let Some(overwrite) = &mut self.overwrite {
            let current = match overwrite {
                Overwrite::Put(value) => i64::from_be_bytes(value[..].try_into().map_err(|_| not_a_counter(key))?),
                Overwrite::Delete => 0,
            };
            let sum = current.checked_add(amount).filter(|sum| *sum <= ceiling).ok_or_else(ceiling_reached)?;
            *overwrite = Overwrite::Put(sum.to_be_bytes().into());
            return Ok(());
        }

        let update = self.counter_update.get_or_insert(CounterUpdate { amount: 0, low: i64::MIN, high: i64::MAX });
        update.amount = update.amount.checked_add(amount).ok_or_else(ceiling_reached)?;
        // The bounds are on the stored value, and must hold after every count so far, not only after the last.
        update.low = update.low.max(i64::MIN.saturating_sub(update.amount));
        update.high = update.high.min(ceiling.saturating_sub(update.amount));
        Ok(())
    }
}

/// Tells whether `commits` can be checked together, before any of them is applied. That is so unless one of them is
/// there twice, or expects a key that an earlier one writes.
pub(super) fn are_independent(commits: &[Commit]) -> bool {
    let mut ids = HashSet::new();
    let mut written_keys = HashSet::new();
    for commit in commits {
        let depends_on_earlier = commit.expects.iter().any(|expect| written_keys.contains(expect.key.as_str()));
        if depends_on_earlier || !ids.insert(commit.id) {
            return false;
        }
        written_keys.extend(commit.writes.iter().map(Write::key));
    }
    true
}

impl CommitGroup {
    /// Folds commits that [`are_independent`]. An error means that they could never all be applied.
    pub(super) fn new(commits: &[Commit]) -> Result<Self, StoreError> {
        let mut group = Self::default();
        let mut effects = BTreeMap::<&str, KeyEffect>::new();
        for (commit, distance) in commits.iter().zip((0..commits.len() as i64).rev()) {
            group.ids.push(commit.id.0.as_bytes().into());
            for expect in &commit.expects {
                group.expected_keys.push(expect.key.as_bytes().into());
                group.expected_versions.push(expect.version.map(|version| version.0.cast_signed()));
            }
            for write in &commit.writes {
                let effect = effects.entry(write.key()).or_default();
                effect.distance = distance;
                match write {
                    Write::Put { value, .. } => effect.overwrite = Some(Overwrite::Put(value.clone())),
                    Write::Delete { .. } => effect.overwrite = Some(Overwrite::Delete),
                    Write::Count { key, by, ceiling } => effect.add_count(key, *by, *ceiling)?,
                    // The server writes the chain's tip, whose effect here is empty.
                    Write::Append { entry } => group.audit_entries.push(entry.clone()),
                }
            }
        }

        group.notification = notifications::encode_payload(effects.keys().copied());
        for (key, effect) in effects {
            group.push_effect(key.as_bytes(), effect);
        }
        Ok(group)
    }

    fn push_effect(&mut self, key: &[u8], effect: KeyEffect) {
        if let Some(CounterUpdate { amount, low, high }) = effect.counter_update {
            self.counted_keys.push(key.into());
            self.amounts.push(effect.overwrite.is_none().then_some(amount));
            self.lows.push(low);
            self.highs.push(high);
        }
        let value = match effect.overwrite {
            Some(Overwrite::Put(value)) => value,
            Some(Overwrite::Delete) => return self.deleted_keys.push(key.into()),
            None if effect.counter_update.is_some() => Vec::new(),
            None => return,
        };
        self.put_keys.push(key.into());
        self.put_values.push(value);
        self.put_distances.push(effect.distance);
    }

    /// Applies the group in one round trip and one transaction.
    pub(super) async fn send(&self, session: &Session) -> Result<GroupOutcome, Error> {
        let epoch_ms = UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64);
        let now = Timestamp(0).plus_ms(epoch_ms);
        // The audit chain hashes an entry's time as text, and stores it as a number.
        let time_text = now.to_string().into_bytes();
        let time_bytes = now.0.to_be_bytes().to_vec();

        let arguments: [&(dyn ToSql + Sync); _] = [
            &self.ids,
            &self.expected_keys,
            &self.expected_versions,
            &self.put_keys,
            &self.put_values,
            &self.put_distances,
            &self.deleted_keys,
            &self.counted_keys,
            &self.amounts,
            &self.lows,
            &self.highs,
            &self.audit_entries,
            &time_text,
            &time_bytes,
            &self.notification,
        ];
        decode_outcome(&session.client.query_one(&session.commit, &arguments).await?)
    }
}

/// Decodes the row of `melra.commit`, whose columns are the outcome, a version and the key at fault.
fn decode_outcome(row: &Row) -> Result<GroupOutcome, Error> {
    let version = || row.try_get(1).map(|version: i64| Version(version.cast_unsigned()));
    let key_at_fault = || row.try_get(2).map(|key| String::from_utf8_lossy(key).into_owned());
    Ok(match row.try_get(0)? {
        "applied" => GroupOutcome::Applied(version()?),
        "repeated" => GroupOutcome::Repeated(version()?),
        "conflict" => GroupOutcome::Refused(StoreError::Conflict { key: key_at_fault()? }),
        "ceiling" => GroupOutcome::Refused(StoreError::Ceiling { key: key_at_fault()? }),
        _ => GroupOutcome::Refused(not_a_counter(&key_at_fault()?)),
    })
}
