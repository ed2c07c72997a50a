//! A group of commits as one call of `melra.commit`.
//!
//! Each commit is folded to one effect a key, so that the server can check all of it before it writes any.

use std::{collections::BTreeMap, time::UNIX_EPOCH};

use melra_core::{
    store::{Commit, StoreError, Version, Write},
    time::Timestamp,
};
use tokio_postgres::{Error, Row};

use super::{news, session::Session};

const BEGIN: u8 = b'b';
/// The key is at the version `number`, or absent for none.
const EXPECT: u8 = b'e';
/// The counter lies in `low..=high`. If there is a `number`, it is added.
const COUNT: u8 = b'c';
const PUT: u8 = b'p';
const DELETE: u8 = b'd';
const APPEND: u8 = b'a';
const END: u8 = b'z';

const LANDED: u8 = b'l';
const CONFLICT: u8 = b'x';
const CEILING: u8 = b'^';

/// The columns of a list of instructions.
#[derive(Default)]
pub(super) struct Group {
    kinds: Vec<i8>,
    keys: Vec<Vec<u8>>,
    bodies: Vec<Vec<u8>>,
    numbers: Vec<Option<i64>>,
    lows: Vec<i64>,
    highs: Vec<i64>,
    written: Vec<String>,
}

/// All that one commit does to one key.
#[derive(Default)]
struct Effect {
    /// The counts that come before any put or delete, and so start from what is stored.
    counted: Option<Counted>,
    /// What a put or delete, and the counts after it, leave.
    replaced: Option<Option<Vec<u8>>>,
}

/// Adds `by` to a counter that starts in `low..=high`.
struct Counted {
    by: i64,
    low: i64,
    high: i64,
}

impl Effect {
    fn count(&mut self, key: &str, by: i64, ceiling: Option<i64>) -> Result<(), StoreError> {
        let ceiling = ceiling.unwrap_or(i64::MAX);
        let reached = || StoreError::Ceiling { key: key.into() };
        if let Some(value) = &mut self.replaced {
            let current = value.as_deref().map_or(Ok([0; 8]), TryInto::try_into).map_err(|_| unreadable(key))?;
            let sum = i64::from_be_bytes(current).checked_add(by).filter(|sum| *sum <= ceiling);
            *value = Some(sum.ok_or_else(reached)?.to_be_bytes().into());
            return Ok(());
        }
        let counted = self.counted.get_or_insert(Counted { by: 0, low: i64::MIN, high: i64::MAX });
        counted.by = counted.by.checked_add(by).ok_or_else(reached)?;
        counted.low = counted.low.max(i64::MIN.saturating_sub(counted.by));
        counted.high = counted.high.min(ceiling.saturating_sub(counted.by));
        Ok(())
    }
}

impl Group {
    /// An error means that the commit could never land, and leaves the group as it was.
    pub(super) fn admit(&mut self, Commit { id, expects, writes }: Commit) -> Result<(), StoreError> {
        let (mut effects, mut entries) = (BTreeMap::<String, Effect>::new(), Vec::new());
        for write in writes {
            match write {
                Write::Put { key, value } => effects.entry(key).or_default().replaced = Some(Some(value)),
                Write::Delete { key } => effects.entry(key).or_default().replaced = Some(None),
                Write::Count { key, by, ceiling } => {
                    effects.entry(key.clone()).or_default().count(&key, by, ceiling)?
                }
                Write::Append { entry } => entries.push(entry),
            }
        }
        self.push(BEGIN, id.0.as_bytes(), Vec::new());
        for expect in expects {
            let version = expect.version.map(|version| version.0.cast_signed());
            self.push_check(EXPECT, expect.key.as_bytes(), version, (0, 0));
        }
        for (key, Effect { counted, replaced }) in effects {
            if let Some(Counted { by, low, high }) = counted {
                self.push_check(COUNT, key.as_bytes(), replaced.is_none().then_some(by), (low, high));
            }
            if let Some(value) = replaced {
                self.push(if value.is_some() { PUT } else { DELETE }, key.as_bytes(), value.unwrap_or_default());
            }
            self.written.push(key);
        }
        self.written.extend(entries.first().map(|_| melra_core::audit::chain::TIP.into()));
        entries.into_iter().for_each(|entry| self.push(APPEND, &[], entry));
        self.push(END, &[], Vec::new());
        Ok(())
    }

    fn push(&mut self, kind: u8, key: &[u8], body: Vec<u8>) {
        self.push_row(kind, key, body, None, (0, 0));
    }

    fn push_check(&mut self, kind: u8, key: &[u8], number: Option<i64>, range: (i64, i64)) {
        self.push_row(kind, key, Vec::new(), number, range);
    }

    fn push_row(&mut self, kind: u8, key: &[u8], body: Vec<u8>, number: Option<i64>, (low, high): (i64, i64)) {
        self.kinds.push(kind.cast_signed());
        self.keys.push(key.into());
        self.bodies.push(body);
        self.numbers.push(number);
        self.lows.push(low);
        self.highs.push(high);
    }

    /// One round trip and one transaction. Gives the outcome of each commit, in order.
    pub(super) async fn send(&self, session: &Session) -> Result<Vec<Result<Version, StoreError>>, Error> {
        let Self { kinds, keys, bodies, numbers, lows, highs, written } = self;
        let now = Timestamp(0).plus_ms(UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64));
        let text = now.to_string().into_bytes();
        let bytes = now.0.to_be_bytes().to_vec();
        let news = news::of(written.iter().map(String::as_str));
        let rows = session
            .client
            .query(&session.commit, &[kinds, keys, bodies, numbers, lows, highs, &text, &bytes, &news])
            .await?;
        rows.iter().map(outcome).collect()
    }
}

fn outcome(row: &Row) -> Result<Result<Version, StoreError>, Error> {
    let key = || row.try_get(2).map(|key| String::from_utf8_lossy(key).into_owned());
    Ok(match row.try_get::<_, i8>(0)?.cast_unsigned() {
        LANDED => Ok(Version(row.try_get::<_, i64>(1)?.cast_unsigned())),
        CONFLICT => Err(StoreError::Conflict { key: key()? }),
        CEILING => Err(StoreError::Ceiling { key: key()? }),
        _ => Err(unreadable(&key()?)),
    })
}

fn unreadable(key: &str) -> StoreError {
    StoreError::Damaged { detail: format!("{key} is counted but holds no counter") }
}
