//! Linux: Landlock for files, signals and Unix sockets, seccomp for the rest, and none of root's powers over them.

mod calls;
mod files;

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    thread,
};

use libc::{c_long, c_ulong};
use seccompiler::BpfProgram;

use super::{Layers, Support};
pub(super) use files::Rules;

const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
/// CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE, all of which the sandbox still
/// bounds. Others would let root read any process's memory, or load code into the kernel.
const KEPT_CAPABILITIES: u32 = 0b100_1111_1011;

/// Tries each mechanism on a thread that then ends: a kernel or container may offer one and yet refuse it.
pub(super) fn probe() -> Support {
    let trial = || {
        let filter = calls::filter(Layers::default());
        let seccomp = filter.is_ok_and(|filter| seccompiler::apply_filter(&filter).is_ok());
        Support { landlock: files::try_on_this_thread().unwrap_or(0), seccomp, seatbelt: false }
    };
    // A trial that could not be made says nothing of the system. Claim all, so that no command runs with less.
    let untried = Support { landlock: files::NEWEST, seccomp: true, seatbelt: false };
    thread::Builder::new().spawn(trial).ok().and_then(|trial| trial.join().ok()).unwrap_or(untried)
}

/// All that a child needs to confine itself, made ready before the fork.
pub(crate) struct Entrance {
    ruleset: Option<OwnedFd>,
    filter: Option<BpfProgram>,
}

impl Entrance {
    pub(crate) fn new(layers: Layers, ruleset: Option<OwnedFd>) -> io::Result<Self> {
        if ruleset.is_some() != (layers.landlock > 0) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok(Self {
            ruleset,
            filter: layers.seccomp.then(|| calls::filter(layers).map_err(io::Error::other)).transpose()?,
        })
    }

    /// Confines the calling thread, and all that it starts, for good.
    pub(crate) fn enter(&self) -> io::Result<()> {
        let checked = |returned: c_long| if returned == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        // The version and a pid; then the effective, permitted and inheritable sets, low halves first.
        let mut header = [CAPABILITY_VERSION_3, 0];
        let mut sets = [0_u32; 6];
        let (on, unused): (c_ulong, c_ulong) = (1, 0);
        #[expect(unsafe_code, reason = "no safe wrappers; the two arrays have the layout that version 3 asks for")]
        unsafe {
            // This also keeps exec from giving root its capabilities back.
            checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused).into())?;
            checked(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
            let kept = [sets[0], sets[1], sets[2], 0, 0, 0].map(|set| set & KEPT_CAPABILITIES);
            if kept != sets {
                checked(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()))?;
            }
            if let Some(ruleset) = &self.ruleset {
                checked(libc::syscall(libc::SYS_landlock_restrict_self, c_long::from(ruleset.as_raw_fd()), unused))?;
            }
        }
        self.filter.as_deref().map_or(Ok(()), seccompiler::apply_filter).map_err(|_| io::Error::last_os_error())
    }
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        net::UdpSocket,
        os::unix::net::{UnixDatagram, UnixListener, UnixStream},
    };

    use super::{super::Bounds, *};

    /// An older version's rules run unchanged on a newer kernel, so this shows what each would really do.
    #[test]
    fn the_rules_of_every_version_hold_what_the_receipt_would_say() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["home", "work", "work/a"] {
            fs::create_dir(root.join(folder)).unwrap();
        }
        for file in ["home/key", "notes"] {
            fs::write(root.join(file), "").unwrap();
        }
        let _store = UnixListener::bind(root.join("home/socket")).unwrap();
        let bounds = Bounds { hidden: vec![root.join("home")], own: vec![root.join("work")], ..Bounds::default() };
        let support = probe();
        assert!(support.landlock > 0 && support.seccomp, "this system has no sandbox to test");
        for (landlock, enforced) in (1..=support.landlock).flat_map(|version| [(version, true), (version, false)]) {
            let wish = super::super::Wish { required: true, enforced, offline: enforced };
            let layers = Layers::choose(Support { landlock, ..support }, wish).unwrap();
            let (rules, ruleset) = Rules::new(layers).unwrap();
            rules.fill(&bounds).unwrap();
            let entrance = Entrance::new(layers, ruleset).unwrap();
            let root = &root;
            let holds = |part| layers.name().split('+').any(|it| it == part);
            let confined = || {
                entrance.enter().unwrap();
                assert!(fs::read(root.join("home/key")).is_err() && fs::write(root.join("notes"), "x").is_err());
                assert!(fs::read(root.join("notes")).is_ok() && fs::write(root.join("work/file"), "x").is_ok());
                assert_eq!(fs::rename(root.join("work/file"), root.join("work/a/file")).is_err(), holds("landlock-v1"));
                assert_eq!(UnixStream::connect(root.join("home/socket")).is_err(), holds("sockets"), "{layers:?}");
                assert_eq!(UdpSocket::bind("127.0.0.1:0").is_err(), holds("network"), "{layers:?}");
                assert_eq!(UnixDatagram::pair().is_err(), layers.no_unix_sockets);
                assert!(UnixStream::pair().is_ok());
            };
            thread::scope(|threads| drop(threads.spawn(confined)));
        }
    }
}
