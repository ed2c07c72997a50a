//! The sandbox on macOS: a Seatbelt profile, which `sandbox-exec` applies. This code has never run on a Mac.

use std::{
    io,
    os::fd::OwnedFd,
    path::PathBuf,
    process::{Command, Stdio},
};

use super::{
    layers::{Loopback, SandboxLayers, SystemSupport},
    path_access::PathAccess,
};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// The rules with which every profile begins. Of two rules that match, the later decides.
const BASE_PROFILE: &str = r#"(version 1) (allow default)
    (deny file-write* signal appleevent-send lsopen job-creation mach-priv-task-port process-info*)
    (allow signal process-info* (target same-sandbox))
    (deny network-outbound (remote unix-socket))
    (deny file-read-data file-ioctl (regex #"^/dev/ttys"))
    (allow file-write-data (subpath "/dev/fd"))"#;
const DENY_NETWORK_RULE: &str = "(deny network* (local ip) (remote ip))";
/// These follow [`DENY_NETWORK_RULE`]. A resolver on port 53 would pass names on to the internet.
const ALLOW_LOOPBACK_RULES: &str = r#"(allow network-bind network-inbound (local ip "localhost:*"))
    (allow network-outbound (remote ip "localhost:*"))
    (deny network-outbound (remote ip "localhost:53"))"#;
const ALLOW_DNS_RULE: &str = r#"(allow network-outbound (literal "/private/var/run/mDNSResponder"))"#;

// What a rule says about the path that follows it.
const ALLOW_WRITE: &str = "allow file-read-data file-write* file-ioctl network-outbound";
const ALLOW_READ: &str = "allow file-read-data";
const DENY_ALL: &str = "deny file-read-data file-write* network-outbound";

/// Finds out whether Seatbelt works here, by running a trivial program under it.
pub(crate) fn probe_support() -> SystemSupport {
    SystemSupport { seatbelt: accepts_rules(ALLOW_DNS_RULE), ..SystemSupport::default() }
}

pub(crate) fn probe_loopback() -> Loopback {
    if accepts_rules(ALLOW_LOOPBACK_RULES) { Loopback::TcpAndUdp } else { Loopback::Unavailable }
}

fn accepts_rules(rules: &str) -> bool {
    let profile = format!("{BASE_PROFILE} {DENY_NETWORK_RULE} {rules}");
    let trial = Command::new(SANDBOX_EXEC).args(["-p", &profile, "/usr/bin/true"]).stdin(Stdio::null()).output();
    trial.is_ok_and(|output| output.status.success())
}

/// Writes the Seatbelt profile of one command.
pub(crate) struct RuleBuilder {
    layers: SandboxLayers,
}

impl RuleBuilder {
    /// Returns the builder and no descriptor, because Seatbelt has no ruleset to hand to the guard.
    pub(crate) fn new(layers: SandboxLayers) -> io::Result<(Self, Option<OwnedFd>)> {
        Ok((Self { layers }, None))
    }

    /// Returns the command line that has to start the command. Paths travel as parameters, so none is read as a rule.
    pub(crate) fn build(self, access: &PathAccess) -> io::Result<Vec<String>> {
        let mut profile = match self.layers {
            SandboxLayers { offline: true, .. } => format!("{BASE_PROFILE} {DENY_NETWORK_RULE}"),
            SandboxLayers { loopback: Loopback::Unavailable, .. } => format!("{BASE_PROFILE} {ALLOW_DNS_RULE}"),
            _ => format!("{BASE_PROFILE} {DENY_NETWORK_RULE} {ALLOW_LOOPBACK_RULES}"),
        };
        let mut command_line = vec![SANDBOX_EXEC.to_owned()];

        let mut add_rules = |verdict: &str, paths: &[PathBuf]| {
            for path in paths {
                let parameter = format!("P{}", command_line.len());
                profile += &format!(r#" ({verdict} (subpath (param "{parameter}")))"#);
                command_line.push(format!("-D{parameter}={}", path.display()));
            }
        };
        add_rules(ALLOW_WRITE, &access.writable_except_hidden);
        add_rules(DENY_ALL, &access.hidden);
        add_rules(ALLOW_WRITE, &access.writable);
        add_rules(ALLOW_READ, &access.readable);

        command_line.extend(["-p".into(), profile]);
        Ok(command_line)
    }
}

/// The part of the sandbox that runs between fork and exec. Here it does nothing, as `sandbox-exec` applies the rules.
pub(crate) struct SandboxEnforcer;

impl SandboxEnforcer {
    pub(crate) fn new(_: SandboxLayers, _: Option<OwnedFd>) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn confine_this_thread(&self) -> io::Result<()> {
        Ok(())
    }
}
