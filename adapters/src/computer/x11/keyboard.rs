//! Types exactly the text that was asked for, or refuses before pressing any key.
//!
//! A character that the layout lacks is bound to a spare key. A program looks a key up when it reads the event, not
//! when the event is sent, so the binding stays until the program has caught up. enigo's own `text` does not wait.

use std::{thread, time::Duration};

use enigo::{Direction, Keyboard};
use melra_core::operation::computer::NamedKey;
use x11rb::{
    NO_SYMBOL,
    connection::Connection,
    protocol::xproto::{ConnectionExt, KeyButMask, Keycode, Keysym, Window},
};

use super::{
    connection::Desktop,
    layout::{KeyboardLayout, Keystroke, TypingBatch},
};
use crate::computer::{control::ActionControl, error::ComputerError, input::InputDevice};

/// The pause after each keystroke. Two presses of a key with one timestamp would look like auto-repeat.
const KEYSTROKE_PAUSE: Duration = Duration::from_millis(1);
/// How long a window that cannot say when it has caught up is given to read its input.
const BLIND_WAIT: Duration = Duration::from_millis(500);
/// The modifiers that would change what a key types. Mod2 is left out: it is Num Lock, which changes only the keypad.
const INTERFERING_MODIFIERS: [KeyButMask; 5] =
    [KeyButMask::SHIFT, KeyButMask::CONTROL, KeyButMask::MOD1, KeyButMask::MOD4, KeyButMask::MOD5];

/// Keeps the spare keys of one batch bound to their characters, and unbinds them when it is dropped.
struct SpareKeyBindings<'a> {
    desktop: &'a Desktop,
    batch: &'a TypingBatch,
}

impl Desktop {
    /// Presses and releases one key.
    pub(in crate::computer) fn press_key(&self, key: NamedKey, control: &ActionControl) -> Result<(), ComputerError> {
        let (mut device, _layout) = self.prepare_keyboard(control)?;
        device.press_key(key)
    }

    /// Types `text` into the focused window.
    pub(in crate::computer) fn type_text(&self, text: &str, control: &ActionControl) -> Result<(), ComputerError> {
        let (mut device, layout) = self.prepare_keyboard(control)?;
        if self.input_state()?.contains(KeyButMask::LOCK) {
            return Err(ComputerError::ModifierActive("Caps Lock is on"));
        }

        // A spare key can be used for a second character only if the window says when it has read the first.
        let can_reuse_keys = self.focused_window_with_pings()?.is_some();
        let batches = match layout.plan_batches(text) {
            Some(batches) if can_reuse_keys || batches.len() == 1 => batches,
            _ => return Err(ComputerError::TextNotTypeable { spare_keys: layout.spare_keys.len() }),
        };

        for batch in &batches {
            let focus_before = self.focused_window_with_pings()?;
            let _bindings = SpareKeyBindings::bind(self, batch)?;
            let typed = send_keystrokes(&mut device, &batch.keystrokes);
            // Only the last batch can be without bindings, and then there is nothing to wait for.
            if batch.bindings.is_empty() {
                return typed;
            }
            if let Err(error) = typed.and_then(|()| self.wait_until_input_is_read(focus_before, control)) {
                self.let_focused_window_catch_up();
                return Err(error);
            }
        }
        Ok(())
    }

    /// Waits until the keystrokes are read, both by the window that had the focus before them and by the one that has
    /// it now, because the text itself may have moved the focus.
    fn wait_until_input_is_read(
        &self,
        focus_before: Option<Window>,
        control: &ActionControl,
    ) -> Result<(), ComputerError> {
        let windows = [focus_before, self.focused_window_with_pings()?];
        if windows.contains(&None) {
            thread::sleep(BLIND_WAIT);
        }
        for window in windows.into_iter().flatten() {
            let ping = self.send_ping(window)?;
            control.wait_until(|| self.is_ping_answered(&ping))?;
        }
        Ok(())
    }

    /// Connects a simulated keyboard, releases its Shift key, and reads its layout. Refuses if a modifier key is down.
    fn prepare_keyboard<'a>(
        &self,
        control: &'a ActionControl,
    ) -> Result<(InputDevice<'a>, KeyboardLayout), ComputerError> {
        let first_key = self.server.setup().min_keycode;
        let last_key = self.server.setup().max_keycode;
        let mut enigo = self.connect_enigo("keyboard")?;
        control.check_not_stopped()?;
        // Simulated keys come from a device with a layout of its own, which the server reports only once that device
        // has been used. Releasing Shift counts as a use, and is harmless: a program sees the release only if Shift was
        // down, as it may be after MELRA was killed while typing.
        enigo.raw(self.shift_key()?.unwrap_or(first_key).into(), Direction::Release)?;
        drop(enigo);

        let state = self.input_state()?;
        if INTERFERING_MODIFIERS.into_iter().any(|modifier| state.contains(modifier)) {
            return Err(ComputerError::ModifierActive("Shift, Control, Alt or Super is down"));
        }

        let key_count = last_key.saturating_sub(first_key).saturating_add(1);
        let map = self.server.get_keyboard_mapping(first_key, key_count)?.reply()?;
        let keys = (first_key..=last_key).zip(map.keysyms.chunks(map.keysyms_per_keycode.max(1).into()));
        // Bits 13 and 14 of the state give the index of the layout in use.
        let group = usize::from(u16::from(state) >> 13 & 3);

        // enigo reads the keyboard map when it connects, so it has to connect again.
        let device = InputDevice::new(self.connect_enigo("keyboard")?, control);
        Ok((device, KeyboardLayout::new(keys, group, self.shift_key()?)))
    }

    /// Returns the first key that acts as Shift, if there is one.
    fn shift_key(&self) -> Result<Option<Keycode>, ComputerError> {
        let modifier_keys = self.server.get_modifier_mapping()?.reply()?.keycodes;
        Ok(modifier_keys.first().copied().filter(|key| *key != 0))
    }

    /// Makes `key` give `symbol`, for every program on the display.
    fn bind_key(&self, key: Keycode, symbol: Keysym) -> Result<(), ComputerError> {
        // The symbol is given for both levels. Given once, a capital letter would be put on the shifted level only.
        Ok(self.server.change_keyboard_mapping(1, key, 2, &[symbol, symbol])?.check()?)
    }
}

/// Presses and releases each key in turn, with Shift down where the keystroke needs it.
fn send_keystrokes(device: &mut InputDevice<'_>, keystrokes: &[Keystroke]) -> Result<(), ComputerError> {
    for &Keystroke { key, shift } in keystrokes {
        let enigo = device.begin_event()?;
        if let Some(shift) = shift {
            enigo.raw(shift.into(), Direction::Press)?;
        }
        enigo.raw(key.into(), Direction::Click)?;
        if let Some(shift) = shift {
            enigo.raw(shift.into(), Direction::Release)?;
        }
        thread::sleep(KEYSTROKE_PAUSE);
    }
    Ok(())
}

impl<'a> SpareKeyBindings<'a> {
    fn bind(desktop: &'a Desktop, batch: &'a TypingBatch) -> Result<Self, ComputerError> {
        // The value is made first, so that a failure part of the way unbinds the keys again.
        let bindings = Self { desktop, batch };
        for (symbol, key) in &batch.bindings {
            desktop.bind_key(*key, *symbol)?;
        }
        Ok(bindings)
    }
}

impl Drop for SpareKeyBindings<'_> {
    fn drop(&mut self) {
        for key in self.batch.bindings.values() {
            // Unbinding fails only if the display is gone.
            if self.desktop.bind_key(*key, NO_SYMBOL).is_err() {
                break;
            }
        }
    }
}
