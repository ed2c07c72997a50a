//! macOS: a Seatbelt profile, applied by `sandbox-exec`. Untested: it has never run on a Mac.

use std::{
    io,
    os::fd::OwnedFd,
    path::PathBuf,
    process::{Command, Stdio},
};

use super::{Bounds, Layers, Support};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// Of two rules that match, the later decides.
const BASE: &str = r#"(version 1) (allow default)
    (deny file-write* signal appleevent-send lsopen job-creation mach-priv-task-port process-info*)
    (allow signal process-info* (target same-sandbox))
    (deny network-outbound (remote unix-socket))
    (deny file-read-data file-ioctl (regex #"^/dev/ttys"))
    (allow file-write-data (subpath "/dev/fd"))"#;
const OFFLINE: &str = "(deny network* (local ip) (remote ip))";
const NAME_SERVICE: &str = r#"(allow network-outbound (literal "/private/var/run/mDNSResponder"))"#;
const WRITE: &str = "allow file-read-data file-write* file-ioctl network-outbound";

pub(super) fn probe() -> Support {
    let mut trial = Command::new(SANDBOX_EXEC);
    trial.args(["-p", &format!("{BASE} {OFFLINE} {NAME_SERVICE}"), "/usr/bin/true"]).stdin(Stdio::null());
    Support { seatbelt: trial.output().is_ok_and(|trial| trial.status.success()), ..Support::default() }
}

pub(super) struct Rules(Layers);

impl Rules {
    pub(super) fn new(layers: Layers) -> io::Result<(Self, Option<OwnedFd>)> {
        Ok((Self(layers), None))
    }

    /// The command line that has to start the command. Paths travel as parameters, so none is read as a rule.
    pub(super) fn fill(self, bounds: &Bounds) -> io::Result<Vec<String>> {
        let mut profile = format!("{BASE} {}", if self.0.offline { OFFLINE } else { NAME_SERVICE });
        let mut line = vec![SANDBOX_EXEC.to_owned()];
        let mut rule = |verdict: &str, paths: &[PathBuf]| {
            for path in paths {
                profile += &format!(r#" ({verdict} (subpath (param "P{}")))"#, line.len());
                line.push(format!("-DP{}={}", line.len(), path.display()));
            }
        };
        rule(WRITE, &bounds.shared);
        rule("deny file-read-data file-write* network-outbound", &bounds.hidden);
        rule(WRITE, &bounds.own);
        rule("allow file-read-data", &bounds.readable);
        line.extend(["-p".into(), profile]);
        Ok(line)
    }
}

/// `sandbox-exec` does the entering.
pub(crate) struct Entrance;

impl Entrance {
    pub(crate) fn new(_: Layers, _: Option<OwnedFd>) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn enter(&self) -> io::Result<()> {
        Ok(())
    }
}
