//! The desktop of a system other than Linux. It offers only what enigo does, which is input. It has never been run.

use std::{
    fs::{File, TryLockError},
    path::Path,
};

use enigo::{Enigo, Keyboard, Mouse, Settings};
use melra_core::operation::computer::NamedKey;

use super::{
    control::ActionControl,
    elements::{Rect, WindowSnapshot},
    error::ComputerError,
    input::InputDevice,
    screenshot::Screenshot,
};

/// The desktop, for the length of one action.
pub(super) struct Desktop {
    /// The file that [`Self::lock_input`] has locked. Closing it releases the lock.
    input_lock: Option<File>,
}

impl Desktop {
    /// The name that `capabilities` and `melra doctor` show.
    pub(super) const ADAPTER_NAME: &str = "enigo";

    /// Checks that the desktop can be reached.
    pub(super) fn open() -> Result<Self, ComputerError> {
        connect()?;
        Ok(Self { input_lock: None })
    }

    /// Waits until no other process of this home is sending input, and keeps them out until `self` is dropped.
    pub(super) fn lock_input(&mut self, home: &Path, control: &ActionControl) -> Result<(), ComputerError> {
        let lock_error = |error| ComputerError::os("locking MELRA_HOME/desktop.lock", &error);
        let file = File::create(home.join("desktop.lock")).map_err(lock_error)?;
        let file = self.input_lock.insert(file);
        control.wait_until(|| match file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(lock_error(error)),
        })
    }

    /// Returns the size of the main display, as a rectangle at the origin.
    pub(super) fn screen_rect(&self) -> Result<Rect, ComputerError> {
        let (width, height) = connect()?.main_display().map_err(|_| ComputerError::GeometryUnavailable)?;
        Ok(Rect { x: 0, y: 0, width, height })
    }

    /// Checks that the desktop takes simulated input.
    pub(super) fn check_input(&self) -> Result<(), ComputerError> {
        connect()?;
        Ok(())
    }

    /// Always fails, like [`Self::capture`].
    pub(super) fn check_capture(&self) -> Result<(), ComputerError> {
        self.capture()?;
        Ok(())
    }

    /// Always fails, because accessibility trees are read only on Linux.
    pub(super) fn check_accessibility(&self, _: &ActionControl) -> Result<(), ComputerError> {
        Err(ComputerError::unavailable("elements", "elements are found only on Linux; give x and y"))
    }

    /// Always fails, because screenshots are taken only on Linux.
    pub(super) fn capture(&self) -> Result<Screenshot, ComputerError> {
        Err(ComputerError::unavailable("screenshot", "screenshots are taken only on Linux"))
    }

    /// Returns an empty snapshot, because windows cannot be observed here.
    pub(super) fn inspect_front_window(&self, _: &ActionControl) -> Result<WindowSnapshot, ComputerError> {
        Ok(WindowSnapshot::default())
    }

    /// Connects a simulated pointer and keyboard.
    pub(super) fn open_input<'a>(
        &self,
        _capability: &'static str,
        control: &'a ActionControl,
    ) -> Result<InputDevice<'a>, ComputerError> {
        Ok(InputDevice::new(connect()?, control))
    }

    /// Presses and releases one key.
    pub(super) fn press_key(&self, key: NamedKey, control: &ActionControl) -> Result<(), ComputerError> {
        self.open_input("keyboard", control)?.press_key(key)
    }

    /// Types `text` one character at a time, so that a stop can come between any two.
    pub(super) fn type_text(&self, text: &str, control: &ActionControl) -> Result<(), ComputerError> {
        let mut device = self.open_input("keyboard", control)?;
        for character in text.chars() {
            match character {
                '\n' => device.press_key(NamedKey::Enter)?,
                '\t' => device.press_key(NamedKey::Tab)?,
                _ => device.begin_event()?.text(character.encode_utf8(&mut [0; 4]))?,
            }
        }
        Ok(())
    }
}

/// Connects to the system's input interface, without showing a prompt for permission.
fn connect() -> Result<Enigo, ComputerError> {
    let settings = Settings { open_prompt_to_get_permissions: false, ..Settings::default() };
    Enigo::new(&settings).map_err(|error| {
        let advice = format!("{error}; on macOS, give the app that starts MELRA the Accessibility permission");
        ComputerError::NoDesktop(advice)
    })
}
