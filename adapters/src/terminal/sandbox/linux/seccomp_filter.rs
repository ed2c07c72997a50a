//! Builds the seccomp filter, which denies the system calls that Landlock does not cover. Each fails with `EPERM`.
//!
//! A command that is kept to loopback has a second filter, which holds its network calls for its guard to answer.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction,
    SeccompCmpArgLen::{Dword, Qword},
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

use crate::terminal::sandbox::layers::{Loopback, SandboxLayers};

pub(super) const SOCKET_TYPE_MASK: i32 = 0xf;
/// Compares the type of a socket, and ignores the flags that share its argument.
const SOCKET_TYPE_IS: SeccompCmpOp = MaskedEq(SOCKET_TYPE_MASK as u64);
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

/// Compiles the filter that holds each call which could make a network socket, or give one an address.
pub(super) fn compile_held_calls() -> Result<BpfProgram, BackendError> {
    // seccompiler has no action for holding a call, so another is compiled and then replaced.
    const PLACEHOLDER: SeccompAction = SeccompAction::Trace(0);
    let has_family = |family| SeccompRule::new(vec![int_argument(0, Eq, family)?]);
    let has_destination = SeccompRule::new(vec![SeccompCondition::new(4, Qword, Ne, 0)?])?;
    let held = BTreeMap::from([
        (libc::SYS_socket, vec![has_family(libc::AF_INET)?, has_family(libc::AF_INET6)?]),
        (libc::SYS_bind, Vec::new()),
        (libc::SYS_connect, Vec::new()),
        (libc::SYS_sendto, vec![has_destination]),
        (libc::SYS_sendmsg, Vec::new()),
        (libc::SYS_sendmmsg, Vec::new()),
    ]);

    let architecture = std::env::consts::ARCH.try_into()?;
    let mut filter = BpfProgram::try_from(SeccompFilter::new(held, SeccompAction::Allow, PLACEHOLDER, architecture)?)?;
    for instruction in &mut filter {
        if u32::from(instruction.code) == libc::BPF_RET | libc::BPF_K && instruction.k == u32::from(PLACEHOLDER) {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    Ok(filter)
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
    if layers.loopback != Loopback::Unavailable {
        denied_families.extend(sockets_that_could_leave_loopback(layers.loopback)?);
        denied.extend(calls_that_could_leave_loopback()?);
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

/// Matches the network sockets of every protocol that `loopback` does not offer.
fn sockets_that_could_leave_loopback(loopback: Loopback) -> Result<Vec<SeccompRule>, BackendError> {
    let known_families = [libc::AF_UNIX, libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6];
    let is_other_family = known_families.into_iter().map(|family| int_argument(0, Ne, family));
    let mut rules = vec![SeccompRule::new(is_other_family.collect::<Result<_, _>>()?)?];

    for family in [libc::AF_INET, libc::AF_INET6] {
        for socket_type in 0..=SOCKET_TYPE_MASK {
            let mut conditions = vec![int_argument(0, Eq, family)?, int_argument(1, SOCKET_TYPE_IS, socket_type)?];
            let offered_protocol = match socket_type {
                libc::SOCK_STREAM => Some(libc::IPPROTO_TCP),
                libc::SOCK_DGRAM if loopback == Loopback::TcpAndUdp => Some(libc::IPPROTO_UDP),
                _ => None,
            };
            if let Some(protocol) = offered_protocol {
                // Protocol 0 means the usual one for the type.
                conditions.extend([int_argument(2, Ne, 0)?, int_argument(2, Ne, protocol)?]);
            }
            rules.push(SeccompRule::new(conditions)?);
        }
    }
    Ok(rules)
}

fn calls_that_could_leave_loopback() -> Result<DeniedCalls, BackendError> {
    let has_flag = |position, flag: i32| SeccompRule::new(vec![int_argument(position, MaskedEq(flag as u64), flag)?]);

    // To join a group announces it on another interface. The other options choose a packet's route.
    let denied_options = [
        (libc::IPPROTO_IP, libc::IP_ADD_MEMBERSHIP),
        (libc::IPPROTO_IP, libc::IP_ADD_SOURCE_MEMBERSHIP),
        (libc::IPPROTO_IP, libc::MCAST_JOIN_GROUP),
        (libc::IPPROTO_IP, libc::MCAST_JOIN_SOURCE_GROUP),
        (libc::IPPROTO_IP, libc::IP_OPTIONS),
        (libc::IPPROTO_IP, libc::IP_UNICAST_IF),
        (libc::SOL_SOCKET, libc::SO_BINDTODEVICE),
        (libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX),
        (libc::IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP),
        (libc::IPPROTO_IPV6, libc::MCAST_JOIN_GROUP),
        (libc::IPPROTO_IPV6, libc::MCAST_JOIN_SOURCE_GROUP),
        (libc::IPPROTO_IPV6, libc::IPV6_RTHDR),
        (libc::IPPROTO_IPV6, libc::IPV6_2292PKTOPTIONS),
    ];
    let mut sets_denied_option = Vec::new();
    for (level, name) in denied_options {
        sets_denied_option.push(SeccompRule::new(vec![int_argument(1, Eq, level)?, int_argument(2, Eq, name)?])?);
    }

    Ok(BTreeMap::from([
        (libc::SYS_setsockopt, sets_denied_option),
        // With this flag a message connects a TCP socket, unseen by Landlock.
        (libc::SYS_sendto, vec![has_flag(3, libc::MSG_FASTOPEN)?]),
        (libc::SYS_sendmsg, vec![has_flag(2, libc::MSG_FASTOPEN)?]),
        (libc::SYS_sendmmsg, vec![has_flag(3, libc::MSG_FASTOPEN)?]),
        // A command that outlived its guard could otherwise answer its own calls.
        (libc::SYS_seccomp, vec![has_flag(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)?]),
    ]))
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
