//! Guesses from a failed command's words whether the sandbox was the cause. The kernel does not tell.

use super::Layers;

const FILES: &str = "the sandbox may have denied a file or socket outside the workspace; \
    the operator can list it in the policy's sandbox.writable";
const NETWORK: &str = "the sandbox keeps a command without the network trait off the network; \
    the operator can set the policy's sandbox.network to open";

const DENIED: [&str; 4] = ["permission denied", "eacces", "access is denied", "read-only file system"];
const NOT_PERMITTED: [&str; 2] = ["operation not permitted", "eperm"];
const UNRESOLVED: [&str; 6] =
    ["eai_again", "enotfound", "could not resolve", "name resolution", "couldn't connect", "failed to connect"];

pub(crate) fn for_failure(layers: Layers, output: &str) -> Option<String> {
    // That one is ssh's word for a rejected key.
    let output = output.to_ascii_lowercase().replace("permission denied (publickey", "");
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    // Landlock answers EACCES and the seccomp filter EPERM; Seatbelt answers EPERM to everything.
    let files = layers.confines_files() && (says(&DENIED) || layers.seatbelt && says(&NOT_PERMITTED));
    let network = layers.offline && (says(&NOT_PERMITTED) || says(&UNRESOLVED));
    let hints: Vec<_> = [files.then_some(FILES), network.then_some(NETWORK)].into_iter().flatten().collect();
    (!hints.is_empty()).then(|| hints.join(". Or "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_names_the_key_of_a_layer_that_was_in_force() {
        let online = Layers { landlock: 9, seccomp: true, ..Layers::default() };
        let offline = Layers { offline: true, ..online };
        let cases = [
            (online, "touch: cannot touch '/etc/x': Permission denied", Some(FILES)),
            (offline, "Error: EACCES: permission denied, open '/x'", Some(FILES)),
            (offline, "Error: connect EPERM 127.0.0.1:80", Some(NETWORK)),
            (offline, "socket.gaierror: Temporary failure in name resolution", Some(NETWORK)),
            (online, "curl: (6) Could not resolve host", None),
            (online, "git@host: Permission denied (publickey).", None),
            (offline, "1 test failed", None),
            (Layers::default(), "Permission denied", None),
        ];
        for (layers, output, hint) in cases {
            assert_eq!(for_failure(layers, output).as_deref(), hint, "{output}");
        }
    }
}
