//! Decides from the policy whether a command is confined, and builds the sandbox for it.

use std::{
    fs, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
};

use melra_core::policy::{
    CommandAccess, Mode, Mutations, NetworkAccess, Policy, Rule, RuleDecision, SandboxNetwork, SandboxUse,
};
use tokio::{sync::SetOnce, task::spawn_blocking};

use super::{
    denied_paths::has_denials,
    layers::{Loopback, PathDenial, SandboxGap, SandboxLayers, SandboxOptions, SystemSupport},
    masks::MountPlan,
    path_access::{ExtraPaths, PathAccess},
    platform::{self, RuleBuilder},
    scratch,
};
use crate::{
    AdapterContext,
    terminal::{error::TerminalError, guard::protocol::CommandSpec},
};

/// What this system can enforce. It is probed once, at the first use.
static SYSTEM_SUPPORT: LazyLock<SystemSupport> = LazyLock::new(platform::probe_support);
// These are probed apart, so that only a policy that needs them waits for them.
static LOOPBACK_SUPPORT: LazyLock<Loopback> = LazyLock::new(platform::probe_loopback);
static MASK_SUPPORT: LazyLock<bool> = LazyLock::new(platform::probe_masks);

/// The file in a command's scratch folder that makes git ignore the hidden files.
const GIT_EXCLUDES_FILE: &str = ".melra-git-excludes";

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

/// Returns what `policy` asks of the sandbox that this system cannot enforce. The first call blocks briefly.
#[doc(hidden)]
pub fn sandbox_gaps(policy: &Policy) -> Vec<SandboxGap> {
    let rules = &policy.rules;
    let is_off = rules.sandbox().r#use == SandboxUse::Off;
    let is_auto = rules.mutations == Mutations::Auto;
    let mut gaps = Vec::new();
    if is_auto && (is_off || !can_confine_unasked_commands()) {
        gaps.push(SandboxGap::UnaskedCommands);
    }

    let network = rules.sandbox().network;
    if !is_off && (network == SandboxNetwork::Local || (is_auto && network == SandboxNetwork::Open)) {
        match available_loopback(rules.mode) {
            Loopback::Unavailable => gaps.push(SandboxGap::Loopback),
            Loopback::Tcp => gaps.push(SandboxGap::LoopbackUdp),
            Loopback::TcpAndUdp => {}
        }
    }

    let restricts_path = |rule: &Rule| rule.path.is_some() && rule.decision != RuleDecision::Allow;
    let denies_paths = rules.protects_secrets()
        || rules.own_rules().iter().chain(rules.team_rules().map(|(_, rule)| rule)).any(restricts_path);
    if denies_paths && (is_off || !can_confine_unasked_commands() || !*MASK_SUPPORT) {
        gaps.push(SandboxGap::DeniedPaths);
    }
    gaps
}

/// What a command needs from its sandbox, and is known only once the rules are complete.
#[derive(Debug, Clone, Default)]
pub(crate) struct SandboxSetup {
    /// The command line that has to start the command. It is empty on a system that needs no such wrapper.
    pub(super) wrapper: Vec<String>,
    pub(super) mounts: Option<MountPlan>,
    /// The file that git must take as its `core.excludesFile`.
    pub(super) git_excludes_file: Option<PathBuf>,
}

impl SandboxSetup {
    pub(crate) fn apply_to(self, spec: &mut CommandSpec) {
        spec.wrap_in(&self.wrapper);
        spec.mounts = self.mounts;
        if let Some(file) = self.git_excludes_file {
            let count = spec.env.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse::<u16>().ok());
            let index = u32::from(count.unwrap_or(0));
            spec.env.insert(format!("GIT_CONFIG_KEY_{index}"), "core.excludesFile".into());
            spec.env.insert(format!("GIT_CONFIG_VALUE_{index}"), file.into());
            spec.env.insert("GIT_CONFIG_COUNT".into(), (index + 1).to_string().into());
        }
    }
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
    setup: SetOnce<Result<SandboxSetup, TerminalError>>,
}

impl Sandbox {
    /// Returns the layers that the policy asks for and the system can enforce, or `None` if the command is to run
    /// unconfined. The first call blocks briefly.
    pub(crate) fn choose_layers(
        context: &AdapterContext,
        access: &CommandAccess,
    ) -> Result<Option<SandboxLayers>, TerminalError> {
        let mut layers = choose_mechanisms(context, access)?;
        if layers == SandboxLayers::default() {
            return Ok(None);
        }
        if has_denials(access) {
            // Landlock alone can hide a path from a command that writes nothing.
            let is_enforced = can_mask(layers) || (access.only_reads && layers.confines_files());
            layers.path_denial = if is_enforced { PathDenial::Enforced } else { PathDenial::NotEnforced };
        }
        Ok(Some(layers))
    }

