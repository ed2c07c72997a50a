//! What setup tells a person to do besides.

use std::path::Path;

use super::{apps::App, launch::Launch, project};
use crate::{
    settings::variable,
    storage::{KEY_VARIABLE, STORE_VARIABLE},
};

/// `file` is the app's, and `write` is whether setup puts the entry there.
pub(super) fn for_entry(app: &App, file: Option<&Path>, write: bool, launch: &Launch) -> Vec<String> {
    let workspace = Path::new(&launch.workspace);
    let mut notes = vec![instructions(app, file, write)];
    if let Some(name) = file.and_then(|file| file.strip_prefix(workspace).ok()) {
        notes.push(format!(
            "The entry holds this machine's paths and your PATH, so keep {} out of version control.",
            name.display()
        ));
    }
    if let Some(name) = project::inactive_environment(workspace, launch.search_path.as_deref().unwrap_or_default()) {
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

pub(super) fn for_unlisted_tools(tools: &[&str], policy_file: &Path) -> String {
    format!(
        "This project uses {}, which the policy does not list. To let agents ask to run them, add them to \
         allowedCommands in {}.",
        tools.join(", "),
        policy_file.display()
    )
}

fn instructions(app: &App, file: Option<&Path>, write: bool) -> String {
    match file {
        None => "Paste this block into the app's MCP settings.".into(),
        Some(_) if write => app.next_step(),
        Some(file) => format!(
            "Add this block to {}, or let `melra setup --client {} --write` do it. {}",
            file.display(),
            app.id,
            app.next_step()
        ),
    }
}
