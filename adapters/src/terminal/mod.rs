//! Commands, run to their end or kept as background jobs. Each runs under a guard, with no shell.

mod attendant;
mod capture;
mod error;
mod git;
mod guard;
mod jobs;
mod launch;
mod lookup;
mod order;
mod outer_repository;
mod paths;
mod process;
mod protected;
mod pty;
mod repository;
mod results;
mod sandbox;
mod screen;
mod survey;

use std::{future::ready, path::Path, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Output, Permit, Survey, SurveyPurpose},
    id::JobId,
    operation::{Operation, TerminalOp, terminal::Invocation},
    policy::commands::{self, GitRead},
};

use crate::AdapterContext;
pub(crate) use attendant::{Attendant, Program};
use error::Error;
#[cfg(feature = "browser")]
pub(crate) use guard::child::{ChildProgram, Guarded};
pub use guard::{GUARD_SUBCOMMAND, Guard, guard_main};
use jobs::{Job, Jobs};
use launch::Launch;
use lookup::Approved;
use outer_repository::SearchLimit;
use process::{End, Launcher};
use results::CommandLine;
pub use sandbox::sandbox_support;

/// Dropping it ends every command that it started; [`Adapter::close`] also waits until they are gone.
pub struct TerminalAdapter {
    surroundings: AdapterContext,
    launcher: Launcher,
    jobs: Jobs,
    repository_limit: SearchLimit,
}

impl TerminalAdapter {
    pub fn new(surroundings: AdapterContext, guard: Guard) -> Self {
        let repository_limit = SearchLimit::of(&surroundings.policy.workspace);
        Self { surroundings, launcher: Launcher::new(guard), jobs: Jobs::new(), repository_limit }
    }

    async fn run(&self, invocation: &Invocation, permit: &Permit, leash: &DispatchHandle) -> Result<Output, Fault> {
        let (launch, line) = self.ready(invocation, permit, leash).await?;
        let process = self.launcher.launch(launch)?;
        let end = process.finish(leash).await;
        process.account_to(leash);
        results::ran(&line, &process, end)
    }

    async fn start(
        &self,
        invocation: &Invocation,
        interactive: bool,
        permit: &Permit,
        leash: &DispatchHandle,
    ) -> Result<Output, Fault> {
        let (mut launch, line) = self.ready(invocation, permit, leash).await?;
        let executable = launch.order.executable.to_string_lossy().into_owned();
        let stdin = interactive.then(|| launch.open_input()).transpose()?.map(Into::into);
        let job = self.jobs.admit(|id| Ok(Job { id, line, stdin, process: self.launcher.launch(launch)? }))?;
        let detached = job.process.detach(leash).await;
        job.process.account_to(leash);
        detached.inspect_err(|_| self.jobs.forget(job.id))?;
        results::started(&job, &executable)
    }

    async fn on_job<Action: Future<Output = Result<Output, Fault>>>(
        &self,
        id: JobId,
        leash: &DispatchHandle,
        act: impl FnOnce(Arc<Job>) -> Action,
    ) -> Result<Output, Fault> {
        let job = self.jobs.find(id)?;
        let outcome = act(job.clone()).await;
        // Afterwards, so that a result which shows the job ended has the job's changes on its receipt.
        job.process.account_to(leash);
        outcome
    }

    /// Everything that comes before the start of a command.
    async fn ready(
        &self,
        invocation: &Invocation,
        permit: &Permit,
        leash: &DispatchHandle,
    ) -> Result<(Launch, CommandLine), Error> {
        let Invocation { command, args, .. } = invocation;
        let surroundings = self.surroundings.under(permit.mode());
        let approved = Approved::by(permit);
        let limit = self.repository_limit;
        let preparing = off_the_runtime(&surroundings, invocation, move |surroundings, invocation| {
            Launch::prepare(surroundings, invocation, &approved, limit)
        });
        let mut launch = tokio::select! {
            launch = preparing => launch?,
            () = leash.stopped() => return Err(Error::CancelledBeforeStart),
        };
        if commands::name(command) == "git"
            && commands::only_reads(command, args)
            && let Some(call) = GitRead::parse(args)
        {
            git::disarm(&mut launch, &call, &surroundings.policy, &self.launcher, leash).await?;
        }
        if leash.is_stopped() {
            return Err(Error::CancelledBeforeStart);
        }
        let line = CommandLine::new(invocation, Path::new(&launch.order.cwd), &surroundings.policy.workspace);
        Ok((launch, line))
    }
}

async fn off_the_runtime<T: Send + 'static>(
    surroundings: &AdapterContext,
    invocation: &Invocation,
    prepare: impl FnOnce(&AdapterContext, &Invocation) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let surroundings = surroundings.clone();
    let invocation = invocation.clone();
    tokio::task::spawn_blocking(move || prepare(&surroundings, &invocation)).await.unwrap_or(Err(Error::Closed))
}

async fn stop(job: Arc<Job>, leash: &DispatchHandle) -> Result<Output, Fault> {
    let _tether = job.process.tether(leash);
    match job.process.stop().await {
        End::GuardLost => Err(Error::GuardLost.into()),
        _ => results::stopped(&job),
    }
}

#[async_trait]
impl Adapter for TerminalAdapter {
    async fn dispatch(&self, permit: Permit, leash: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Terminal(operation) = permit.operation() else {
            return Err(Fault::Refused(format!("operation_capability_unavailable:{}", permit.operation().kind())));
        };
        if leash.is_stopped() {
            return Err(Fault::Stopped);
        }
        let leash = &leash;
        match operation {
            TerminalOp::Run(invocation) => self.run(invocation, &permit, leash).await,
            TerminalOp::Start { invocation, interactive } => self.start(invocation, *interactive, &permit, leash).await,
            TerminalOp::Status { job_id } => self.on_job(*job_id, leash, |job| ready(results::status(&job))).await,
            TerminalOp::Output { job_id } => self.on_job(*job_id, leash, |job| ready(results::output(&job))).await,
            TerminalOp::Send { job_id, input, append_newline } => {
                let send =
                    |job: Arc<Job>| async move { results::sent(&job, job.send(input, *append_newline, leash).await?) };
                self.on_job(*job_id, leash, send).await
            }
            TerminalOp::Stop { job_id } => self.on_job(*job_id, leash, |job| stop(job, leash)).await,
        }
    }

    async fn survey(&self, operation: &Operation, _: SurveyPurpose) -> Result<Survey, Fault> {
        let Operation::Terminal(operation) = operation else { return Ok(Survey::default()) };
        let surveyed = match operation {
            TerminalOp::Run(invocation) | TerminalOp::Start { invocation, .. } => {
                off_the_runtime(&self.surroundings, invocation, survey::of_command).await
            }
            TerminalOp::Send { job_id, .. } => {
                self.jobs.find(*job_id).and_then(|job| job.input().map(|_| Survey::default()))
            }
            TerminalOp::Status { job_id } | TerminalOp::Output { job_id } | TerminalOp::Stop { job_id } => {
                self.jobs.find(*job_id).map(|_| Survey::default())
            }
        };
        match surveyed.map_err(Fault::from) {
            Err(obstacle @ Fault::Refused(_)) => Ok(Survey { obstacle: Some(obstacle), ..Survey::default() }),
            surveyed => surveyed,
        }
    }

    async fn close(&self) {
        self.launcher.close().await;
    }
}
