//! `melra workflow advance`, `melra workflow run` and `melra demo` execute the nodes of a run.
//!
//!
//! An advance is one call that moves a run forward. A wave is the nodes that are ready at one moment, and a step is a
//! task that a node started.

use std::io::IsTerminal;

use futures::future::OptionFuture;
use melra_actors::{AdvanceReport, AdvanceRequest, Kernel};
use melra_core::{id::RunId, refusal::Refusal};
use melra_workflows::{Caller, Run, Until, WorkflowError};
use serde::Serialize;

use super::{
    args::{Brief, Params, RunOptions, Supplied},
    brief::BriefRun,
    control::operator_caller,
    plan::DefinitionFile,
    progress,
    report::{ReportSize, render_report},
    summary::{describe_status, exit_code_for},
    waiting::Waiter,
};
use crate::{
    args::Global,
    failure::{CommandResult, Failure},
    ids,
    session::{with_kernel, with_ledger},
    settings::{Settings, mode_flag},
    signals,
    terminal::{notice, print, print_json, report::short_id, wants_report},
};

/// The run that `melra workflow run` works on.
pub(super) enum RunSource {
    Stored { id_prefix: String },
    New { definition: DefinitionFile, params: Params },
}

/// The JSON output of `melra demo`.
#[derive(Serialize)]
struct DemoOutput<'a> {
    example: &'a str,
    workflow: &'a Run,
    next: String,
}

/// Runs the nodes that are ready at this moment, and no others.
pub(super) async fn advance_one_wave(
    settings: &Settings,
    id_prefix: &str,
    supplied: Supplied,
    brief: Brief,
) -> CommandResult {
    let advanced = with_kernel(settings, async |kernel| {
        let id = ids::find_run_to_change(kernel.ledger(), id_prefix).await?;
        advance(kernel, id, Until::Wave, supplied).await
    })
    .await?;
    print_outcome(settings, advanced, if brief.is_brief { Output::BriefJson } else { Output::Json }).await
}

/// Advances a run until it has ended, or waits for something that nobody gives.
pub(super) async fn run_until_blocked(
    settings: &Settings,
    source: RunSource,
    supplied: Supplied,
    options: RunOptions,
    global: &Global,
) -> CommandResult {
    let mut waiter = Waiter::new(settings, options.wait, global);
    let mut advanced = with_kernel(settings, async |kernel| {
        let id = find_or_plan_run(kernel, source).await?;
        waiter.note_decisions(kernel, id).await?;
        advance(kernel, id, Until::Blocked, supplied).await
    })
    .await?;

    let id = advanced.run.id;
    let mut next_inputs = waiter.until_unblocked(&advanced.run).await?;
    while let Some(supplied) = next_inputs {
        let next = with_kernel(settings, async |kernel| {
            waiter.note_decisions(kernel, id).await?;
            advance(kernel, id, Until::Blocked, supplied.clone()).await
        });
        next_inputs = match next.await {
            Ok(next) => {
                advanced.extend(next);
                waiter.until_unblocked(&advanced.run).await?
            }
            // Whoever decided elsewhere may be advancing the run too, or may have paused it.
            Err(Failure::Workflow(WorkflowError::LeaseHeld) | Failure::Refused(Refusal::WorkflowHalted(_))) => {
                advanced.run = waiter.until_released(id).await?;
                advanced.run.status.halt().is_none().then_some(supplied)
            }
            Err(failure) => return Err(failure),
        };
    }

    let output = match (options.brief.is_brief, wants_report(global)) {
        (true, _) => Output::BriefJson,
        (false, true) => Output::Report,
        (false, false) => Output::JsonAndStatus,
    };
    print_outcome(settings, advanced, output).await
}

/// How the outcome of an advance is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Json,
    /// The JSON, and a sentence for a person who watches stderr.
    JsonAndStatus,
    BriefJson,
    Report,
}

