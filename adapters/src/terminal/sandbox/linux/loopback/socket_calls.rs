//! Makes a command's network calls for it, if they stay on loopback.

use std::{
    io,
    mem::offset_of,
    net::SocketAddr,
    os::{
        fd::{AsRawFd, OwnedFd},
        linux::net::SocketAddrExt,
        unix::net::{self as unix, UnixDatagram},
    },
    thread,
};

use melra_core::policy::own_port_marker;
use rustix::{
    fs::{OFlags, fcntl_getfl},
    io::Errno,
    net::{self, AddressFamily, SendFlags, SocketFlags, SocketType, sockopt},
};

use super::{
    address::{self, check_destination, field},
    notification::{CallerMemory, HeldCall},
};
use crate::terminal::sandbox::linux::{check_syscall, seccomp_filter::SOCKET_TYPE_MASK};

const MAX_DATAGRAM_BYTES: usize = 0xffff;
/// The kernel's limit on the parts of one message.
const MAX_MESSAGE_PARTS: u64 = 1024;

/// Answers one call.
pub(super) fn answer(call: HeldCall) {
    if call.number == libc::SYS_socket {
        return answer_socket(call);
    }
    let Some(socket) = call.duplicate_socket().ok().filter(is_network_socket) else { return call.leave_to_kernel() };
    let is_stream = sockopt::socket_type(&socket) == Ok(SocketType::STREAM);
    let may_block = is_stream && fcntl_getfl(&socket).is_ok_and(|flags| !flags.contains(OFlags::NONBLOCK));

    match call.number {
        libc::SYS_connect if may_block => connect_on_new_thread(call, socket),
        libc::SYS_connect | libc::SYS_bind => perform_and_reply(call, socket),
        // A stream ignores the address of a message.
        _ if is_stream => call.leave_to_kernel(),
        _ => perform_and_reply(call, socket),
    }
}

/// Creates a socket. The command's own filter has already refused all but TCP and UDP.
fn answer_socket(call: HeldCall) {
    let [family, type_and_flags, ..] = call.arguments.map(|argument| argument as i32);
    let mut flags = SocketFlags::CLOEXEC;
    flags.set(SocketFlags::NONBLOCK, type_and_flags & libc::SOCK_NONBLOCK != 0);
    let socket_type = SocketType::from_raw((type_and_flags & SOCKET_TYPE_MASK).cast_unsigned());

    let create = || {
        let socket = net::socket_with(AddressFamily::from_raw(family as u16), socket_type, flags, None)?;
        tie_to_loopback(&socket)?;
        Ok(socket)
    };
    match create() {
        Ok(socket) => call.reply_with_socket(&socket, type_and_flags & libc::SOCK_CLOEXEC != 0),
        Err(errno) => call.reply(Err(errno)),
    }
}

/// Makes `socket` send and receive only on the loopback interface. The command's filter forbids it to choose another.
fn tie_to_loopback(socket: &OwnedFd) -> Result<(), Errno> {
    const INTERFACE: &[u8] = b"lo";
    let name = INTERFACE.as_ptr().cast();
    let length = INTERFACE.len() as libc::socklen_t;
    #[expect(unsafe_code, reason = "no safe wrapper; the pointer and the length describe one constant")]
    let returned =
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BINDTODEVICE, name, length) };
    check_syscall(returned.into()).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

fn is_network_socket(socket: &OwnedFd) -> bool {
    matches!(sockopt::socket_domain(socket), Ok(AddressFamily::INET | AddressFamily::INET6))
}

/// Connecting waits while the server's queue is full, and that server may itself be waiting for the guard.
fn connect_on_new_thread(call: HeldCall, socket: OwnedFd) {
    let (sender, receiver) = std::sync::mpsc::channel();
    let started = thread::Builder::new().spawn(move || {
        if let Ok(call) = receiver.recv() {
            perform_and_reply(call, socket);
        }
    });
    match started {
        // The thread keeps the receiver until it has the call.
        Ok(_) => drop(sender.send(call)),
        Err(_) => call.reply(Err(Errno::AGAIN)),
    }
}

fn perform_and_reply(call: HeldCall, socket: OwnedFd) {
    let result = perform(&call, &socket);
    // The duplicate is closed first, so that the port is free as soon as the command closes the socket.
    drop(socket);
    call.reply(result);
}

