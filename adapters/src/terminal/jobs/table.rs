//! Starts the background jobs of one adapter, limits their number, and finds a job's actor by its id.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use melra_core::{adapter::DispatchHandle, id::JobId};
use melra_supervision::Parent;
use tokio::net::unix::pipe;

use super::{actor::JobState, client::JobClient, id::JobIdIssuer, job::Job};
use crate::terminal::{
    command_line::CommandLine, error::TerminalError, prepared_command::PreparedCommand, process::Launcher,
};

/// How many jobs an adapter keeps, running or finished. A new job takes the slot of the oldest finished one.
const MAX_JOBS: usize = 64;

/// The background jobs of one adapter. Dropping the table kills their actors.
pub(crate) struct JobTable {
    /// The actor that supervises the jobs' actors.
    parent: Parent,
    ids: JobIdIssuer,
    /// The jobs, oldest first. The lock covers only this list, and is never held while waiting.
    slots: Mutex<Vec<JobSlot>>,
}

/// The place of one job in the table.
struct JobSlot {
    /// The table looks only at the job's id and at whether it has ended. All else goes through `client`.
    job: Arc<Job>,
    /// This is `None` until the job's command has started.
    client: Option<Arc<JobClient>>,
}

impl JobTable {
    pub(crate) fn new(parent: Parent) -> Self {
        Self { parent, ids: JobIdIssuer::new(), slots: Mutex::default() }
    }

    /// Starts `command` as a job, and hands it to an actor of its own. An interactive job has a `stdin`.
    ///
    /// Until the command has started it belongs to the task that `handle` stands for, and ends if that task is stopped.
    pub(crate) async fn start(
        &self,
        launcher: &Launcher,
        command: PreparedCommand,
        command_line: CommandLine,
        is_confined: bool,
        stdin: Option<pipe::Sender>,
        handle: &DispatchHandle,
    ) -> Result<Arc<Job>, TerminalError> {
        let job = self.launch_in_free_slot(launcher, command, command_line, is_confined)?;
        let started = job.process.detach_once_started(handle).await;
        job.process.record_confinement(handle);
        if let Err(error) = started {
            self.lock_slots().retain(|slot| slot.job.id != job.id);
            return Err(error);
        }

        let Some(client) = JobClient::spawn(&self.parent, JobState::new(job.clone(), stdin)).await else {
            // The adapter's own actor has ended, so nothing could supervise the job.
            job.process.stop().await;
            return Err(TerminalError::Interrupted);
        };
        // A job that ended at once may have lost its slot to a newer one already.
        if let Some(slot) = self.lock_slots().iter_mut().find(|slot| slot.job.id == job.id) {
            slot.client = Some(Arc::new(client));
        }
        Ok(job)
    }

    /// Returns the way to reach the job `id`. The error tells another adapter's job from one that is unknown.
    pub(crate) fn find(&self, id: JobId) -> Result<Arc<JobClient>, TerminalError> {
        let client = self.lock_slots().iter().find(|slot| slot.job.id == id).and_then(|slot| slot.client.clone());
        match client {
            Some(client) => Ok(client),
            None if self.ids.is_from_another_issuer(id) => Err(TerminalError::SessionLost),
            None => Err(TerminalError::JobNotFound),
        }
    }

    /// Whether the job `id` has the whole sandbox of a command that nobody approved.
    pub(crate) fn is_confined(&self, id: JobId) -> bool {
        self.lock_slots().iter().any(|slot| slot.job.id == id && slot.job.is_confined)
    }

    /// Launches `command` only if there is room for another running job.
    fn launch_in_free_slot(
        &self,
        launcher: &Launcher,
        command: PreparedCommand,
        command_line: CommandLine,
        is_confined: bool,
    ) -> Result<Arc<Job>, TerminalError> {
        let mut slots = self.lock_slots();
        if slots.len() >= MAX_JOBS {
            let oldest_finished = slots.iter().position(|slot| slot.job.process.has_ended());
            slots.remove(oldest_finished.ok_or(TerminalError::TooManyJobs)?);
        }
        let job = Arc::new(Job { id: self.ids.issue(), command_line, is_confined, process: launcher.launch(command)? });
        slots.push(JobSlot { job: job.clone(), client: None });
        Ok(job)
    }