async fn print_outcome(settings: &Settings, advanced: AdvanceReport, output: Output) -> CommandResult {
    let id = advanced.run.id;
    let loaded = with_ledger(settings, async |ledger| {
        let workflow = if output == Output::Report { Some(ledger.workflow(id).await?) } else { None };
        Ok((ledger.view_advance(advanced).await?, ledger.run_mode(id).await?, workflow))
    });
    let (advanced, mode, workflow) = loaded.await?.ok_or(WorkflowError::NotFound)?;
    let run = &advanced.run.run;
    match (output, workflow) {
        (_, Some(workflow)) => print(&render_report(&workflow, &advanced.run, mode_flag(mode), ReportSize::Summary))?,
        (Output::BriefJson, None) => print_json(&BriefRun::new(&advanced.run, mode_flag(mode)))?,
        (_, None) => print_json(&advanced)?,
    }
    if output == Output::JsonAndStatus && std::io::stderr().is_terminal() {
        notice(&describe_status(run, mode_flag(mode)));
    }
    Ok(exit_code_for(run.status))
}

async fn find_or_plan_run(kernel: &Kernel, source: RunSource) -> Result<RunId, Failure> {
    match source {
        RunSource::Stored { id_prefix } => ids::find_run_to_change(kernel.ledger(), &id_prefix).await,
        RunSource::New { definition, params } => {
            let id = definition.plan_run(kernel, params).await?.id;
            // The id is shown at once, because a process that is killed prints no result.
            notice(&format!(
                "Planned run {id}. If this is cut short, `melra workflow run {}{}` carries on.",
                short_id(id),
                mode_flag(kernel.policy().rules.mode)
            ));
            Ok(id)
        }
    }
}

/// Plans the built-in example workflow, and runs its first wave.
pub(crate) async fn demo(settings: &Settings, example: &str) -> CommandResult {
    let definition = DefinitionFile::from_json(include_bytes!("../../../../examples/workflows/restart-safe.json"))?;
    let advanced = with_kernel(settings, async |kernel| {
        let run = definition.plan_run(kernel, Params::default()).await?;
        advance(kernel, run.id, Until::Wave, Supplied::default()).await
    });
    let run = advanced.await?.run;

    let id = short_id(run.id);
    let next = format!(
        "The read is done and stored. Go on from a new process with `melra workflow advance {id}`, one wave at a time, \
         or with `melra workflow run {id}`, which asks before it writes durable-core-result.txt."
    );
    print_json(&DemoOutput { example, workflow: &run, next })?;
    Ok(exit_code_for(run.status))
}

/// Advances a run once. A first signal lets the steps in flight finish, and a second one cancels them.
async fn advance(kernel: &Kernel, id: RunId, until: Until, supplied: Supplied) -> Result<AdvanceReport, Failure> {
    // Answers are recorded under the operator's name. Without any, the command needs no more rights than an agent.
    let caller = if supplied.input.is_empty() { Caller::Agent } else { operator_caller(kernel)? };
    let inputs = supplied.input.into_iter().collect();
    let mut request = AdvanceRequest { approvals: supplied.approval, inputs, ..AdvanceRequest::new(until, caller) };
    let display = if until == Until::Blocked { progress::attach_display(&mut request) } else { None };

    let termination = signals::listen_for_termination()?;
    let stop = request.stop.clone();
    kernel.start_brief_recovery();
    let mut advancing = std::pin::pin!(async {
        let (result, _) = tokio::join!(kernel.advance(id, request), OptionFuture::from(display));
        result
    });
    let code = tokio::select! {
        result = &mut advancing => return Ok(result?),
        code = termination => code,
    };

    stop.cancel();
    signals::interrupt_kernel_on_termination(kernel)?;
    notice("\nStopping once the steps in flight have ended. Interrupt again to cancel them.");
    advancing.await?;
    let flag = mode_flag(kernel.policy().rules.mode);
    Err(Failure::Interrupted { code, advice: format!("`melra workflow run {}{flag}` carries on", short_id(id)) })
}
