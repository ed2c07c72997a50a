//! Connects an app: works out its entry and hooks, creates the home with a first policy, and writes the app's files if
//! asked to.
//!
//! An entry is the part of an agent app's configuration file that tells the app how to start MELRA.

use std::{env, io::IsTerminal, path::Path};

use melra_adapters::resolve_links;
use melra_core::policy::{Mode, Mutations};

use super::{
    advice,
    home::{self, FirstPolicy},
    output::{ConnectionReport, HookReport},
    pending::{PendingWrites, hook_error},
    project, wizard,
};
use crate::{
    agent_apps::{
        app::App,
        edit::Format,
        entry::standalone_document,
        folders::BaseFolders,
        hooks::{HookFile, command::HookSettings},
        launch::{LaunchSettings, POLICY_FILE, resolve_entry_path},
        search_path,
    },
    args::Global,
    environment::variable,
    failure::Failure,
    hooks::app::HookApp,
    settings::Settings,
    setup_error::SetupError,
    terminal::{escape_hidden, notice, prompt},
};

/// Which app to connect, and whether to write its file.
#[derive(Clone, Copy)]
pub(super) enum AppChoice {
    Given { app: App, write: bool },
    AskWithWizard,
}

/// What the person wants besides the entry.
#[derive(Clone, Copy)]
pub(super) struct ConnectOptions {
    pub auto: bool,
    pub hooks: bool,
}

/// Connects an app. Returns the report, and the settings with which the entry starts the server.
pub(super) async fn connect_app(
    choice: AppChoice,
    mut options: ConnectOptions,
    global: &Global,
) -> Result<(ConnectionReport, Settings), Failure> {
    let shell_settings = Settings::read(global)?;
    let shell_policy = shell_settings.policy()?;
    let workspace = &shell_policy.workspace;
    confirm_broad_workspace(workspace).await?;

    let folders = BaseFolders::new(workspace)?;
    let mut launch = LaunchSettings::from_shell(&shell_settings, &shell_policy)?;
    let (app, write) = match choice {
        AppChoice::Given { app, write } => (app, write),
        AppChoice::AskWithWizard => {
            let (app, write) = wizard::choose_app(&folders, workspace).await?;
            wizard::offer_replay(&shell_settings).await?;
            if write
                && !options.hooks
                && let Some(hook_file) = HookFile::of(&app, &folders)
            {
                options.hooks = wizard::recommend_hooks(&app, &hook_file.path).await?;
            }
            (app, write)
        }
    };
    let hook_file = if options.hooks { Some(require_hook_file(&app, &folders)?) } else { None };
    let config_path = app.config_path(&folders);
    let file_error = |problem| {
        let file = config_path.clone().unwrap_or_default();
        SetupError::ConfigFileRefused { client: app.id, file, problem }
    };

    // The entry is worked out first, because it decides which home and policy the rest is about.
    let mut pending_write = None;
    if write {
        let path = config_path.as_ref().ok_or(SetupError::NothingToWrite)?;
        pending_write = Some(PendingWrites::prepare(&app, path, hook_file.as_ref(), &mut launch)?);
    }
    let document = match &pending_write {
        Some(pending_write) => pending_write.entry_patch.clone(),
        None => standalone_document(&app, &launch),
    };
    let config = match app.format {
        Format::Json | Format::Json5 => document,
        format => format.render(&document).map_err(file_error)?.into(),
    };
    let mut hook_report = hook_file.as_ref().map(|file| describe_hooks(file, &launch)).transpose()?;

    let mut settings = settings_of_entry(&launch, shell_settings, global)?;
    let mut notes = advice::notes_on_entry(&app, config_path.as_deref(), write, &launch);
    if let Some(hook_file) = &hook_file {
        notes.extend(advice::notes_on_hooks(&app, hook_file, write, &folders));
    }
    if launch.has_placeholder() {
        notes.push("Only the app can resolve the entry's home or policy, so the checks are of this shell's.".into());
    } else {
        notes.extend(prepare_home(&mut settings, workspace, shell_policy.rules.mode, choice, options).await?);
    }

    let mut write_result = None;
    if let Some(pending_write) = pending_write {
        record_search_path(&launch)?;
        let (entry_result, hook_result) = pending_write.save()?;
        write_result = Some(entry_result);
        if let Some(hook_report) = &mut hook_report {
            hook_report.write_result = Some(hook_result);
        }
        repeat_notes_for_scripts(&pending_write.notes);
        notes.extend(pending_write.notes);
    }

    let report = ConnectionReport {
        initialized: true,
        client: app.id,
        workspace: launch.workspace,
        policy_path: launch.policy.unwrap_or_else(|| format!("{}/{POLICY_FILE}", launch.home)),
        config_path: config_path.map(|path| path.display().to_string()),
        config,
        write_result,
        hook_file: hook_report,
        notes,
    };
    Ok((report, settings))
}

/// Returns the file for the hooks of `app`, or an error that lists the apps which have hooks.
fn require_hook_file(app: &App, folders: &BaseFolders) -> Result<HookFile, SetupError> {
    let supported = HookApp::ALL.map(HookApp::id).join(", ");
    HookFile::of(app, folders).ok_or(SetupError::NoHooks { client: app.id, supported })
}

