//! Implements `Adapter` for terminal operations, by routing each action to the code that performs it.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use melra_core::policy::{CommandAccess, NetworkAccess, findings::SurveyFindings};
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Output, Permit, Survey, SurveyPurpose},
    id::JobId,
    operation::{Operation, TerminalOp, terminal::Invocation},
    policy::{
        Policy,
        commands::{self, GitRead},
    },
};
use melra_supervision::Parent;

use super::{
    approved_executable::ApprovedExecutable, command_line::CommandLine, error::TerminalError, findings, git_read,
    guard::GuardConfig, jobs::JobTable, prepared_command::PreparedCommand, process::Launcher,
    repository::SearchLimitProbe, results, survey,
};
use crate::{AdapterContext, file::NamedPathFinder, replaceable::Replaceable};

/// Performs `terminal` operations: runs commands, and keeps background jobs.
///
/// Dropping the adapter ends every command that it started. [`Adapter::close`] also waits until they are gone.
pub struct TerminalAdapter {
    context: Replaceable<AdapterContext>,
    launcher: Launcher,
    jobs: JobTable,
    repository_search_limit: Arc<SearchLimitProbe>,
    path_finder: Arc<NamedPathFinder>,
}

impl TerminalAdapter {
    /// Creates an adapter that starts each command under a guard, as `guard` describes. A guard is the helper process
    /// that starts a command, confines it, and kills its whole process tree.
    pub fn new(context: AdapterContext, guard: GuardConfig) -> Self {
        let repository_search_limit = SearchLimitProbe::start(&context.policy.workspace);
        let jobs = JobTable::new(Parent::current());
        Self {
            context: Replaceable::new(context),
            launcher: Launcher::new(guard),
            jobs,
            repository_search_limit,
            path_finder: Arc::default(),
        }
    }

    /// Runs a command to its end.
    async fn run(
        &self,
        operation: &TerminalOp,
        invocation: &Invocation,
        permit: &Permit,
        handle: &DispatchHandle,
    ) -> Result<Output, Fault> {
        let (mut command, _) = self.prepare(operation, invocation, permit, handle).await?;
        let denied_files = command.denied_files.take();
        let command_line = self.command_line(operation, invocation, &command);

        let process = self.launcher.launch(command)?;
        let outcome = process.run_to_end(handle).await;
        process.record_confinement(handle);

        let mut denied_paths_changed = Vec::new();
        if let Some(denied_files) = denied_files {
            let comparing = tokio::task::spawn_blocking(move || denied_files.changed());
            denied_paths_changed = comparing.await.map_err(|_| TerminalError::Interrupted)?;
        }
        results::run_result(&command_line, outcome, &process.snapshot(), &denied_paths_changed)
    }

    /// Starts a command as a background job, which outlives the task.
    async fn start_job(
        &self,
        operation: &TerminalOp,
        invocation: &Invocation,
        interactive: bool,
        permit: &Permit,
        handle: &DispatchHandle,
    ) -> Result<Output, Fault> {
        let (mut command, access) = self.prepare(operation, invocation, permit, handle).await?;
        let command_line = self.command_line(operation, invocation, &command);
        let executable = command.spec.executable.to_string_lossy().into_owned();
        let is_confined =
            access.relies_on_sandbox && access.network != NetworkAccess::Open && access.approved_paths.is_empty();
        let stdin = if interactive { Some(command.open_stdin()?) } else { None };

        let job = self.jobs.start(&self.launcher, command, command_line, is_confined, stdin, handle).await?;
        results::start_result(&job, &executable, interactive)
    }

    /// Writes `input` to the stdin of a job.
    async fn send_input(
        &self,
        job_id: JobId,
        input: &str,
        append_newline: bool,
        handle: &DispatchHandle,
    ) -> Result<Output, Fault> {
        let job = self.jobs.find(job_id)?;
        let written = job.send_input(input, append_newline, handle).await;
        // The snapshot is taken after a failure too, because that is what fills in the receipt.
        let snapshot = job.snapshot(handle).await;
        let bytes = written?;
        // The input has been sent, so an error from here on must not say that nothing happened.
        results::send_result(&snapshot.map_err(|_| TerminalError::JobLostDuringAction)?, bytes)
    }

    /// Makes every check and preparation that comes before the start of a command.
    async fn prepare(
        &self,
        operation: &TerminalOp,
        invocation: &Invocation,
        permit: &Permit,
        handle: &DispatchHandle,
    ) -> Result<(PreparedCommand, CommandAccess), TerminalError> {
        let context = self.context.get().for_mode(permit.mode());
        let approved = ApprovedExecutable::from_permit(permit);
        let search_limit = self.repository_search_limit.clone();
        let path_finder = self.path_finder.clone();
        let (owned_operation, authorization) = (operation.clone(), permit.authorization());
        let preparing = on_blocking_thread(&context, invocation, move |context, invocation| {
            let findings = findings::find(context, &owned_operation, &path_finder, search_limit.wait());
            let access = context.policy.command_access(&owned_operation, authorization, findings.as_ref());
            let is_job = matches!(owned_operation, TerminalOp::Start { .. });
            Ok((PreparedCommand::new(context, invocation, &access, &approved, search_limit.wait(), is_job)?, access))
        });
        let (mut prepared, access) = tokio::select! {
            prepared = preparing => prepared?,
            () = handle.stopped() => return Err(TerminalError::CancelledBeforeStart),
        };

        let Invocation { command, args, .. } = invocation;
        // A git command that only reads needs no approval, so it must not run programs that git's configuration names.
        if commands::program_name(command) == "git"
            && access.only_reads
            && let Some(read) = GitRead::parse(args)
        {
            git_read::disable_configured_programs(&mut prepared, &read, &context.policy, &self.launcher, handle)
                .await?;
        } else if access.only_reads && access.programs.iter().any(|program| program == "git") {
            git_read::set_safe_environment(&mut prepared, &context.policy);
        }

        if handle.is_stopped() {
            return Err(TerminalError::CancelledBeforeStart);
        }
        Ok((prepared, access))
    }

