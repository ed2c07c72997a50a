//! `melra recover` reconciles some of the tasks that are due, in the background, for a short command that has exited.
//!
//! A short command must not wait for another task's remote party, and yet those tasks must settle where no server runs.

use std::{
    fs::{DirBuilder, File},
    io,
    os::unix::{
        fs::{DirBuilderExt, OpenOptionsExt},
        process::CommandExt,
    },
    process::{Command, Stdio},
    time::Duration,
};

use melra_core::{
    policy::Policy,
    task::{reconcile_schedule::MIN_PAUSE_MS, records::key::short_hash},
};

use crate::{
    exit_code,
    failure::{CommandResult, Failure},
    session::{own_program, with_kernel_creating_nothing},
    settings::Settings,
};

pub(crate) async fn recover(settings: &Settings) -> CommandResult {
    // By then the command that started this one has exited, and a task that it adopted is due.
    tokio::time::sleep(Duration::from_millis(MIN_PAUSE_MS)).await;
    with_kernel_creating_nothing(settings, async |kernel| Ok(kernel.recover_once().await?)).await?;
    Ok(exit_code::SUCCESS)
}

/// Starts `melra recover` with this process's settings, unless one is running for this workspace.
pub(crate) fn start_in_background(settings: &Settings, policy: &Policy) -> Result<(), Failure> {
    let start_error = |error| Failure::io("starting recovery in the background", error);
    let Some(lock) = try_lock_workspace(settings, policy).map_err(start_error)? else { return Ok(()) };

    let mut command = Command::new(own_program()?);
    command.arg0("melra").args(["recover", "--mode", settings.requested.mode.name()]);
    if settings.requested.unsafe_local {
        command.arg("--unsafe-local");
    }
    // As the process's stdin, the lock lasts exactly as long as the process. Whoever reads this command's output must
    // not be kept waiting, and Ctrl-C is not meant for the background.
    command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    command.spawn().map_err(start_error)?;
    Ok(())
}

/// Returns `None` if another process has the lock.
fn try_lock_workspace(settings: &Settings, policy: &Policy) -> io::Result<Option<File>> {
    let folder = settings.home.join("run");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let path = folder.join(format!("recover-{}.lock", short_hash(&policy.location().storage_name())));
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        Err(std::fs::TryLockError::Error(error)) => Err(error),
    }
}
