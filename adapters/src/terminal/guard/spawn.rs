//! Starts the command: in a process group of its own, on its terminal, inside its sandbox.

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

use super::protocol::{Order, Report};
use crate::terminal::sandbox::{Entrance, Layers};

/// Returns the command's pid, which is also its group's, or the report of why nothing runs.
pub(super) fn spawn(order: &Order, stdin: OwnedFd, ruleset: Option<OwnedFd>) -> Result<Pid, Report> {
    let entrance = (order.sandbox != Layers::default()).then(|| Entrance::new(order.sandbox, ruleset));
    let entrance = entrance.transpose().map_err(|error| Report::NotConfined { errno: number(&error) })?;
    match command(order, stdin, entrance).and_then(|mut command| command.spawn()) {
        Ok(child) => Ok(Pid::from_child(&child)),
        Err(error) if number(&error) < 0 => Err(Report::NotConfined { errno: -number(&error) }),
        Err(error) => Err(Report::NotStarted { errno: number(&error) }),
    }
}

fn number(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error())
}

fn command(order: &Order, stdin: OwnedFd, entrance: Option<Entrance>) -> io::Result<Command> {
    let mut command = Command::new(&order.executable);
    let pty = order.pty;
    if pty {
        command.stdout(stdin.try_clone()?).stderr(stdin.try_clone()?);
    } else {
        command.process_group(0);
    }
    command.stdin(stdin).current_dir(&order.cwd);
    if !pty && entrance.is_none() {
        command.arg0(&order.command).args(&order.args).env_clear().envs(&order.env);
        return Ok(command);
    }

    let text = |parts: &[&OsStr]| CString::new(parts.join(OsStr::new("=")).as_bytes());
    let executable = text(&[&order.executable])?;
    let args = [&order.command].into_iter().chain(&order.args).map(|arg| text(&[arg.as_ref()]));
    let env = order.env.iter().map(|(name, value)| text(&[name.as_ref(), value]));
    let (args, env) = (args.collect::<Result<Vec<_>, _>>()?, env.collect::<Result<Vec<_>, _>>()?);
    let settle_in = move || {
        if pty {
            setsid()?;
            ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        // Only a number gets back to the parent. Its sign tells a failure to confine from a failure to start.
        let entered = entrance.as_ref().map_or(Ok(()), Entrance::enter);
        entered.map_err(|error| io::Error::from_raw_os_error(-number(&error)))
    };
    #[expect(unsafe_code, reason = "a guard has one thread, so its fork may allocate; the lists end in null")]
    unsafe {
        command.pre_exec(move || {
            settle_in()?;
            // The standard library would go on to `execvp`, which hands a file that is no program to a shell.
            libc::execve(executable.as_ptr(), pointers(&args).as_ptr(), pointers(&env).as_ptr());
            Err(io::Error::last_os_error())
        });
    }
    Ok(command)
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect()
}
