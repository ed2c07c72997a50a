//! The notes in which setup tells a person what is left to do, and what to watch out for.
//!
//! An entry is the part of an agent app's configuration file that tells the app how to start MELRA.

use std::path::Path;

use super::project;
use crate::{
    agent_apps::{app::App, launch::LaunchSettings},
    environment::variable,
    fleet_settings::{KEY_VARIABLE, STORE_VARIABLE},
};

/// Returns the notes on an app's new entry. `write` is whether setup itself puts the entry into the file at
/// `config_path`.
pub(super) fn notes_on_entry(
    app: &App,
    config_path: Option<&Path>,
    write: bool,
    launch: &LaunchSettings,
) -> Vec<String> {
    let workspace = Path::new(&launch.workspace);
    let mut notes = vec![installation_note(app, config_path, write)];
    if let Some(path_in_workspace) = config_path.and_then(|path| path.strip_prefix(workspace).ok()) {
        notes.push(format!(
            "The entry holds this machine's paths and your PATH, so keep {} out of version control.",
            path_in_workspace.display()
        ));
    }
    let search_path = launch.search_path.as_deref().unwrap_or_default();
    if let Some(name) = project::find_inactive_virtualenv(workspace, search_path) {
        notes.push(format!(
            "The entry's PATH lacks {name}/bin, so agents would run another Python; activate {name} and set up again."
        ));
    }
    if launch.command.contains("/_npx/") {
        notes.push("This binary is in npx's cache, which may be cleared; install its package and set up again.".into());
    }
    for name in [STORE_VARIABLE, KEY_VARIABLE].into_iter().filter(|name| variable(name).is_some()) {
        notes.push(format!("{name} is set here, but the entry holds no secrets: give it to the app yourself."));
    }
    notes
}

pub(super) fn note_on_unlisted_tools(tools: &[&str], policy_file: &Path) -> String {
    format!(
        "This project uses {}, which the policy does not list. To let agents ask to run them, add them to \
         allowedCommands in {}.",
        tools.join(", "),
        policy_file.display()
    )
}

pub(super) fn note_on_turning_auto_on(policy_file: &Path) -> String {
    format!(
        "--auto is for a new policy, and {} stays as it is. Set \"mutations\": \"auto\" there, and remove \
         allowedCommands unless only those programs are to run.",
        policy_file.display()
    )
}

/// Says how to get the entry into the app, and how to make the app use it.
fn installation_note(app: &App, config_path: Option<&Path>, write: bool) -> String {
    match config_path {
        None => "Paste this block into the app's MCP settings.".into(),
        Some(_) if write => app.activation_advice(),
        Some(path) => format!(
            "Add this block to {}, or let `melra setup --client {} --write` do it. {}",
            path.display(),
            app.id,
            app.activation_advice()
        ),
    }
}
