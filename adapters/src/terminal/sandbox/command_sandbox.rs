//! Decides from the policy whether a command is confined, and builds the sandbox for it.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
};

use melra_core::policy::{CommandAccess, Mode, NetworkAccess, SandboxUse};
use tokio::{sync::SetOnce, task::spawn_blocking};

use super::{
    layers::{Loopback, SandboxLayers, SandboxOptions, SystemSupport},
    path_access::PathAccess,
    platform::{self, RuleBuilder},
    scratch,
};
use crate::{AdapterContext, terminal::error::TerminalError};

/// What this system can enforce. It is probed once, at the first use.
static SYSTEM_SUPPORT: LazyLock<SystemSupport> = LazyLock::new(platform::probe_support);
/// This is probed apart, so that only a policy with a local network waits for it.
static LOOPBACK_SUPPORT: LazyLock<Loopback> = LazyLock::new(platform::probe_loopback);

/// Returns what this system can confine a command with, as a receipt's `sandbox` would name it.
///
/// Returns `None` if that is too little for a policy whose `sandbox.use` is `required`. The first call blocks briefly.
pub fn sandbox_support() -> Option<String> {
    let strictest = SandboxOptions { required: true, enforced: true, offline: true };
    SandboxLayers::choose(*SYSTEM_SUPPORT, strictest).map(SandboxLayers::receipt_name)
}

/// Whether this system can confine a command well enough for it to run unasked. The first call blocks briefly.
pub fn can_confine_unasked_commands() -> bool {
    SYSTEM_SUPPORT.can_confine_unasked_commands()
}

/// The sandbox of one command.
///
/// Its rules take about as long to write as its guard, the helper process that applies them, takes to start, so the two
/// happen side by side: the guard is handed the ruleset while it is empty, and is told the command only once the
/// ruleset is complete.
pub(crate) struct Sandbox {
    pub(crate) layers: SandboxLayers,
    /// The command's private `TMPDIR`.
    pub(crate) scratch: PathBuf,
    /// Whether a guard has removed `scratch`, so that there is nothing to clean up on drop.
    scratch_is_removed: AtomicBool,
    /// The Landlock ruleset, where Landlock is in use.
    ruleset: Option<OwnedFd>,
    /// What [`Self::wait_for_rules`] returns. It is set when the rules are complete.
    wrapper: SetOnce<Result<Vec<String>, TerminalError>>,
}

impl Sandbox {
    /// Creates the sandbox for a command, and starts writing its rules on another thread. Returns `None` if the
    /// command is to run unconfined. Blocks, and must be called inside the runtime.
    ///
    /// The command may write to `terminal`, which is the device of its pty, and to `outer_git_dir`, which is a git
    /// directory outside the workspace.
    pub(crate) fn start_building(
        context: &AdapterContext,
        access: &CommandAccess,
        terminal: Option<&Path>,
        outer_git_dir: Option<PathBuf>,
    ) -> Result<Option<Arc<Self>>, TerminalError> {
        let layers = choose_layers(context, access)?;
        if layers == SandboxLayers::default() {
            return Ok(None);
        }
        let (rule_builder, ruleset) = RuleBuilder::new(layers).map_err(sandbox_error("its rules could not be made"))?;
        let sandbox = Arc::new(Self {
            layers,
            scratch: scratch::new_path(),
            scratch_is_removed: AtomicBool::new(false),
            ruleset,
            wrapper: SetOnce::new(),
        });

        let unfinished = sandbox.clone();
        let context = context.clone();
        let access = access.clone();
        let terminal = terminal.map(Path::to_owned);
        spawn_blocking(move || {
            let build = || {
                scratch::create(&unfinished.scratch).map_err(sandbox_error("MELRA's TMPDIR takes no new folder"))?;
                let access = PathAccess::for_command(&context, &access, &unfinished.scratch, terminal, outer_git_dir);
                rule_builder.build(&access).map_err(sandbox_error("a rule was rejected"))
            };
            // Nothing else sets the value, so this cannot fail.
            let _ = unfinished.wrapper.set(build());
        });
        Ok(Some(sandbox))
    }

    pub(crate) fn ruleset(&self) -> Option<BorrowedFd<'_>> {
        self.ruleset.as_ref().map(AsFd::as_fd)
    }

    /// Waits until the rules are complete. Returns the command line that has to start the command, which is empty on a
    /// system that needs no such wrapper.
    pub(crate) async fn wait_for_rules(&self) -> Result<Vec<String>, TerminalError> {
        self.wrapper.wait().await.clone()
    }

    /// Notes that the command's guard has removed the scratch folder.
    pub(crate) fn mark_scratch_removed(&self) {
        self.scratch_is_removed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Sandbox {
    /// Removes the scratch folder of a command that never ran, and so left it empty.
    fn drop(&mut self) {
        if !*self.scratch_is_removed.get_mut() {
            scratch::remove_unused_in_background(std::mem::take(&mut self.scratch));
        }
    }
}

/// Returns the layers that the policy asks for and the system can enforce. The default means no sandbox.
fn choose_layers(context: &AdapterContext, access: &CommandAccess) -> Result<SandboxLayers, TerminalError> {
    let rules = &context.policy.rules;
    let settings = rules.sandbox();
    let is_off = settings.r#use == SandboxUse::Off;
    if access.relies_on_sandbox && (is_off || !can_confine_unasked_commands()) {
        return Err(TerminalError::SandboxUnavailable);
    }
    if is_off {
        return Ok(SandboxLayers::default());
    }

    let is_enforced = rules.mode == Mode::Enforced;
    let options = SandboxOptions {
        required: settings.r#use == SandboxUse::Required,
        enforced: is_enforced || access.relies_on_sandbox,
        offline: access.network != NetworkAccess::Open,
    };
    let mut layers = SandboxLayers::choose(*SYSTEM_SUPPORT, options).ok_or(TerminalError::SandboxUnavailable)?;
    if access.network == NetworkAccess::Local {
        // Seatbelt cannot be told which ports are MELRA's, and enforced mode needs them shut.
        let available = if layers.seatbelt && is_enforced { Loopback::Unavailable } else { *LOOPBACK_SUPPORT };
        layers = layers.with_loopback(available);
    }
    Ok(layers)
}

/// Returns a function that turns an I/O error into a sandbox failure, described by `summary`.
fn sandbox_error(summary: &'static str) -> impl Fn(io::Error) -> TerminalError {
    move |error| TerminalError::SandboxFailed(format!("{summary}: {error}"))
}
