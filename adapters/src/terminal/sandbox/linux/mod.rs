//! The sandbox on Linux.
//!
//! Landlock confines files, signals and Unix sockets, and seccomp does the rest. The command also loses those of root's
//! capabilities that would get around them. A local network and masked paths each take more: see [`loopback`] and
//! [`mounts`].

mod landlock_rules;
mod loopback;
mod mounts;
mod seccomp_filter;

use std::{
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
    thread,
};

use libc::{c_long, c_ulong};
use seccompiler::BpfProgram;

use super::{
    layers::{Loopback, SandboxLayers, SystemSupport},
    masks::MountPlan,
};
pub(crate) use landlock_rules::RuleBuilder;
pub(crate) use loopback::probe_loopback;
pub(crate) use mounts::probe_masks;

/// The version of the `capget` and `capset` interface that is used here.
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
/// The capabilities that a command keeps: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and
/// NET_BIND_SERVICE, all of which the sandbox still bounds. Others would let root read any process's memory, or load
/// code into the kernel.
const KEPT_CAPABILITIES: u32 = 0b100_1111_1011;
/// The capability to ignore the modes of files.
const DAC_OVERRIDE: u32 = 0b10;
/// The value of an argument that a system call does not use.
const UNUSED: c_ulong = 0;

/// Tries each mechanism on a thread that then ends, because a kernel or container may offer one and yet refuse it.
pub(crate) fn probe_support() -> SystemSupport {
    let try_each = || {
        let filter = seccomp_filter::compile(SandboxLayers::default());
        let seccomp = filter.is_ok_and(|filter| seccompiler::apply_filter(&filter).is_ok());
        let landlock = landlock_rules::probe_on_this_thread().unwrap_or(0);
        SystemSupport { landlock, seccomp, seatbelt: false }
    };
    if let Ok(thread) = thread::Builder::new().spawn(try_each)
        && let Ok(support) = thread.join()
    {
        return support;
    }
    // A probe that could not be made says nothing about the system. Full support is assumed, so that a command fails to
    // start rather than run with a weaker sandbox.
    SystemSupport { landlock: landlock_rules::NEWEST_ABI, seccomp: true, seatbelt: false }
}

/// All that a child process needs to confine itself. It is made before the fork, and applied before the exec.
pub(crate) struct SandboxEnforcer {
    mounts: Option<MountPlan>,
    landlock_rulesets: Vec<OwnedFd>,
    seccomp_filter: Option<BpfProgram>,
}

impl SandboxEnforcer {
    /// Fails unless there is a `ruleset` exactly when `layers` use Landlock.
    ///
    /// If `layers` offer loopback, this starts the thread that answers the command's network calls, and the command
    /// must be started from the calling thread.
    pub(crate) fn new(layers: SandboxLayers, ruleset: Option<OwnedFd>, mounts: Option<MountPlan>) -> io::Result<Self> {
        if ruleset.is_some() != (layers.landlock > 0) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let filter =
            if layers.seccomp { Some(seccomp_filter::compile(layers).map_err(io::Error::other)?) } else { None };
        let mut landlock_rulesets = Vec::from_iter(ruleset);
        if layers.loopback != Loopback::Unavailable {
            landlock_rulesets.push(loopback::ruleset_without_ports(layers.loopback)?);
            loopback::start_answering_calls()?;
        }
        Ok(Self { mounts, landlock_rulesets, seccomp_filter: filter })
    }