    /// Creates the sandbox for a command, and starts writing its rules on another thread. Blocks, and must be called
    /// inside the runtime.
    pub(crate) fn start_building(
        context: &AdapterContext,
        access: &CommandAccess,
        layers: SandboxLayers,
        extra: ExtraPaths,
    ) -> Result<Arc<Self>, TerminalError> {
        let (rule_builder, ruleset) = RuleBuilder::new(layers).map_err(sandbox_error("its rules could not be made"))?;
        let sandbox = Arc::new(Self {
            layers,
            scratch: scratch::new_path(),
            scratch_is_removed: AtomicBool::new(false),
            ruleset,
            setup: SetOnce::new(),
        });

        let unfinished = sandbox.clone();
        let context = context.clone();
        let access = access.clone();
        spawn_blocking(move || {
            // Nothing else sets the value, so this cannot fail.
            let _ = unfinished.setup.set(unfinished.build(rule_builder, &context, &access, extra));
        });
        Ok(sandbox)
    }

    fn build(
        &self,
        rule_builder: RuleBuilder,
        context: &AdapterContext,
        access: &CommandAccess,
        extra: ExtraPaths,
    ) -> Result<SandboxSetup, TerminalError> {
        scratch::create(&self.scratch).map_err(sandbox_error("MELRA's TMPDIR takes no new folder"))?;
        let paths = PathAccess::for_command(context, access, &self.scratch, extra, &|| can_mask(self.layers));
        let mut setup = rule_builder.build(&paths).map_err(sandbox_error("a rule was rejected"))?;
        if let Some(patterns) = &paths.git_excludes {
            let file = self.scratch.join(GIT_EXCLUDES_FILE);
            fs::write(&file, patterns).map_err(sandbox_error("MELRA's TMPDIR takes no new file"))?;
            setup.git_excludes_file = Some(file);
        }
        Ok(setup)
    }

    pub(crate) fn ruleset(&self) -> Option<BorrowedFd<'_>> {
        self.ruleset.as_ref().map(AsFd::as_fd)
    }

    /// Waits until the rules are complete.
    pub(crate) async fn wait_for_rules(&self) -> Result<SandboxSetup, TerminalError> {
        self.setup.wait().await.clone()
    }

    /// Notes that the command's guard has removed the scratch folder.
    pub(crate) fn mark_scratch_removed(&self) {
        self.scratch_is_removed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Sandbox {
    /// Removes the scratch folder of a command that never ran.
    fn drop(&mut self) {
        if !*self.scratch_is_removed.get_mut() {
            scratch::remove_unused_in_background(std::mem::take(&mut self.scratch));
        }
    }
}

/// Whether a command with `layers` can be kept from paths inside a place where it may write. The first call blocks
/// briefly.
pub(crate) fn can_mask(layers: SandboxLayers) -> bool {
    layers.confines_files() && *MASK_SUPPORT
}

fn available_loopback(mode: Mode) -> Loopback {
    // Seatbelt cannot be told which ports are MELRA's, and enforced mode needs them shut.
    if SYSTEM_SUPPORT.seatbelt && mode == Mode::Enforced { Loopback::Unavailable } else { *LOOPBACK_SUPPORT }
}

/// The default means no sandbox.
fn choose_mechanisms(context: &AdapterContext, access: &CommandAccess) -> Result<SandboxLayers, TerminalError> {
    let rules = &context.policy.rules;
    let settings = rules.sandbox();
    let is_off = settings.r#use == SandboxUse::Off;
    if access.relies_on_sandbox && (is_off || !can_confine_unasked_commands()) {
        return Err(TerminalError::SandboxUnavailable);
    }
    if is_off {
        return Ok(SandboxLayers::default());
    }

    let options = SandboxOptions {
        required: settings.r#use == SandboxUse::Required,
        enforced: rules.mode == Mode::Enforced || access.relies_on_sandbox,
        offline: access.network != NetworkAccess::Open,
    };
    let mut layers = SandboxLayers::choose(*SYSTEM_SUPPORT, options).ok_or(TerminalError::SandboxUnavailable)?;
    if access.network == NetworkAccess::Local {
        layers = layers.with_loopback(available_loopback(rules.mode));
    }
    Ok(layers)
}

/// Returns a function that turns an I/O error into a sandbox failure, described by `summary`.
fn sandbox_error(summary: &'static str) -> impl Fn(io::Error) -> TerminalError {
    move |error| TerminalError::SandboxFailed(format!("{summary}: {error}"))
}