fn describe_hooks(hook_file: &HookFile, launch: &LaunchSettings) -> Result<HookReport, SetupError> {
    let config = hook_file.standalone_document(&HookSettings::matching(launch)?).map_err(hook_error(hook_file))?;
    Ok(HookReport { path: hook_file.path.display().to_string(), config, write_result: None })
}

/// Also prints `notes` to stderr if stdout is no terminal, because a script may throw the JSON away.
fn repeat_notes_for_scripts(notes: &[String]) {
    if std::io::stdout().is_terminal() {
        return;
    }
    for note in notes {
        notice(&format!("melra: {note}"));
    }
}

/// Returns the shell's `settings` with the home, the policy and the mode of the entry. A policy file that is yet to be
/// made is left out.
fn settings_of_entry(launch: &LaunchSettings, mut settings: Settings, global: &Global) -> Result<Settings, Failure> {
    if launch.has_placeholder() {
        return Ok(settings);
    }
    let shell_mode = settings.requested.mode;
    if launch.is_enforced && shell_mode != Mode::Enforced {
        let enforced_flags = Global { mode: vec![Mode::Enforced.to_string()], ..*global };
        // A mode that contradicts the other settings is left for the doctor to report.
        (settings, _) = Settings::read_despite_mode_error(&enforced_flags)?;
    }
    if let Some(home) = resolve_entry_path(&launch.home) {
        settings.home = resolve_links(&home);
    }
    let policy_file = launch.policy.as_deref().and_then(resolve_entry_path);
    settings.policy_file = policy_file.filter(|path| path.symlink_metadata().is_ok());
    Ok(settings)
}

/// Creates the home and its first policy. Returns a note, if the policy lacks some of the project's tools, is not the
/// `auto` one that was asked for, or would get in the way with hooks.
async fn prepare_home(
    settings: &mut Settings,
    workspace: &Path,
    mode: Mode,
    choice: AppChoice,
    options: ConnectOptions,
) -> Result<Option<String>, Failure> {
    let wants_auto = options.auto || options.hooks;
    let is_new_policy = settings.policy_file.is_none();
    let may_ask = is_new_policy && matches!(choice, AppChoice::AskWithWizard);
    let is_auto = (is_new_policy && wants_auto) || (may_ask && wizard::recommend_auto().await?);

    // The doctor reports a policy that does not load.
    let rules = if is_auto { None } else { settings.rules().ok().map(|(rules, _digest)| rules) };
    let unlisted_tools = rules.as_ref().map(|rules| project::find_unlisted_tools(workspace, rules)).unwrap_or_default();
    let allows_tools = may_ask && !unlisted_tools.is_empty() && wizard::offer_to_allow_tools(&unlisted_tools).await?;

    let mutations = if is_auto { Mutations::Auto } else { Mutations::Confirm };
    let extra_commands: &[&str] = if allows_tools { &unlisted_tools } else { &[] };
    home::create(&settings.home, &FirstPolicy { mode, mutations, extra_commands })?;
    let policy_file = settings.policy_file.get_or_insert(settings.home.join(POLICY_FILE));

    if options.hooks {
        return Ok(rules.and_then(|rules| advice::note_on_policy_with_hooks(&rules, policy_file)));
    }
    if wants_auto && rules.is_some_and(|rules| rules.mutations != Mutations::Auto) {
        return Ok(Some(advice::note_on_turning_auto_on(policy_file)));
    }
    if allows_tools || unlisted_tools.is_empty() {
        return Ok(None);
    }
    Ok(Some(advice::note_on_unlisted_tools(&unlisted_tools, policy_file)))
}

/// Remembers in the entry's home that setup, and not a person, wrote the entry's `PATH`.
fn record_search_path(launch: &LaunchSettings) -> Result<(), Failure> {
    if !launch.has_custom_search_path
        && let Some(search_path) = &launch.search_path
        && let Some(home) = resolve_entry_path(&launch.home)
        && home.is_dir()
    {
        search_path::record(&home, search_path)?;
    }
    Ok(())
}

/// Fails if the workspace holds the user's whole home folder, unless `MELRA_WORKSPACE` names it or the person confirms
/// it.
///
/// Running setup in the folder that a terminal opens in must not hand an agent all of a person's files.
async fn confirm_broad_workspace(workspace: &Path) -> Result<(), Failure> {
    let is_root = workspace.parent().is_none();
    let is_broad = is_root || env::home_dir().is_some_and(|user_home| resolve_links(&user_home).starts_with(workspace));
    if !is_broad || variable("MELRA_WORKSPACE").is_some() {
        return Ok(());
    }

    let name = escape_hidden(&workspace.to_string_lossy());
    let question = format!("An agent could reach everything in {name}. Use it as the workspace?");
    if prompt::is_interactive() && prompt::confirm(&question).await? {
        return Ok(());
    }
    Err(SetupError::WorkspaceTooBroad(workspace.into()).into())
}
