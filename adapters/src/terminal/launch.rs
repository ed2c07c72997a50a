//! Gathers all that one command needs before its guard is started.

use std::{os::fd::OwnedFd, path::Path, sync::Arc};

use melra_core::{operation::terminal::Invocation, policy::commands};
use tokio::net::unix::pipe;

use super::{
    error::Error,
    guard::protocol::Order,
    lookup::Approved,
    order,
    outer_repository::{OuterRepository, SearchLimit},
    protected::Snapshot,
    pty::Pty,
    sandbox::Cage,
};
use crate::AdapterContext;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) timeout_ms: u64,
    pub(super) max_output_chars: usize,
}

pub(super) enum Stdin {
    /// The command reads end of file.
    Closed,
    Piped(OwnedFd),
    /// Its stdout is not captured either.
    Duplex {
        stdin: OwnedFd,
        stdout: OwnedFd,
    },
    /// Its output goes there too.
    Terminal {
        pty: Pty,
        interactive: bool,
    },
}

pub(super) struct Launch {
    pub(super) order: Order,
    pub(super) stdin: Stdin,
    pub(super) limits: Limits,
    pub(super) cage: Option<Arc<Cage>>,
    /// A read has none, as it changes nothing.
    pub(super) protected: Option<Snapshot>,
    pub(super) is_helper: bool,
}

impl Launch {
    /// Blocks on the file system.
    pub(super) fn prepare(
        surroundings: &AdapterContext,
        invocation: &Invocation,
        approved: &Approved,
        limit: SearchLimit,
    ) -> Result<Self, Error> {
        let mut order = order::prepare(surroundings, invocation)?;
        let changes = !commands::only_reads(&invocation.command, &invocation.args);
        if changes {
            approved.enforce(&mut order, &surroundings.policy.workspace)?;
        }
        let mut outer = None;
        if changes && commands::name(&invocation.command) == "git" {
            outer = OuterRepository::find(&surroundings.policy, Path::new(&order.cwd), limit);
        }
        let git_dir = outer.as_ref().map(|outer| outer.common_dir.clone());
        let pty = invocation.pty.then(Pty::open).transpose().map_err(|error| Error::NoTerminal(error.to_string()))?;
        let cage = Cage::begin(surroundings, invocation, pty.as_ref().map(|pty| pty.path.as_path()), git_dir)?;
        if let Some(cage) = &cage {
            order.env.insert("TMPDIR".into(), cage.scratch.clone().into());
            (order.sandbox, order.scratch) = (cage.layers, Some(cage.scratch.clone().into()));
        }
        let protected = changes.then(|| Snapshot::take(surroundings, Path::new(&order.cwd), outer.as_ref()));
        let stdin = pty.map_or(Stdin::Closed, |pty| Stdin::Terminal { pty, interactive: false });
        let max_output_chars = invocation.max_output_chars.try_into().unwrap_or(usize::MAX);
        let limits = Limits { timeout_ms: invocation.timeout_ms, max_output_chars };
        Ok(Self { order, stdin, limits, cage, protected, is_helper: false })
    }

    /// Keeps the command's input open, and returns our end of it.
    pub(super) fn open_input(&mut self) -> Result<pipe::Sender, Error> {
        let opened = match &mut self.stdin {
            Stdin::Terminal { pty, interactive } => {
                *interactive = true;
                pty.keyboard()
            }
            stdin => pipe::pipe().and_then(|(ours, theirs)| {
                *stdin = Stdin::Piped(theirs.into_blocking_fd()?);
                Ok(ours)
            }),
        };
        opened.map_err(|error| Error::os("no pipe for stdin", &error))
    }

    /// The same program, asked a question of MELRA's own before a read: in the same sandbox, with no terminal.
    pub(super) fn helper(&self, args: &[&str], max_output_chars: usize) -> Self {
        let args = args.iter().map(|arg| (*arg).to_owned()).collect();
        let sandbox = self.order.sandbox.for_a_helper();
        Self {
            order: Order { args, pty: false, sandbox, scratch: None, ..self.order.clone() },
            stdin: Stdin::Closed,
            limits: Limits { max_output_chars, ..self.limits },
            cage: self.cage.clone(),
            protected: None,
            is_helper: true,
        }
    }
}
