//! Builds the seccomp filter, which denies the system calls that Landlock does not cover. Each fails with `EPERM`.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction,
    SeccompCmpArgLen::{Dword, Qword},
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

use crate::terminal::sandbox::layers::SandboxLayers;

/// Compares the type of a socket, and ignores the flags that share its argument.
const SOCKET_TYPE_IS: SeccompCmpOp = MaskedEq(0xf);
/// On x86-64, a call's number with this bit set names the same call under the x32 convention.
const X32_BIT: u32 = 0x4000_0000;
const DENY: SeccompAction = SeccompAction::Errno(libc::EPERM as u32);

/// System calls by number, each with the rules of which one must match to deny it. With no rules it is always denied.
type DeniedCalls = BTreeMap<i64, Vec<SeccompRule>>;

/// Compiles the filter that `layers` ask for.
pub(super) fn compile(layers: SandboxLayers) -> Result<BpfProgram, BackendError> {
    let mut denied = always_denied_calls()?;
    denied.extend(denied_socket_calls(layers)?);

    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = BpfProgram::try_from(SeccompFilter::new(denied, SeccompAction::Allow, DENY, architecture)?)?;
    Ok(deny_x32_calls().into_iter().chain(filter).collect())
}

fn always_denied_calls() -> Result<DeniedCalls, BackendError> {
    // These two requests push keystrokes into a terminal.
    let mut injects_keystrokes = Vec::new();
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        injects_keystrokes.push(SeccompRule::new(vec![int_argument(1, Eq, request as i32)?])?);
    }

    // A limit that is set on another process makes the kernel signal that process.
    let names_a_process = int_argument(0, Ne, 0)?;
    let sets_a_limit = SeccompCondition::new(2, Qword, Ne, 0)?;
    let limits_another_process = SeccompRule::new(vec![names_a_process, sets_a_limit])?;

    Ok(BTreeMap::from([(libc::SYS_ioctl, injects_keystrokes), (libc::SYS_prlimit64, vec![limits_another_process])]))
}

fn denied_socket_calls(layers: SandboxLayers) -> Result<DeniedCalls, BackendError> {
    let mut denied = DeniedCalls::new();
    let mut denied_families = Vec::new();
    if layers.offline {
        // Netlink stays open, because it is how a program lists the network's interfaces.
        let is_network = vec![int_argument(0, Ne, libc::AF_UNIX)?, int_argument(0, Ne, libc::AF_NETLINK)?];
        denied_families.push(SeccompRule::new(is_network)?);
    }
    if layers.no_unix_sockets {
        denied_families.push(SeccompRule::new(vec![int_argument(0, Eq, libc::AF_UNIX)?])?);

        // One end of a pair of datagram sockets can still send to any address.
        let mut is_datagram = Vec::new();
        for socket_type in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            is_datagram.push(SeccompRule::new(vec![int_argument(1, SOCKET_TYPE_IS, socket_type)?])?);
        }
        denied.insert(libc::SYS_socketpair, is_datagram);
    }
    if !denied_families.is_empty() {
        denied.insert(libc::SYS_socket, denied_families);
        // io_uring can open sockets without calling `socket`.
        denied.insert(libc::SYS_io_uring_setup, Vec::new());
    }
    Ok(denied)
}

/// Compares the `int` argument at `position` with `value`. The kernel ignores its upper half, so the filter must too.
fn int_argument(position: u8, comparison: SeccompCmpOp, value: i32) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(position, Dword, comparison, value as u64)
}

/// Returns the instructions that load a call's number and deny it if it has [`X32_BIT`], which would evade the rules.
fn deny_x32_calls() -> [sock_filter; 3] {
    let instruction =
        |code: u32, skip_if_false, operand| sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k: operand };
    [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32_BIT),
        instruction(libc::BPF_RET | libc::BPF_K, 0, DENY.into()),
    ]
}
