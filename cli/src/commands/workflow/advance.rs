//! `melra workflow advance`, `melra workflow run` and `melra demo`

use std::io::IsTerminal;

use melra_actors::{Advance, Advanced, Kernel};
use melra_core::{id::RunId, input::parse_document, refusal::Refusal};
use melra_workflows::{Caller, NodeKind, NodeStatus, Run, RunStatus, Until};
use serde::Serialize;
use serde_json::Value;

use super::{
    args::{Params, Supplied},
    exit_code, look, plan, progress,
};
use crate::{
    args::Global,
    failure::{Failure, Outcome},
    ids,
    session::{with_kernel, with_ledger},
    settings::{Settings, mode_flag},
    signals,
    terminal::{
        notice, print_json,
        prompt::{self, Question},
        report::short_id,
    },
};

pub(super) enum Start {
    Stored(String),
    New(Value, Params),
}

pub(super) async fn wave(settings: &Settings, id: &str, supplied: Supplied) -> Outcome {
    let advanced = with_kernel(settings, async |kernel| {
        advance(kernel, ids::run_to_change(kernel.ledger(), id).await?, Until::Wave, supplied).await
    });
    let advanced = advanced.await?;
    print_json(&advanced).map(|()| exit_code(advanced.run.status))
}

pub(super) async fn until_blocked(settings: &Settings, start: Start, supplied: Supplied, global: &Global) -> Outcome {
    let first = with_kernel(settings, async |kernel| {
        let id = match start {
            Start::Stored(id) => ids::run_to_change(kernel.ledger(), &id).await?,
            Start::New(definition, params) => {
                let id = plan(kernel, definition, params).await?.id;
                // Said now, because a process that is killed prints no reply.
                notice(&format!(
                    "Planned run {id}. If this is cut short, `melra workflow run {}{}` carries on.",
                    short_id(id),
                    mode_flag(kernel.policy().rules.mode)
                ));
                id
            }
        };
        advance(kernel, id, Until::Blocked, supplied).await
    });
    let mut all = first.await?;
    while let Some(supplied) = ask(settings, &all.run, global).await? {
        let id = all.run.id;
        all.extend(with_kernel(settings, async |kernel| advance(kernel, id, Until::Blocked, supplied).await).await?);
    }
    print_json(&all)?;
    if std::io::stderr().is_terminal() {
        notice(&look::verdict(&all.run, look::flag_for(settings, all.run.id).await?));
    }
    Ok(exit_code(all.run.status))
}

pub(crate) async fn demo(settings: &Settings, example: &str) -> Outcome {
    #[derive(Serialize)]
    struct Reply<'a> {
        example: &'a str,
        workflow: &'a Run,
        next: String,
    }
    let definition = parse_document(include_bytes!("../../../../examples/workflows/restart-safe.json"));
    let definition = definition.map_err(|problem| Refusal::InvalidArguments(problem.into()))?;
    let advanced = with_kernel(settings, async |kernel| {
        advance(kernel, plan(kernel, definition, Params::default()).await?.id, Until::Wave, Supplied::default()).await
    });
    let run = advanced.await?.run;
    let id = short_id(run.id);
    let next = format!(
        "The read is done and stored. Go on from a new process with `melra workflow advance {id}`, one wave at a time, \
         or with `melra workflow run {id}`, which asks before it writes durable-core-result.txt."
    );
    print_json(&Reply { example, workflow: &run, next }).map(|()| exit_code(run.status))
}

/// A first signal lets the steps in flight finish, and a second one cancels them.
async fn advance(
    kernel: &Kernel,
    id: RunId,
    until: Until,
    Supplied { approval, input }: Supplied,
) -> Result<Advanced, Failure> {
    let by = if input.is_empty() { Caller::Agent } else { super::as_operator(kernel)? };
    let mut advance = Advance { approvals: approval, inputs: input.into_iter().collect(), ..Advance::new(until, by) };
    let display = (until == Until::Blocked).then(|| progress::show(&mut advance)).flatten();
    let ending = signals::ending()?;
    let stop = advance.stop.clone();
    kernel.start_recovery();
    let mut advancing = std::pin::pin!(async {
        tokio::join!(kernel.advance(id, advance), futures::future::OptionFuture::from(display)).0
    });
    let code = tokio::select! {
        advanced = &mut advancing => return Ok(advanced?),
        code = ending => code,
    };
    stop.cancel();
    signals::interrupt_on_ending(kernel)?;
    notice("\nStopping once the steps in flight have ended. Interrupt again to cancel them.");
    advancing.await?;
    let flag = mode_flag(kernel.policy().rules.mode);
    Err(Failure::Interrupted { code, advice: format!("`melra workflow run {}{flag}` carries on", short_id(id)) })
}

/// Puts what the run waits for to the person. `None` if they give nothing that would move it.
async fn ask(settings: &Settings, run: &Run, global: &Global) -> Result<Option<Supplied>, Failure> {
    let can_move = matches!(run.status, RunStatus::AwaitingApproval | RunStatus::AwaitingInput | RunStatus::Failed);
    if !can_move || global.json || !prompt::is_possible() {
        return Ok(None);
    }
    if approve_steps(settings, run).await? {
        return Ok(Some(Supplied::default()));
    }
    let asking = run.nodes.iter().enumerate().filter(|(_, (_, state))| state.status == NodeStatus::AwaitingInput);
    let workflow = with_ledger(settings, async |ledger| Ok(ledger.workflow(run.id).await?)).await?;
    for (at, (id, state)) in asking.filter(|_| run.status != RunStatus::Failed) {
        let (choices, longest) = match workflow.as_ref().map(|workflow| &workflow.nodes[at].kind) {
            Some(NodeKind::HumanInput { choices, max_length, .. }) => (choices.as_slice(), *max_length),
            _ => (&[][..], 10_000),
        };
        if let Some(answer) = prompt::answer(id, state.prompt.as_deref().unwrap_or_default(), choices, longest).await? {
            return Ok(Some(Supplied { input: vec![(id.clone(), answer)], ..Supplied::default() }));
        }
    }
    Ok(None)
}

/// Asks about each waiting step until the person declines one, which stays waiting. False if they approved none.
async fn approve_steps(settings: &Settings, run: &Run) -> Result<bool, Failure> {
    let steps = with_ledger(settings, async |ledger| Ok(ledger.open_steps(run.id).await?)).await?.unwrap_or_default();
    let policy = settings.policy()?;
    let mut approved = false;
    for &step in &steps {
        let found = with_ledger(settings, async |ledger| {
            let task = ledger.task(step).await?;
            let asks = task.needs_approval(policy.rules.mode) && policy.rules.mode >= task.mode;
            if asks { Question::about(ledger, task).await.map(Some) } else { Ok(None) }
        });
        let Some(Some(question)) = found.await? else { continue };
        let flag = mode_flag(question.task.mode);
        if !approved && steps.len() > 1 {
            notice(&format!(
                "{} steps wait. `melra workflow approve {}{flag}` approves a whole run at once.",
                steps.len(),
                short_id(run.id)
            ));
        }
        let consent = question.ask(&policy).await?;
        if consent.is_none() {
            notice(&format!(
                "Not approved. The step still waits; `melra approve {}{flag} --deny` refuses it and rolls the run back.",
                short_id(step)
            ));
            return Ok(approved);
        }
        match with_kernel(settings, async |kernel| question.approve(kernel, consent).await).await {
            // The next advance asks anew.
            Ok(_) | Err(Failure::Refused(Refusal::ApprovalExpired)) => approved = true,
            Err(failure) => return Err(failure),
        }
    }
    Ok(approved)
}
