//! Describes the window in front, by combining what the X server knows with the window's accessibility tree.

use super::{accessibility::AccessibilityBus, connection::Desktop};
use crate::computer::{control::ActionControl, elements::WindowSnapshot, error::ComputerError};

const NO_BUS_ADVICE: &str =
    "no accessibility bus answers; install at-spi2-core, and pass DBUS_SESSION_BUS_ADDRESS to MELRA";

impl Desktop {
    /// Checks that an accessibility bus answers.
    pub(in crate::computer) fn check_accessibility(&self, control: &ActionControl) -> Result<(), ComputerError> {
        match control.block_on(AccessibilityBus::connect(self.announced_bus_address()))? {
            Some(_) => Ok(()),
            None => Err(ComputerError::unavailable("elements", NO_BUS_ADVICE)),
        }
    }

    /// Describes the window in front. Only elements whose centre a click would reach are listed.
    pub(in crate::computer) fn inspect_front_window(
        &self,
        control: &ActionControl,
    ) -> Result<WindowSnapshot, ComputerError> {
        self.let_focused_window_catch_up();
        let Some(window) = self.front_window()? else { return Ok(WindowSnapshot::default()) };

        let bus_address = self.announced_bus_address();
        let from_tree =
            control.block_on(async { AccessibilityBus::connect(bus_address).await?.read_window(&window).await })?;
        let mut snapshot =
            WindowSnapshot { application: window.class, window_title: window.title, ..from_tree.unwrap_or_default() };

        if let Some(elements) = &mut snapshot.elements {
            let screen = self.screen_rect()?;
            let covering = self.rects_above(window.id)?;
            let is_visible = |point| screen.contains(point) && !covering.iter().any(|rect| rect.contains(point));
            elements.retain(|element| is_visible(element.rect.centre()));
        }
        Ok(snapshot)
    }

    /// Returns the address of the accessibility bus that the display's root window names, if it names one.
    fn announced_bus_address(&self) -> Option<String> {
        String::from_utf8(self.read_property(self.screen.root, self.atoms.AT_SPI_BUS)?.value).ok()
    }
}
