//! The notes in which setup tells a person what is left to do, and what to watch out for.
//!
//! An entry is the part of an agent app's configuration file that tells the app how to start MELRA.

use std::path::Path;

use melra_core::policy::{Mutations, Rules};

use super::project;
use crate::{
    agent_apps::{
        app::App,
        folders::BaseFolders,
        hooks::{HookFile, switches::find_hooks_off},
        launch::LaunchSettings,
    },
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

/// Says how to get the hooks into the app, and what the app needs before it runs them.
pub(super) fn notes_on_hooks(app: &App, hook_file: &HookFile, write: bool, folders: &BaseFolders) -> Vec<String> {
    let installation = if write {
        format!(
            "The hooks govern {}'s own tools in every project. `melra setup --client {} --remove` takes them out.",
            app.name, app.id
        )
    } else {
        format!(
            "Add the hooks to {}, or let `melra setup --client {} --write --hooks` do it.",
            hook_file.path.display(),
            app.id
        )
    };
    let mut notes = vec![installation, hook_file.activation_advice().to_owned()];
    notes.extend(find_hooks_off(hook_file, folders).map(|off| format!("At present, {off}; remove that setting.")));
    notes
}

/// Says what an existing policy will do to the app's own tools, unless it lets them work as before.
pub(super) fn note_on_policy_with_hooks(rules: &Rules, policy_file: &Path) -> Option<String> {
    let file = policy_file.display();
    let changes = match rules.mutations {
        Mutations::Auto if !rules.limits_commands() => return None,
        Mutations::Auto => {
            return Some(format!(
                "The policy {file} lists allowedCommands, so the app's own shell will be denied every other program. \
                 Remove allowedCommands there, unless only those programs are to run."
            ));
        }
        Mutations::Confirm => "every change by the app's own tools will ask for approval",
        Mutations::Deny => "every change by the app's own tools will be denied",
    };
    Some(format!(
        "The policy {file} stays as it is, so {changes}, and a program that allowedCommands does not list will be \
         denied. To work as before, set \"mutations\": \"auto\" there and remove allowedCommands."
    ))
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