fn perform(call: &HeldCall, socket: &OwnedFd) -> Result<usize, Errno> {
    let memory = call.open_memory()?;
    let [_, pointer, length, _, destination, destination_length] = call.arguments;
    match call.number {
        libc::SYS_bind => {
            let local = read_address(&memory, pointer, length)?.ok_or(Errno::AFNOSUPPORT)?;
            net::bind(socket, &local).map(|()| 0)
        }
        libc::SYS_connect => connect(socket, read_address(&memory, pointer, length)?).map(|()| 0),
        libc::SYS_sendto => {
            let mut data = Vec::new();
            append_data(&mut data, &memory, pointer, length)?;
            send(socket, &data, read_address(&memory, destination, destination_length)?)
        }
        libc::SYS_sendmsg => send_message(socket, &memory, pointer),
        libc::SYS_sendmmsg => send_messages(socket, &memory, pointer, length as u32),
        _ => Err(Errno::NOSYS),
    }
}

fn connect(socket: &OwnedFd, destination: Option<SocketAddr>) -> Result<(), Errno> {
    let is_stream = sockopt::socket_type(socket)? == SocketType::STREAM;
    let Some(destination) = destination else {
        net::connect_unspec(socket)?;
        // To disconnect a UDP socket also unties it.
        return if is_stream { Ok(()) } else { tie_to_loopback(socket) };
    };
    check_destination(destination)?;
    if is_stream && is_own_port(destination.port()) {
        return Err(Errno::PERM);
    }
    net::connect(socket, &destination)
}

/// Whether a MELRA process has marked `port` as its own. If that cannot be found out, it counts as one.
fn is_own_port(port: u16) -> bool {
    let reach_marker =
        || UnixDatagram::unbound()?.connect_addr(&unix::SocketAddr::from_abstract_name(own_port_marker(port))?);
    !reach_marker().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

/// Sends the `count` messages at `pointer`, as `sendmmsg` does, and returns how many went.
fn send_messages(socket: &OwnedFd, memory: &CallerMemory, pointer: u64, count: u32) -> Result<usize, Errno> {
    let mut sent = 0;
    for index in 0..u64::from(count).min(MAX_MESSAGE_PARTS) {
        let message = pointer.saturating_add(index * size_of::<libc::mmsghdr>() as u64);
        let length_field = message.saturating_add(offset_of!(libc::mmsghdr, msg_len) as u64);
        let record_length = |length| memory.write(length_field, &(length as u32).to_ne_bytes());
        match send_message(socket, memory, message).and_then(record_length) {
            Ok(()) => sent += 1,
            Err(errno) if sent == 0 => return Err(errno),
            Err(_) => break,
        }
    }
    Ok(sent)
}

/// Sends the `msghdr` at `pointer`. Its ancillary data is left out, because that can name another interface.
fn send_message(socket: &OwnedFd, memory: &CallerMemory, pointer: u64) -> Result<usize, Errno> {
    let word = |bytes: &[u8], offset| field(bytes, offset).map(u64::from_ne_bytes);
    let header = memory.read(pointer, size_of::<libc::msghdr>())?;
    let name = word(&header, offset_of!(libc::msghdr, msg_name))?;
    let name_length = u32::from_ne_bytes(field(&header, offset_of!(libc::msghdr, msg_namelen))?);
    let has_name = name != 0 && name_length != 0;
    let destination = if has_name { read_address(memory, name, name_length.into())? } else { None };

    let part_count = word(&header, offset_of!(libc::msghdr, msg_iovlen))?;
    if part_count > MAX_MESSAGE_PARTS {
        return Err(Errno::MSGSIZE);
    }
    let parts_pointer = word(&header, offset_of!(libc::msghdr, msg_iov))?;
    let parts = memory.read(parts_pointer, part_count as usize * size_of::<libc::iovec>())?;
    let mut data = Vec::new();
    for part in parts.chunks(size_of::<libc::iovec>()) {
        let start = word(part, offset_of!(libc::iovec, iov_base))?;
        append_data(&mut data, memory, start, word(part, offset_of!(libc::iovec, iov_len))?)?;
    }
    send(socket, &data, destination)
}

/// Sends one datagram. Without a `destination`, it goes to the socket's peer, which was checked when it was set.
fn send(socket: &OwnedFd, data: &[u8], destination: Option<SocketAddr>) -> Result<usize, Errno> {
    // Loopback delivers or drops a datagram at once, so there is never a reason to wait.
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    let Some(destination) = destination else { return net::send(socket, data, flags) };
    check_destination(destination)?;
    net::sendto(socket, data, flags, &destination)
}

fn append_data(datagram: &mut Vec<u8>, memory: &CallerMemory, pointer: u64, length: u64) -> Result<(), Errno> {
    if length > (MAX_DATAGRAM_BYTES - datagram.len()) as u64 {
        return Err(Errno::MSGSIZE);
    }
    datagram.extend(memory.read(pointer, length as usize)?);
    Ok(())
}

fn read_address(memory: &CallerMemory, pointer: u64, length: u64) -> Result<Option<SocketAddr>, Errno> {
    let length = (length as u32 as usize).min(size_of::<libc::sockaddr_in6>());
    address::parse(&memory.read(pointer, length)?)
}