    /// Confines the calling thread, and all that it starts, for good. With mounts, it must be its process's only one.
    pub(crate) fn confine_this_thread(&self) -> io::Result<()> {
        let mut kept_capabilities = KEPT_CAPABILITIES;
        if let Some(plan) = &self.mounts {
            mounts::apply(plan)?;
            if plan.binds_root_to_modes {
                kept_capabilities &= !DAC_OVERRIDE;
            }
        }

        // The header holds the version and a pid, where 0 means this thread.
        let mut header = [CAPABILITY_VERSION_3, 0];
        // These are the low halves of the effective, permitted and inheritable sets, and then the high halves.
        let mut sets = [0_u32; 6];

        // This also keeps exec from giving root its capabilities back.
        forbid_new_privileges()?;
        #[expect(unsafe_code, reason = "no safe wrappers; the two arrays have the layout that version 3 asks for")]
        unsafe {
            check_syscall(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
            let kept_sets = [sets[0], sets[1], sets[2], 0, 0, 0].map(|set| set & kept_capabilities);
            if kept_sets != sets {
                check_syscall(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept_sets.as_ptr()))?;
            }

            for ruleset in &self.landlock_rulesets {
                let descriptor = c_long::from(ruleset.as_raw_fd());
                check_syscall(libc::syscall(libc::SYS_landlock_restrict_self, descriptor, UNUSED))?;
            }
        }

        if let Some(filter) = &self.seccomp_filter {
            seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())?;
        }
        Ok(())
    }
}

/// Keeps the calling thread, and all that it starts, from gaining privileges by exec.
fn forbid_new_privileges() -> io::Result<()> {
    const ENABLE: c_ulong = 1;
    #[expect(unsafe_code, reason = "no safe wrapper; the call takes only numbers")]
    check_syscall(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, ENABLE, UNUSED, UNUSED, UNUSED) }.into())
}

/// Turns the return value of a system call that opens a descriptor into a result.
///
/// # Safety
///
/// Nothing else may own the descriptor.
#[expect(unsafe_code, reason = "the caller vouches for the descriptor")]
unsafe fn new_descriptor(returned: c_long) -> io::Result<OwnedFd> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedFd::from_raw_fd(returned as RawFd) }) }
}

/// Turns the return value of a system call, which is 0 on success, into a result.
fn check_syscall(returned: c_long) -> io::Result<()> {
    if returned == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        net::UdpSocket,
        os::unix::net::{UnixDatagram, UnixListener, UnixStream},
    };

    use super::*;
    use crate::terminal::sandbox::{layers::SandboxOptions, path_access::PathAccess};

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
        let _listener = UnixListener::bind(root.join("home/socket")).unwrap();
        let access =
            PathAccess { hidden: vec![root.join("home")], writable: vec![root.join("work")], ..PathAccess::default() };
        let support = probe_support();
        assert!(support.landlock > 0 && support.seccomp, "this system has no sandbox to test");

        for (landlock, enforced) in (1..=support.landlock).flat_map(|version| [(version, true), (version, false)]) {
            let options = SandboxOptions { required: true, enforced, offline: enforced };
            let layers = SandboxLayers::choose(SystemSupport { landlock, ..support }, options).unwrap();
            let (rule_builder, ruleset) = RuleBuilder::new(layers).unwrap();
            rule_builder.build(&access).unwrap();
            let enforcer = SandboxEnforcer::new(layers, ruleset, None).unwrap();

            let root = &root;
            let receipt_names = |part| layers.receipt_name().split('+').any(|named| named == part);
            let check_confinement = || {
                enforcer.confine_this_thread().unwrap();
                assert!(fs::read(root.join("home/key")).is_err() && fs::write(root.join("notes"), "x").is_err());
                assert!(fs::read(root.join("notes")).is_ok() && fs::write(root.join("work/file"), "x").is_ok());
                assert_eq!(
                    fs::rename(root.join("work/file"), root.join("work/a/file")).is_err(),
                    receipt_names("landlock-v1")
                );
                assert_eq!(
                    UnixStream::connect(root.join("home/socket")).is_err(),
                    receipt_names("sockets"),
                    "{layers:?}"
                );
                assert_eq!(UdpSocket::bind("127.0.0.1:0").is_err(), receipt_names("network"), "{layers:?}");
                assert_eq!(UnixDatagram::pair().is_err(), layers.no_unix_sockets);
                assert!(UnixStream::pair().is_ok());
            };
            // Confinement lasts as long as its thread, so each case gets a thread of its own.
            thread::scope(|threads| {
                threads.spawn(check_confinement);
            });
        }
    }
}
