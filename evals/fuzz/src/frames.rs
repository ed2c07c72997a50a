//! Fuzzes the decoding of the frames that a store's holder and guests exchange.
//!
//! Frames are built here byte by byte, without the store's encoder, so that the encoder cannot hide a fault of the
//! decoder. They are in postcard's format, in which an enum is the index of its variant followed by its fields.

use melra_store::fuzzing::{recode_from_guest, recode_from_holder};

use crate::{
    allocations::largest_allocation_during,
    rng::Rng,
    trial::{Trial, TrialResult, ensure},
};

/// serde reserves at most 1 MiB for a list before it has seen the items, whatever length the frame claims.
const MAX_ALLOCATION_BYTES: usize = 2 << 20;

/// The variant indexes of the protocol's enums.
mod tag {
    // What a guest sends.
    pub(super) const ASK: u8 = 0;
    pub(super) const FORGET: u8 = 1;

    // The request in an `ASK`.
    pub(super) const COMMIT: u8 = 0;
    pub(super) const GET: u8 = 1;
    pub(super) const SCAN: u8 = 2;
    pub(super) const WATCH: u8 = 3;
    pub(super) const PING: u8 = 4;
    pub(super) const RECLAIM: u8 = 5;
    pub(super) const VERIFY_INDEX: u8 = 6;
    pub(super) const LOG_EXTENT: u8 = 7;

    // A write in a commit.
    pub(super) const PUT: u8 = 0;
    pub(super) const DELETE: u8 = 1;
    pub(super) const COUNT: u8 = 2;
    pub(super) const APPEND: u8 = 3;

    // The holder's answer, and then the reply or fault in it.
    pub(super) const OK: u8 = 0;
    pub(super) const ERR: u8 = 1;
    pub(super) const COMMITTED: u8 = 0;
    pub(super) const ROWS: u8 = 1;
    pub(super) const DONE: u8 = 2;
    pub(super) const EXTENT: u8 = 3;
    pub(super) const HOLDER_GONE: u8 = 0;
    pub(super) const FAILED: u8 = 1;
    pub(super) const INDEX_DAMAGED: u8 = 2;
}

/// Checks that a valid frame round-trips, and that a damaged one is refused or read in a stable way with little memory.
pub(crate) fn check(trial: &mut Trial) -> TrialResult {
    let (mut frame, recode): (_, fn(&[u8]) -> _) = if trial.rng.one_in(2) {
        (from_guest(&mut trial.rng), recode_from_guest)
    } else {
        (from_holder(&mut trial.rng), recode_from_holder)
    };
    trial.input = hex::encode(&frame);
    ensure(recode(&frame).as_ref() == Some(&frame), "a valid frame did not round-trip")?;
    ensure(recode(&frame[..trial.rng.below(frame.len())]).is_none(), "a frame that was cut short was accepted")?;

    trial.rng.mutate_bytes(&mut frame);
    trial.input = hex::encode(&frame);
    let (recoded, largest) = largest_allocation_during(|| recode(&frame));
    ensure(largest <= MAX_ALLOCATION_BYTES, "a small frame caused a huge allocation")?;
    let Some(recoded) = recoded else { return Ok(false) };
    ensure(recode(&recoded).as_ref() == Some(&recoded), "an accepted frame has no stable meaning")?;
    Ok(true)
}

/// Generates a valid frame that a guest might send.
pub(crate) fn from_guest(rng: &mut Rng) -> Vec<u8> {
    let request = match rng.below(8) {
        0 => return [vec![tag::FORGET], number(rng)].concat(),
        1 => [vec![tag::GET], key(rng)].concat(),
        2 | 3 => [vec![tag::SCAN], key(rng), optional(rng, key), vec![rng.below(2) as u8], number(rng)].concat(),
        4 => [vec![tag::WATCH], key(rng), optional(rng, number)].concat(),
        5 => vec![rng.pick(&[tag::PING, tag::RECLAIM, tag::VERIFY_INDEX, tag::LOG_EXTENT])],
        _ => {
            let expects = list(rng, |rng| [key(rng), optional(rng, number)].concat());
            [vec![tag::COMMIT], commit_id(rng), if rng.one_in(3) { expects } else { vec![0] }, list(rng, write)]
                .concat()
        }
    };
    [vec![tag::ASK], number(rng), request].concat()
}

