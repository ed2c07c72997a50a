//! Pointer and keyboard input through enigo. Whatever is pressed is released, however the action ends.

use std::{thread, time::Duration};

use enigo::{Axis, Button, Coordinate, Direction, Enigo, Key, Keyboard, Mouse};
use melra_core::operation::computer::NamedKey;

use super::{elements::Point, errand::Errand, error::Error};

/// Toolkits start a drag only after several motions, spread over time.
const DRAG_STEPS: i32 = 12;
const DRAG_PAUSE: Duration = Duration::from_millis(12);
const UNITS_PER_NOTCH: i32 = 100;

pub(super) struct Hands<'a> {
    /// Releases its held keys when dropped, but not its buttons.
    enigo: Enigo,
    errand: &'a Errand,
    dragging: bool,
}

impl<'a> Hands<'a> {
    pub(super) fn new(enigo: Enigo, errand: &'a Errand) -> Self {
        Self { enigo, errand, dragging: false }
    }

    /// The way to send one event.
    pub(super) fn send(&mut self) -> Result<&mut Enigo, Error> {
        self.errand.may_send()?;
        Ok(&mut self.enigo)
    }

    pub(super) fn move_to(&mut self, Point { x, y }: Point) -> Result<(), Error> {
        Ok(self.send()?.move_mouse(x, y, Coordinate::Abs)?)
    }

    pub(super) fn click(&mut self, at: Point) -> Result<(), Error> {
        self.move_to(at)?;
        Ok(self.send()?.button(Button::Left, Direction::Click)?)
    }

    pub(super) fn drag(&mut self, from: Point, to: Point) -> Result<(), Error> {
        self.move_to(from)?;
        self.dragging = true;
        self.send()?.button(Button::Left, Direction::Press)?;
        for step in 1..=DRAG_STEPS {
            let between = |start, end| start + (end - start) * step / DRAG_STEPS;
            self.move_to(Point { x: between(from.x, to.x), y: between(from.y, to.y) })?;
            thread::sleep(DRAG_PAUSE);
        }
        self.enigo.button(Button::Left, Direction::Release)?;
        self.dragging = false;
        Ok(())
    }

    pub(super) fn scroll(&mut self, delta_y: i32) -> Result<(), Error> {
        let notches = ((delta_y.abs() + UNITS_PER_NOTCH / 2) / UNITS_PER_NOTCH).max(delta_y.signum().abs());
        (0..notches).try_for_each(|_| Ok(self.send()?.scroll(delta_y.signum(), Axis::Vertical)?))
    }

    pub(super) fn press(&mut self, key: NamedKey) -> Result<(), Error> {
        let key = match key {
            NamedKey::Enter => Key::Return,
            NamedKey::Tab => Key::Tab,
            NamedKey::Space => Key::Space,
            NamedKey::Backspace => Key::Backspace,
            NamedKey::Escape => Key::Escape,
            NamedKey::Left => Key::LeftArrow,
            NamedKey::Right => Key::RightArrow,
            NamedKey::Down => Key::DownArrow,
            NamedKey::Up => Key::UpArrow,
            NamedKey::Home => Key::Home,
            NamedKey::End => Key::End,
            NamedKey::PageUp => Key::PageUp,
            NamedKey::PageDown => Key::PageDown,
            NamedKey::Delete => Key::Delete,
        };
        Ok(self.send()?.key(key, Direction::Click)?)
    }
}

impl Drop for Hands<'_> {
    fn drop(&mut self) {
        if self.dragging {
            // It fails only if the display is gone, and the button with it.
            let _ = self.enigo.button(Button::Left, Direction::Release);
        }
    }
}
