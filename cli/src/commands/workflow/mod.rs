//! `melra workflow` plans, advances, controls and shows workflow runs. `melra demo` starts a built-in one.

mod advance;
mod approve;
pub(crate) mod args;
mod brief;
mod control;
mod error_line;
mod inspect;
mod plan;
mod progress;
mod report;
mod summary;
mod tree;
mod waiting;

use melra_core::task::workflow_step::Halt;

pub(crate) use self::advance::demo;
use self::{advance::RunSource, args::Workflow, plan::DefinitionFile};
use crate::{args::Global, failure::CommandResult, settings::Settings};

pub(crate) async fn workflow(settings: &Settings, command: Workflow, global: &Global) -> CommandResult {
    match command {
        Workflow::Plan { definition, params } => plan::plan(settings, &definition, params).await,
        Workflow::Advance { run, supplied, brief } => {
            advance::advance_one_wave(settings, &run.id, supplied, brief).await
        }
        Workflow::Run { id, definition, params, supplied, options } => {
            let source = match definition {
                Some(file) => RunSource::New { definition: DefinitionFile::read(&file)?, params },
                // Clap requires an id wherever there is no definition.
                None => RunSource::Stored { id_prefix: id.unwrap_or_default() },
            };
            advance::run_until_blocked(settings, source, supplied, options, global).await
        }
        Workflow::Approve(arguments) => approve::approve(settings, arguments, global).await,
        Workflow::Pause(run) => control::halt(settings, &run.id, Halt::Paused).await,
        Workflow::Suspend(run) => control::halt(settings, &run.id, Halt::Suspended).await,
        Workflow::Cancel(run) => control::halt(settings, &run.id, Halt::Cancelled).await,
        Workflow::Resume(run) => control::resume(settings, &run.id).await,
        Workflow::Retry { run, brief } => control::retry(settings, &run.id, brief, global).await,
        Workflow::Inspect { id } => inspect::inspect(settings, &id, global).await,
        Workflow::List { limit } => inspect::list(settings, limit.into(), global).await,
        Workflow::Graph { id_or_file } => inspect::graph(settings, &id_or_file).await,
    }
}
