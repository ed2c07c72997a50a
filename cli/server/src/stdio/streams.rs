//! Opens stdin and stdout for the runtime.
//!
//! An agent app connects them to pipes or sockets, which the runtime can poll itself. That spares each call two trips
//! between threads. A file or a terminal cannot be treated so, and goes through the blocking pool.

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
};

use rustix::{
    fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat},
    stdio,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::unix::pipe,
};

pub(super) type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// This process's stdin and stdout. Keep the value for as long as either is in use.
pub(super) struct StandardStreams {
    pub input: Input,
    pub output: Output,
    _restored_on_drop: [Option<NonBlocking>; 2],
}

impl StandardStreams {
    pub(super) fn open() -> Self {
        let mut streams = Self {
            input: Box::new(tokio::io::stdin()),
            output: Box::new(tokio::io::stdout()),
            _restored_on_drop: [None, None],
        };
        if let Some((input, flags)) = open_polled(stdio::stdin(), pipe::Receiver::from_owned_fd_unchecked) {
            streams.input = Box::new(input);
            streams._restored_on_drop[0] = flags;
        }
        if let Some((output, flags)) = open_polled(stdio::stdout(), pipe::Sender::from_owned_fd_unchecked) {
            streams.output = Box::new(output);
            streams._restored_on_drop[1] = flags;
        }
        streams
    }
}

/// Registers a copy of `descriptor` with the runtime, if it is a pipe or a socket. Both are read and written alike.
fn open_polled<Stream>(
    descriptor: BorrowedFd<'static>,
    register: fn(OwnedFd) -> io::Result<Stream>,
) -> Option<(Stream, Option<NonBlocking>)> {
    let file_type = FileType::from_raw_mode(fstat(descriptor).ok()?.st_mode);
    if !matches!(file_type, FileType::Fifo | FileType::Socket) {
        return None;
    }
    let stream = register(descriptor.try_clone_to_owned().ok()?).ok()?;

    let flags = fcntl_getfl(descriptor).ok()?;
    if flags.contains(OFlags::NONBLOCK) {
        return Some((stream, None));
    }
    fcntl_setfl(descriptor, flags | OFlags::NONBLOCK).ok()?;
    Some((stream, Some(NonBlocking { descriptor, original_flags: flags })))
}

/// A descriptor that was made non-blocking. Other programs may share it, as in a script, so that is undone on drop.
struct NonBlocking {
    descriptor: BorrowedFd<'static>,
    original_flags: OFlags,
}

impl Drop for NonBlocking {
    fn drop(&mut self) {
        // A descriptor that has been closed has no flags to restore.
        let _ = fcntl_setfl(self.descriptor, self.original_flags);
    }
}
