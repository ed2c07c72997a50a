//! Fuzzes the readers of the store's files: the log's frames and the index's tables.

use std::{collections::BTreeMap, fs};

use melra_store::fuzzing::{WrittenTable, decode_frame, decode_frame_body, encode_frame};
use tempfile::TempDir;

use crate::{
    allocations::largest_allocation_during,
    rng::Rng,
    trial::{Trial, TrialResult, ensure},
};

const FRAME_HEADER_BYTES: usize = 17;
/// serde reserves at most 1 MiB for a list, and a body may claim 255 times its size. The bodies here are under 4 KB.
const MAX_ALLOCATION_BYTES: usize = 2 << 20;

/// Checks that a frame round-trips, that a changed one is refused, and that no body is harmful even if its checksum
/// should happen to match.
pub(crate) fn check_frame(trial: &mut Trial) -> TrialResult {
    let values = trial.rng.list_of_up_to(4, awkward_bytes);
    let original = encode_frame(&values)?;
    trial.input = hex::encode(&original);
    ensure(decode_frame(&original).as_ref() == Some(&values), "a valid frame did not round-trip")?;

    let mut frame = original.clone();
    trial.rng.mutate_bytes(&mut frame);
    trial.input = hex::encode(&frame);
    // What follows a frame belongs to the next one.
    ensure(decode_frame(&frame).is_some() == frame.starts_with(&original), "a changed frame was accepted")?;

    let body = frame.get(FRAME_HEADER_BYTES..).unwrap_or_default();
    let (decoded, largest) = largest_allocation_during(|| decode_frame_body(body));
    ensure(largest <= MAX_ALLOCATION_BYTES, "a small body caused a huge allocation")?;
    Ok(decoded.is_some())
}

/// Checks that a table gives back its rows, and that after a change to its file each read is right or fails.
pub(crate) fn check_table(trial: &mut Trial) -> TrialResult {
    let rng = &mut trial.rng;
    let rows = rng.list_of_up_to(300, |rng| (awkward_bytes(rng), (!rng.one_in(8)).then(|| awkward_bytes(rng))));
    let rows = Vec::from_iter(BTreeMap::from_iter(rows));
    let folder = TempDir::new()?;
    let table = WrittenTable::write(folder.path(), &rows)?;
    let original = fs::read(table.path())?;
    trial.input = hex::encode(&original);
    ensure(table.scan()? == rows && table.verify().is_ok(), "a valid table did not round-trip")?;

    let mut bytes = original.clone();
    if rng.one_in(4) {
        rng.mutate_bytes(&mut bytes);
    } else {
        // Most of those changes move the root, and are refused at once. A flip leaves every block in its place.
        let index = rng.below(bytes.len());
        bytes[index] ^= 1 << rng.below(8);
    }
    trial.input = hex::encode(&bytes);
    fs::write(table.path(), &bytes)?;
    ensure(table.verify().is_ok() == bytes.starts_with(&original), "a changed table passed its check")?;
    for row in rows.iter().step_by(16) {
        let is_wrong = table.get(&row.0).is_ok_and(|found| found.as_ref() != Some(row));
        ensure(!is_wrong, "a changed table gave a wrong row")?;
    }
    let Ok(scanned) = table.scan() else { return Ok(false) };
    ensure(scanned == rows, "a changed table gave wrong rows")?;
    Ok(true)
}

fn awkward_bytes(rng: &mut Rng) -> Vec<u8> {
    rng.awkward_text().into_bytes()
}
