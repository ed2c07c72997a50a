//! The store's frames, written here from the protocol's grammar and without the store's encoder.

use melra_store::fuzzing::{recode_from_guest, recode_from_holder};

use crate::{
    dice::Dice,
    memory::largest_during,
    trial::{Trial, Verdict, ensure},
};

/// serde reserves at most 1 MiB for a list on the word of its length.
const MOST_BYTES: usize = 2 << 20;

pub(crate) fn check(trial: &mut Trial) -> Verdict {
    let (mut frame, recode): (_, fn(&[u8]) -> _) = if trial.dice.one_in(2) {
        (from_guest(&mut trial.dice), recode_from_guest)
    } else {
        (from_holder(&mut trial.dice), recode_from_holder)
    };
    trial.input = hex::encode(&frame);
    ensure(recode(&frame).as_ref() == Some(&frame), "a valid frame did not round-trip")?;
    ensure(recode(&frame[..trial.dice.below(frame.len())]).is_none(), "a frame that was cut short was accepted")?;

    trial.dice.mutate_bytes(&mut frame);
    trial.input = hex::encode(&frame);
    let (recoded, largest) = largest_during(|| recode(&frame));
    ensure(largest <= MOST_BYTES, "a small frame caused a huge allocation")?;
    let Some(recoded) = recoded else { return Ok(false) };
    ensure(recode(&recoded).as_ref() == Some(&recoded), "an accepted frame has no stable meaning")?;
    Ok(true)
}

pub(crate) fn from_guest(dice: &mut Dice) -> Vec<u8> {
    let request = match dice.below(8) {
        0 => return [vec![1], number(dice)].concat(),
        1 => [vec![1], key(dice)].concat(),
        2 | 3 => [vec![2], key(dice), optional(dice, key), vec![dice.below(2) as u8], number(dice)].concat(),
        4 => [vec![3], key(dice), optional(dice, number)].concat(),
        5 if dice.one_in(2) => vec![4],
        5 => [vec![5], commit_id(dice)].concat(),
        _ => {
            let expects = list(dice, |dice| [key(dice), optional(dice, number)].concat());
            [vec![0], commit_id(dice), if dice.one_in(3) { expects } else { vec![0] }, list(dice, write)].concat()
        }
    };
    [vec![0], number(dice), request].concat()
}

/// A guest's request to put an empty value under `key`.
pub(crate) fn put(dice: &mut Dice, key: &str) -> Vec<u8> {
    [vec![0, 1, 0], commit_id(dice), vec![0, 1, 0], bytes(key.as_bytes()), vec![0]].concat()
}

fn from_holder(dice: &mut Dice) -> Vec<u8> {
    let answer = match dice.below(5) {
        0 => [vec![0, 0], number(dice)].concat(),
        1 => [vec![0, 1], list(dice, |dice| [key(dice), number(dice), key(dice)].concat())].concat(),
        2 => vec![0, 2],
        3 => vec![1, 0],
        _ => [vec![1, 1, dice.below(5) as u8], key(dice)].concat(),
    };
    [number(dice), answer].concat()
}

fn write(dice: &mut Dice) -> Vec<u8> {
    match dice.below(4) {
        0 => [vec![0], key(dice), bytes(dice.noise().as_bytes())].concat(),
        1 => [vec![1], key(dice)].concat(),
        2 => [vec![3], bytes(dice.noise().as_bytes())].concat(),
        _ => [vec![2], key(dice), number(dice), optional(dice, number)].concat(),
    }
}

fn commit_id(dice: &mut Dice) -> Vec<u8> {
    bytes(&[dice.roll().to_be_bytes(), dice.roll().to_be_bytes()].concat())
}

/// Mostly one of a few, so that requests meet each other's writes.
fn key(dice: &mut Dice) -> Vec<u8> {
    bytes(if dice.one_in(4) { dice.noise() } else { dice.word("a a/1 a/2 b ~").into() }.as_bytes())
}

fn number(dice: &mut Dice) -> Vec<u8> {
    let any = dice.roll();
    varint(dice.pick(&[0, 1, 2, 128, u64::MAX - 1, u64::MAX, any]))
}

fn optional(dice: &mut Dice, make: fn(&mut Dice) -> Vec<u8>) -> Vec<u8> {
    if dice.one_in(2) { vec![0] } else { [vec![1], make(dice)].concat() }
}

fn list(dice: &mut Dice, make: fn(&mut Dice) -> Vec<u8>) -> Vec<u8> {
    let items = dice.up_to(3, make);
    [varint(items.len() as u64), items.concat()].concat()
}

fn bytes(content: &[u8]) -> Vec<u8> {
    [&varint(content.len() as u64), content].concat()
}

fn varint(number: u64) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}
