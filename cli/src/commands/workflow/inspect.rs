//! `melra workflow inspect`, `list` and `graph` show runs and definitions. They change nothing.

use std::path::Path;

use melra_actors::{Ledger, now};
use melra_workflows::{Run, RunView, Workflow, WorkflowError};
use serde::Serialize;

use super::{
    plan::DefinitionFile,
    report::{ReportSize, render_report},
    summary::load_mode_flag,
};
use crate::{
    args::Global,
    exit_code,
    failure::{CommandResult, Failure},
    ids,
    session::with_ledger,
    settings::Settings,
    terminal::{
        notice, print, print_json, print_report_or_json,
        report::{Cell, heading_row, relative_time, render_table, short_id, shorten},
        wants_report,
    },
};

const MAX_NAME_CHARS_IN_LIST: usize = 26;

/// The JSON output of `melra workflow list`.
#[derive(Serialize)]
struct RunList {
    workflows: Vec<Run>,
}

pub(super) async fn inspect(settings: &Settings, id_prefix: &str, global: &Global) -> CommandResult {
    if !wants_report(global) {
        let run = with_ledger(settings, async |ledger| {
            let id = ids::find_run(ledger, id_prefix).await?;
            Ok(ledger.view_run(ledger.run(id).await?).await?)
        });
        print_json(&run.await?.ok_or(WorkflowError::NotFound)?)?;
        return Ok(exit_code::SUCCESS);
    }

    let (view, workflow) = load_run_and_definition(settings, id_prefix).await?;
    print(&render_report(&workflow, &view, load_mode_flag(settings, view.run.id).await?, ReportSize::Whole))?;
    Ok(exit_code::SUCCESS)
}

/// Prints a Mermaid flowchart of a definition file or of a run. A file wins if the argument could be either.
pub(super) async fn graph(settings: &Settings, id_or_file: &Path) -> CommandResult {
    let id_prefix = id_or_file.to_string_lossy();
    let chart = if id_or_file.exists() || !ids::could_be_id_prefix(&id_prefix) {
        DefinitionFile::read(id_or_file)?.check()?.mermaid(None)
    } else {
        let (view, workflow) = load_run_and_definition(settings, &id_prefix).await?;
        workflow.mermaid(Some(&view.run))
    };
    print(&chart)?;
    Ok(exit_code::SUCCESS)
}

pub(super) async fn list(settings: &Settings, limit: usize, global: &Global) -> CommandResult {
    let runs = with_ledger(settings, async |ledger| load_latest_runs(ledger, limit).await).await?;
    print_report_or_json(global, &RunList { workflows: runs.unwrap_or_default() }, render_list)?;
    Ok(exit_code::SUCCESS)
}

/// Loads the runs that changed last. A damaged run is reported on stderr and left out, so that it hides no other.
async fn load_latest_runs(ledger: &Ledger, limit: usize) -> Result<Vec<Run>, Failure> {
    let mut runs = Vec::new();
    for listed in ledger.latest_runs(limit).await? {
        match ledger.run(listed.id).await {
            Ok(run) => runs.push(run),
            Err(error @ WorkflowError::HistoryInvalid) => notice(&format!("melra: run {}: {error}", listed.id)),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(runs)
}

fn render_list(list: &RunList) -> String {
    if list.workflows.is_empty() {
        return "No runs yet. `melra demo` starts one.".into();
    }
    let mut rows = vec![heading_row(&["ID", "STATUS", "NAME", "NODES DONE", "UPDATED"])];
    for run in &list.workflows {
        let nodes_done = run.nodes.values().filter(|state| state.status.is_done()).count();
        rows.push(vec![
            Cell::plain(short_id(run.id)),
            Cell::status(run.status),
            Cell::plain(shorten(&run.name, MAX_NAME_CHARS_IN_LIST)),
            Cell::plain(format!("{nodes_done} of {}", run.nodes.len())),
            Cell::plain(relative_time(run.updated_at, now())),
        ]);
    }
    render_table(&rows)
}

async fn load_run_and_definition(settings: &Settings, id_prefix: &str) -> Result<(RunView, Workflow), Failure> {
    let loaded = with_ledger(settings, async |ledger| {
        let id = ids::find_run(ledger, id_prefix).await?;
        Ok((ledger.view_run(ledger.run(id).await?).await?, ledger.workflow(id).await?))
    });
    Ok(loaded.await?.ok_or(WorkflowError::NotFound)?)
}
