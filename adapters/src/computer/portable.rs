//! The desktop of a system other than Linux: only what enigo offers, which is input. It has never been run.

use std::{
    fs::{File, TryLockError},
    path::Path,
};

use enigo::{Enigo, Keyboard, Mouse, Settings};
use melra_core::operation::computer::NamedKey;

use super::{
    elements::{Area, Scene},
    errand::Errand,
    error::Error,
    hands::Hands,
    picture::Picture,
};

pub(super) struct Desktop {
    turn: Option<File>,
}

impl Desktop {
    pub(super) const ADAPTER: &str = "enigo";

    pub(super) fn open() -> Result<Self, Error> {
        connect().map(|_| Self { turn: None })
    }

    /// Waits until no other process of this home is sending input. The turn ends with `self`.
    pub(super) fn take_turn(&mut self, home: &Path, errand: &Errand) -> Result<(), Error> {
        let failed = |error| Error::os("locking MELRA_HOME/desktop.lock", &error);
        let lock = self.turn.insert(File::create(home.join("desktop.lock")).map_err(failed)?);
        errand.wait_until(|| match lock.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        })
    }

    pub(super) fn screen(&self) -> Result<Area, Error> {
        let (width, height) = connect()?.main_display().map_err(|_| Error::NoGeometry)?;
        Ok(Area { x: 0, y: 0, width, height })
    }

    pub(super) fn check_input(&self) -> Result<(), Error> {
        connect().map(drop)
    }

    pub(super) fn check_capture(&self) -> Result<(), Error> {
        self.capture().map(drop)
    }

    pub(super) fn check_tree(&self, _: &Errand) -> Result<(), Error> {
        Err(Error::Lacks("elements", "elements are found only on Linux; give x and y".into()))
    }

    pub(super) fn capture(&self) -> Result<Picture, Error> {
        Err(Error::Lacks("screenshot", "screenshots are taken only on Linux".into()))
    }

    pub(super) fn scene(&self, _: &Errand) -> Result<Scene, Error> {
        Ok(Scene::default())
    }

    pub(super) fn hands<'a>(&self, _capability: &'static str, errand: &'a Errand) -> Result<Hands<'a>, Error> {
        Ok(Hands::new(connect()?, errand))
    }

    pub(super) fn press(&self, key: NamedKey, errand: &Errand) -> Result<(), Error> {
        self.hands("keyboard", errand)?.press(key)
    }

    pub(super) fn type_text(&self, text: &str, errand: &Errand) -> Result<(), Error> {
        let mut hands = self.hands("keyboard", errand)?;
        text.chars().try_for_each(|character| match character {
            '\n' => hands.press(NamedKey::Enter),
            '\t' => hands.press(NamedKey::Tab),
            _ => Ok(hands.send()?.text(character.encode_utf8(&mut [0; 4]))?),
        })
    }
}

fn connect() -> Result<Enigo, Error> {
    Enigo::new(&Settings { open_prompt_to_get_permissions: false, ..Settings::default() }).map_err(|error| {
        Error::NoDesktop(format!("{error}; on macOS, give the app that starts MELRA the Accessibility permission"))
    })
}
