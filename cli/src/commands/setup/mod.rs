//! `melra setup` and `melra init`

mod advice;
pub(super) mod apps;
mod edit;
pub(super) mod entry;
mod error;
pub(super) mod file;
pub(super) mod home;
pub(super) mod launch;
mod project;
mod search_path;
mod wizard;

use std::{env, io::IsTerminal, path::Path};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use melra_adapters::resolved;
use melra_core::{display::visible_lines, policy::Mode};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::doctor::Diagnosis;
use crate::{
    args::Global,
    failure::{Failure, Outcome},
    settings::{Settings, variable},
    terminal::{
        notice, pretty, print, print_json, prompt,
        report::{Tone, table},
        visible, wants_report,
    },
};
use apps::{APPS, App, CLAUDE_CODE, GENERIC, Places};
use edit::Format;
use entry::{AppFile, Merged};
use error::Flaw;
pub(crate) use error::SetupError;
use launch::{Launch, local_path};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Setup {
    /// The agent app [default: generic; on a terminal, setup asks]
    #[arg(long, value_name = "NAME", value_parser = app_names())]
    client: Option<App>,
    /// Merge the entry into the app's file, after making a backup
    #[arg(long)]
    write: bool,
}

fn app_names() -> impl TypedValueParser<Value = App> {
    let names = APPS.iter().map(|app| PossibleValue::new(app.id).aliases((app.id == CLAUDE_CODE).then_some("claude")));
    PossibleValuesParser::new(names).map(|id| App::named(&id).unwrap_or(GENERIC))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Connection {
    initialized: bool,
    client: &'static str,
    workspace: String,
    policy_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    config_path: Option<String>,
    /// The text itself, for TOML and YAML.
    config: Value,
    #[serde(flatten)]
    saved: Option<Saved>,
    #[serde(rename = "note", serialize_with = "joined")]
    notes: Vec<String>,
}

fn joined<S: Serializer>(notes: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&notes.join(" "))
}

/// What `--write` did.
#[derive(Serialize)]
struct Saved {
    written: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unchanged: bool,
}

#[derive(Serialize)]
struct Both<'a> {
    #[serde(flatten)]
    connection: &'a Connection,
    #[serde(flatten)]
    diagnosis: &'a Diagnosis,
}

pub(super) async fn init(arguments: Setup, global: &Global) -> Outcome {
    let (connection, _) = connect(arguments, global, false).await?;
    if wants_report(global) { print(&connection.report()) } else { print_json(&connection) }.map(|()| 0)
}

pub(super) async fn setup(arguments: Setup, global: &Global) -> Outcome {
    let guided = arguments.client.is_none() && wants_report(global) && prompt::is_possible();
    let (connection, settings) = connect(arguments, global, guided).await?;
    let diagnosis = Diagnosis::of(&settings, None).await;
    if wants_report(global) {
        print(&format!("{}{}\n\n{}", if guided { "\n" } else { "" }, connection.report(), diagnosis.problems()))?;
    } else {
        print_json(&Both { connection: &connection, diagnosis: &diagnosis })?;
    }
    Ok(diagnosis.exit_code())
}

/// Also gives the settings that the entry starts the server with.
async fn connect(arguments: Setup, global: &Global, guided: bool) -> Result<(Connection, Settings), Failure> {
    let shell_settings = Settings::read(global)?;
    let shell_policy = shell_settings.policy()?;
    let workspace = &shell_policy.workspace;
    confirm_breadth(workspace).await?;
    let places = Places::of(workspace)?;
    let mut launch = Launch::of_shell(&shell_settings, &shell_policy)?;
    let (app, write) = if guided {
        wizard::choose_app(&places, workspace).await?
    } else {
        (arguments.client.unwrap_or(GENERIC), arguments.write)
    };
    let path = app.file(&places);
    let refused = |flaw| SetupError::Refused { client: app.id, file: path.clone().unwrap_or_default(), flaw };

    // The entry is settled first, because it decides which home and policy the rest is about.
    let edit = match (&path, write) {
        (_, false) => None,
        (Some(path), true) => Some(Edit::prepare(&app, path, &mut launch).map_err(refused)?),
        (None, true) => return Err(SetupError::NothingToWrite.into()),
    };
    let document = edit.as_ref().map_or_else(|| app.document(&launch), |edit| edit.new.patch.clone());
    let config = match app.format {
        Format::Json | Format::Json5 => document,
        format => format.render(&document).map_err(refused)?.into(),
    };
    let mut settings = settings_of(&launch, shell_settings, global)?;
    let mut notes = advice::for_entry(&app, path.as_deref(), write, &launch);
    if has_placeholder(&launch) {
        notes.push("Only the app can resolve the entry's home or policy, so the checks are of this shell's.".into());
    } else {
        notes.extend(prepare_home(&mut settings, workspace, shell_policy.rules.mode, guided).await?);
    }

    let mut saved = None;
    if let Some(edit) = edit {
        record_search_path(&launch)?;
        saved = Some(edit.save().map_err(refused)?);
        // A script may throw the JSON away.
        if !std::io::stdout().is_terminal() {
            edit.remarks.iter().for_each(|remark| notice(&format!("melra: {remark}")));
        }
        notes.extend(edit.remarks);
    }
    let connection = Connection {
        initialized: true,
        client: app.id,
        workspace: launch.workspace,
        policy_path: launch.policy.unwrap_or_else(|| format!("{}/{}", launch.home, home::POLICY_FILE)),
        config_path: path.map(|path| path.display().to_string()),
        config,
        saved,
        notes,
    };
    Ok((connection, settings))
}

