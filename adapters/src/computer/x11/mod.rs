//! The desktop on Linux: an X display, and the accessibility tree of its windows.

mod capture;
mod keyboard;
mod layout;
mod tree;
mod windows;

use std::{env, path::Path};

use enigo::{Button, Direction, Enigo, Mouse, Settings};
use x11rb::{
    connection::Connection,
    errors::{ConnectionError, ReplyError, ReplyOrIdError},
    protocol::xproto::{AtomEnum, ConnectionExt, CreateWindowAux, KeyButMask, Screen, WindowClass},
    rust_connection::RustConnection,
};

use super::{
    elements::{Area, Scene},
    errand::Errand,
    error::Error,
    hands::Hands,
};

const NO_DISPLAY: &str = "DISPLAY is not set; set it, and XAUTHORITY, in the environment that starts MELRA. With no \
                          screen, install xvfb and start MELRA under xvfb-run";
const ONLY_WAYLAND: &str = "this is a Wayland session, and MELRA drives only X11; log in to an X11 session, or \
                            install xvfb and set DISPLAY to an Xvfb or Xephyr display";

x11rb::atom_manager! {
    Atoms: AtomsCookie { AT_SPI_BUS, WM_PROTOCOLS, _NET_WM_NAME, _NET_WM_PID, _NET_WM_PING, _MELRA_INPUT, }
}

pub(super) struct Desktop {
    name: String,
    server: RustConnection,
    screen: Screen,
    atoms: Atoms,
}

impl Desktop {
    pub(super) const ADAPTER: &str = "linux-x11";

    pub(super) fn open() -> Result<Self, Error> {
        let variable = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
        let Some(display) = variable("DISPLAY") else {
            return Err(Error::NoDesktop(variable("WAYLAND_DISPLAY").map_or(NO_DISPLAY, |_| ONLY_WAYLAND).into()));
        };
        // Otherwise a local display that is gone is looked for on a TCP port, where anybody may be listening.
        let name = if display.starts_with(':') { format!("unix/{display}") } else { display.clone() };
        let (server, screen) = RustConnection::connect(Some(&name)).map_err(|error| {
            Error::NoDesktop(format!(
                "display {display:?} cannot be opened: {error}; set DISPLAY and XAUTHORITY to those of a running X server"
            ))
        })?;
        // Xwayland takes input, but passes it to some windows only, and shows none of them.
        if server.query_extension(b"XWAYLAND")?.reply()?.present
            || server.intern_atom(true, b"_XWAYLAND_ALLOW_COMMITS")?.reply()?.atom != x11rb::NONE
        {
            return Err(Error::NoDesktop(ONLY_WAYLAND.into()));
        }
        let screen = server.setup().roots.get(screen).ok_or(Error::NoGeometry)?.clone();
        let atoms = Atoms::new(&server)?.reply()?;
        Ok(Self { name, server, screen, atoms })
    }

    /// Waits until no MELRA, of any home, is sending input to this display.
    ///
    /// The turn is an X selection, which the server takes back when this connection closes, at a kill too.
    pub(super) fn take_turn(&mut self, _home: &Path, errand: &Errand) -> Result<(), Error> {
        let server = &self.server;
        let selection = self.atoms._MELRA_INPUT;
        let owner = self.server.generate_id()?;
        let plain = CreateWindowAux::new();
        server.create_window(0, owner, self.screen.root, 0, 0, 1, 1, 0, WindowClass::INPUT_ONLY, 0, &plain)?;
        let is_free = || Ok::<_, Error>(server.get_selection_owner(selection)?.reply()?.owner == x11rb::NONE);
        errand.wait_until(|| {
            if !is_free()? {
                return Ok(false);
            }
            server.grab_server()?;
            let won = is_free()?;
            if won {
                server.set_selection_owner(owner, selection, x11rb::CURRENT_TIME)?;
            }
            server.ungrab_server()?.check()?;
            Ok(won)
        })
    }

    pub(super) fn screen(&self) -> Result<Area, Error> {
        match (self.screen.width_in_pixels.into(), self.screen.height_in_pixels.into()) {
            (0, _) | (_, 0) => Err(Error::NoGeometry),
            (width, height) => Ok(Area { x: 0, y: 0, width, height }),
        }
    }

    pub(super) fn check_input(&self) -> Result<(), Error> {
        self.enigo("pointer").map(drop)
    }

    pub(super) fn hands<'a>(&self, capability: &'static str, errand: &'a Errand) -> Result<Hands<'a>, Error> {
        let mut hands = Hands::new(self.enigo(capability)?, errand);
        // A process that was killed in a drag could not let go.
        if self.held()?.contains(KeyButMask::BUTTON1) {
            hands.send()?.button(Button::Left, Direction::Release)?;
        }
        Ok(hands)
    }

    pub(super) fn check_tree(&self, errand: &Errand) -> Result<(), Error> {
        let advice = "no accessibility bus answers; install at-spi2-core, and pass DBUS_SESSION_BUS_ADDRESS to MELRA";
        let bus = errand.block_on(tree::Bus::connect(self.announced_bus()))?;
        bus.map(drop).ok_or_else(|| Error::Lacks("elements", advice.into()))
    }

    pub(super) fn scene(&self, errand: &Errand) -> Result<Scene, Error> {
        self.catch_up_briefly();
        let Some(front) = self.front()? else { return Ok(Scene::default()) };
        let announced = self.announced_bus();
        let tree = errand.block_on(async { tree::Bus::connect(announced).await?.read(&front).await })?;
        let mut scene = Scene { application: front.class, window_title: front.title, ..tree.unwrap_or_default() };
        if let Some(elements) = &mut scene.elements {
            let screen = self.screen()?;
            let covers = self.covers(front.id)?;
            let is_in_view = |point| screen.contains(point) && !covers.iter().any(|cover| cover.contains(point));
            elements.retain(|element| is_in_view(element.area.centre()));
        }
        Ok(scene)
    }

    fn announced_bus(&self) -> Option<String> {
        String::from_utf8(self.property(self.screen.root, self.atoms.AT_SPI_BUS)?.value).ok()
    }

    /// `None` if the window lacks it, or is gone.
    fn property(&self, window: u32, name: impl Into<u32>) -> Option<x11rb::protocol::xproto::GetPropertyReply> {
        let asked = self.server.get_property(false, window, name.into(), AtomEnum::ANY, 0, 1024);
        asked.ok()?.reply().ok().filter(|property| property.type_ != x11rb::NONE)
    }

    /// The buttons and modifiers that are down or locked, and the layout in use.
    fn held(&self) -> Result<KeyButMask, Error> {
        Ok(self.server.query_pointer(self.screen.root)?.reply()?.mask)
    }

    fn enigo(&self, capability: &'static str) -> Result<Enigo, Error> {
        let lacks = |why: &str| Error::Lacks(capability, why.into());
        if !self.server.query_extension(b"XTEST")?.reply()?.present {
            return Err(lacks("the X server lacks the XTEST extension, so it takes no input; start it with that"));
        }
        Enigo::new(&Settings { x11_display: Some(self.name.clone()), linux_delay: 0, ..Settings::default() })
            .map_err(|_| lacks("input needs one unused key code; load the keyboard layout again with setxkbmap"))
    }
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Self {
        Self::failed(error)
    }
}

impl From<ReplyError> for Error {
    fn from(error: ReplyError) -> Self {
        Self::failed(error)
    }
}

impl From<ReplyOrIdError> for Error {
    fn from(error: ReplyOrIdError) -> Self {
        Self::failed(error)
    }
}
