//! The background jobs of one adapter: their ids, the table that keeps them, and their input.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use melra_core::{adapter::DispatchHandle, id::JobId};
use sha2::{Digest, Sha256};
use tokio::{io::AsyncWriteExt, net::unix::pipe, time::sleep};
use uuid::Uuid;

use super::{error::Error, process::Process, pty, results::CommandLine};

const MOST_JOBS: usize = 64;
/// How long `send` waits for a job to make room in its stdin.
const SEND_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Job {
    pub(super) id: JobId,
    pub(super) line: CommandLine,
    pub(super) process: Arc<Process>,
    /// Locked for a whole `send`, so that two inputs do not interleave.
    pub(super) stdin: Option<tokio::sync::Mutex<pipe::Sender>>,
}

impl Job {
    /// Its stdin, if it can take input.
    pub(super) fn input(&self) -> Result<&tokio::sync::Mutex<pipe::Sender>, Error> {
        if self.process.end().is_some() {
            return Err(Error::JobNotRunning);
        }
        self.stdin.as_ref().ok_or(Error::JobNotInteractive)
    }

    /// Returns how many bytes that took.
    pub(super) async fn send(&self, text: &str, append_newline: bool, leash: &DispatchHandle) -> Result<usize, Error> {
        let stdin = self.input()?;
        let on_a_terminal = self.process.has_terminal();
        let is_ended = text.ends_with('\n') || on_a_terminal && text.ends_with('\r');
        let mut input = if append_newline && !is_ended { format!("{text}\n") } else { text.to_owned() };
        if on_a_terminal {
            input = pty::keystrokes(&*stdin.lock().await, &input)?;
        }
        let mut unsent = input.as_bytes();
        let failure = tokio::select! {
            biased;
            () = leash.stopped() => Error::CancelledBeforeStart,
            written = async { stdin.lock().await.write_all_buf(&mut unsent).await } => match written {
                Ok(()) => return Ok(input.len()),
                Err(_) => Error::StdinClosed,
            },
            () = sleep(SEND_PATIENCE) => Error::StdinFull,
        };
        Err(match (input.len() - unsent.len(), failure) {
            (0, failure) => failure,
            (_, Error::CancelledBeforeStart) => Error::Cancelled,
            (sent, _) => Error::InputIncomplete(sent),
        })
    }
}

/// Oldest first.
///
/// A job id is a version 4 UUID: 8 random bytes, 4 that name the table, and 4 that check those 12. So an id from
/// another table can be told from a made-up one with nothing stored.
pub(super) struct Jobs {
    tag: u32,
    jobs: Mutex<Vec<Arc<Job>>>,
}

impl Jobs {
    pub(super) fn new() -> Self {
        Self { tag: tag(Uuid::new_v4()), jobs: Mutex::default() }
    }

    /// Calls `launch` only if there is room for another running job.
    pub(super) fn admit(&self, launch: impl FnOnce(JobId) -> Result<Job, Error>) -> Result<Arc<Job>, Error> {
        let mut jobs = self.lock();
        if jobs.len() >= MOST_JOBS {
            let oldest_finished = jobs.iter().position(|job| job.process.end().is_some());
            jobs.remove(oldest_finished.ok_or(Error::TooManyJobs)?);
        }
        let random = Uuid::new_v4().as_u64_pair().0;
        let job = Arc::new(launch(JobId(checked(random, self.tag)))?);
        jobs.push(job.clone());
        Ok(job)
    }

    pub(super) fn forget(&self, id: JobId) {
        self.lock().retain(|job| job.id != id);
    }

    pub(super) fn find(&self, id: JobId) -> Result<Arc<Job>, Error> {
        self.lock().iter().find(|job| job.id == id).cloned().ok_or_else(|| {
            let is_genuine = id.0 == checked(id.0.as_u64_pair().0, tag(id.0));
            if is_genuine && tag(id.0) != self.tag { Error::SessionLost } else { Error::JobNotFound }
        })
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Job>>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Bytes 8 to 11, which begin with the UUID's variant bits.
fn tag(id: Uuid) -> u32 {
    (id.as_u64_pair().1 >> 32) as u32
}

fn checked(random: u64, tag: u32) -> Uuid {
    let digest = Sha256::new().chain_update(random.to_be_bytes()).chain_update(tag.to_be_bytes()).finalize();
    let check = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
    Uuid::from_u64_pair(random, u64::from(tag) << 32 | u64::from(check))
}
