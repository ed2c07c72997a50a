//! `melra setup` and `melra init`

pub(super) mod apps;
mod edit;
pub(super) mod entry;
mod error;
pub(super) mod file;
pub(super) mod home;
mod wizard;

use std::{
    env,
    io::IsTerminal,
    path::{Path, PathBuf},
};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use melra_adapters::resolved;
use melra_core::{
    display::visible_lines,
    policy::{Mode, Policy},
};
use serde::Serialize;
use serde_json::Value;

use super::doctor::Diagnosis;
use crate::{
    args::Global,
    failure::{Failure, Outcome},
    settings::{Settings, variable},
    storage::{KEY_VARIABLE, STORE_VARIABLE},
    terminal::{
        notice, pretty, print, print_json, prompt,
        report::{Tone, table},
        visible, wants_report,
    },
};
use apps::{APPS, App, CLAUDE_CODE, GENERIC, Places};
use edit::Format;
use entry::Launch;
pub(crate) use error::SetupError;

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

/// What the flags or the wizard asked for.
struct Choice {
    app: App,
    write: bool,
    /// Commands for a new policy to allow.
    tools: Vec<&'static str>,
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
    note: String,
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
    let connection = connect(arguments, &Settings::read(global)?, false).await?;
    if wants_report(global) { print(&connection.report()) } else { print_json(&connection) }.map(|()| 0)
}

pub(super) async fn setup(arguments: Setup, global: &Global) -> Outcome {
    let mut settings = Settings::read(global)?;
    let guided = arguments.client.is_none() && wants_report(global) && prompt::is_possible();
    let connection = connect(arguments, &settings, guided).await?;
    settings.policy_file.get_or_insert(settings.home.join(home::POLICY_FILE));
    let diagnosis = Diagnosis::of(&settings, None).await;
    if wants_report(global) {
        print(&format!("{}{}\n\n{}", if guided { "\n" } else { "" }, connection.report(), diagnosis.problems()))?;
    } else {
        print_json(&Both { connection: &connection, diagnosis: &diagnosis })?;
    }
    Ok(diagnosis.exit_code())
}

async fn connect(arguments: Setup, settings: &Settings, guided: bool) -> Result<Connection, Failure> {
    let policy = settings.policy()?;
    confirm_breadth(&policy.workspace).await?;
    let (places, mut launch) = (Places::of(&policy.workspace)?, launch(settings, &policy)?);
    let Choice { app, write, tools } = if guided {
        wizard::ask(&places, &policy, settings.policy_file.as_deref()).await?
    } else {
        Choice { app: arguments.client.unwrap_or(GENERIC), write: arguments.write, tools: Vec::new() }
    };
    let path = app.file(&places);
    let refused = |flaw| SetupError::Refused { client: app.id, file: path.clone().unwrap_or_default(), flaw };
    // Worked out first, so that a file that is refused leaves no home behind.
    let (edit, remarks) = match path.as_deref().filter(|_| write) {
        Some(path) => {
            let old = file::read(path).map_err(refused)?;
            let (new, remarks) = app.merged(old.as_deref().unwrap_or_default(), &mut launch).map_err(refused)?;
            (Some((path, new, old)), remarks)
        }
        None if write => return Err(SetupError::NothingToWrite.into()),
        None => (None, Vec::new()),
    };
    let config = match app.format {
        Format::Json | Format::Json5 => app.document(&launch),
        format => format.render(&app.document(&launch)).map_err(refused)?.into(),
    };
    home::create(&settings.home, policy.rules.mode, &tools)?;
    let mut notes = vec![instructions(&app, path.as_deref(), write)];

    if launch.command.contains("/_npx/") {
        notes.push("This binary is in npx's cache, which may be cleared; install its package and set up again.".into());
    }
    for name in [STORE_VARIABLE, KEY_VARIABLE].into_iter().filter(|name| variable(name).is_some()) {
        notes.push(format!("{name} is set here, but the entry holds no secrets: give it to the app yourself."));
    }
    let saved = match edit {
        Some((_, new, Some(old))) if new == old => Some(Saved { written: false, backup: None, unchanged: true }),
        Some((path, new, old)) => {
            let backup = file::replace(path, old.as_deref(), &new).map_err(refused)?;
            Some(Saved { written: true, backup: backup.map(|it| it.display().to_string()), unchanged: false })
        }
        None => None,
    };
    // A script may throw the JSON away.
    if !std::io::stdout().is_terminal() {
        remarks.iter().for_each(|remark| notice(&format!("melra: {remark}")));
    }
    notes.extend(remarks);
    let config_path = path.map(|path| path.display().to_string());
    let (Launch { workspace, policy: policy_path, .. }, note) = (launch, notes.join(" "));
    Ok(Connection { initialized: true, client: app.id, workspace, policy_path, config_path, config, saved, note })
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

fn launch(settings: &Settings, policy: &Policy) -> Result<Launch, Failure> {
    let text = |path: PathBuf| path.into_os_string().into_string().map_err(|it| SetupError::NotUnicode(it.into()));
    Ok(Launch {
        command: text(env::current_exe().map_err(|error| Failure::io("finding the melra program", error))?)?,
        workspace: text(policy.workspace.clone())?,
        home: text(settings.home.clone())?,
        policy: text(settings.policy_file.clone().unwrap_or_else(|| settings.home.join(home::POLICY_FILE)))?,
        enforced: policy.rules.mode == Mode::Enforced,
    })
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
        format!("{rows}\n{block}\n{}", visible(&self.note))
    }
}
