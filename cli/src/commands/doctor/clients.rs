//! The doctor's check of MELRA's entry in the configuration file of each agent app.
//!
//! An entry tells the app how to start MELRA. The command's output calls an app a client.

use std::path::{Path, PathBuf};

use melra_server::ReplyLimit;
use serde::Serialize;

use super::finding::{Finding, edit_command};
use crate::{
    agent_apps::{
        app::App,
        catalog::APPS,
        config_file,
        existing_entry::ExistingEntry,
        folders::{BaseFolders, is_executable_file, is_on_path},
        launch::is_missing_path,
    },
    environment::parse_reply_limit,
    policy_files::read::load_policy,
};

/// The state of MELRA's entry in one app's file.
#[derive(Serialize)]
pub(super) struct ClientStatus {
    #[serde(rename = "client")]
    app_id: &'static str,
    path: String,
    state: EntryState,
    /// The program that the entry starts. Its arguments are left out, because they may hold secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    /// Facts about the entry that are worth knowing but need no fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    problems: Vec<String>,
    /// The file that must be edited by hand, if running setup again would not fix the problems.
    #[serde(skip)]
    file_to_edit: Option<PathBuf>,
    /// The settings because of which some calls may be cut short, although the entry works.
    #[serde(skip)]
    limitations: Vec<String>,
}

/// Whether an app's file has an entry for MELRA.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum EntryState {
    Configured,
    #[serde(rename = "not configured")]
    NotConfigured,
    Unreadable,
}

/// Examines each app whose configuration file exists.
pub(super) fn examine_all(workspace: &Path) -> Vec<ClientStatus> {
    let Ok(folders) = BaseFolders::new(workspace) else { return Vec::new() };
    let mut statuses = Vec::new();
    for app in APPS {
        if let Some(path) = app.config_path(&folders)
            && path.symlink_metadata().is_ok()
        {
            statuses.push(examine_app(app, &path, workspace));
        }
    }
    statuses
}

fn examine_app(app: &App, path: &Path, workspace: &Path) -> ClientStatus {
    let mut status = ClientStatus {
        app_id: app.id,
        path: path.display().to_string(),
        state: EntryState::Configured,
        command: None,
        note: None,
        problems: Vec::new(),
        file_to_edit: None,
        limitations: Vec::new(),
    };
    let document = config_file::read(path).and_then(|text| app.format.parse(&text.unwrap_or_default()));
    match document.map(|document| ExistingEntry::find(app, &document)) {
        Err(error) => {
            status.state = EntryState::Unreadable;
            status.problems.push(error.to_string());
            status.file_to_edit = Some(path.into());
        }
        Ok(None) => status.state = EntryState::NotConfigured,
        Ok(Some(entry)) if entry.has_url => status.note = Some("the entry connects to a URL".into()),
        Ok(Some(entry)) => {
            status.limitations = find_limitations(app, &entry);
            status.check_command(&entry, workspace);
            status.check_variables(&entry, path);
            status.note = compose_note(&entry, workspace, &status.limitations);
        }
    }
    status
}

impl ClientStatus {
    /// Notes the program that the entry starts, and records a problem if there is no such program.
    fn check_command(&mut self, entry: &ExistingEntry, workspace: &Path) {
        let Some(command_line) = &entry.command else {
            self.problems.push("its entry has no command".to_owned());
            return;
        };
        // Some people put a whole command line in the place of the program.
        let first_word = command_line.split_whitespace().next().unwrap_or_default();
        let program = if is_runnable(command_line, workspace) { command_line } else { first_word };
        if !is_runnable(program, workspace) {
            self.problems.push(format!("its command {program} is not an executable file"));
        }
        self.command = Some(program.to_owned());
    }

    /// Checks that the server could start with the workspace, the policy and the reply limit that the entry sets.
    fn check_variables(&mut self, entry: &ExistingEntry, config_path: &Path) {
        for (name, value) in [("MELRA_WORKSPACE", &entry.workspace), ("MELRA_POLICY", &entry.policy)] {
            if let Some(path) = value
                && is_missing_path(path)
            {
                self.problems.push(format!("its {name} {path} is gone"));
            }
        }

        if let Some(policy_file) = entry.policy.as_deref().map(Path::new)
            && policy_file.is_absolute()
            && policy_file.exists()
            && let Err(error) = load_policy(policy_file)
        {
            self.problems.push(error.to_string());
            self.file_to_edit = Some(policy_file.into());
        }

        // A value with a brace is a placeholder, which the app fills in.
        if let Some(limit) = &entry.reply_limit
            && !limit.contains('{')
            && parse_reply_limit(limit).is_err()
        {
            let least = ReplyLimit::MIN_CHARS;
            self.problems.push(format!("its MELRA_MAX_REPLY_CHARS is neither 0 nor a number from {least} up"));
            self.file_to_edit = Some(config_path.into());
        }
    }

    fn name_with_limitations(&self) -> String {
        match self.limitations.as_slice() {
            [] => self.app_id.to_owned(),
            limitations => format!("{} ({})", self.app_id, limitations.join("; ")),
        }
    }
}

pub(super) fn is_runnable(program: &str, workspace: &Path) -> bool {
    if program.contains('/') { is_executable_file(&workspace.join(program)) } else { is_on_path(program) }
}

/// Lists the settings that limit the entry. A person may have chosen them, so they do not count as problems.
fn find_limitations(app: &App, entry: &ExistingEntry) -> Vec<String> {
    let mut limitations = Vec::new();
    if entry.reply_limit.is_none() {
        limitations.push(format!("it has no reply limit, which `melra setup --client {} --write` adds", app.id));
    }
    if entry.has_short_timeout {
        limitations.push("its timeout ends before MELRA's longest call".to_owned());
    }
    limitations
}

fn compose_note(entry: &ExistingEntry, workspace: &Path, limitations: &[String]) -> Option<String> {
    let mut notes = Vec::new();
    if entry.is_disabled {
        notes.push("the entry is turned off".to_owned());
    } else if let Some(entry_workspace) = &entry.workspace
        && Path::new(entry_workspace) != workspace
    {
        notes.push(format!("its workspace is {entry_workspace}"));
    }
    notes.extend_from_slice(limitations);
    if notes.is_empty() { None } else { Some(notes.join("; ")) }
}

/// Sums all apps up in one finding, whose fix is for the first app that has a problem.
pub(super) fn summarise(clients: &[ClientStatus]) -> Finding {
    let with_problems: Vec<_> = clients.iter().filter(|client| !client.problems.is_empty()).collect();
    let Some(first) = with_problems.first() else {
        let configured = clients.iter().filter(|client| client.state == EntryState::Configured);
        let names: Vec<_> = configured.map(ClientStatus::name_with_limitations).collect();
        if names.is_empty() {
            return Finding::pass("no app is connected; `melra setup` connects one");
        }
        return Finding::pass(names.join(", "));
    };

    let details: Vec<_> =
        with_problems.iter().map(|client| format!("{}: {}", client.app_id, client.problems.join(", "))).collect();
    let fix = match &first.file_to_edit {
        Some(file) => edit_command(file, "mend it"),
        None => format!("melra setup --client {} --write", first.app_id),
    };
    Finding::warn(details.join("; "), fix)
}
