//! Copies the records of a format-1 store into a new database, and checks the copy against the original.

use std::time::{Duration, Instant};

use melra_core::store::{Entry, Scan, StoreError};
use tokio_util::sync::CancellationToken;

use super::format1::Reader;
use crate::{
    engine::{Database, Record},
    error::store_closed,
    layout::Layout,
    request::row_size,
};

/// A page holds records up to this size, or one larger record. It bounds the memory that a copy needs.
const PAGE_BYTES: usize = 1 << 20;
/// Progress is logged this often, so the upgrade of a small home logs none.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

type Page = Vec<(String, Entry)>;

/// Creates a database that has every record of `old`, with its version. Returns the number of records.
pub(super) fn copy_records(old: &Reader, layout: &Layout, stop: &CancellationToken) -> Result<usize, StoreError> {
    with_database(layout, |database| {
        let log_progress = |copied| tracing::info!("upgrading the store: copied {copied} records");
        let copied = for_each_page(old, stop, log_progress, |page| {
            let to_record = |(key, entry): (String, Entry)| Record {
                key: key.into_bytes(),
                version: entry.version,
                value: Some(entry.value),
            };
            database.append(page.into_iter().map(to_record).collect(), old.last_version)
        })?;
        // A version is never given twice, even if every record has been deleted.
        if copied == 0 {
            database.append(Vec::new(), old.last_version)?;
        }
        Ok(copied)
    })
}

/// Opens the copy afresh, and fails unless it has exactly the records of `old`, of which there must be `total`.
pub(super) fn check_copy(
    old: &Reader,
    layout: &Layout,
    total: usize,
    stop: &CancellationToken,
) -> Result<(), StoreError> {
    let mismatch = || StoreError::Damaged {
        detail: "the upgrade read back other records than it wrote, so the store was left as it was; check the disk"
            .into(),
    };
    with_database(layout, |database| {
        let mut last_key = None;
        let log_progress = |checked| tracing::info!("upgrading the store: checked {checked} of {total} records");
        let checked = for_each_page(old, stop, log_progress, |mut page| {
            if database.scan(&Scan { after: last_key.take(), ..Scan::first("", page.len()) })? != page {
                return Err(mismatch());
            }
            last_key = page.pop().map(|(key, _entry)| key);
            Ok(())
        })?;

        let extra_records = database.scan(&Scan { after: last_key, ..Scan::first("", 1) })?;
        if checked != total || !extra_records.is_empty() {
            return Err(mismatch());
        }
        Ok(())
    })
}

/// Runs `work` on the new database, and closes it even after an error, so that its files can be removed.
fn with_database<T>(
    layout: &Layout,
    work: impl FnOnce(&mut Database) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let mut database = Database::open(layout)?;
    let result = work(&mut database);
    database.close();
    result
}

/// Hands all records of `old` to `handle_page` in key order, and returns their number.
fn for_each_page(
    old: &Reader,
    stop: &CancellationToken,
    log_progress: impl Fn(usize),
    mut handle_page: impl FnMut(Page) -> Result<(), StoreError>,
) -> Result<usize, StoreError> {
    let mut count = 0;
    let mut logged_at = Instant::now();
    let mut next_record = old.record_after(None)?;
    while next_record.is_some() {
        let mut page = Page::new();
        let mut free_bytes = PAGE_BYTES;
        while let Some((key, entry)) =
            next_record.take_if(|(key, entry)| page.is_empty() || row_size(key, entry.value.len()) <= free_bytes)
        {
            free_bytes = free_bytes.saturating_sub(row_size(&key, entry.value.len()));
            next_record = old.record_after(Some(&key))?;
            page.push((key, entry));
        }
        if stop.is_cancelled() {
            return Err(store_closed());
        }
        count += page.len();
        handle_page(page)?;

        if logged_at.elapsed() >= PROGRESS_INTERVAL {
            log_progress(count);
            logged_at = Instant::now();
        }
    }
    Ok(count)
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use melra_core::store::Version;

    use super::{super::format1::Files, *};

    #[test]
    fn a_copy_that_differs_in_any_record_fails_the_check() {
        let folder = tempfile::tempdir().unwrap();
        let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.tar.xz");
        assert!(Command::new("tar").args(["-xf", archive, "closed"]).current_dir(&folder).status().unwrap().success());
        let old = Reader::open(&Files::new(folder.path().join("closed/home/store")), Duration::ZERO).unwrap();
        let (first_key, first) = old.record_after(None).unwrap().unwrap();
        let stop = CancellationToken::new();

        let changes = [
            (first_key.as_str(), first.version, Some(b"other".to_vec())),
            (first_key.as_str(), Version(first.version.0 + 1), Some(first.value)),
            (first_key.as_str(), first.version, None),
            ("~after every other key", first.version, Some(Vec::new())),
        ];
        for (number, (key, version, value)) in changes.into_iter().enumerate() {
            let layout = Layout { home: folder.path().join(number.to_string()) };
            fs::create_dir_all(layout.store_folder()).unwrap();
            let total = copy_records(&old, &layout, &stop).unwrap();
            check_copy(&old, &layout, total, &stop).unwrap();

            let record = Record { key: key.into(), version, value };
            with_database(&layout, |database| database.append(vec![record], old.last_version)).unwrap();
            assert!(
                matches!(check_copy(&old, &layout, total, &stop), Err(StoreError::Damaged { .. })),
                "change {number}"
            );
        }
    }
}
