//! Starts a guard's command: in a process group of its own, on its terminal, and inside its sandbox.

use std::{
    ffi::{CString, OsStr, c_char},
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    process::Command,
    ptr,
};

use rustix::{
    io::Errno,
    process::{Pid, ioctl_tiocsctty, setsid},
};

use super::protocol::{CommandSpec, GuardReport};
use crate::terminal::sandbox::{SandboxEnforcer, SandboxLayers};

/// The arguments of `execve`, made ready before the fork.
struct ExecArguments {
    executable: CString,
    argv: Vec<CString>,
    /// The environment, as `NAME=value` strings.
    envp: Vec<CString>,
}

/// Starts the command, and returns its pid, which is also its process group's. The error reports why nothing runs.
pub(super) fn spawn_command(spec: &CommandSpec, stdin: OwnedFd, ruleset: Option<OwnedFd>) -> Result<Pid, GuardReport> {
    let mut enforcer = None;
    if spec.sandbox != SandboxLayers::default() {
        let created = SandboxEnforcer::new(spec.sandbox, ruleset, spec.mounts.clone());
        enforcer = Some(created.map_err(|error| GuardReport::NotConfined { errno: errno_of(&error) })?);
    }

    match build_command(spec, stdin, enforcer).and_then(|mut command| command.spawn()) {
        Ok(child) => Ok(Pid::from_child(&child)),
        // `set_up_child` negates the error number if it was the sandbox that failed.
        Err(error) if errno_of(&error) < 0 => Err(GuardReport::NotConfined { errno: -errno_of(&error) }),
        Err(error) => Err(GuardReport::NotStarted { errno: errno_of(&error) }),
    }
}

fn errno_of(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error())
}

fn build_command(spec: &CommandSpec, stdin: OwnedFd, enforcer: Option<SandboxEnforcer>) -> io::Result<Command> {
    let mut command = Command::new(&spec.executable);
    let has_terminal = spec.pty;
    if has_terminal {
        // `set_up_child` starts a new session, which is a new process group too.
        command.stdout(stdin.try_clone()?).stderr(stdin.try_clone()?);
    } else {
        command.process_group(0);
    }
    command.stdin(stdin).current_dir(&spec.cwd);

    // With nothing to do between fork and exec, the standard library can start the command by itself.
    if !has_terminal && enforcer.is_none() {
        command.arg0(&spec.command).args(&spec.args).env_clear().envs(&spec.env);
        return Ok(command);
    }

    let ExecArguments { executable, argv, envp } = ExecArguments::new(spec)?;
    #[expect(unsafe_code, reason = "no other thread is at work, so the fork may allocate; the lists end in null")]
    unsafe {
        command.pre_exec(move || {
            set_up_child(has_terminal, enforcer.as_ref())?;
            // The standard library would go on to `execvp`, which hands a file that is no program to a shell.
            libc::execve(executable.as_ptr(), null_terminated(&argv).as_ptr(), null_terminated(&envp).as_ptr());
            Err(io::Error::last_os_error())
        });
    }
    Ok(command)
}

/// Runs in the child, between fork and exec: takes stdin as the controlling terminal, and enters the sandbox.
fn set_up_child(has_terminal: bool, enforcer: Option<&SandboxEnforcer>) -> io::Result<()> {
    if has_terminal {
        setsid()?;
        ioctl_tiocsctty(rustix::stdio::stdin())?;
    }
    if let Some(enforcer) = enforcer {
        // Only a number gets back to the parent. Its sign tells a failure to confine from a failure to start.
        enforcer.confine_this_thread().map_err(|error| io::Error::from_raw_os_error(-errno_of(&error)))?;
    }
    Ok(())
}

impl ExecArguments {
    /// Fails if any part of `spec` holds a NUL.
    fn new(spec: &CommandSpec) -> io::Result<Self> {
        let executable = CString::new(spec.executable.as_bytes())?;

        let mut argv = vec![CString::new(spec.command.as_str())?];
        for arg in &spec.args {
            argv.push(CString::new(arg.as_str())?);
        }

        let mut envp = Vec::new();
        for (name, value) in &spec.env {
            let assignment = [OsStr::new(name), value].join(OsStr::new("="));
            envp.push(CString::new(assignment.as_bytes())?);
        }
        Ok(Self { executable, argv, envp })
    }
}

/// Returns a pointer to each of `strings`, followed by a null pointer.
fn null_terminated(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}
