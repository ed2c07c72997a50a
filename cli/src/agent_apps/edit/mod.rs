//! Merges a few keys into a JSON, TOML or YAML file that belongs to someone else, or removes one.
//!
//! Each format sets one key at a time and leaves every other byte alone. The result is then parsed again, and used only
//! if it means the old document plus exactly the patch.

mod change;
mod json;
mod json_container;
pub(crate) mod json_list;
pub(crate) mod json_path;
mod text;
mod toml;
mod yaml;

use serde_json::{Map, Value};

pub(crate) use self::json::JsonSyntax;
use self::{
    change::{KeyChange, describe_key_path},
    text::split_byte_order_mark,
};
use crate::setup_error::ConfigFileError;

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
        let (_, text) = split_byte_order_mark(text);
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
        let (byte_order_mark, body) = split_byte_order_mark(text);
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

    /// Returns `text` without `key`, which must exist under `parent_keys`. A parent that held nothing else goes too,
    /// unless it has a comment.
    pub(super) fn remove_key(self, text: &str, parent_keys: &[&str], key: &str) -> Result<String, ConfigFileError> {
        let (byte_order_mark, body) = split_byte_order_mark(text);
        let edited = match self {
            Self::Json => json::remove_key(body, parent_keys, key, JsonSyntax::Jsonc),
            Self::Json5 => json::remove_key(body, parent_keys, key, JsonSyntax::Json5),
            Self::Toml => toml::remove_key(body, parent_keys, key),
            Self::Yaml => yaml::remove_key(body, parent_keys, key),
        }?;

        let mut expected_document = self.parse(body)?;
        let parent = parent_keys.iter().try_fold(&mut expected_document, |value, key| value.get_mut(key));
        parent.and_then(Value::as_object_mut).ok_or(ConfigFileError::UnsupportedLayout)?.shift_remove(key);
        let mut edited_document = self.parse(&edited).map_err(|_| ConfigFileError::UnsupportedLayout)?;
        drop_empty_sections(&mut expected_document, parent_keys);
        drop_empty_sections(&mut edited_document, parent_keys);
        if edited_document != expected_document {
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

/// Removes each of the nested sections `keys` that is empty or null, from the innermost outwards.
fn drop_empty_sections(document: &mut Value, keys: &[&str]) {
    let Some((key, inner_keys)) = keys.split_first() else { return };
    let Some(members) = document.as_object_mut() else { return };
    let Some(section) = members.get_mut(*key) else { return };
    drop_empty_sections(section, inner_keys);
    if section.is_null() || section.as_object().is_some_and(Map::is_empty) {
        members.shift_remove(*key);
    }
}
