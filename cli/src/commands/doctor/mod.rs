//! `melra doctor` checks this installation, and says how to fix each problem that it finds.

mod checks;
mod clients;
mod diagnosis;
mod finding;
mod hooks;
mod probes;

pub(super) use self::diagnosis::Diagnosis;
use crate::{args::Global, failure::CommandResult, settings::Settings, terminal::print_report_or_json};

// The arguments of `melra doctor`, which has none of its own.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Doctor {}

pub(crate) async fn doctor(_arguments: Doctor, global: &Global) -> CommandResult {
    let (settings, mode_error) = Settings::read_despite_mode_error(global)?;
    let diagnosis = Diagnosis::run_checks(&settings, mode_error).await;
    print_report_or_json(global, &diagnosis, Diagnosis::render_all_checks)?;
    Ok(diagnosis.exit_code())
}