    fn command_line(&self, operation: &TerminalOp, invocation: &Invocation, command: &PreparedCommand) -> CommandLine {
        CommandLine::new(operation, invocation, Path::new(&command.spec.cwd), &self.context.get().policy.workspace)
    }

    /// Finds out, without changing anything, what `operation` would run. An error says why it cannot run now.
    async fn survey_operation(&self, operation: &TerminalOp) -> Result<Survey, TerminalError> {
        match operation.without_options() {
            TerminalOp::Run(invocation) | TerminalOp::Start { invocation, .. } => {
                let (operation, search_limit) = (operation.clone(), self.repository_search_limit.clone());
                let path_finder = self.path_finder.clone();
                on_blocking_thread(&self.context.get(), invocation, move |context, invocation| {
                    let survey = or_obstacle(survey::survey_command(context, &operation, invocation))?;
                    Ok(match findings::find(context, &operation, &path_finder, search_limit.wait()) {
                        Some(findings) => survey.with_findings(findings),
                        None => survey,
                    })
                })
                .await
            }
            TerminalOp::Send { job_id, .. } => {
                self.jobs.find(*job_id)?.check_takes_input().await?;
                let is_confined = self.jobs.is_confined(*job_id);
                Ok(Survey::default().with_findings(SurveyFindings { is_confined, ..SurveyFindings::default() }))
            }
            TerminalOp::Status { job_id } | TerminalOp::Output { job_id } | TerminalOp::Stop { job_id } => {
                self.jobs.find(*job_id)?;
                Ok(Survey::default())
            }
            TerminalOp::WithOptions { .. } => Ok(Survey::default()),
        }
    }
}

/// Turns a refusal into the obstacle of an empty survey.
fn or_obstacle(survey: Result<Survey, TerminalError>) -> Result<Survey, TerminalError> {
    survey.or_else(|error| match Fault::from(error.clone()) {
        obstacle @ Fault::Refused(_) => Ok(Survey { obstacle: Some(obstacle), ..Survey::default() }),
        _ => Err(error),
    })
}

fn unavailable(operation: &Operation) -> Fault {
    Fault::Refused(format!("operation_capability_unavailable:{}", operation.kind()))
}

/// Runs `work`, which blocks on the file system, away from the runtime's thread.
async fn on_blocking_thread<T: Send + 'static>(
    context: &AdapterContext,
    invocation: &Invocation,
    work: impl FnOnce(&AdapterContext, &Invocation) -> Result<T, TerminalError> + Send + 'static,
) -> Result<T, TerminalError> {
    let context = context.clone();
    let invocation = invocation.clone();
    tokio::task::spawn_blocking(move || work(&context, &invocation)).await.unwrap_or(Err(TerminalError::Closed))
}

#[async_trait]
impl Adapter for TerminalAdapter {
    async fn dispatch(&self, permit: Permit, handle: DispatchHandle) -> Result<Output, Fault> {
        let Operation::Terminal(operation) = permit.operation() else {
            return Err(unavailable(permit.operation()));
        };
        if handle.is_stopped() {
            return Err(Fault::Stopped);
        }
        match operation.without_options() {
            TerminalOp::Run(invocation) => self.run(operation, invocation, &permit, &handle).await,
            TerminalOp::Start { invocation, interactive } => {
                self.start_job(operation, invocation, *interactive, &permit, &handle).await
            }
            TerminalOp::Status { job_id } => results::status_result(&self.jobs.find(*job_id)?.snapshot(&handle).await?),
            TerminalOp::Output { job_id } => results::output_result(&self.jobs.find(*job_id)?.snapshot(&handle).await?),
            TerminalOp::Send { job_id, input, append_newline } => {
                self.send_input(*job_id, input, *append_newline, &handle).await
            }
            TerminalOp::Stop { job_id } => results::stop_result(&self.jobs.find(*job_id)?.stop(&handle).await?),
            TerminalOp::WithOptions { .. } => Err(unavailable(permit.operation())),
        }
    }

    /// Inspects an operation without running it. The answer is the same at planning, before dispatch and in recovery. A
    /// refusal is returned as the obstacle of the survey, and only the other faults as errors.
    async fn survey(&self, operation: &Operation, _: SurveyPurpose) -> Result<Survey, Fault> {
        let Operation::Terminal(operation) = operation else { return Ok(Survey::default()) };
        Ok(or_obstacle(self.survey_operation(operation).await)?)
    }

    /// Commands and jobs that are running keep the sandbox that they were started in.
    fn set_policy(&self, policy: &Arc<Policy>) {
        self.context.set_policy(policy);
    }

    /// Ends every command and background job, and waits until their processes are gone.
    async fn close(&self) {
        self.launcher.close().await;
    }
}
