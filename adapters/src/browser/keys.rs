//! Turns characters and key names into the events that a US keyboard would send.

use chromiumoxide::{
    cdp::browser_protocol::input::{DispatchKeyEventParams, DispatchKeyEventType},
    keys::{KeyDefinition, USKEYBOARD_LAYOUT},
};

use super::error::{Error, Result};

const SHIFT_BIT: i64 = 8;
/// Each modifier key, with its bit in an event's `modifiers`.
const MODIFIER_BITS: [(&str, i64); 4] = [("Alt", 1), ("Control", 2), ("Meta", 4), ("Shift", SHIFT_BIT)];
/// Other names that callers use for keys, each with the name that the browser uses.
const ALIASES: &[(&str, &str)] = &[
    ("Ctrl", "Control"),
    ("Cmd", "Meta"),
    ("ControlOrMeta", if cfg!(target_os = "macos") { "Meta" } else { "Control" }),
    ("Esc", "Escape"),
    ("Return", "Enter"),
    ("Space", " "),
];

/// One key, as far as its events need to describe it.
#[derive(Clone)]
struct Key {
    name: String,
    /// What pressing the key types, if anything.
    text: Option<String>,
    /// The key's codes on a US keyboard. A character that such a keyboard lacks has none, and is typed all the same.
    definition: Option<&'static KeyDefinition>,
}

/// Returns a key of the US layout that matches. A key of the main block is preferred to one of the number pad.
fn find_definition(matches: impl Fn(&KeyDefinition) -> bool) -> Option<&'static KeyDefinition> {
    USKEYBOARD_LAYOUT.iter().filter(|key| matches(key)).min_by_key(|key| key.code.starts_with("Numpad"))
}

impl Key {
    fn from_character(character: char) -> Self {
        let name = character.to_string();
        let definition = find_definition(|key| key.key == name);
        Self { text: Some(name.clone()), name, definition }
    }

    /// Accepts an alias, a single character, a key's name in any case, or a key's code such as `KeyA`.
    fn from_name(name: &str) -> Result<Self> {
        let name = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |(_, name)| *name);
        if name.is_empty() {
            return Err(Error::KeyUnknown);
        }
        if let Ok(character) = name.parse::<char>()
            && !character.is_control()
        {
            return Ok(Self::from_character(character));
        }

        let definition =
            find_definition(|key| key.key.eq_ignore_ascii_case(name) || key.code == name).ok_or(Error::KeyUnknown)?;
        let text = match definition.key {
            "Enter" => Some("\r".into()),
            character if character.len() == 1 => Some(character.into()),
            _ => None,
        };
        Ok(Self { name: definition.key.into(), text, definition: Some(definition) })
    }

    /// Returns the key's bit if it is a modifier.
    fn modifier_bit(&self) -> Option<i64> {
        MODIFIER_BITS.iter().find(|(name, _)| *name == self.name).map(|(_, bit)| *bit)
    }

    fn down_event(&self, modifiers: i64) -> DispatchKeyEventParams {
        // With any modifier but Shift the key is a shortcut, and types nothing.
        let is_shortcut = modifiers & !SHIFT_BIT != 0;
        match &self.text {
            Some(text) if !is_shortcut => DispatchKeyEventParams {
                text: Some(text.clone()),
                unmodified_text: Some(text.clone()),
                ..self.event(DispatchKeyEventType::KeyDown, modifiers)
            },
            _ => self.event(DispatchKeyEventType::RawKeyDown, modifiers),
        }
    }

    fn up_event(&self, modifiers: i64) -> DispatchKeyEventParams {
        self.event(DispatchKeyEventType::KeyUp, modifiers)
    }

    fn event(&self, kind: DispatchKeyEventType, modifiers: i64) -> DispatchKeyEventParams {
        DispatchKeyEventParams {
            modifiers: Some(modifiers),
            key: Some(self.name.clone()),
            code: self.definition.map(|definition| definition.code.into()),
            windows_virtual_key_code: self.definition.map(|definition| definition.key_code),
            ..DispatchKeyEventParams::new(kind)
        }
    }
}

/// Returns the events that type one character. Returns `None` for a control character other than a line end: as a key
/// it would move the focus or edit, so it must be inserted as text.
pub(super) fn character_events(character: char) -> Option<[DispatchKeyEventParams; 2]> {
    let key = match character {
        '\n' => Key::from_name("Enter").ok()?,
        _ if character.is_control() => return None,
        _ => Key::from_character(character),
    };
    Some([key.down_event(0), key.up_event(0)])
}

/// Returns the events of a key with any modifiers, such as `Enter`, `Control+A` or `Control++`. The modifiers go down
/// in order, and come up in reverse order.
pub(super) fn chord_events(text: &str) -> Result<Vec<DispatchKeyEventParams>> {
    // A final `+` is the key itself, and not a separator.
    let without_final_plus = text.strip_suffix('+').unwrap_or(text);
    let key_start = without_final_plus.rfind('+').map_or(0, |plus| plus + 1);
    let (modifier_names, key_name) = text.split_at(key_start);

    let mut events = Vec::new();
    let mut releases = Vec::new();
    let mut modifiers = 0;
    for name in modifier_names.split_terminator('+') {
        let key = Key::from_name(name)?;
        releases.push(key.up_event(modifiers));
        modifiers |= key.modifier_bit().ok_or(Error::KeyUnknown)?;
        events.push(key.down_event(modifiers));
    }

    // Under a modifier, Shift alone decides a letter's case.
    let key = match key_name.parse::<char>() {
        Ok(letter) if letter.is_ascii_alphabetic() && modifiers & SHIFT_BIT != 0 => {
            Key::from_character(letter.to_ascii_uppercase())
        }
        Ok(letter) if letter.is_ascii_alphabetic() && modifiers != 0 => {
            Key::from_character(letter.to_ascii_lowercase())
        }
        _ => Key::from_name(key_name)?,
    };
    events.extend([key.down_event(modifiers), key.up_event(modifiers)]);
    events.extend(releases.into_iter().rev());
    Ok(events)
}
