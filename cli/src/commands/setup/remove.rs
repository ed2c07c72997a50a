//! `melra setup --remove` disconnects an app. It reads neither the policy nor the store, and creates nothing.

use std::path::Path;

use melra_adapters::resolve_links;
use serde::Serialize;

use crate::{
    agent_apps::{
        app::App,
        folders::BaseFolders,
        removal::{ManagedFile, Removed},
    },
    args::Global,
    environment::path_variable,
    exit_code,
    failure::{CommandResult, Failure},
    settings::Settings,
    setup_error::SetupError,
    terminal::{escape_hidden, notice, print_report_or_json},
};

/// The command's JSON output.
#[derive(Serialize)]
struct RemovalReport {
    /// The id of the app.
    client: &'static str,
    /// Whether any file had something of MELRA's.
    removed: bool,
    files: Vec<FileReport>,
    note: String,
}

#[derive(Serialize)]
struct FileReport {
    path: String,
    #[serde(flatten)]
    removed: Removed,
}

pub(super) fn disconnect_app(app: &App, global: &Global) -> CommandResult {
    let files = ManagedFile::all_of(app, &find_folders(global)?);
    if files.is_empty() {
        return Err(SetupError::NothingToRemove.into());
    }

    // One broken file must not keep the hooks in another, since this is the way out when they stop every call.
    let mut reports = Vec::new();
    let mut refusals = Vec::new();
    for file in files {
        match file.remove_melra() {
            Ok(removed) => reports.push(FileReport { path: file.path.display().to_string(), removed }),
            Err(problem) => refusals.push(SetupError::RemovalRefused { file: file.path, problem }),
        }
    }
    if let Some(last_refusal) = refusals.pop() {
        for line in reports.iter().map(FileReport::render).chain(refusals.iter().map(SetupError::to_string)) {
            notice(&format!("melra: {line}"));
        }
        return Err(last_refusal.into());
    }

    let removed = reports.iter().any(|report| report.removed.is_anything());
    let note = if removed {
        format!("Restart {} for this to take effect. MELRA's history and policy stay.", app.name)
    } else {
        format!("There was nothing to remove for {}.", app.name)
    };
    let report = RemovalReport { client: app.id, removed, files: reports, note };
    print_report_or_json(global, &report, RemovalReport::render)?;
    Ok(exit_code::SUCCESS)
}

/// Finds the workspace as setup does or, if a broken setting prevents that, without the policy's say.
fn find_folders(global: &Global) -> Result<BaseFolders, Failure> {
    let as_in_setup = Settings::read_despite_mode_error(global).and_then(|(settings, _)| {
        let (rules, _digest) = settings.rules()?;
        settings.workspace(&rules)
    });
    let workspace = as_in_setup.unwrap_or_else(|_| {
        let folder = path_variable("MELRA_WORKSPACE").unwrap_or_else(|| Path::new(".").into());
        resolve_links(&std::path::absolute(&folder).unwrap_or(folder))
    });
    Ok(BaseFolders::new(&workspace)?)
}

impl RemovalReport {
    fn render(&self) -> String {
        let lines: Vec<_> = self.files.iter().map(FileReport::render).collect();
        format!("{}\n\n{}", lines.join("\n"), self.note)
    }
}

impl FileReport {
    fn render(&self) -> String {
        let path = escape_hidden(&self.path);
        let parts = match (self.removed.entry, self.removed.hooks) {
            (false, false) => return format!("Found nothing of MELRA's in {path}"),
            (true, false) => "entry",
            (false, true) => "hooks",
            (true, true) => "entry and hooks",
        };
        if self.removed.deleted {
            format!("Deleted {path}, which held only MELRA's {parts}")
        } else {
            format!("Removed MELRA's {parts} from {path}")
        }
    }
}
