//! The state of MELRA's entry in each agent app.

use std::path::{Path, PathBuf};

use melra_server::ReplyLimit;
use serde::Serialize;

use super::{Finding, checks::edit};
use crate::{
    commands::setup::{
        apps::{APPS, App, Places, is_on_path, is_program},
        entry::Existing,
        file,
        launch::is_gone,
    },
    settings::{load_policy, reply_limit},
};

#[derive(Serialize)]
pub(super) struct Client {
    client: &'static str,
    path: String,
    state: State,
    /// The executable alone, because arguments may hold secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    problems: Vec<String>,
    #[serde(skip)]
    file_to_mend: Option<PathBuf>,
    /// What keeps an entry that works from carrying every call.
    #[serde(skip)]
    limitations: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Configured,
    #[serde(rename = "not configured")]
    NotConfigured,
    Unreadable,
}

/// Each app whose file exists.
pub(super) fn survey(workspace: &Path) -> Vec<Client> {
    let Ok(places) = Places::of(workspace) else { return Vec::new() };
    let files = APPS.iter().filter_map(|app| Some((app, app.file(&places)?)));
    files
        .filter(|(_, file)| file.symlink_metadata().is_ok())
        .map(|(app, file)| examine(app, &file, workspace))
        .collect()
}

fn examine(app: &App, path: &Path, workspace: &Path) -> Client {
    let client = |state, problems| Client {
        client: app.id,
        path: path.display().to_string(),
        state,
        command: None,
        note: None,
        problems,
        file_to_mend: None,
        limitations: Vec::new(),
    };
    let entry = match file::read(path).and_then(|text| app.format.read(&text.unwrap_or_default())) {
        Ok(document) => app.existing(&document),
        Err(flaw) => return client(State::Unreadable, vec![flaw.to_string()]),
    };
    let Some(entry) = entry else { return client(State::NotConfigured, Vec::new()) };
    if entry.has_url {
        return Client { note: Some("the entry connects to a URL".into()), ..client(State::Configured, Vec::new()) };
    }
    let limitations = limitations(app, &entry);
    let resolves = |it: &str| if it.contains('/') { is_program(&workspace.join(it)) } else { is_on_path(it) };
    let command = entry.command.map(|line| {
        // Some people put a whole command line here.
        if resolves(&line) { line } else { line.split_whitespace().next().unwrap_or_default().into() }
    });
    let mut problems = match &command {
        Some(command) if resolves(command) => Vec::new(),
        Some(command) => vec![format!("its command {command} is not an executable file")],
        None => vec!["its entry has no command".to_owned()],
    };
    for (name, named) in [("MELRA_WORKSPACE", &entry.workspace), ("MELRA_POLICY", &entry.policy)] {
        problems.extend(named.as_ref().filter(|path| is_gone(path)).map(|path| format!("its {name} {path} is gone")));
    }
    let policy = entry.policy.map(PathBuf::from).filter(|file| file.is_absolute() && file.exists());
    let invalid_policy = policy.and_then(|file| Some((load_policy(&file).err()?, file))).map(|(why, file)| {
        problems.push(why.to_string());
        file
    });
    let mut file_to_mend = invalid_policy;
    // The app fills in a placeholder.
    if entry.reply_limit.is_some_and(|limit| !limit.contains('{') && reply_limit(&limit).is_err()) {
        problems.push(format!("its MELRA_MAX_REPLY_CHARS is neither 0 nor a number from {} up", ReplyLimit::LEAST));
        file_to_mend = Some(path.into());
    }
    let mut notes = Vec::new();
    if entry.disabled {
        notes.push("the entry is turned off".to_owned());
    } else if let Some(named) = entry.workspace.filter(|named| Path::new(named) != workspace) {
        notes.push(format!("its workspace is {named}"));
    }
    notes.extend(limitations.iter().cloned());
    let note = Some(notes.join("; ")).filter(|note| !note.is_empty());
    Client { command, note, file_to_mend, limitations, ..client(State::Configured, problems) }
}

/// A person may have chosen these, so they are no problems.
fn limitations(app: &App, entry: &Existing) -> Vec<String> {
    let mut limitations = Vec::new();
    if entry.reply_limit.is_none() {
        limitations.push(format!("it has no reply limit, which `melra setup --client {} --write` adds", app.id));
    }
    if entry.has_short_timeout {
        limitations.push("its timeout ends before MELRA's longest call".to_owned());
    }
    limitations
}

impl Client {
    fn summary(&self) -> String {
        match self.limitations.as_slice() {
            [] => self.client.to_owned(),
            limitations => format!("{} ({})", self.client, limitations.join("; ")),
        }
    }
}

pub(super) fn finding(clients: &[Client]) -> Finding {
    let troubled: Vec<_> = clients.iter().filter(|client| !client.problems.is_empty()).collect();
    let Some(first) = troubled.first() else {
        let configured: Vec<_> =
            clients.iter().filter(|it| it.state == State::Configured).map(Client::summary).collect();
        return Finding::pass(match configured.as_slice() {
            [] => "no app is connected; `melra setup` connects one".to_owned(),
            names => names.join(", "),
        });
    };
    let details: Vec<_> = troubled.iter().map(|it| format!("{}: {}", it.client, it.problems.join(", "))).collect();
    let next = match (first.state, &first.file_to_mend) {
        (State::Unreadable, _) => edit(Path::new(&first.path), "mend it"),
        (_, Some(file)) => edit(file, "mend it"),
        _ => format!("melra setup --client {} --write", first.client),
    };
    Finding::warn(details.join("; "), next)
}
