//! Works out the keys that give a text under the keyboard layout in use.

use std::collections::HashMap;

use x11rb::protocol::xproto::{Keycode, Keysym};

const RETURN: Keysym = 0xff0d;
const TAB: Keysym = 0xff09;
const UNICODE: Keysym = 0x0100_0000;

#[derive(Debug, Clone, Copy)]
pub(super) struct Stroke {
    pub key: Keycode,
    pub shift: Option<Keycode>,
}

/// As much of a text as can be typed before the spare keys are needed for other characters.
#[derive(Default)]
pub(super) struct Round {
    pub borrowed: HashMap<Keysym, Keycode>,
    pub strokes: Vec<Stroke>,
}

pub(super) struct Layout {
    strokes: HashMap<Keysym, Stroke>,
    /// Keys with no meaning, which can be given one for a moment.
    pub spare: Vec<Keycode>,
}

impl Layout {
    /// Each key comes with its row of the core keyboard map, which starts with a plain and a shifted symbol for each of
    /// the first two layouts. `group` is the layout in use.
    pub(super) fn new<'a>(
        keys: impl Iterator<Item = (Keycode, &'a [Keysym])>,
        group: usize,
        shift: Option<Keycode>,
    ) -> Self {
        let mut strokes = HashMap::new();
        let mut spare = Vec::new();
        for (key, symbols) in keys {
            let (plain, shifted) = match (group, symbols) {
                (_, &[control @ (RETURN | TAB), ..]) => (control, 0),
                (0, &[plain, shifted, ..]) | (1, &[_, _, plain, shifted, ..]) => (plain, shifted),
                _ => (0, 0),
            };
            strokes.entry(plain).or_insert(Stroke { key, shift: None });
            if shift.is_some() {
                strokes.entry(shifted).or_insert(Stroke { key, shift });
            }
            // Programs ignore key 8.
            if key > 8 && symbols.iter().all(|symbol| *symbol == 0) {
                spare.push(key);
            }
        }
        // enigo does not connect unless one is left, and a kill would leave the borrowed ones taken.
        spare.pop();
        Self { strokes, spare }
    }

    /// `None` if a character needs a spare key and there is none.
    pub(super) fn plan(&self, text: &str) -> Option<Vec<Round>> {
        let mut rounds = Vec::new();
        let mut round = Round::default();
        for symbol in text.chars().map(keysym) {
            let stroke = match (self.strokes.get(&symbol), round.borrowed.get(&symbol)) {
                (Some(&stroke), _) => stroke,
                (None, Some(&key)) => Stroke { key, shift: None },
                (None, None) => {
                    if round.borrowed.len() == self.spare.len() {
                        rounds.push(std::mem::take(&mut round));
                    }
                    let key = *self.spare.get(round.borrowed.len())?;
                    round.borrowed.insert(symbol, key);
                    Stroke { key, shift: None }
                }
            };
            round.strokes.push(stroke);
        }
        rounds.push(round);
        Some(rounds)
    }
}

fn keysym(character: char) -> Keysym {
    match character {
        '\n' => RETURN,
        '\t' => TAB,
        ..='\u{ff}' => character.into(),
        _ => UNICODE + u32::from(character),
    }
}
