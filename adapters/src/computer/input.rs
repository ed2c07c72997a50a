//! Sends pointer and keyboard input through enigo. Whatever is pressed is released, however the action ends.

use std::{thread, time::Duration};

use enigo::{Axis, Button, Coordinate, Direction, Enigo, Key, Keyboard, Mouse};
use melra_core::operation::computer::NamedKey;

use super::{control::ActionControl, elements::Point, error::ComputerError};

/// How many motions make up a drag. Toolkits start a drag only after several motions, spread over time.
const DRAG_MOTIONS: i32 = 12;
/// The pause after each motion of a drag.
const DRAG_PAUSE: Duration = Duration::from_millis(12);
/// How much of a request's `deltaY` makes one notch of the wheel.
const UNITS_PER_NOTCH: i32 = 100;

/// A simulated pointer and keyboard that send nothing more once their action is told to stop.
pub(super) struct InputDevice<'a> {
    /// When dropped, enigo releases the keys that it holds down, but not the buttons.
    enigo: Enigo,
    control: &'a ActionControl,
    /// Whether the left button may be down, and so must be released on drop.
    is_dragging: bool,
}

impl<'a> InputDevice<'a> {
    pub(super) fn new(enigo: Enigo, control: &'a ActionControl) -> Self {
        Self { enigo, control, is_dragging: false }
    }

    /// Returns the connection through which to send one event, or fails if the action was told to stop.
    pub(super) fn begin_event(&mut self) -> Result<&mut Enigo, ComputerError> {
        self.control.begin_event()?;
        Ok(&mut self.enigo)
    }

    pub(super) fn move_to(&mut self, point: Point) -> Result<(), ComputerError> {
        Ok(self.begin_event()?.move_mouse(point.x, point.y, Coordinate::Abs)?)
    }

    /// Moves to `point` and clicks the left button.
    pub(super) fn click(&mut self, point: Point) -> Result<(), ComputerError> {
        self.move_to(point)?;
        Ok(self.begin_event()?.button(Button::Left, Direction::Click)?)
    }

    /// Drags in a straight line with the left button down.
    pub(super) fn drag(&mut self, from: Point, to: Point) -> Result<(), ComputerError> {
        self.move_to(from)?;
        self.is_dragging = true;
        self.begin_event()?.button(Button::Left, Direction::Press)?;

        for motion in 1..=DRAG_MOTIONS {
            let interpolate = |start, end| start + (end - start) * motion / DRAG_MOTIONS;
            self.move_to(Point { x: interpolate(from.x, to.x), y: interpolate(from.y, to.y) })?;
            thread::sleep(DRAG_PAUSE);
        }

        // The button is released even after a stop.
        self.enigo.button(Button::Left, Direction::Release)?;
        self.is_dragging = false;
        Ok(())
    }

    /// Turns the wheel by the nearest whole number of notches, and by at least one unless `delta_y` is zero.
    pub(super) fn scroll(&mut self, delta_y: i32) -> Result<(), ComputerError> {
        let direction = delta_y.signum();
        let rounded_notches = (delta_y.abs() + UNITS_PER_NOTCH / 2) / UNITS_PER_NOTCH;
        for _ in 0..rounded_notches.max(direction.abs()) {
            self.begin_event()?.scroll(direction, Axis::Vertical)?;
        }
        Ok(())
    }

    /// Presses and releases one key.
    pub(super) fn press_key(&mut self, key: NamedKey) -> Result<(), ComputerError> {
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
        Ok(self.begin_event()?.key(key, Direction::Click)?)
    }
}

impl Drop for InputDevice<'_> {
    fn drop(&mut self) {
        if self.is_dragging {
            // The release fails only if the display is gone, and the button with it.
            let _ = self.enigo.button(Button::Left, Direction::Release);
        }
    }
}
