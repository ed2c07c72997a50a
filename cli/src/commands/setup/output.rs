//! What `melra init` and `melra setup` report about the app that they connected, as JSON and as text.

use melra_core::display::escape_hidden_keeping_lines;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::terminal::{
    escape_hidden, pretty_json,
    report::{Cell, Style, render_table},
};

/// The entry that connects an app to MELRA, with where it belongs and what the person should know.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ConnectionReport {
    pub initialized: bool,
    /// The id of the app.
    pub client: &'static str,
    pub workspace: String,
    pub policy_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_path: Option<String>,
    /// The entry under its parent keys: an object for a JSON file, and the text itself for TOML and YAML.
    pub config: Value,
    /// What was done to the app's file. It is absent without `--write`.
    #[serde(flatten)]
    pub write_result: Option<WriteResult>,
    #[serde(rename = "note", serialize_with = "serialize_as_one_text")]
    pub notes: Vec<String>,
}

/// What `--write` did to the app's file.
#[derive(Serialize)]
pub(super) struct WriteResult {
    pub written: bool,
    /// The path of the copy of the old file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<String>,
    /// Whether the file already had exactly this entry.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unchanged: bool,
}

fn serialize_as_one_text<S: Serializer>(notes: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&notes.join(" "))
}

impl ConnectionReport {
    pub(super) fn render(&self) -> String {
        let notes: Vec<_> = self.notes.iter().map(|note| escape_hidden(note)).collect();
        format!("{}\n{}\n{}", self.render_paths(), self.render_entry_to_paste(), notes.join("\n\n"))
    }

    fn render_paths(&self) -> String {
        let row = |label: &str, path: &str| vec![Cell::new(Style::Heading, label), Cell::plain(path)];
        let mut rows = vec![row("Workspace", &self.workspace), row("Policy", &self.policy_path)];
        if let Some(WriteResult { written, backup, .. }) = &self.write_result {
            if let Some(config_path) = &self.config_path {
                rows.push(row(if *written { "Written" } else { "Up to date" }, config_path));
            }
            if let Some(backup) = backup {
                rows.push(row("Backup", backup));
            }
        }
        render_table(&rows)
    }

    /// Returns the entry for the person to paste, or nothing if it is in the app's file already.
    fn render_entry_to_paste(&self) -> String {
        if self.write_result.is_some() {
            return String::new();
        }
        match &self.config {
            Value::String(text) => format!("\n{}", escape_hidden_keeping_lines(text)),
            document => format!("\n{}\n", pretty_json(document)),
        }
    }
}
