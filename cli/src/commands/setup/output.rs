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
    /// It is absent without `--hooks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_file: Option<HookReport>,
    #[serde(rename = "note", serialize_with = "serialize_as_one_text")]
    pub notes: Vec<String>,
}

/// The hooks, with where they belong.
#[derive(Serialize)]
pub(super) struct HookReport {
    pub path: String,
    /// A file with only the hooks: an object for JSON, and the text itself for a plugin.
    pub config: Value,
    #[serde(flatten)]
    pub write_result: Option<WriteResult>,
}

/// What `--write` did to a file.
#[derive(Clone, Serialize)]
pub(super) struct WriteResult {
    pub written: bool,
    /// The path of the copy of the old file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<String>,
    /// Whether there was nothing to change. For the entry, this also covers the hooks that were asked for.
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
        let mut files = Vec::new();
        if let Some(config_path) = &self.config_path {
            files.push((config_path, &self.write_result));
        }
        if let Some(hooks) = &self.hook_file
            && Some(&hooks.path) != self.config_path.as_ref()
        {
            files.push((&hooks.path, &hooks.write_result));
        }
        for (path, write_result) in files {
            let Some(WriteResult { written, backup, .. }) = write_result else { continue };
            rows.push(row(if *written { "Written" } else { "Up to date" }, path));
            rows.extend(backup.as_ref().map(|backup| row("Backup", backup)));
        }
        render_table(&rows)
    }

    /// Returns the entry and the hooks for the person to paste, or nothing if they are in the app's files already.
    fn render_entry_to_paste(&self) -> String {
        if self.write_result.is_some() {
            return String::new();
        }
        let entry = render_block(&self.config);
        match &self.hook_file {
            Some(hooks) => format!("{entry}\nThe hooks:\n{}", render_block(&hooks.config)),
            None => entry,
        }
    }
}

fn render_block(config: &Value) -> String {
    match config {
        Value::String(text) => format!("\n{}", escape_hidden_keeping_lines(text)),
        document => format!("\n{}\n", pretty_json(document)),
    }
}
