//! Connects to an X display, takes its input lock, and opens simulated input devices on it.

use std::{env, path::Path};

use enigo::{Button, Direction, Enigo, Mouse, Settings};
use x11rb::{
    connection::Connection,
    errors::{ConnectionError, ReplyError, ReplyOrIdError},
    protocol::xproto::{
        AtomEnum, ConnectionExt, CreateWindowAux, GetPropertyReply, KeyButMask, Screen, Window, WindowClass,
    },
    rust_connection::RustConnection,
};

use crate::computer::{control::ActionControl, elements::Rect, error::ComputerError, input::InputDevice};

const NO_DISPLAY_ADVICE: &str = "DISPLAY is not set; set it, and XAUTHORITY, in the environment that starts MELRA. \
                                 With no screen, install xvfb and start MELRA under xvfb-run";
const WAYLAND_ADVICE: &str = "this is a Wayland session, and MELRA drives only X11; log in to an X11 session, or \
                              install xvfb and set DISPLAY to an Xvfb or Xephyr display";
/// How much of a window's property is read, in 32-bit words.
const MAX_PROPERTY_WORDS: u32 = 1024;

x11rb::atom_manager! {
    pub(super) Atoms: AtomsCookie { AT_SPI_BUS, WM_PROTOCOLS, _NET_WM_NAME, _NET_WM_PID, _NET_WM_PING, _MELRA_INPUT, }
}

/// A connection to an X display, which lasts for one action.
pub(in crate::computer) struct Desktop {
    /// The address of the display, with which enigo makes its own connection.
    display_name: String,
    pub(super) server: RustConnection,
    pub(super) screen: Screen,
    /// The server's numbers for the names of the properties, messages and selection that MELRA uses.
    pub(super) atoms: Atoms,
}

impl Desktop {
    /// The name that `capabilities` and `melra doctor` show.
    pub(in crate::computer) const ADAPTER_NAME: &str = "linux-x11";

    /// Connects to the display that `DISPLAY` names. Refuses a Wayland session.
    pub(in crate::computer) fn open() -> Result<Self, ComputerError> {
        let read_variable = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
        let Some(display) = read_variable("DISPLAY") else {
            let advice = if read_variable("WAYLAND_DISPLAY").is_some() { WAYLAND_ADVICE } else { NO_DISPLAY_ADVICE };
            return Err(ComputerError::NoDesktop(advice.into()));
        };

        // Without the prefix, a local display that is gone is looked for on a TCP port, where anybody may be listening.
        let display_name = if display.starts_with(':') { format!("unix/{display}") } else { display.clone() };
        let (server, screen_index) = RustConnection::connect(Some(&display_name)).map_err(|error| {
            ComputerError::NoDesktop(format!(
                "display {display:?} cannot be opened: {error}; set DISPLAY and XAUTHORITY to those of a running X server"
            ))
        })?;

        // Xwayland takes input, but passes it to some windows only, and shows none of them.
        if server.query_extension(b"XWAYLAND")?.reply()?.present
            || server.intern_atom(true, b"_XWAYLAND_ALLOW_COMMITS")?.reply()?.atom != x11rb::NONE
        {
            return Err(ComputerError::NoDesktop(WAYLAND_ADVICE.into()));
        }

        let screen = server.setup().roots.get(screen_index).ok_or(ComputerError::GeometryUnavailable)?.clone();
        let atoms = Atoms::new(&server)?.reply()?;
        Ok(Self { display_name, server, screen, atoms })
    }

