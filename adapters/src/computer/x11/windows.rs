//! Which window is in front, what covers it, and whether it has read its input.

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

use super::Desktop;
use crate::computer::{
    elements::{Area, label},
    error::Error,
};

const DEEPEST: usize = 32;
const BRIEFLY: Duration = Duration::from_secs(1);
/// What the server reports in place of a window when keys go to whichever is under the pointer.
const FOCUS_FOLLOWS_POINTER: Window = 1;

pub(super) struct Front {
    pub id: Window,
    pub class: Option<String>,
    pub title: Option<String>,
    pub pid: Option<u32>,
    pub area: Area,
}

/// A question that a program answers once it has read every event sent before it.
pub(super) struct Ping {
    window: Window,
    token: u32,
}

impl Desktop {
    /// The program's window that keys go to.
    pub(super) fn focused(&self) -> Result<Option<Window>, Error> {
        let below_pointer = |window: &Window| {
            Some(self.server.query_pointer(*window).ok()?.reply().ok()?.child).filter(|child| *child != x11rb::NONE)
        };
        let line: Vec<_> = match self.server.get_input_focus()?.reply()?.focus {
            x11rb::NONE => Vec::new(),
            focus if focus == FOCUS_FOLLOWS_POINTER || focus == self.screen.root => {
                iter::successors(Some(self.screen.root), below_pointer).take(DEEPEST).collect()
            }
            focus => self.lineage(focus).collect(),
        };
        Ok(line.into_iter().find(|window| self.belongs_to_a_program(*window)))
    }

    /// The focused window, else the topmost.
    pub(super) fn front(&self) -> Result<Option<Front>, Error> {
        let id = match self.focused()? {
            None => self.stack()?.into_iter().find(|it| self.is_shown(*it) && self.belongs_to_a_program(*it)),
            focused => focused,
        };
        Ok(id.and_then(|id| {
            let class = self.text(id, AtomEnum::WM_CLASS.into());
            Some(Front {
                id,
                class: class.and_then(|names| names.rsplit('\0').find_map(label)),
                title: self.text(id, self.atoms._NET_WM_NAME).or_else(|| self.text(id, AtomEnum::WM_NAME.into())),
                pid: self.property(id, self.atoms._NET_WM_PID).and_then(|it| it.value32()?.next()),
                area: self.area(id)?,
            })
        }))
    }

    /// Where a click would land on another window.
    pub(super) fn covers(&self, window: Window) -> Result<Vec<Area>, Error> {
        let lineage: Vec<_> = self.lineage(window).collect();
        let above = self.stack()?.into_iter().take_while(|other| !lineage.contains(other));
        Ok(above.filter(|other| self.is_shown(*other)).filter_map(|other| self.area(other)).collect())
    }

    pub(super) fn answers_pings(&self, window: Window) -> bool {
        let protocols = self.property(window, self.atoms.WM_PROTOCOLS);
        protocols.is_some_and(|it| it.value32().into_iter().flatten().any(|atom| atom == self.atoms._NET_WM_PING))
    }

    pub(super) fn ping(&self, window: Window) -> Result<Ping, Error> {
        let answers = ChangeWindowAttributesAux::new().event_mask(EventMask::SUBSTRUCTURE_NOTIFY);
        self.server.change_window_attributes(self.screen.root, &answers)?;
        let token = self.server.generate_id()?;
        let data = [self.atoms._NET_WM_PING, token, window, 0, 0];
        let question = ClientMessageEvent::new(32, window, self.atoms.WM_PROTOCOLS, data);
        self.server.send_event(false, window, EventMask::NO_EVENT, question)?;
        Ok(Ping { window, token })
    }

    /// A window that has closed will read no more, which is as good as an answer.
    pub(super) fn is_answered(&self, ping: &Ping) -> Result<bool, Error> {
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
    pub(super) fn catch_up_briefly(&self) {
        let window = self.focused().ok().flatten().filter(|window| self.answers_pings(*window));
        let Some(Ok(ping)) = window.map(|window| self.ping(window)) else { return };
        let asked = Instant::now();
        while self.is_answered(&ping) == Ok(false) && asked.elapsed() < BRIEFLY {
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// A window manager's frames have neither property.
    fn belongs_to_a_program(&self, window: Window) -> bool {
        let marks = [AtomEnum::WM_CLASS.into(), self.atoms.WM_PROTOCOLS];
        window != self.screen.root && marks.into_iter().any(|mark: u32| self.property(window, mark).is_some())
    }

    /// The top-level windows, from front to back.
    fn stack(&self) -> Result<Vec<Window>, Error> {
        Ok(self.server.query_tree(self.screen.root)?.reply()?.children.into_iter().rev().collect())
    }

    /// The window, then its ancestors.
    fn lineage(&self, window: Window) -> impl Iterator<Item = Window> {
        let parent = |window: &Window| Some(self.server.query_tree(*window).ok()?.reply().ok()?.parent);
        iter::successors(Some(window), parent).take_while(|window| *window != x11rb::NONE).take(DEEPEST)
    }

    /// Menus and tooltips do not count: their items are in the tree of the window that they belong to.
    fn is_shown(&self, window: Window) -> bool {
        self.server.get_window_attributes(window).ok().and_then(|asked| asked.reply().ok()).is_some_and(|it| {
            it.map_state == MapState::VIEWABLE && it.class == WindowClass::INPUT_OUTPUT && !it.override_redirect
        })
    }

    fn area(&self, window: Window) -> Option<Area> {
        let size = self.server.get_geometry(window).ok()?.reply().ok()?;
        let corner = self.server.translate_coordinates(window, self.screen.root, 0, 0).ok()?.reply().ok()?;
        let x = corner.dst_x.into();
        let y = corner.dst_y.into();
        Some(Area { x, y, width: size.width.into(), height: size.height.into() })
    }

    fn text(&self, window: Window, name: u32) -> Option<String> {
        let property = self.property(window, name)?;
        // The type STRING is Latin-1.
        if property.type_ == u32::from(AtomEnum::STRING) {
            return label(&property.value.into_iter().map(char::from).collect::<String>());
        }
        label(&String::from_utf8_lossy(&property.value))
    }
}
