//! Types exactly the text, or refuses before any key.
//!
//! A character that the layout lacks is put on a spare key. A program looks a key up when it reads the event, not when
//! the event is sent, so the key keeps its meaning until the program has caught up. enigo's own `text` does not wait.

use std::{thread, time::Duration};

use enigo::{Direction, Keyboard};
use melra_core::operation::computer::NamedKey;
use x11rb::{
    connection::Connection,
    protocol::xproto::{ConnectionExt, KeyButMask, Keycode, Keysym, Window},
};

use super::{
    Desktop,
    layout::{Layout, Round, Stroke},
};
use crate::computer::{errand::Errand, error::Error, hands::Hands};

/// Two presses of a key with one timestamp look like auto-repeat.
const BETWEEN_KEYS: Duration = Duration::from_millis(1);
/// For a window that cannot say when it has caught up.
const TIME_TO_READ: Duration = Duration::from_millis(500);

/// Spare keys that have a meaning until this is dropped.
struct Loan<'a> {
    desktop: &'a Desktop,
    round: &'a Round,
}

impl Desktop {
    pub(in crate::computer) fn press(&self, key: NamedKey, errand: &Errand) -> Result<(), Error> {
        self.ready_keyboard(errand)?.0.press(key)
    }

    pub(in crate::computer) fn type_text(&self, text: &str, errand: &Errand) -> Result<(), Error> {
        let (mut hands, layout) = self.ready_keyboard(errand)?;
        if self.held()?.contains(KeyButMask::LOCK) {
            return Err(Error::ModifierActive("Caps Lock is on"));
        }
        let reader = || Ok::<_, Error>(self.focused()?.filter(|window| self.answers_pings(*window)));
        let can_wait = reader()?.is_some();
        let rounds = layout.plan(text).filter(|rounds| can_wait || rounds.len() == 1);
        for round in &rounds.ok_or(Error::NotTypeable(layout.spare.len()))? {
            let first_reader = reader()?;
            let _loan = Loan::new(self, round)?;
            let typed = round.strokes.iter().try_for_each(|stroke| strike(&mut hands, *stroke));
            if round.borrowed.is_empty() {
                return typed;
            }
            // The text itself may have moved the focus.
            let read = typed.and_then(|()| self.await_readers([first_reader, reader()?], errand));
            read.inspect_err(|_| self.catch_up_briefly())?;
        }
        Ok(())
    }

    fn await_readers(&self, windows: [Option<Window>; 2], errand: &Errand) -> Result<(), Error> {
        if windows.contains(&None) {
            thread::sleep(TIME_TO_READ);
        }
        windows.into_iter().flatten().try_for_each(|window| {
            let ping = self.ping(window)?;
            errand.wait_until(|| self.is_answered(&ping))
        })
    }

    fn ready_keyboard<'a>(&self, errand: &'a Errand) -> Result<(Hands<'a>, Layout), Error> {
        let first = self.server.setup().min_keycode;
        let last = self.server.setup().max_keycode;
        let mut enigo = self.enigo("keyboard")?;
        errand.check()?;
        // Simulated keys come from a device with a layout of its own, which the server reports only once that device
        // has been used. Releasing Shift does it, and reaches no program unless Shift is down, as a kill can leave it.
        enigo.raw(self.shift()?.unwrap_or(first).into(), Direction::Release)?;
        drop(enigo);

        let held = self.held()?;
        // Mod2 is Num Lock, which changes only the keypad.
        let modifiers = [KeyButMask::SHIFT, KeyButMask::CONTROL, KeyButMask::MOD1, KeyButMask::MOD4, KeyButMask::MOD5];
        if modifiers.into_iter().any(|modifier| held.contains(modifier)) {
            return Err(Error::ModifierActive("Shift, Control, Alt or Super is down"));
        }
        let map = self.server.get_keyboard_mapping(first, last.saturating_sub(first).saturating_add(1))?.reply()?;
        let keys = (first..=last).zip(map.keysyms.chunks(map.keysyms_per_keycode.max(1).into()));
        let group = usize::from(u16::from(held) >> 13 & 3);
        // enigo reads the map when it connects, so it connects again.
        Ok((Hands::new(self.enigo("keyboard")?, errand), Layout::new(keys, group, self.shift()?)))
    }

    fn shift(&self) -> Result<Option<Keycode>, Error> {
        Ok(self.server.get_modifier_mapping()?.reply()?.keycodes.first().copied().filter(|key| *key != 0))
    }

    fn bind(&self, key: Keycode, symbol: Keysym) -> Result<(), Error> {
        // Given only once, a capital would be put on the shifted level.
        Ok(self.server.change_keyboard_mapping(1, key, 2, &[symbol, symbol])?.check()?)
    }
}

fn strike(hands: &mut Hands<'_>, Stroke { key, shift }: Stroke) -> Result<(), Error> {
    let enigo = hands.send()?;
    shift.map_or(Ok(()), |shift| enigo.raw(shift.into(), Direction::Press))?;
    enigo.raw(key.into(), Direction::Click)?;
    shift.map_or(Ok(()), |shift| enigo.raw(shift.into(), Direction::Release))?;
    thread::sleep(BETWEEN_KEYS);
    Ok(())
}

impl<'a> Loan<'a> {
    fn new(desktop: &'a Desktop, round: &'a Round) -> Result<Self, Error> {
        let loan = Self { desktop, round };
        round.borrowed.iter().try_for_each(|(symbol, key)| desktop.bind(*key, *symbol))?;
        Ok(loan)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        // It fails only if the display is gone.
        let _ = self.round.borrowed.values().try_for_each(|key| self.desktop.bind(*key, 0));
    }
}
