//! Characters and key names as the events that a keyboard would send.

use chromiumoxide::{
    cdp::browser_protocol::input::{DispatchKeyEventParams, DispatchKeyEventType},
    keys::{KeyDefinition, USKEYBOARD_LAYOUT},
};

use super::error::{Error, Result};

const SHIFT: i64 = 8;
const MODIFIERS: [(&str, i64); 4] = [("Alt", 1), ("Control", 2), ("Meta", 4), ("Shift", SHIFT)];
const ALIASES: &[(&str, &str)] = &[
    ("Ctrl", "Control"),
    ("Cmd", "Meta"),
    ("ControlOrMeta", if cfg!(target_os = "macos") { "Meta" } else { "Control" }),
    ("Esc", "Escape"),
    ("Return", "Enter"),
    ("Space", " "),
];

#[derive(Clone)]
struct Key {
    name: String,
    text: Option<String>,
    /// None for a character that a US keyboard lacks, which is typed all the same.
    place: Option<&'static KeyDefinition>,
}

impl Key {
    fn character(character: char) -> Self {
        let name = character.to_string();
        let place =
            USKEYBOARD_LAYOUT.iter().filter(|key| key.key == name).min_by_key(|key| key.code.starts_with("Numpad"));
        Self { text: Some(name.clone()), name, place }
    }

    fn named(name: &str) -> Result<Self> {
        let name = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |(_, name)| *name);
        if let Ok(character) = name.parse::<char>()
            && !character.is_control()
        {
            return Ok(Self::character(character));
        }
        let is_meant = |key: &&KeyDefinition| key.key.eq_ignore_ascii_case(name) || key.code == name;
        let place = USKEYBOARD_LAYOUT.iter().filter(is_meant).min_by_key(|key| key.code.starts_with("Numpad"));
        let key = place.filter(|_| !name.is_empty()).ok_or(Error::KeyUnknown)?.key;
        let text = if key == "Enter" { Some("\r") } else { Some(key).filter(|key| key.len() == 1) };
        Ok(Self { name: key.into(), text: text.map(Into::into), place })
    }

    fn modifier(&self) -> Option<i64> {
        MODIFIERS.iter().find(|(name, _)| *name == self.name).map(|(_, bit)| *bit)
    }

    fn event(&self, is_down: bool, modifiers: i64) -> DispatchKeyEventParams {
        // A shortcut types nothing.
        let text = self.text.clone().filter(|_| is_down && modifiers & !SHIFT == 0);
        let kind = match (is_down, &text) {
            (true, Some(_)) => DispatchKeyEventType::KeyDown,
            (true, None) => DispatchKeyEventType::RawKeyDown,
            (false, _) => DispatchKeyEventType::KeyUp,
        };
        DispatchKeyEventParams {
            modifiers: Some(modifiers),
            key: Some(self.name.clone()),
            code: self.place.map(|place| place.code.into()),
            windows_virtual_key_code: self.place.map(|place| place.key_code),
            unmodified_text: text.clone(),
            text,
            ..DispatchKeyEventParams::new(kind)
        }
    }
}

/// None for a control character, which would move the focus or edit, and must go in as text.
pub(super) fn stroke(character: char) -> Option<[DispatchKeyEventParams; 2]> {
    let key = match character {
        '\n' => Key::named("Enter").ok()?,
        _ if character.is_control() => return None,
        _ => Key::character(character),
    };
    Some([key.event(true, 0), key.event(false, 0)])
}

/// The events of `Enter`, `Control+A` or `Control++`.
pub(super) fn chord(text: &str) -> Result<Vec<DispatchKeyEventParams>> {
    let before_last = text.strip_suffix('+').unwrap_or(text);
    let (held, last) = text.split_at(before_last.rfind('+').map_or(0, |plus| plus + 1));
    let mut downs = Vec::new();
    let mut ups = Vec::new();
    let mut modifiers = 0;
    for name in held.split_terminator('+') {
        let key = Key::named(name)?;
        ups.push(key.event(false, modifiers));
        modifiers |= key.modifier().ok_or(Error::KeyUnknown)?;
        downs.push(key.event(true, modifiers));
    }
    let key = match last.parse::<char>() {
        Ok(letter) if letter.is_ascii_alphabetic() && modifiers & SHIFT != 0 => {
            Key::character(letter.to_ascii_uppercase())
        }
        Ok(letter) if letter.is_ascii_alphabetic() && modifiers != 0 => Key::character(letter.to_ascii_lowercase()),
        _ => Key::named(last)?,
    };
    downs.extend([key.event(true, modifiers), key.event(false, modifiers)]);
    downs.extend(ups.into_iter().rev());
    Ok(downs)
}
