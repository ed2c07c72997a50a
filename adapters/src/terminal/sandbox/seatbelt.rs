//! The sandbox on macOS: a Seatbelt profile, which `sandbox-exec` applies. This code has never run on a Mac.

use std::{
    io,
    os::fd::OwnedFd,
    path::PathBuf,
    process::{Command, Stdio},
};

use super::{
    command_sandbox::SandboxSetup,
    layers::{Loopback, SandboxLayers, SystemSupport},
    masks::MountPlan,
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
const ALLOW_APPROVED: &str = "allow file-read-data file-write*";
const DENY_WRITE: &str = "deny file-write*";
const DENY_RENAME: &str = "deny file-write-unlink";

/// Finds out whether Seatbelt works here, by running a trivial program under it.
pub(crate) fn probe_support() -> SystemSupport {
    SystemSupport { seatbelt: accepts_rules(ALLOW_DNS_RULE), ..SystemSupport::default() }
}

pub(crate) fn probe_loopback() -> Loopback {
    if accepts_rules(ALLOW_LOOPBACK_RULES) { Loopback::TcpAndUdp } else { Loopback::Unavailable }
}

/// A later rule can deny part of what an earlier one allows, so masks need nothing further.
pub(crate) fn probe_masks() -> bool {
    true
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

    /// Writes the command line that has to start the command. Paths travel as parameters, so none is read as a rule.
    pub(crate) fn build(self, access: &PathAccess) -> io::Result<SandboxSetup> {
        let mut profile = match self.layers {
            SandboxLayers { offline: true, .. } => format!("{BASE_PROFILE} {DENY_NETWORK_RULE}"),
            SandboxLayers { loopback: Loopback::Unavailable, .. } => format!("{BASE_PROFILE} {ALLOW_DNS_RULE}"),
            _ => format!("{BASE_PROFILE} {DENY_NETWORK_RULE} {ALLOW_LOOPBACK_RULES}"),
        };
        let mut command_line = vec![SANDBOX_EXEC.to_owned()];

        let mut add_rules = |verdict: &str, filter: &str, paths: &mut dyn Iterator<Item = &PathBuf>| {
            for path in paths {
                let parameter = format!("P{}", command_line.len());
                profile += &format!(r#" ({verdict} ({filter} (param "{parameter}")))"#);
                command_line.push(format!("-D{parameter}={}", path.display()));
            }
        };
        add_rules(ALLOW_APPROVED, "subpath", &mut access.approved.iter());
        add_rules(DENY_WRITE, "subpath", &mut access.unapproved.iter());
        add_rules(ALLOW_WRITE, "subpath", &mut access.writable_except_hidden.iter());
        add_rules(DENY_ALL, "subpath", &mut access.hidden.iter());
        add_rules(ALLOW_WRITE, "subpath", &mut access.writable.iter());
        add_rules(ALLOW_READ, "subpath", &mut access.readable.iter());
        add_rules(DENY_ALL, "subpath", &mut access.masks.covered.iter());
        add_rules(DENY_WRITE, "subpath", &mut access.masks.read_only.iter());
        add_rules(DENY_RENAME, "literal", &mut access.masks.pinned.iter());

        command_line.extend(["-p".into(), profile]);
        Ok(SandboxSetup { wrapper: command_line, ..SandboxSetup::default() })
    }
}

/// The part of the sandbox that runs between fork and exec. Here it does nothing, as `sandbox-exec` applies the rules.
pub(crate) struct SandboxEnforcer;

impl SandboxEnforcer {
    pub(crate) fn new(_: SandboxLayers, _: Option<OwnedFd>, _: Option<MountPlan>) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn confine_this_thread(&self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the rules that follow the base profile, with each parameter replaced by its path.
    fn rules(layers: SandboxLayers, access: &PathAccess) -> String {
        let command_line = RuleBuilder { layers }.build(access).unwrap().wrapper;
        let mut profile = command_line.last().unwrap().strip_prefix(BASE_PROFILE).unwrap().to_owned();
        for (name, path) in command_line.iter().filter_map(|word| word.strip_prefix("-D")?.split_once('=')) {
            profile = profile.replace(&format!(r#"(param "{name}")"#), path);
        }
        profile.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn loopback_is_allowed_after_the_network_is_denied_and_before_its_resolver_is() {
        let layers = SandboxLayers { seatbelt: true, loopback: Loopback::TcpAndUdp, ..SandboxLayers::default() };
        let expected = [
            "(deny network* (local ip) (remote ip))",
            r#"(allow network-bind network-inbound (local ip "localhost:*"))"#,
            r#"(allow network-outbound (remote ip "localhost:*"))"#,
            r#"(deny network-outbound (remote ip "localhost:53"))"#,
        ];
        assert_eq!(rules(layers, &PathAccess::default()), expected.join(" "));
    }

    #[test]
    fn a_hidden_path_outranks_an_approved_one_and_a_mask_the_workspace() {
        let mut access = PathAccess {
            approved: vec!["/u".into()],
            hidden: vec!["/u/.ssh".into()],
            writable: vec!["/w".into()],
            ..PathAccess::default()
        };
        access.masks.covered.insert("/w/a/.env".into());
        access.masks.read_only.insert("/w/migrations".into());
        access.masks.pin_within(&[&"/w".into()]);
        let expected = [
            "(deny network* (local ip) (remote ip))",
            "(allow file-read-data file-write* (subpath /u))",
            "(deny file-read-data file-write* network-outbound (subpath /u/.ssh))",
            "(allow file-read-data file-write* file-ioctl network-outbound (subpath /w))",
            "(deny file-read-data file-write* network-outbound (subpath /w/a/.env))",
            "(deny file-write* (subpath /w/migrations))",
            "(deny file-write-unlink (literal /w/a))",
        ];
        let layers = SandboxLayers { seatbelt: true, offline: true, ..SandboxLayers::default() };
        assert_eq!(rules(layers, &access), expected.join(" "));
    }
}
