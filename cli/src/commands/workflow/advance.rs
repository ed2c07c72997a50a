//! `melra workflow advance`, `melra workflow run` and `melra demo` execute the nodes of a run.
//!
//! On a terminal, `melra workflow run` also asks for the approvals and answers that the run waits for. The store is
//! closed while the person is asked.
//!
//! An advance is one call that moves a run forward. A wave is the nodes that are ready at one moment, and a step is a
//! task that a node started.

use std::io::IsTerminal;

use futures::future::OptionFuture;
use melra_actors::{AdvanceReport, AdvanceRequest, Kernel};
use melra_core::{
    id::{RunId, TaskId},
    input::parse_document,
    policy::Mode,
    refusal::Refusal,
};
use melra_workflows::{Caller, NodeKind, NodeStatus, Run, RunStatus, Until};
use serde::Serialize;
use serde_json::Value;

use super::{
    args::{MAX_INPUT_CHARS, Params, Supplied},
    control::operator_caller,
    plan::plan_run,
    progress,
    summary::{describe_status, exit_code_for, load_mode_flag},
};
use crate::{
    args::Global,
    commands::approval_request::ApprovalRequest,
    failure::{CommandResult, Failure},
    ids,
    session::{with_kernel, with_ledger},
    settings::{Settings, mode_flag},
    signals,
    terminal::{notice, print_json, prompt, report::short_id},
};

/// The run that `melra workflow run` works on.
pub(super) enum RunSource {
    Stored { id_prefix: String },
    New { definition: Value, params: Params },
}

/// The JSON output of `melra demo`.
#[derive(Serialize)]
struct DemoOutput<'a> {
    example: &'a str,
    workflow: &'a Run,
    next: String,
}

/// Runs the nodes that are ready at this moment, and no others.
pub(super) async fn advance_one_wave(settings: &Settings, id_prefix: &str, supplied: Supplied) -> CommandResult {
    let advanced = with_kernel(settings, async |kernel| {
        let id = ids::find_run_to_change(kernel.ledger(), id_prefix).await?;
        advance(kernel, id, Until::Wave, supplied).await
    })
    .await?;

    print_json(&advanced)?;
    Ok(exit_code_for(advanced.run.status))
}

/// Advances a run until it has ended, or waits for something that the person does not give.
pub(super) async fn run_until_blocked(
    settings: &Settings,
    source: RunSource,
    supplied: Supplied,
    global: &Global,
) -> CommandResult {
    let mut advanced = with_kernel(settings, async |kernel| {
        let id = find_or_plan_run(kernel, source).await?;
        advance(kernel, id, Until::Blocked, supplied).await
    })
    .await?;

    let id = advanced.run.id;
    while let Some(supplied) = ask_to_unblock(settings, &advanced.run, global).await? {
        let next = with_kernel(settings, async |kernel| advance(kernel, id, Until::Blocked, supplied).await).await?;
        advanced.extend(next);
    }

    print_json(&advanced)?;
    if std::io::stderr().is_terminal() {
        notice(&describe_status(&advanced.run, load_mode_flag(settings, id).await?));
    }
    Ok(exit_code_for(advanced.run.status))
}

async fn find_or_plan_run(kernel: &Kernel, source: RunSource) -> Result<RunId, Failure> {
    match source {
        RunSource::Stored { id_prefix } => ids::find_run_to_change(kernel.ledger(), &id_prefix).await,
        RunSource::New { definition, params } => {
            let id = plan_run(kernel, definition, params).await?.id;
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
    let definition = parse_document(include_bytes!("../../../../examples/workflows/restart-safe.json"));
    let definition = definition.map_err(|problem| Refusal::InvalidArguments(problem.into()))?;
    let advanced = with_kernel(settings, async |kernel| {
        let run = plan_run(kernel, definition, Params::default()).await?;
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

/// Asks the person for the approvals or the answer that the run waits for. Returns what the next advance is to be
/// given, or `None` if the person gave nothing that would move the run.
async fn ask_to_unblock(settings: &Settings, run: &Run, global: &Global) -> Result<Option<Supplied>, Failure> {
    // A failed run may wait for the approval of a step of its rollback.
    let may_be_waiting =
        matches!(run.status, RunStatus::AwaitingApproval | RunStatus::AwaitingInput | RunStatus::Failed);
    if !may_be_waiting || global.json || !prompt::is_interactive() {
        return Ok(None);
    }
    if ask_for_step_approvals(settings, run).await? {
        // The approvals are in the store already, so the next advance needs nothing more.
        return Ok(Some(Supplied::default()));
    }
    if run.status == RunStatus::Failed {
        return Ok(None);
    }
    ask_for_input(settings, run).await
}

/// Asks the question of each node that awaits input, until the person answers one.
async fn ask_for_input(settings: &Settings, run: &Run) -> Result<Option<Supplied>, Failure> {
    let workflow = with_ledger(settings, async |ledger| Ok(ledger.workflow(run.id).await?)).await?;
    for (position, (node_id, state)) in run.nodes.iter().enumerate() {
        if state.status != NodeStatus::AwaitingInput {
            continue;
        }
        let (choices, max_chars) = match workflow.as_ref().map(|workflow| &workflow.nodes[position].kind) {
            Some(NodeKind::HumanInput { choices, max_length, .. }) => (choices.as_slice(), *max_length),
            _ => (&[][..], MAX_INPUT_CHARS),
        };
        let question = state.prompt.as_deref().unwrap_or_default();
        if let Some(answer) = prompt::ask_node_input(node_id, question, choices, max_chars).await? {
            return Ok(Some(Supplied { input: vec![(node_id.clone(), answer)], ..Supplied::default() }));
        }
    }
    Ok(None)
}

/// Asks about each waiting step until the person declines one, which stays waiting. Returns whether they approved any.
async fn ask_for_step_approvals(settings: &Settings, run: &Run) -> Result<bool, Failure> {
    let steps = with_ledger(settings, async |ledger| Ok(ledger.open_steps(run.id).await?)).await?.unwrap_or_default();
    let policy = settings.policy()?;
    let mut has_approved_any = false;
    for &step in &steps {
        let Some(request) = load_approval_request(settings, step, policy.rules.mode).await? else { continue };
        let flag = mode_flag(request.task.mode);
        if !has_approved_any && steps.len() > 1 {
            notice(&format!(
                "{} steps wait. `melra workflow approve {}{flag}` approves a whole run at once.",
                steps.len(),
                short_id(run.id)
            ));
        }

        let Some(consent) = request.ask(settings, &policy).await? else {
            notice(&format!(
                "Not approved. The step still waits; `melra approve {}{flag} --deny` refuses it and rolls the run back.",
                short_id(step)
            ));
            break;
        };
        match with_kernel(settings, async |kernel| request.approve(kernel, consent).await).await {
            // If the wait has expired meanwhile, the next advance renews it and the person is asked again.
            Ok(_) | Err(Failure::Refused(Refusal::ApprovalExpired)) => has_approved_any = true,
            Err(failure) => return Err(failure),
        }
    }
    Ok(has_approved_any)
}

/// Returns `None` unless the task of `step` needs an approval that can be given in `mode`.
async fn load_approval_request(
    settings: &Settings,
    step: TaskId,
    mode: Mode,
) -> Result<Option<ApprovalRequest>, Failure> {
    let request = with_ledger(settings, async |ledger| {
        let task = ledger.task(step).await?;
        if !task.needs_approval(mode) || mode < task.mode {
            return Ok(None);
        }
        ApprovalRequest::load(ledger, task).await.map(Some)
    });
    Ok(request.await?.flatten())
}