/// A change to an app's file that is worked out but not yet written.
struct Edit<'a> {
    path: &'a Path,
    old: AppFile,
    new: Merged,
    /// What became of an older entry's values.
    remarks: Vec<String>,
}

impl<'a> Edit<'a> {
    /// `launch` takes on what an older entry keeps.
    fn prepare(app: &App, path: &'a Path, launch: &mut Launch) -> Result<Self, Flaw> {
        let old = app.parse(file::read(path)?)?;
        let mut remarks = launch.inherit(&old.entry);
        let new = app.merge(&old, launch)?;
        if new.has_short_timeout {
            remarks.push("The entry keeps its timeout, which ends before MELRA's longest call of 900 seconds.".into());
        }
        Ok(Self { path, old, new, remarks })
    }

    fn save(&self) -> Result<Saved, Flaw> {
        if self.old.text.as_ref() == Some(&self.new.text) {
            return Ok(Saved { written: false, backup: None, unchanged: true });
        }
        let backup = file::replace(self.path, self.old.text.as_deref(), &self.new.text)?;
        Ok(Saved { written: true, backup: backup.map(|it| it.display().to_string()), unchanged: false })
    }
}

fn has_placeholder(launch: &Launch) -> bool {
    launch.policy.iter().chain([&launch.home]).any(|path| local_path(path).is_none())
}

/// The shell's settings, with the home, the policy and the mode of the entry. A policy file that is yet to be made is
/// left out.
fn settings_of(launch: &Launch, mut settings: Settings, global: &Global) -> Result<Settings, Failure> {
    if has_placeholder(launch) {
        return Ok(settings);
    }
    if launch.enforced && settings.asked_mode().0 != Mode::Enforced {
        let enforced = Global { mode: vec![Mode::Enforced.to_string()], ..*global };
        (settings, _) = Settings::read_anyway(&enforced)?;
    }
    if let Some(home) = local_path(&launch.home) {
        settings.home = resolved(&home);
    }
    settings.policy_file = launch.policy.as_deref().and_then(local_path).filter(|it| it.symlink_metadata().is_ok());
    Ok(settings)
}

/// Creates the home and its first policy. Returns how to allow the project's tools, if the policy still lacks any.
async fn prepare_home(
    settings: &mut Settings,
    workspace: &Path,
    mode: Mode,
    guided: bool,
) -> Result<Option<String>, Failure> {
    // The doctor reports a policy that does not load.
    let unlisted = settings.rules().map(|(rules, _)| project::unlisted_tools(workspace, &rules)).unwrap_or_default();
    let can_offer = guided && settings.policy_file.is_none() && !unlisted.is_empty();
    let is_accepted = can_offer && wizard::offer_tools(&unlisted).await?;
    home::create(&settings.home, mode, if is_accepted { &unlisted } else { &[] })?;
    let policy_file = settings.policy_file.get_or_insert(settings.home.join(home::POLICY_FILE));
    if is_accepted || unlisted.is_empty() {
        return Ok(None);
    }
    Ok(Some(advice::for_unlisted_tools(&unlisted, policy_file)))
}

fn record_search_path(launch: &Launch) -> Result<(), Failure> {
    match (local_path(&launch.home), &launch.search_path) {
        (Some(home), Some(path)) if home.is_dir() && !launch.has_custom_search_path => search_path::record(&home, path),
        _ => Ok(()),
    }
}

/// Running setup in the folder that a terminal opens in must not hand an agent all of a person's files.
async fn confirm_breadth(workspace: &Path) -> Result<(), Failure> {
    let is_broad =
        workspace.parent().is_none() || env::home_dir().is_some_and(|it| resolved(&it).starts_with(workspace));
    if !is_broad || variable("MELRA_WORKSPACE").is_some() {
        return Ok(());
    }
    let shown = visible(&workspace.to_string_lossy());
    let question = format!("An agent could reach everything in {shown}. Use it as the workspace?");
    if prompt::is_possible() && prompt::confirms(&question).await? {
        return Ok(());
    }
    Err(SetupError::WorkspaceTooBroad(workspace.into()).into())
}

impl Connection {
    fn report(&self) -> String {
        let mut rows = vec![("Workspace", Some(&self.workspace)), ("Policy", Some(&self.policy_path))];
        if let Some(Saved { written, backup, .. }) = &self.saved {
            rows.push((if *written { "Written" } else { "Up to date" }, self.config_path.as_ref()));
            rows.push(("Backup", backup.as_ref()));
        }
        let row = |(label, text): (&str, Option<&String>)| {
            Some(vec![(Tone::Heading, label.to_owned()), (Tone::Plain, text?.clone())])
        };
        let rows = table(&rows.into_iter().filter_map(row).collect::<Vec<_>>());
        let block = match &self.config {
            _ if self.saved.is_some() => String::new(),
            Value::String(text) => format!("\n{}", visible_lines(text)),
            document => format!("\n{}\n", pretty(document)),
        };
        let notes: Vec<_> = self.notes.iter().map(|note| visible(note)).collect();
        format!("{rows}\n{block}\n{}", notes.join("\n\n"))
    }
}
