//! Commands, run to their end or kept as background jobs. Each runs under a guard, with no shell.

mod capture;
mod error;
mod git;
mod guard;
mod jobs;
mod order;
mod paths;
mod process;
mod results;

use std::path::Path;

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, Fault, Leash, Occasion, Output, Permit, Survey},
    id::JobId,
    operation::{Operation, TerminalOp, terminal::Invocation},
    policy::commands,
};
use tokio::net::unix::pipe;

use crate::Surroundings;
use error::Error;
use guard::protocol::Order;
pub use guard::{GUARD_SUBCOMMAND, Guard, guard_main};
use jobs::{Job, Jobs};
use process::{End, Launcher, Limits};
use results::CommandLine;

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

    async fn run(&self, invocation: &Invocation, leash: &Leash) -> Result<Output, Fault> {
        let (order, line) = self.ready(invocation, leash).await?;
        let process = self.launcher.launch(order, None, limits(invocation))?;
        let exit = process.finish(leash).await?;
        results::ran(&line, &process, exit)
    }

    async fn start(&self, invocation: &Invocation, interactive: bool, leash: &Leash) -> Result<Output, Fault> {
        let (order, line) = self.ready(invocation, leash).await?;
        let executable = order.executable.to_string_lossy().into_owned();
        let open_stdin = || pipe::pipe().and_then(|(ours, theirs)| Ok((ours.into(), theirs.into_blocking_fd()?)));
        let pipe = interactive.then(open_stdin).transpose().map_err(|error| Error::os("no pipe for stdin", &error))?;
        let (stdin, their_stdin) = pipe.unzip();
        let job = self.jobs.admit(|id| {
            Ok(Job { id, line, stdin, process: self.launcher.launch(order, their_stdin, limits(invocation))? })
        })?;
        job.process.detach(leash).await.inspect_err(|_| self.jobs.forget(job.id))?;
        results::started(&job, &executable)
    }

    async fn send(&self, id: JobId, input: &str, append_newline: bool, leash: &Leash) -> Result<Output, Fault> {
        let job = self.jobs.find(id)?;
        let input = if append_newline && !input.ends_with('\n') { format!("{input}\n") } else { input.to_owned() };
        job.send(input.as_bytes(), leash).await?;
        results::sent(&job, input.len())
    }

    async fn stop(&self, id: JobId, leash: &Leash) -> Result<Output, Fault> {
        let job = self.jobs.find(id)?;
        let _tether = job.process.tether(leash);
        match job.process.stop().await {
            End::GuardLost => Err(Error::GuardLost.into()),
            _ => results::stopped(&job),
        }
    }

    /// Everything that comes before the start of a command.
    async fn ready(&self, invocation: &Invocation, leash: &Leash) -> Result<(Order, CommandLine), Error> {
        let Invocation { command, args, .. } = invocation;
        let mut order = tokio::select! {
            order = self.prepare(invocation) => order?,
            () = leash.stopped() => return Err(Error::CancelledBeforeStart),
        };
        if commands::name(command) == "git" && commands::only_reads(command, args) {
            order = git::disarm(order, &self.launcher, limits(invocation), leash).await?;
        }
        if leash.is_stopped() {
            return Err(Error::CancelledBeforeStart);
        }
        let line = CommandLine::new(invocation, Path::new(&order.cwd), &self.surroundings.policy.workspace);
        Ok((order, line))
    }

    async fn prepare(&self, invocation: &Invocation) -> Result<Order, Error> {
        let (surroundings, invocation) = (self.surroundings.clone(), invocation.clone());
        let prepared = tokio::task::spawn_blocking(move || order::prepare(&surroundings, &invocation));
        prepared.await.unwrap_or(Err(Error::Closed))
    }
}

fn limits(invocation: &Invocation) -> Limits {
    let max_output_chars = invocation.max_output_chars.try_into().unwrap_or(usize::MAX);
    Limits { timeout_ms: invocation.timeout_ms, max_output_chars }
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
        match operation {
            TerminalOp::Run(invocation) => self.run(invocation, &leash).await,
            TerminalOp::Start { invocation, interactive } => self.start(invocation, *interactive, &leash).await,
            TerminalOp::Status { job_id } => results::status(&*self.jobs.find(*job_id)?),
            TerminalOp::Output { job_id } => results::output(&*self.jobs.find(*job_id)?),
            TerminalOp::Send { job_id, input, append_newline } => {
                self.send(*job_id, input, *append_newline, &leash).await
            }
            TerminalOp::Stop { job_id } => self.stop(*job_id, &leash).await,
        }
    }

    async fn survey(&self, operation: &Operation, _: Occasion) -> Result<Survey, Fault> {
        if let Operation::Terminal(terminal) = operation
            && let Some(invocation) = terminal.invocation()
        {
            self.prepare(invocation).await?;
        }
        Ok(Survey::default())
    }

    async fn close(&self) {
        self.launcher.close().await;
    }
}

/// What this system can confine a command with, as a receipt's `sandbox` would name it. `None` if nothing.
pub fn sandbox_support() -> Option<String> {
    Some("placeholder".into())
}