/// Generates a guest's request to put an empty value under `key`.
pub(crate) fn put(rng: &mut Rng, key: &str) -> Vec<u8> {
    let ticket = 1;
    let no_expected_versions = varint(0);
    let one_write = [varint(1), vec![tag::PUT], bytes(key.as_bytes()), bytes(b"")].concat();
    [vec![tag::ASK, ticket, tag::COMMIT], commit_id(rng), no_expected_versions, one_write].concat()
}

/// Generates a valid frame that a holder might send.
fn from_holder(rng: &mut Rng) -> Vec<u8> {
    let answer = match rng.below(6) {
        0 => [vec![tag::OK, tag::COMMITTED], number(rng)].concat(),
        1 => [vec![tag::OK, tag::ROWS], list(rng, |rng| [key(rng), number(rng), key(rng)].concat())].concat(),
        2 => vec![tag::OK, tag::DONE],
        3 => vec![tag::ERR, tag::HOLDER_GONE],
        4 => {
            let segment_ends = list(rng, |rng| [small_number(rng), small_number(rng)].concat());
            [vec![tag::OK, tag::EXTENT], small_number(rng), segment_ends].concat()
        }
        _ => [vec![tag::ERR, rng.pick(&[tag::FAILED, tag::INDEX_DAMAGED]), rng.below(5) as u8], key(rng)].concat(),
    };
    [number(rng), answer].concat()
}

fn write(rng: &mut Rng) -> Vec<u8> {
    match rng.below(4) {
        0 => [vec![tag::PUT], key(rng), bytes(rng.awkward_text().as_bytes())].concat(),
        1 => [vec![tag::DELETE], key(rng)].concat(),
        2 => [vec![tag::APPEND], bytes(rng.awkward_text().as_bytes())].concat(),
        _ => [vec![tag::COUNT], key(rng), number(rng), optional(rng, number)].concat(),
    }
}

fn commit_id(rng: &mut Rng) -> Vec<u8> {
    bytes(&[rng.next_u64().to_be_bytes(), rng.next_u64().to_be_bytes()].concat())
}

/// Generates a key, mostly one of a few, so that requests meet each other's writes.
fn key(rng: &mut Rng) -> Vec<u8> {
    bytes(if rng.one_in(4) { rng.awkward_text() } else { rng.pick_word("a a/1 a/2 b ~").into() }.as_bytes())
}

fn number(rng: &mut Rng) -> Vec<u8> {
    let any = rng.next_u64();
    varint(rng.pick(&[0, 1, 2, 128, u64::MAX - 1, u64::MAX, any]))
}

/// Generates a number of 32 bits.
fn small_number(rng: &mut Rng) -> Vec<u8> {
    let any = rng.next_u64() as u32;
    varint(rng.pick(&[0, 1, 128, u32::MAX, any]).into())
}

fn optional(rng: &mut Rng, make: fn(&mut Rng) -> Vec<u8>) -> Vec<u8> {
    if rng.one_in(2) { vec![0] } else { [vec![1], make(rng)].concat() }
}

fn list(rng: &mut Rng, make: fn(&mut Rng) -> Vec<u8>) -> Vec<u8> {
    let items = rng.list_of_up_to(3, make);
    [varint(items.len() as u64), items.concat()].concat()
}

/// Encodes a string or a byte array: its length, then its content.
fn bytes(content: &[u8]) -> Vec<u8> {
    [&varint(content.len() as u64), content].concat()
}

fn varint(number: u64) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}
