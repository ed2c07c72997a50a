//! The command sandbox. The adapter works out its rules, and the guard applies them between fork and exec.

mod bounds;
mod caches;
pub(super) mod hint;
mod layers;
#[cfg(target_os = "linux")]
mod linux;
pub(super) mod scratch;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "built here only so that its types are checked"))]
mod seatbelt;

use std::{
    fs, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use melra_core::{
    operation::{Trait, terminal::Invocation},
    policy::{Mode, SandboxNetwork, SandboxUse, commands},
};
use tokio::sync::SetOnce;

use super::{error::Error, guard::protocol::Order};
use crate::AdapterContext;
use bounds::Bounds;
pub(super) use layers::Layers;
use layers::{Support, Wish};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use seatbelt as system;
pub(super) use system::Entrance;

static SUPPORT: LazyLock<Support> = LazyLock::new(system::probe);

/// What this system can confine a command with, as a receipt's `sandbox` would name it. `None` if that is too little
/// for `required`.
pub fn sandbox_support() -> Option<String> {
    Layers::choose(*SUPPORT, Wish { required: true, enforced: true, offline: true }).map(Layers::name)
}

/// The sandbox of one command.
///
/// Its rules take about as long to write as a guard takes to start, so the two happen side by side: the guard is
/// handed the ruleset while it is empty, and gets its order only once it is complete.
pub(super) struct Cage {
    pub(super) layers: Layers,
    /// The command's private `TMPDIR`.
    pub(super) scratch: PathBuf,
    ruleset: Option<OwnedFd>,
    /// The command line, if any, that has to start the command.
    built: SetOnce<Result<Vec<String>, Error>>,
}

impl Cage {
    /// `None` if the command is to run unconfined. Blocks, and must be called inside the runtime.
    ///
    /// `git_dir` is a git directory outside the workspace that the command may write to.
    pub(super) fn begin(
        surroundings: &AdapterContext,
        invocation: &Invocation,
        terminal: Option<&Path>,
        git_dir: Option<PathBuf>,
    ) -> Result<Option<Arc<Self>>, Error> {
        let rules = &surroundings.policy.rules;
        let Invocation { command, args, .. } = invocation;
        let sandbox = rules.sandbox();
        if sandbox.r#use == SandboxUse::Off {
            return Ok(None);
        }
        let wish = Wish {
            required: sandbox.r#use == SandboxUse::Required,
            enforced: rules.mode == Mode::Enforced,
            offline: sandbox.network == SandboxNetwork::Declared
                && !commands::traits(command, args).contains(&Trait::Network),
        };
        let layers = Layers::choose(*SUPPORT, wish).ok_or(Error::SandboxUnavailable)?;
        if layers == Layers::default() {
            return Ok(None);
        }
        let (rules, ruleset) = system::Rules::new(layers).map_err(failed("its rules could not be made"))?;
        let cage = Arc::new(Self { layers, scratch: scratch::name(), ruleset, built: SetOnce::new() });
        let building = cage.clone();
        let surroundings = surroundings.clone();
        let invocation = invocation.clone();
        let terminal = terminal.map(Path::to_owned);
        tokio::task::spawn_blocking(move || {
            let made = scratch::create(&building.scratch).map_err(failed("MELRA's TMPDIR takes no new folder"));
            let _ = building.built.set(made.and_then(|()| {
                let bounds = Bounds::of(&surroundings, &invocation, &building.scratch, terminal, git_dir);
                rules.fill(&bounds).map_err(failed("a rule was rejected"))
            }));
        });
        Ok(Some(cage))
    }

    pub(super) fn ruleset(&self) -> Option<BorrowedFd<'_>> {
        self.ruleset.as_ref().map(AsFd::as_fd)
    }

    /// Waits for the rules to be complete, and returns the order as it must be sent.
    pub(super) async fn fit(&self, mut order: Order) -> Result<Order, Error> {
        if let Some((program, options)) = self.built.wait().await.clone()?.split_first() {
            let executable = std::mem::replace(&mut order.executable, program.into());
            order.args = [options, &[executable.to_string_lossy().into_owned()], &order.args].concat();
        }
        Ok(order)
    }
}

impl Drop for Cage {
    /// For a command that never reached a guard, and so left the folder empty.
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.scratch);
    }
}

fn failed(what: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| Error::SandboxFailed(format!("{what}: {error}"))
}
