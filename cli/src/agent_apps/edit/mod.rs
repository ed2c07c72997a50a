//! Merges a few keys into a JSON, TOML or YAML file that belongs to someone else.
//!
//! Each format sets one key at a time and leaves every other byte alone. The result is then parsed again, and used only
//! if it means the old document plus exactly the patch.

mod change;
mod json;
pub(crate) mod json_list;
mod text;
mod toml;
mod yaml;

use serde_json::{Map, Value};

use self::{
    change::{KeyChange, describe_key_path},
    json::JsonSyntax,
};
use crate::setup_error::ConfigFileError;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The syntax of a configuration file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// JSON, in which comments and trailing commas are allowed.
    Json,
    Json5,
    Toml,
    Yaml,
}

impl Format {
    /// Parses a file into a JSON object. A blank file gives an empty object.
    pub(crate) fn parse(self, text: &str) -> Result<Value, ConfigFileError> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        let document = match self {
            Self::Json => json::parse(text, JsonSyntax::Jsonc)?,
            Self::Json5 => json::parse(text, JsonSyntax::Json5)?,
            Self::Toml => Some(toml::parse(text)?),
            Self::Yaml => yaml::parse(text)?,
        };
        let document = document.unwrap_or(Map::new().into());
        if !document.is_object() {
            return Err(ConfigFileError::NotAnObject(describe_key_path(&[])));
        }
        Ok(document)
    }

    /// Returns the text of a new file that holds `document`.
    pub(crate) fn render(self, document: &Value) -> Result<String, ConfigFileError> {
        self.merge("", document)
    }

    /// Returns `text` with `patch` merged in. Objects are merged key by key, and any other value is replaced whole.
    pub(super) fn merge(self, text: &str, patch: &Value) -> Result<String, ConfigFileError> {
        let body = text.trim_start_matches(BYTE_ORDER_MARK);
        let byte_order_mark = &text[..text.len() - body.len()];
        let mut expected_document = self.parse(body)?;
        match self {
            Self::Json => json::refuse_repeated_keys(body, patch, JsonSyntax::Jsonc)?,
            Self::Json5 => json::refuse_repeated_keys(body, patch, JsonSyntax::Json5)?,
            // These formats refuse a repeated key when they are parsed.
            Self::Toml | Self::Yaml => {}
        }

        let mut changes = Vec::new();
        self.merge_values(&mut expected_document, patch, &[], &mut changes)?;
        let mut edited = body.to_owned();
        for change in &changes {
            edited = self.set_key(&edited, change)?;
        }

        if self.parse(&edited).ok() != Some(expected_document) {
            return Err(ConfigFileError::UnsupportedLayout);
        }
        Ok(format!("{byte_order_mark}{edited}"))
    }

    /// Merges `patch` into `document`, which lies under `parent_keys`, and adds each key that this sets to `changes`.
    fn merge_values<'a>(
        self,
        document: &mut Value,
        patch: &'a Value,
        parent_keys: &[&'a str],
        changes: &mut Vec<KeyChange<'a>>,
    ) -> Result<(), ConfigFileError> {
        let object =
            document.as_object_mut().ok_or_else(|| ConfigFileError::NotAnObject(describe_key_path(parent_keys)))?;
        for (key, value) in patch.as_object().into_iter().flatten() {
            // In YAML, a key with nothing under it is how people write an empty section.
            let is_empty_section = |old: &Value| self == Self::Yaml && old.is_null();
            match object.get_mut(key).filter(|old| !is_empty_section(old)) {
                Some(old) if value.is_object() => {
                    let key_path = [parent_keys, &[key.as_str()]].concat();
                    self.merge_values(old, value, &key_path, changes)?;
                }
                Some(old) if old == value => {}
                _ => {
                    object.insert(key.clone(), value.clone());
                    changes.push(KeyChange { parent_keys: parent_keys.to_vec(), key, value });
                }
            }
        }
        Ok(())
    }

    fn set_key(self, text: &str, change: &KeyChange<'_>) -> Result<String, ConfigFileError> {
        match self {
            Self::Json => json::set_key(text, change, JsonSyntax::Jsonc),
            Self::Json5 => json::set_key(text, change, JsonSyntax::Json5),
            Self::Toml => toml::set_key(text, change),
            Self::Yaml => yaml::set_key(text, change),
        }
    }
}
