//! Asks the X server which window is in front, what covers it, and whether it has read its input.

use std::{
    iter, thread,
    time::{Duration, Instant},
};

use x11rb::{
    connection::Connection,
    protocol::{
        Event,
        xproto::{
            AtomEnum, ChangeWindowAttributesAux, ClientMessageEvent, ConnectionExt, EventMask, MapState, Window,
            WindowClass,
        },
    },
};

use super::connection::Desktop;
use crate::computer::{
    elements::{Rect, to_label},
    error::ComputerError,
};

/// How many levels of nested windows are followed.
const MAX_WINDOW_DEPTH: usize = 32;
/// How long [`Desktop::let_focused_window_catch_up`] waits at most.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);
/// What the server reports in place of the focused window when keys go to whichever is under the pointer.
const FOCUS_FOLLOWS_POINTER: Window = 1;

/// The window in front, as the X server describes it.
pub(super) struct FrontWindow {
    pub id: Window,
    /// The name of the window's application, from `WM_CLASS`.
    pub class: Option<String>,
    pub title: Option<String>,
    /// The process id that the window's program claims.
    pub pid: Option<u32>,
    pub rect: Rect,
}

/// A `_NET_WM_PING` message, which a program answers once it has read every event that was sent before it.
pub(super) struct Ping {
    window: Window,
    /// A unique number, which the answer repeats.
    token: u32,
}

impl Desktop {
    /// Returns the application window that keys go to.
    fn focused_window(&self) -> Result<Option<Window>, ComputerError> {
        let child_under_pointer = |window: &Window| {
            let child = self.server.query_pointer(*window).ok()?.reply().ok()?.child;
            if child == x11rb::NONE { None } else { Some(child) }
        };
        let focus = self.server.get_input_focus()?.reply()?.focus;
        let candidates: Vec<_> = if focus == x11rb::NONE {
            Vec::new()
        } else if focus == FOCUS_FOLLOWS_POINTER || focus == self.screen.root {
            iter::successors(Some(self.screen.root), child_under_pointer).take(MAX_WINDOW_DEPTH).collect()
        } else {
            self.window_and_ancestors(focus).collect()
        };
        Ok(candidates.into_iter().find(|window| self.is_application_window(*window)))
    }

    /// Returns the focused window, if its program answers pings.
    pub(super) fn focused_window_with_pings(&self) -> Result<Option<Window>, ComputerError> {
        Ok(self.focused_window()?.filter(|window| self.answers_pings(*window)))
    }

    /// Describes the focused window, or the topmost application window if none has the focus.
    pub(super) fn front_window(&self) -> Result<Option<FrontWindow>, ComputerError> {
        let mut id = self.focused_window()?;
        if id.is_none() {
            let mut windows = self.top_level_windows()?.into_iter();
            id = windows.find(|window| self.is_shown(*window) && self.is_application_window(*window));
        }
        Ok(id.and_then(|id| self.describe_window(id)))
    }

    /// Returns `None` if the window has closed.
    fn describe_window(&self, id: Window) -> Option<FrontWindow> {
        // `WM_CLASS` holds the name of the instance and then that of the class, each ended by a NUL.
        let class_names = self.read_text_property(id, AtomEnum::WM_CLASS.into());
        let class = class_names.and_then(|names| names.rsplit('\0').find_map(to_label));
        let title = self
            .read_text_property(id, self.atoms._NET_WM_NAME)
            .or_else(|| self.read_text_property(id, AtomEnum::WM_NAME.into()));
        let pid = self.read_property(id, self.atoms._NET_WM_PID).and_then(|property| property.value32()?.next());
        Some(FrontWindow { id, class, title, pid, rect: self.window_rect(id)? })
    }

    /// Returns the rectangles of the windows in front of `window`. A click inside one of them would not reach it.
    pub(super) fn rects_above(&self, window: Window) -> Result<Vec<Rect>, ComputerError> {
        let own_windows: Vec<_> = self.window_and_ancestors(window).collect();
        let above = self.top_level_windows()?.into_iter().take_while(|other| !own_windows.contains(other));
        Ok(above.filter(|other| self.is_shown(*other)).filter_map(|other| self.window_rect(other)).collect())
    }

