//! `melra workflow` and `melra demo`

mod advance;
mod approve;
pub(crate) mod args;
mod look;
mod progress;

use std::{fs::File, path::Path};

use melra_actors::Kernel;
use melra_core::{
    input::{Problems, parse_document},
    refusal::Refusal,
    task::step::Halt,
};
use melra_workflows::{Caller, Run, RunStatus};
use serde_json::Value;

use crate::{
    args::Global,
    failure::{Failure, Outcome},
    ids,
    session::with_kernel,
    settings::{Settings, operator, read_bounded},
    terminal::print_json,
    yaml::parse_yaml,
};
pub(super) use advance::demo;
use args::{Params, RunToChange, Workflow};

pub(super) async fn workflow(settings: &Settings, command: Workflow, global: &Global) -> Outcome {
    match command {
        Workflow::Plan { definition, params } => {
            let definition = read_definition(&definition)?;
            print_json(&with_kernel(settings, async |kernel| plan(kernel, definition, params).await).await?).map(|()| 0)
        }
        Workflow::Advance { run, supplied } => advance::wave(settings, &run.id, supplied).await,
        Workflow::Run { id, definition, params, supplied } => {
            let start = match definition {
                Some(file) => advance::Start::New(read_definition(&file)?, params),
                None => advance::Start::Stored(id.unwrap_or_default()),
            };
            advance::until_blocked(settings, start, supplied, global).await
        }
        Workflow::Approve(arguments) => approve::approve(settings, arguments, global).await,
        Workflow::Pause(run) => control(settings, run, Some(Halt::Paused)).await.map(|_| 0),
        Workflow::Suspend(run) => control(settings, run, Some(Halt::Suspended)).await.map(|_| 0),
        Workflow::Cancel(run) => {
            Ok(u8::from(control(settings, run, Some(Halt::Cancelled)).await? != RunStatus::Cancelled))
        }
        Workflow::Resume(run) => control(settings, run, None).await.map(exit_code),
        Workflow::Inspect { id } => look::inspect(settings, &id, global).await,
        Workflow::List { limit } => look::list(settings, limit.into(), global).await,
        Workflow::Graph { id_or_file } => look::graph(settings, &id_or_file).await,
    }
}

fn as_operator(kernel: &Kernel) -> Result<Caller, Failure> {
    Ok(Caller::Operator { name: operator()?, mode: kernel.policy().rules.mode })
}

fn exit_code(status: RunStatus) -> u8 {
    match status {
        RunStatus::AwaitingApproval => 3,
        RunStatus::AwaitingInput => 4,
        RunStatus::Failed | RunStatus::Cancelled | RunStatus::RecoveryRequired => 2,
        _ => 0,
    }
}

async fn plan(kernel: &Kernel, definition: Value, params: Params) -> Result<Run, Failure> {
    Ok(kernel
        .plan_workflow(definition, params.param.into_iter().map(|(name, value)| (name, value.into())).collect())
        .await?)
}

/// Halts a run, or for `None` resumes it, and prints it.
async fn control(
    settings: &Settings,
    RunToChange { id }: RunToChange,
    halt: Option<Halt>,
) -> Result<RunStatus, Failure> {
    let run = with_kernel(settings, async |kernel| {
        let by = as_operator(kernel)?;
        let id = ids::run_to_change(kernel.ledger(), &id).await?;
        Ok(match halt {
            Some(halt) => kernel.halt_workflow(id, halt, by).await?,
            None => kernel.resume_workflow(id, by).await?,
        })
    });
    let run = run.await?;
    print_json(&run).map(|()| run.status)
}

/// YAML if the file's name says so, and otherwise JSON.
fn read_definition(file: &Path) -> Result<Value, Failure> {
    let bytes = read_bounded(&file.display().to_string(), File::open(file))?;
    let is_yaml = file
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"));
    let document = if is_yaml { parse_yaml(&bytes) } else { parse_document(&bytes) };
    Ok(document.map_err(|problem| Refusal::InvalidArguments(Problems::from(problem)))?)
}