    /// Waits until no MELRA process, of any home, is sending input to this display, and then keeps the others out.
    ///
    /// The lock is an X selection. The server releases it when this connection closes, even if MELRA is killed.
    pub(in crate::computer) fn lock_input(
        &mut self,
        _home: &Path,
        control: &ActionControl,
    ) -> Result<(), ComputerError> {
        let server = &self.server;
        let selection = self.atoms._MELRA_INPUT;
        // Only a window can own a selection, so an invisible one is made for it.
        let owner = server.generate_id()?;
        let no_attributes = CreateWindowAux::new();
        server.create_window(0, owner, self.screen.root, 0, 0, 1, 1, 0, WindowClass::INPUT_ONLY, 0, &no_attributes)?;

        let is_free = || Ok::<_, ComputerError>(server.get_selection_owner(selection)?.reply()?.owner == x11rb::NONE);
        control.wait_until(|| {
            if !is_free()? {
                return Ok(false);
            }
            // The grab keeps other clients from coming between the second check and taking the selection.
            server.grab_server()?;
            let is_still_free = is_free()?;
            if is_still_free {
                server.set_selection_owner(owner, selection, x11rb::CURRENT_TIME)?;
            }
            server.ungrab_server()?.check()?;
            Ok(is_still_free)
        })
    }

    /// Returns the size of the screen, as a rectangle at the origin.
    pub(in crate::computer) fn screen_rect(&self) -> Result<Rect, ComputerError> {
        let width = i32::from(self.screen.width_in_pixels);
        let height = i32::from(self.screen.height_in_pixels);
        if width == 0 || height == 0 {
            return Err(ComputerError::GeometryUnavailable);
        }
        Ok(Rect { x: 0, y: 0, width, height })
    }

    /// Checks that the display takes simulated input.
    pub(in crate::computer) fn check_input(&self) -> Result<(), ComputerError> {
        self.connect_enigo("pointer")?;
        Ok(())
    }

    /// Connects a simulated pointer and keyboard, and releases the left button if it is down. If connecting fails, the
    /// error names `capability` as unavailable.
    pub(in crate::computer) fn open_input<'a>(
        &self,
        capability: &'static str,
        control: &'a ActionControl,
    ) -> Result<InputDevice<'a>, ComputerError> {
        let mut device = InputDevice::new(self.connect_enigo(capability)?, control);
        // A process that was killed during a drag has left the button down.
        if self.input_state()?.contains(KeyButMask::BUTTON1) {
            device.begin_event()?.button(Button::Left, Direction::Release)?;
        }
        Ok(device)
    }

    /// Reads a property of `window`. Returns `None` if the window lacks the property, or is gone.
    pub(super) fn read_property(&self, window: Window, name: impl Into<u32>) -> Option<GetPropertyReply> {
        let request =
            self.server.get_property(false, window, name.into(), AtomEnum::ANY, 0, MAX_PROPERTY_WORDS).ok()?;
        request.reply().ok().filter(|property| property.type_ != x11rb::NONE)
    }

    /// Returns the buttons and modifiers that are down or locked, and the keyboard layout in use.
    pub(super) fn input_state(&self) -> Result<KeyButMask, ComputerError> {
        Ok(self.server.query_pointer(self.screen.root)?.reply()?.mask)
    }

    /// Makes enigo's own connection to the display. If that fails, the error names `capability` as unavailable.
    pub(super) fn connect_enigo(&self, capability: &'static str) -> Result<Enigo, ComputerError> {
        if !self.server.query_extension(b"XTEST")?.reply()?.present {
            let advice = "the X server lacks the XTEST extension, so it takes no input; start it with that";
            return Err(ComputerError::unavailable(capability, advice));
        }
        let settings = Settings { x11_display: Some(self.display_name.clone()), linux_delay: 0, ..Settings::default() };
        Enigo::new(&settings).map_err(|_| {
            let advice = "input needs one unused key code; load the keyboard layout again with setxkbmap";
            ComputerError::unavailable(capability, advice)
        })
    }
}

impl From<ConnectionError> for ComputerError {
    fn from(error: ConnectionError) -> Self {
        Self::display_failed(error)
    }
}

impl From<ReplyError> for ComputerError {
    fn from(error: ReplyError) -> Self {
        Self::display_failed(error)
    }
}

impl From<ReplyOrIdError> for ComputerError {
    fn from(error: ReplyOrIdError) -> Self {
        Self::display_failed(error)
    }
}
