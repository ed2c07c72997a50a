//! Commands, run to their end or kept as background jobs. Each runs under a guard, with no shell.

mod attendant;
mod capture;
mod error;
mod git;
mod guard;
mod jobs;
mod launch;
mod order;
mod paths;
mod process;
mod protected;
mod pty;
mod repository;
mod results;
mod sandbox;
mod screen;

use std::{future::ready, path::Path, sync::Arc};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, Fault, Leash, Occasion, Output, Permit, Survey},
    id::JobId,
    operation::{Operation, TerminalOp, terminal::Invocation},
    policy::{Mode, commands},
};

use crate::Surroundings;
pub(crate) use attendant::{Attendant, Program};
use error::Error;
#[cfg(feature = "browser")]
pub(crate) use guard::child::{ChildProgram, Guarded};
pub use guard::{GUARD_SUBCOMMAND, Guard, guard_main};
use jobs::{Job, Jobs};
use launch::Launch;
use process::{End, Launcher};
use results::CommandLine;
pub use sandbox::sandbox_support;

/// Dropping it ends every command that it started; [`Adapter::close`] also waits until they are gone.
pub struct TerminalAdapter {
    surroundings: Surroundings,
    launcher: Launcher,
    jobs: Jobs,
}

impl TerminalAdapter {
    pub fn new(surroundings: Surroundings, guard: Guard) -> Self {
        Self { surroundings, launcher: Launcher::new(guard), jobs: Jobs::new() }
    }

    async fn run(&self, invocation: &Invocation, mode: Mode, leash: &Leash) -> Result<Output, Fault> {
        let (launch, line) = self.ready(invocation, mode, leash).await?;
        let process = self.launcher.launch(launch)?;
        let exit = process.finish(leash).await;
        process.account_to(leash);
        results::ran(&line, &process, exit?)
    }

    async fn start(
        &self,
        invocation: &Invocation,
        interactive: bool,
        mode: Mode,
        leash: &Leash,
    ) -> Result<Output, Fault> {
        let (mut launch, line) = self.ready(invocation, mode, leash).await?;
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
        leash: &Leash,
        act: impl FnOnce(Arc<Job>) -> Action,
    ) -> Result<Output, Fault> {
        let job = self.jobs.find(id)?;
        let outcome = act(job.clone()).await;
        // Afterwards, so that a result which shows the job ended has the job's changes on its receipt.
        job.process.account_to(leash);
        outcome
    }

    /// Everything that comes before the start of a command.
    async fn ready(&self, invocation: &Invocation, mode: Mode, leash: &Leash) -> Result<(Launch, CommandLine), Error> {
        let (Invocation { command, args, .. }, surroundings) = (invocation, self.surroundings.under(mode));
        let mut launch = tokio::select! {
            launch = off_the_runtime(Launch::prepare, &surroundings, invocation) => launch?,
            () = leash.stopped() => return Err(Error::CancelledBeforeStart),
        };
        if commands::name(command) == "git" && commands::only_reads(command, args) {
            git::disarm(&mut launch, &surroundings.policy, &self.launcher, leash).await?;
        }
        if leash.is_stopped() {
            return Err(Error::CancelledBeforeStart);
        }
        let line = CommandLine::new(invocation, Path::new(&launch.order.cwd), &surroundings.policy.workspace);
        Ok((launch, line))
    }
}

async fn off_the_runtime<T: Send + 'static>(
    prepare: fn(&Surroundings, &Invocation) -> Result<T, Error>,
    surroundings: &Surroundings,
    invocation: &Invocation,
) -> Result<T, Error> {
    let (surroundings, invocation) = (surroundings.clone(), invocation.clone());
    tokio::task::spawn_blocking(move || prepare(&surroundings, &invocation)).await.unwrap_or(Err(Error::Closed))
}

async fn stop(job: Arc<Job>, leash: &Leash) -> Result<Output, Fault> {
    let _tether = job.process.tether(leash);
    match job.process.stop().await {
        End::GuardLost => Err(Error::GuardLost.into()),
        _ => results::stopped(&job),
    }
}

#[async_trait]
impl Adapter for TerminalAdapter {
    async fn dispatch(&self, permit: Permit, leash: Leash) -> Result<Output, Fault> {
        let Operation::Terminal(operation) = permit.operation() else {
            return Err(Fault::Refused(format!("operation_capability_unavailable:{}", permit.operation().kind())));
        };
        if leash.is_stopped() {
            return Err(Fault::Stopped);
        }
        let (mode, leash) = (permit.mode(), &leash);
        match operation {
            TerminalOp::Run(invocation) => self.run(invocation, mode, leash).await,
            TerminalOp::Start { invocation, interactive } => self.start(invocation, *interactive, mode, leash).await,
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

    async fn survey(&self, operation: &Operation, _: Occasion) -> Result<Survey, Fault> {
        if let Operation::Terminal(terminal) = operation
            && let Some(invocation) = terminal.invocation()
        {
            off_the_runtime(order::prepare, &self.surroundings, invocation).await?;
        }
        Ok(Survey::default())
    }

    async fn close(&self) {
        self.launcher.close().await;
    }
}