    fn lock_slots(&self) -> MutexGuard<'_, Vec<JobSlot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, fs, path::Path, time::Duration};

    use rustix::process::{Pid, test_kill_process};
    use tokio::time::timeout;
    use tokio_util::{sync::CancellationToken, task::TaskTracker};

    use super::*;
    use crate::terminal::{
        guard::{GUARD_SUBCOMMAND, GuardConfig, protocol::CommandSpec},
        prepared_command::{CommandLimits, StreamSetup},
        sandbox::SandboxLayers,
    };

    /// A stand-in for the guard, whose binary a unit test cannot reach. It speaks the guard's protocol, runs `sleep`
    /// whatever it is asked for, and kills that when MELRA's stream ends.
    const FAKE_GUARD: &str = r#"#!/bin/sh
        echo '"Ready"' >&0
        read -r spec
        /bin/sleep 600 </dev/null &
        echo "{\"Started\":{\"pid\":$!}}" >&0
        read -r nothing
        kill -KILL $!
        wait
        echo '{"Ended":{"exit":{"Signal":9},"interrupted":true}}' >&0"#;

    /// Writes the script from another process, because a file that this one has had open may be busy for `exec`.
    fn install_fake_guard(folder: &Path) -> GuardConfig {
        fs::write(folder.join("script"), FAKE_GUARD).unwrap();
        let mut install = std::process::Command::new("install");
        assert!(install.args(["script", GUARD_SUBCOMMAND]).current_dir(folder).status().unwrap().success());
        GuardConfig { program: folder.join(GUARD_SUBCOMMAND), liveness: None }
    }

    async fn start_job(table: &JobTable, launcher: &Launcher, handle: &DispatchHandle) -> Arc<Job> {
        let spec = CommandSpec {
            executable: "/bin/sleep".into(),
            command: "sleep".into(),
            args: Vec::new(),
            cwd: "/".into(),
            env: BTreeMap::new(),
            pty: false,
            sandbox: SandboxLayers::default(),
            mounts: None,
            scratch: None,
        };
        let limits = CommandLimits { timeout_ms: 600_000, max_output_chars: 1000 };
        let command = PreparedCommand::unconfined(spec, StreamSetup::NoInput, limits);
        let command_line =
            CommandLine { command: "sleep".into(), args: None, cwd: ".".into(), succeeds_with_one: false };
        table.start(launcher, command, command_line, false, None, handle).await.unwrap()
    }

    fn is_running(job: &Job) -> bool {
        test_kill_process(Pid::from_raw(job.process.pid().unwrap()).unwrap()).is_ok()
    }

    #[tokio::test]
    async fn a_crash_of_one_jobs_actor_ends_that_job_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let launcher = Launcher::new(install_fake_guard(folder.path()));
        let table = JobTable::new(Parent::default());
        let handle = DispatchHandle::new(CancellationToken::new(), TaskTracker::new().token());
        let crashed = start_job(&table, &launcher, &handle).await;
        let bystander = start_job(&table, &launcher, &handle).await;
        assert!(is_running(&crashed));

        table.find(crashed.id).unwrap().crash().await;
        timeout(Duration::from_secs(60), crashed.process.wait_for_end()).await.unwrap();
        assert!(!is_running(&crashed));
        assert_eq!(table.find(crashed.id).unwrap().snapshot(&handle).await.err(), Some(TerminalError::JobLost));

        let snapshot = table.find(bystander.id).unwrap().snapshot(&handle).await.unwrap();
        assert!(snapshot.process.end.is_none() && is_running(&bystander));
        let stopped = table.find(bystander.id).unwrap().stop(&handle).await.unwrap();
        assert!(stopped.process.end.is_some() && !is_running(&bystander));
    }
}
