//! Keeps a command's network to this machine's loopback, without a namespace.
//!
//! Landlock forbids the command to bind, connect or address any network socket. Seccomp hands those calls to the
//! command's guard, which copies the address, checks it, and makes the call itself on the command's socket. A call that
//! the guard leaves to the kernel, such as one on a Unix socket, can therefore name no other address even if the
//! command swaps its arguments meanwhile.
//!
//! The guard also creates each network socket, tied to the loopback interface. So a server that binds every address is
//! still out of other machines' reach.

mod address;
mod notification;
mod socket_calls;

use std::{
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
    ptr,
    sync::mpsc,
    thread,
};

use libc::c_long;
use rustix::{
    fs::{Mode, OFlags},
    process::{PidfdFlags, PidfdGetfdFlags, geteuid, getpid, pidfd_getfd, pidfd_open},
};

use super::{check_syscall, new_descriptor};
use crate::terminal::sandbox::layers::Loopback;
use notification::Listener;

// The first version of Landlock's ABI that covers each protocol, and the rights to bind and to connect with it.
const LANDLOCK_WITH_TCP: c_long = 4;
const LANDLOCK_WITH_UDP: c_long = 10;
const TCP_RIGHTS: u64 = 0b0011;
const UDP_RIGHTS: u64 = 0b1100;
/// The right to move a file between folders.
const REFER_RIGHT: u64 = 1 << 13;

/// Finds out which protocols this system can keep to loopback. Blocks briefly.
pub(crate) fn probe_loopback() -> Loopback {
    const QUERY_VERSION: c_long = 1;
    #[expect(unsafe_code, reason = "the landlock crate does not know of UDP; this form of the call reads no memory")]
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0_usize, QUERY_VERSION) };

    // A filter lasts as long as its thread.
    let trial = thread::Builder::new().spawn(try_to_answer_calls);
    let can_answer = trial.is_ok_and(|trial| matches!(trial.join(), Ok(Ok(())))) && may_inspect_descendants();
    match version {
        _ if !can_answer => Loopback::Unavailable,
        LANDLOCK_WITH_UDP.. => Loopback::TcpAndUdp,
        LANDLOCK_WITH_TCP.. => Loopback::Tcp,
        _ => Loopback::Unavailable,
    }
}

/// Makes the calls that a container is likely to refuse.
fn try_to_answer_calls() -> io::Result<()> {
    let _listener = Listener::install_on_this_thread()?;
    let this_process = pidfd_open(getpid(), PidfdFlags::empty())?;
    pidfd_getfd(&this_process, this_process.as_raw_fd(), PidfdGetfdFlags::empty())?;
    Ok(())
}

/// Whether the Yama security module lets a guard read its command's memory.
fn may_inspect_descendants() -> bool {
    match fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default().trim() {
        "" | "0" | "1" => true,
        "2" => geteuid().is_root(),
        _ => false,
    }
}

/// Makes a new thread answer the network calls of the calling thread, and of every process that it then starts.
///
/// The new thread does nothing until the first such call, so the calling thread can still fork safely.
pub(super) fn start_answering_calls() -> io::Result<()> {
    let (sender, receiver) = mpsc::sync_channel::<Listener>(0);
    // The thread is started first, so that the filter does not apply to it.
    thread::Builder::new().spawn(move || {
        let Ok(listener) = receiver.recv() else { return };
        for call in listener.into_calls() {
            socket_calls::answer(call);
        }
    })?;
    sender.send(Listener::install_on_this_thread()?).map_err(|_| io::ErrorKind::BrokenPipe.into())
}

/// Creates a Landlock ruleset that allows no port of the protocols that `loopback` offers.
pub(super) fn ruleset_without_ports(loopback: Loopback) -> io::Result<OwnedFd> {
    const RULE_PATH_BENEATH: c_long = 1;
    #[repr(C, packed)]
    struct PathRule {
        rights: u64,
        folder: i32,
    }

    let network_rights = if loopback == Loopback::TcpAndUdp { TCP_RIGHTS | UDP_RIGHTS } else { TCP_RIGHTS };
    // Before Linux 6.13, every ruleset forbids moves between folders unless it grants them.
    let handled_rights = [REFER_RIGHT, network_rights];
    let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let allow_moves = PathRule { rights: REFER_RIGHT, folder: root.as_raw_fd() };

    #[expect(unsafe_code, reason = "the landlock crate does not know of UDP; both arguments have the kernel's layout")]
    unsafe {
        let size = size_of_val(&handled_rights);
        let ruleset = new_descriptor(libc::syscall(libc::SYS_landlock_create_ruleset, &handled_rights, size, 0_usize))?;
        let descriptor = c_long::from(ruleset.as_raw_fd());
        check_syscall(libc::syscall(
            libc::SYS_landlock_add_rule,
            descriptor,
            RULE_PATH_BENEATH,
            &allow_moves,
            0_usize,
        ))?;
        Ok(ruleset)
    }
}
