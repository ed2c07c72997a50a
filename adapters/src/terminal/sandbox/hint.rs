//! Guesses from a failed command's output whether the sandbox was the cause, since the system does not say.

use super::layers::{PathDenial, SandboxLayers};

const FILES_HINT: &str = "the sandbox may have denied a file or socket outside the workspace; \
    the operator can list it in the policy's sandbox.writable";
const NETWORK_HINT: &str = "the sandbox keeps a command without the network trait off the network; \
    the operator can set the policy's sandbox.network to open";
const DENIED_PATH_HINT: &str = "the policy may keep a file from this command, by a rule or as a secret; \
    do without that file, or ask the person";
const LOOPBACK_HINT: &str = "the sandbox keeps this command from other machines; \
    if it needs the network, run it again with \"network\": true";

/// How programs report `EACCES` and its like, in lower case.
const ACCESS_DENIED_PHRASES: [&str; 4] = ["permission denied", "eacces", "access is denied", "read-only file system"];
/// How programs report `EPERM`.
const NOT_PERMITTED_PHRASES: [&str; 2] = ["operation not permitted", "eperm"];
/// How programs report `EBUSY`, which is the answer to moving or removing a masked path.
const BUSY_PHRASES: [&str; 2] = ["resource busy", "ebusy"];
/// How programs report that a host could not be found or reached.
const UNREACHABLE_PHRASES: [&str; 6] =
    ["eai_again", "enotfound", "could not resolve", "name resolution", "couldn't connect", "failed to connect"];
/// How programs report `ENETUNREACH`, and some further ways to say that a name was not found.
const NO_ROUTE_PHRASES: [&str; 6] =
    ["network is unreachable", "enetunreach", "name or service not known", "no such host", "unknownhost", "dns error"];
/// How ssh reports a rejected key, which has nothing to do with the sandbox.
const SSH_KEY_REJECTED: &str = "permission denied (publickey";

/// The error of a command for which [`left_checkout_unfinished`] holds.
pub(crate) const CHECKOUT_UNFINISHED: &str = "terminal_checkout_unfinished: a rule kept git from changing some files, so \
    they differ from its index; commit nothing, and ask the person to finish this or to run melra undo";

/// Whether git says that a mask kept it from updating a file. It goes on after that, and may exit with 0.
pub(crate) fn left_checkout_unfinished(layers: SandboxLayers, output: &str) -> bool {
    let is_blocked_update = |line: &str| {
        ["error: unable to unlink old '", "error: unable to create file ", "warning: unable to unlink '"]
            .iter()
            .any(|start| line.starts_with(start))
            && ["Read-only file system", "Device or resource busy"].iter().any(|cause| line.ends_with(cause))
    };
    layers.path_denial == PathDenial::Enforced && output.lines().any(is_blocked_update)
}

/// Returns advice for the operator, if `output` reads as if one of `layers` had blocked the command.
pub(crate) fn for_failure(layers: SandboxLayers, output: &str) -> Option<String> {
    let output = output.to_ascii_lowercase().replace(SSH_KEY_REJECTED, "");
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));

    // Landlock answers EACCES and the seccomp filter EPERM. Seatbelt answers EPERM to everything.
    let mut hints = Vec::new();
    let mentions_denied_file =
        || mentions(&ACCESS_DENIED_PHRASES) || (layers.seatbelt && mentions(&NOT_PERMITTED_PHRASES));
    let mentions_mask = || mentions_denied_file() || mentions(&NOT_PERMITTED_PHRASES) || mentions(&BUSY_PHRASES);
    if layers.path_denial == PathDenial::Enforced && mentions_mask() {
        hints.push(DENIED_PATH_HINT);
    }
    if layers.confines_files() && mentions_denied_file() {
        hints.push(FILES_HINT);
    }
    let mentions_denied_socket = layers.offline && mentions(&NOT_PERMITTED_PHRASES);
    let mentions_network = mentions_denied_socket || mentions(&UNREACHABLE_PHRASES);
    if layers.wants_loopback && (mentions_network || mentions(&NO_ROUTE_PHRASES)) {
        hints.push(LOOPBACK_HINT);
    } else if layers.offline && mentions_network {
        hints.push(NETWORK_HINT);
    }
    if hints.is_empty() { None } else { Some(hints.join(". Or ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_names_the_key_of_a_layer_that_was_in_force() {
        let online = SandboxLayers { landlock: 9, seccomp: true, ..SandboxLayers::default() };
        let offline = SandboxLayers { offline: true, ..online };
        let local = SandboxLayers { wants_loopback: true, ..online };
        let cases = [
            (local, "OSError: [Errno 101] Network is unreachable", Some(LOOPBACK_HINT)),
            (local, "curl: (6) Could not resolve host", Some(LOOPBACK_HINT)),
            (SandboxLayers { offline: true, ..local }, "Error: listen EPERM", Some(LOOPBACK_HINT)),
            (online, "touch: cannot touch '/etc/x': Permission denied", Some(FILES_HINT)),
            (offline, "Error: EACCES: permission denied, open '/x'", Some(FILES_HINT)),
            (offline, "Error: connect EPERM 127.0.0.1:80", Some(NETWORK_HINT)),
            (offline, "socket.gaierror: Temporary failure in name resolution", Some(NETWORK_HINT)),
            (online, "curl: (6) Could not resolve host", None),
            (online, "git@host: Permission denied (publickey).", None),
            (offline, "1 test failed", None),
            (SandboxLayers::default(), "Permission denied", None),
        ];
        for (layers, output, hint) in cases {
            assert_eq!(for_failure(layers, output).as_deref(), hint, "{output}");
        }
    }
}
