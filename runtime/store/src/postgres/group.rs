//! Encodes a group of commits as one call of the SQL function `melra.commit`, which `schema.sql` defines.
//!
//! The function takes a list of [`Instruction`]s. The writes of each commit are first folded to one effect for each
//! key, so that the server can check the whole commit before it writes any of it.

use std::{collections::BTreeMap, time::UNIX_EPOCH};

use melra_core::{
    audit::chain,
    store::{Commit, StoreError, Version, Write},
    time::Timestamp,
};
use tokio_postgres::{Error, Row};

use super::{notifications, session::Session};
use crate::error::not_a_counter;

// These are the outcomes that `melra.commit` gives a commit. Any other means that a counted key holds no counter.
const OUTCOME_APPLIED: u8 = b'l';
const OUTCOME_CONFLICT: u8 = b'x';
const OUTCOME_CEILING: u8 = b'^';

/// What an [`Instruction`] does, with the letter by which `melra.commit` knows it.
#[derive(Clone, Copy)]
#[repr(u8)]
enum InstructionKind {
    /// Starts the commit whose id is `key`.
    Begin = b'b',
    /// Requires `key` to be at the version `number`, or to be absent if there is no number.
    Expect = b'e',
    /// Requires the counter at `key` to lie in `low..=high`, and adds `number` to it if there is one.
    Count = b'c',
    /// Sets `key` to `body`.
    Put = b'p',
    Delete = b'd',
    /// Appends `body` to the audit chain.
    Append = b'a',
    /// Applies the commit, unless one of its requirements failed.
    End = b'z',
}

/// One instruction for `melra.commit`. Its kind says which of the other fields it uses.
struct Instruction<'a> {
    kind: InstructionKind,
    key: &'a [u8],
    body: Vec<u8>,
    number: Option<i64>,
    low: i64,
    high: i64,
}

impl<'a> Instruction<'a> {
    fn new(kind: InstructionKind, key: &'a [u8]) -> Self {
        Self { kind, key, body: Vec::new(), number: None, low: 0, high: 0 }
    }
}

/// The instructions of several commits, kept as one array for each field, which is how `melra.commit` takes them.
#[derive(Default)]
pub(super) struct CommitGroup {
    kinds: Vec<i8>,
    keys: Vec<Vec<u8>>,
    bodies: Vec<Vec<u8>>,
    numbers: Vec<Option<i64>>,
    lows: Vec<i64>,
    highs: Vec<i64>,
    /// The keys whose watchers are notified.
    written_keys: Vec<String>,
}

/// All that one commit does to one key.
#[derive(Default)]
struct KeyEffect {
    /// The sum of the counts that come before any put or delete, and so start from the stored value.
    counter_update: Option<CounterUpdate>,
    /// What the last put or delete, and the counts after it, leave.
    overwrite: Option<Overwrite>,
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

impl CommitGroup {
    /// Adds a commit's instructions. An error means that the commit could never be applied, and adds nothing.
    pub(super) fn add(&mut self, commit: Commit) -> Result<(), StoreError> {
        let mut effects = BTreeMap::<String, KeyEffect>::new();
        let mut audit_entries = Vec::new();
        for write in commit.writes {
            match write {
                Write::Put { key, value } => effects.entry(key).or_default().overwrite = Some(Overwrite::Put(value)),
                Write::Delete { key } => effects.entry(key).or_default().overwrite = Some(Overwrite::Delete),
                Write::Count { key, by, ceiling } => {
                    effects.entry(key.clone()).or_default().add_count(&key, by, ceiling)?;
                }
                Write::Append { entry } => audit_entries.push(entry),
            }
        }

        self.push(Instruction::new(InstructionKind::Begin, commit.id.0.as_bytes()));
        for expect in commit.expects {
            let number = expect.version.map(|version| version.0.cast_signed());
            self.push(Instruction { number, ..Instruction::new(InstructionKind::Expect, expect.key.as_bytes()) });
        }
        for (key, effect) in effects {
            self.push_effect(key.as_bytes(), effect);
            self.written_keys.push(key);
        }
        if !audit_entries.is_empty() {
            self.written_keys.push(chain::TIP.into());
        }
        for body in audit_entries {
            self.push(Instruction { body, ..Instruction::new(InstructionKind::Append, &[]) });
        }
        self.push(Instruction::new(InstructionKind::End, &[]));
        Ok(())
    }

    fn push_effect(&mut self, key: &[u8], effect: KeyEffect) {
        if let Some(CounterUpdate { amount, low, high }) = effect.counter_update {
            // A counter that is overwritten afterwards is only checked.
            let number = if effect.overwrite.is_some() { None } else { Some(amount) };
            self.push(Instruction { number, low, high, ..Instruction::new(InstructionKind::Count, key) });
        }
        match effect.overwrite {
            Some(Overwrite::Put(body)) => {
                self.push(Instruction { body, ..Instruction::new(InstructionKind::Put, key) })
            }
            Some(Overwrite::Delete) => self.push(Instruction::new(InstructionKind::Delete, key)),
            None => {}
        }
    }

    fn push(&mut self, instruction: Instruction) {
        self.kinds.push((instruction.kind as u8).cast_signed());
        self.keys.push(instruction.key.into());
        self.bodies.push(instruction.body);
        self.numbers.push(instruction.number);
        self.lows.push(instruction.low);
        self.highs.push(instruction.high);
    }

    /// Applies the group in one round trip and one transaction, and returns the result of each commit in order.
    pub(super) async fn send(&self, session: &Session) -> Result<Vec<Result<Version, StoreError>>, Error> {
        let Self { kinds, keys, bodies, numbers, lows, highs, written_keys } = self;
        let epoch_ms = UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64);
        let now = Timestamp(0).plus_ms(epoch_ms);
        // The audit chain hashes an entry's time as text, and stores it as a number.
        let time_text = now.to_string().into_bytes();
        let time_bytes = now.0.to_be_bytes().to_vec();
        let notification = notifications::encode_payload(written_keys.iter().map(String::as_str));

        let rows = session
            .client
            .query(
                &session.commit,
                &[kinds, keys, bodies, numbers, lows, highs, &time_text, &time_bytes, &notification],
            )
            .await?;
        rows.iter().map(decode_commit_result).collect()
    }
}

/// Decodes a row of `melra.commit`, whose columns are the outcome, the commit's version and the key at fault.
fn decode_commit_result(row: &Row) -> Result<Result<Version, StoreError>, Error> {
    let key_at_fault = || row.try_get(2).map(|key| String::from_utf8_lossy(key).into_owned());
    Ok(match row.try_get::<_, i8>(0)?.cast_unsigned() {
        OUTCOME_APPLIED => Ok(Version(row.try_get::<_, i64>(1)?.cast_unsigned())),
        OUTCOME_CONFLICT => Err(StoreError::Conflict { key: key_at_fault()? }),
        OUTCOME_CEILING => Err(StoreError::Ceiling { key: key_at_fault()? }),
        _ => Err(not_a_counter(&key_at_fault()?)),
    })
}
