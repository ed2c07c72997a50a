//! What the adapter and a guard say to each other over the control socket, which is the guard's stdin.
//!
//! The adapter sends [`Descriptors`], waits for [`Report::Ready`], then sends one [`Order`]. Messages are lines of
//! JSON. The end of the adapter's stream means "end the tree", so a stop and MELRA's death are the same event.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
        recvmsg, sendmsg,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use crate::terminal::sandbox::Layers;

/// The command to start. It travels on the socket so that the guard's own command line and environment show nothing.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) executable: OsString,
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) cwd: OsString,
    pub(crate) env: BTreeMap<String, OsString>,
    /// Whether [`Descriptors::stdin`] is a terminal, which is then its output and its controlling terminal too.
    pub(crate) pty: bool,
    pub(crate) sandbox: Layers,
    /// A folder to remove once the command is gone.
    pub(crate) scratch: Option<OsString>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// The guard holds the descriptors and is out of reach of signals to MELRA's process group.
    Ready,
    Started {
        pid: i32,
    },
    NotStarted {
        errno: i32,
    },
    /// The sandbox did not take hold, so the command did not start.
    NotConfined {
        errno: i32,
    },
    /// The whole tree is gone. `interrupted` if the guard signalled the command before it had exited.
    Ended {
        exit: Exit,
        interrupted: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
}

pub(crate) struct Channel {
    incoming: Lines<BufReader<OwnedReadHalf>>,
    outgoing: OwnedWriteHalf,
}

impl Channel {
    pub(crate) fn new(socket: std::os::unix::net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let (incoming, outgoing) = UnixStream::from_std(socket)?.into_split();
        Ok(Self { incoming: BufReader::new(incoming).lines(), outgoing })
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.outgoing.write_all(&line).await
    }

    /// `None` once the other side is gone or makes no sense. Safe to cancel.
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.incoming.next_line().await.ok()??).ok()
    }

    pub(crate) async fn hang_up(&mut self) {
        // It fails only if the other side is gone already.
        let _ = self.outgoing.shutdown().await;
    }
}

pub(crate) struct Descriptors<Fd> {
    pub(crate) stdin: Fd,
    pub(crate) liveness: Option<Fd>,
    /// Landlock's.
    pub(crate) ruleset: Option<Fd>,
}

impl Descriptors<BorrowedFd<'_>> {
    pub(crate) fn send(&self, socket: impl AsFd) -> io::Result<()> {
        let descriptors: Vec<_> = [self.stdin].into_iter().chain(self.liveness).chain(self.ruleset).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
        let present = [self.liveness, self.ruleset].map(|descriptor| u8::from(descriptor.is_some()));
        sendmsg(socket, &[IoSlice::new(&present)], &mut ancillary, SendFlags::empty())?;
        Ok(())
    }
}

impl Descriptors<OwnedFd> {
    pub(super) fn receive(socket: impl AsFd) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let mut present = [0; 2];
        recvmsg(socket, &mut [IoSliceMut::new(&mut present)], &mut ancillary, RecvFlags::empty())?;
        let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = ancillary.drain().next() else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mut next = || {
            let descriptor = descriptors.next().ok_or(io::ErrorKind::InvalidData)?;
            // A command that inherited the liveness lock could release it, or keep it past the guard.
            fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
            io::Result::Ok(descriptor)
        };
        let stdin = next()?;
        let [liveness, ruleset] = present.map(|present| (present == 1).then(&mut next).transpose());
        Ok(Self { stdin, liveness: liveness?, ruleset: ruleset? })
    }
}
