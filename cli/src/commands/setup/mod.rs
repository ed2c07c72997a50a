//! `melra init` connects an agent app to MELRA. `melra setup` does the same, guides a person on a terminal, and then
//! runs the doctor's checks. With `--remove`, both disconnect the app.

mod advice;
mod connect;
mod home;
mod output;
mod pending;
mod project;
mod remove;
mod wizard;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde::Serialize;

pub(crate) use self::home::first_auto_policy;
use self::{
    connect::{AppChoice, ConnectOptions, connect_app},
    output::ConnectionReport,
};
use super::doctor::Diagnosis;
use crate::{
    agent_apps::{
        app::{App, CLAUDE_CODE_ID},
        catalog::{APPS, CLAUDE_CODE_ALIAS, find_app_by_id},
    },
    args::Global,
    exit_code,
    failure::CommandResult,
    terminal::{print, print_json, print_report_or_json, prompt, wants_report},
};

// The arguments of `melra setup` and of `melra init`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Setup {
    /// The agent app [default: generic; on a terminal, setup asks]
    #[arg(long, value_name = "NAME", value_parser = app_names())]
    client: Option<App>,
    /// Merge the entry into the app's file, after making a backup
    #[arg(long)]
    write: bool,
    /// In a new policy, let agents work unasked where MELRA can sandbox and undo the work
    #[arg(long)]
    auto: bool,
    /// Also govern the app's own tools, through its hooks; implies --auto
    #[arg(long)]
    hooks: bool,
    /// Take MELRA's entry and hooks out of the app's files
    #[arg(long, requires = "client", conflicts_with_all = ["auto", "hooks"])]
    remove: bool,
}

impl Setup {
    fn app_choice(&self) -> AppChoice {
        AppChoice::Given { app: self.client.unwrap_or(App::GENERIC), write: self.write }
    }

    fn options(&self) -> ConnectOptions {
        ConnectOptions { auto: self.auto, hooks: self.hooks }
    }

    fn app_to_remove(&self) -> Option<App> {
        self.client.filter(|_| self.remove)
    }
}

/// Returns the parser of `--client`, which also tells clap the names to list in the help.
fn app_names() -> impl TypedValueParser<Value = App> {
    let names = APPS.iter().map(|app| match app.id {
        CLAUDE_CODE_ID => PossibleValue::new(app.id).alias(CLAUDE_CODE_ALIAS),
        _ => PossibleValue::new(app.id),
    });
    // Only a listed name gets as far as the lookup, so the fallback is never used.
    PossibleValuesParser::new(names).map(|id| find_app_by_id(&id).unwrap_or(App::GENERIC))
}

/// The JSON output of `melra setup`, which is that of `melra init` and that of `melra doctor` in one object.
#[derive(Serialize)]
struct SetupOutput<'a> {
    #[serde(flatten)]
    connection: &'a ConnectionReport,
    #[serde(flatten)]
    diagnosis: &'a Diagnosis,
}

pub(crate) async fn init(arguments: Setup, global: &Global) -> CommandResult {
    if let Some(app) = arguments.app_to_remove() {
        return remove::disconnect_app(&app, global);
    }
    let (connection, _settings) = connect_app(arguments.app_choice(), arguments.options(), global).await?;
    print_report_or_json(global, &connection, ConnectionReport::render)?;
    Ok(exit_code::SUCCESS)
}

pub(crate) async fn setup(arguments: Setup, global: &Global) -> CommandResult {
    if let Some(app) = arguments.app_to_remove() {
        return remove::disconnect_app(&app, global);
    }
    let uses_wizard = arguments.client.is_none() && wants_report(global) && prompt::is_interactive();
    let choice = if uses_wizard { AppChoice::AskWithWizard } else { arguments.app_choice() };
    let (connection, settings) = connect_app(choice, arguments.options(), global).await?;
    let diagnosis = Diagnosis::run_checks(&settings, None).await;

    if wants_report(global) {
        let gap_after_wizard = if uses_wizard { "\n" } else { "" };
        print(&format!("{gap_after_wizard}{}\n\n{}", connection.render(), diagnosis.render_problems()))?;
    } else {
        print_json(&SetupOutput { connection: &connection, diagnosis: &diagnosis })?;
    }
    Ok(diagnosis.exit_code())
}
