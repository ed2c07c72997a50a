//! Works out which keys type a text under the keyboard layout in use.
//!
//! In X, a keycode names a physical key, and a keysym names the character or function that a key gives.

use std::collections::HashMap;

use x11rb::protocol::xproto::{Keycode, Keysym};

const NO_SYMBOL: Keysym = 0;
const RETURN: Keysym = 0xff0d;
const TAB: Keysym = 0xff09;
/// The keysym of a character beyond Latin-1 is its code point plus this offset.
const UNICODE_OFFSET: Keysym = 0x0100_0000;
/// Programs ignore key 8, which is the lowest that X has.
const FIRST_USABLE_KEY: Keycode = 9;

/// One press of a key, which types one character.
#[derive(Debug, Clone, Copy)]
pub(super) struct Keystroke {
    pub key: Keycode,
    /// The Shift key to hold down meanwhile, if the character needs it.
    pub shift: Option<Keycode>,
}

/// As much of a text as can be typed before the spare keys are needed for other characters.
#[derive(Default)]
pub(super) struct TypingBatch {
    /// The characters that the layout lacks, each with the spare key that must be bound to it during this batch.
    pub bindings: HashMap<Keysym, Keycode>,
    pub keystrokes: Vec<Keystroke>,
}

/// The characters that the keyboard can type now, and the keys that are free for other characters.
pub(super) struct KeyboardLayout {
    keystrokes: HashMap<Keysym, Keystroke>,
    /// Keys that have no symbol, and so can be given one for a moment.
    pub spare_keys: Vec<Keycode>,
}

impl KeyboardLayout {
    /// Builds the layout from the server's core keyboard map.
    ///
    /// Each of `keys` comes with its row of that map, which starts with a plain and a shifted symbol for each of the
    /// first two layouts. `group` is the index of the layout in use, and `shift` is the Shift key, if there is one.
    pub(super) fn new<'a>(
        keys: impl Iterator<Item = (Keycode, &'a [Keysym])>,
        group: usize,
        shift: Option<Keycode>,
    ) -> Self {
        let mut keystrokes = HashMap::new();
        let mut spare_keys = Vec::new();
        for (key, symbols) in keys {
            let (plain, shifted) = plain_and_shifted_symbols(symbols, group);
            keystrokes.entry(plain).or_insert(Keystroke { key, shift: None });
            if shift.is_some() {
                keystrokes.entry(shifted).or_insert(Keystroke { key, shift });
            }
            if key >= FIRST_USABLE_KEY && symbols.iter().all(|symbol| *symbol == NO_SYMBOL) {
                spare_keys.push(key);
            }
        }

        // One spare key is never used. If MELRA is killed while it types, the keys in use stay bound, and the input
        // library, enigo, cannot connect again unless one key is still free.
        spare_keys.pop();
        Self { keystrokes, spare_keys }
    }

    /// Splits `text` into batches of keystrokes. Returns `None` if a character needs a spare key and there is none.
    pub(super) fn plan_batches(&self, text: &str) -> Option<Vec<TypingBatch>> {
        let mut batches = Vec::new();
        let mut batch = TypingBatch::default();
        for symbol in text.chars().map(to_keysym) {
            let keystroke = if let Some(&keystroke) = self.keystrokes.get(&symbol) {
                keystroke
            } else if let Some(&key) = batch.bindings.get(&symbol) {
                Keystroke { key, shift: None }
            } else {
                if batch.bindings.len() == self.spare_keys.len() {
                    batches.push(std::mem::take(&mut batch));
                }
                let key = *self.spare_keys.get(batch.bindings.len())?;
                batch.bindings.insert(symbol, key);
                Keystroke { key, shift: None }
            };
            batch.keystrokes.push(keystroke);
        }
        batches.push(batch);
        Some(batches)
    }
}

/// Picks the two symbols that a key gives in the layout `group`, from the key's row of the keyboard map.
fn plain_and_shifted_symbols(symbols: &[Keysym], group: usize) -> (Keysym, Keysym) {
    match *symbols {
        // These two keys are the same in every layout.
        [symbol @ (RETURN | TAB), ..] => (symbol, NO_SYMBOL),
        [plain, shifted, ..] if group == 0 => (plain, shifted),
        [_, _, plain, shifted, ..] if group == 1 => (plain, shifted),
        _ => (NO_SYMBOL, NO_SYMBOL),
    }
}

fn to_keysym(character: char) -> Keysym {
    match character {
        '\n' => RETURN,
        '\t' => TAB,
        ..='\u{ff}' => character.into(),
        _ => UNICODE_OFFSET + u32::from(character),
    }
}
