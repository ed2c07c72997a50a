//! The state of MELRA's entry in each agent app.

use std::path::Path;

use serde::Serialize;

use super::{Finding, checks::edit};
use crate::commands::setup::{
    apps::{APPS, App, Places, is_on_path, is_program},
    file,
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
    };
    let entry = match file::read(path).and_then(|text| app.format.read(&text.unwrap_or_default())) {
        Ok(document) => app.existing(&document),
        Err(flaw) => return client(State::Unreadable, vec![flaw.to_string()]),
    };
    let Some(entry) = entry else { return client(State::NotConfigured, Vec::new()) };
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
        // Anything else may be a placeholder that the app fills in.
        let absolute = named.as_deref().map(Path::new).filter(|path| path.is_absolute());
        problems
            .extend(absolute.filter(|path| !path.exists()).map(|it| format!("its {name} {} is gone", it.display())));
    }
    let elsewhere = entry.workspace.filter(|named| Path::new(named) != workspace);
    let note = entry.disabled.then(|| "the entry is turned off".to_owned());
    let note = note.or(elsewhere.map(|named| format!("its workspace is {named}")));
    Client { command, note, ..client(State::Configured, problems) }
}

pub(super) fn finding(clients: &[Client]) -> Finding {
    let troubled: Vec<_> = clients.iter().filter(|client| !client.problems.is_empty()).collect();
    let Some(first) = troubled.first() else {
        let configured: Vec<_> =
            clients.iter().filter(|it| it.state == State::Configured).map(|it| it.client).collect();
        return Finding::pass(match configured.as_slice() {
            [] => "no app is connected; `melra setup` connects one".to_owned(),
            names => names.join(", "),
        });
    };
    let details: Vec<_> = troubled.iter().map(|it| format!("{}: {}", it.client, it.problems.join(", "))).collect();
    let next = match first.state {
        State::Unreadable => edit(Path::new(&first.path), "mend it"),
        _ => format!("melra setup --client {} --write", first.client),
    };
    Finding::warn(details.join("; "), next)
}
