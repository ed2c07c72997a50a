//! The seccomp filter: the system calls that Landlock does not cover. Each is answered with `EPERM`.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction,
    SeccompCmpArgLen::{Dword, Qword},
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

use crate::terminal::sandbox::Layers;

/// A socket's type without its flags.
const SOCKET_TYPE: SeccompCmpOp = MaskedEq(0xf);
/// On x86-64, a call's number with this bit set names the same call under another convention.
const X32: u32 = 0x4000_0000;

pub(super) fn filter(layers: Layers) -> Result<BpfProgram, BackendError> {
    // The kernel ignores the upper half of an `int`, so the filter must too.
    let int = |position, comparison, value: i32| SeccompCondition::new(position, Dword, comparison, value as u64);
    let rule = SeccompRule::new;
    // These two push keystrokes into a terminal.
    let typing = [libc::TIOCSTI, libc::TIOCLINUX].map(|request| rule(vec![int(1, Eq, request as i32)?]));
    // A limit set on another process makes the kernel signal it.
    let limiting = rule(vec![int(0, Ne, 0)?, SeccompCondition::new(2, Qword, Ne, 0)?])?;
    let mut denied = BTreeMap::from([
        (libc::SYS_ioctl, typing.into_iter().collect::<Result<_, _>>()?),
        (libc::SYS_prlimit64, vec![limiting]),
    ]);

    let mut sockets = Vec::new();
    if layers.offline {
        // Netlink is how a program lists the network's interfaces.
        sockets.push(rule(vec![int(0, Ne, libc::AF_UNIX)?, int(0, Ne, libc::AF_NETLINK)?])?);
    }
    if layers.no_unix_sockets {
        sockets.push(rule(vec![int(0, Eq, libc::AF_UNIX)?])?);
        // One end of a pair of datagram sockets can still send to any address.
        let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| rule(vec![int(1, SOCKET_TYPE, kind)?]));
        denied.insert(libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?);
    }
    if !sockets.is_empty() {
        // A ring can open sockets without the call.
        denied.extend([(libc::SYS_socket, sockets), (libc::SYS_io_uring_setup, Vec::new())]);
    }

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let processor = std::env::consts::ARCH.try_into()?;
    let filter = BpfProgram::try_from(SeccompFilter::new(denied, SeccompAction::Allow, refuse.clone(), processor)?)?;
    let step = |code: u32, skip_if_false, k| sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    let no_x32 = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32),
        step(libc::BPF_RET | libc::BPF_K, 0, refuse.into()),
    ];
    Ok(no_x32.into_iter().chain(filter).collect())
}