    fn answers_pings(&self, window: Window) -> bool {
        let Some(protocols) = self.read_property(window, self.atoms.WM_PROTOCOLS) else { return false };
        protocols.value32().into_iter().flatten().any(|atom| atom == self.atoms._NET_WM_PING)
    }

    pub(super) fn send_ping(&self, window: Window) -> Result<Ping, ComputerError> {
        // The answer is sent to the root window, so this connection has to listen there.
        let listen_for_answers = ChangeWindowAttributesAux::new().event_mask(EventMask::SUBSTRUCTURE_NOTIFY);
        self.server.change_window_attributes(self.screen.root, &listen_for_answers)?;

        let token = self.server.generate_id()?;
        let data = [self.atoms._NET_WM_PING, token, window, 0, 0];
        let message = ClientMessageEvent::new(32, window, self.atoms.WM_PROTOCOLS, data);
        self.server.send_event(false, window, EventMask::NO_EVENT, message)?;
        Ok(Ping { window, token })
    }

    /// Whether the answer to `ping` has come. A window that has closed will read no more, which is as good as an
    /// answer.
    pub(super) fn is_ping_answered(&self, ping: &Ping) -> Result<bool, ComputerError> {
        let is_gone = self.server.get_window_attributes(ping.window)?.reply().is_err();
        while let Some(event) = self.server.poll_for_event()? {
            if let Event::ClientMessage(answer) = event
                && answer.data.as_data32()[..2] == [self.atoms._NET_WM_PING, ping.token]
            {
                return Ok(true);
            }
        }
        Ok(is_gone)
    }

    /// Gives the focused window a moment to act on the input that it has been sent.
    pub(super) fn let_focused_window_catch_up(&self) {
        let Ok(Some(window)) = self.focused_window_with_pings() else { return };
        let Ok(ping) = self.send_ping(window) else { return };
        let sent_at = Instant::now();
        while self.is_ping_answered(&ping) == Ok(false) && sent_at.elapsed() < CATCH_UP_TIMEOUT {
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Whether `window` belongs to an application. A window manager's frames have neither of the two properties.
    fn is_application_window(&self, window: Window) -> bool {
        let properties: [u32; 2] = [AtomEnum::WM_CLASS.into(), self.atoms.WM_PROTOCOLS];
        window != self.screen.root && properties.into_iter().any(|name| self.read_property(window, name).is_some())
    }

    /// Returns the top-level windows, from front to back.
    fn top_level_windows(&self) -> Result<Vec<Window>, ComputerError> {
        Ok(self.server.query_tree(self.screen.root)?.reply()?.children.into_iter().rev().collect())
    }

    fn window_and_ancestors(&self, window: Window) -> impl Iterator<Item = Window> {
        let parent = |window: &Window| Some(self.server.query_tree(*window).ok()?.reply().ok()?.parent);
        iter::successors(Some(window), parent).take_while(|window| *window != x11rb::NONE).take(MAX_WINDOW_DEPTH)
    }

    /// Whether `window` is an ordinary, visible window.
    ///
    /// Menus and tooltips do not count: their items are in the accessibility tree of the window that they belong to.
    fn is_shown(&self, window: Window) -> bool {
        let Ok(request) = self.server.get_window_attributes(window) else { return false };
        let Ok(attributes) = request.reply() else { return false };
        attributes.map_state == MapState::VIEWABLE
            && attributes.class == WindowClass::INPUT_OUTPUT
            && !attributes.override_redirect
    }

    /// Returns where `window` is on the screen, or `None` if it has closed.
    fn window_rect(&self, window: Window) -> Option<Rect> {
        let size = self.server.get_geometry(window).ok()?.reply().ok()?;
        let corner = self.server.translate_coordinates(window, self.screen.root, 0, 0).ok()?.reply().ok()?;
        let x = corner.dst_x.into();
        let y = corner.dst_y.into();
        Some(Rect { x, y, width: size.width.into(), height: size.height.into() })
    }

    /// Reads a property of `window` as a label. Returns `None` if it is absent or blank.
    fn read_text_property(&self, window: Window, name: u32) -> Option<String> {
        let property = self.read_property(window, name)?;
        // The type STRING is Latin-1.
        if property.type_ == u32::from(AtomEnum::STRING) {
            return to_label(&property.value.into_iter().map(char::from).collect::<String>());
        }
        to_label(&String::from_utf8_lossy(&property.value))
    }
}
