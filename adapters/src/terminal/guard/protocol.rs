//! What MELRA and a guard say to each other over the control socket, which is the guard's stdin.
//!
//! MELRA sends [`Descriptors`], waits for [`GuardReport::Ready`], then sends one [`CommandSpec`]. All but the
//! descriptors are lines of JSON, so the names of fields and variants here are part of the protocol.
//!
//! The end of MELRA's stream means "end the process tree", so a stop and MELRA's death are the same event.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, IoSlice, IoSliceMut},
    mem::{self, MaybeUninit},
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

use crate::terminal::sandbox::{MountPlan, SandboxLayers};

/// Exactly what a guard is to start.
///
/// It travels on the socket, so that the guard's own command line and environment show none of it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CommandSpec {
    /// The file to execute.
    pub(crate) executable: OsString,
    /// The name that the program sees as `argv[0]`.
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) cwd: OsString,
    /// The command's whole environment.
    pub(crate) env: BTreeMap<String, OsString>,
    /// Whether [`Descriptors::stdin`] is a terminal, which is then the command's output and controlling terminal too.
    pub(crate) pty: bool,
    pub(crate) sandbox: SandboxLayers,
    pub(crate) mounts: Option<MountPlan>,
    /// A folder that the guard removes once the command is gone.
    pub(crate) scratch: Option<OsString>,
}

impl CommandSpec {
    /// Makes the command line `wrapper` start this command, as `sandbox-exec` does. An empty one changes nothing.
    pub(crate) fn wrap_in(&mut self, wrapper: &[String]) {
        if let Some((program, options)) = wrapper.split_first() {
            let executable = mem::replace(&mut self.executable, program.into());
            self.args = [options, &[executable.to_string_lossy().into_owned()], &self.args].concat();
        }
    }
}

/// A message from a guard to MELRA.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum GuardReport {
    /// The guard holds the descriptors and is out of reach of signals to MELRA's process group.
    Ready,
    /// The command is running.
    Started { pid: i32 },
    /// The system refused to start the command.
    NotStarted { errno: i32 },
    /// The sandbox did not take hold, so the command did not start.
    NotConfined { errno: i32 },
    /// The whole process tree is gone. `interrupted` is true if the guard signalled the command before it had exited.
    Ended { exit: CommandExit, interrupted: bool },
}

/// How a command's own process ended: with an exit code, or by a signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CommandExit {
    Code(i32),
    Signal(i32),
}

/// One end of the control socket, which sends and receives lines of JSON.
pub(crate) struct ControlChannel {
    incoming: Lines<BufReader<OwnedReadHalf>>,
    outgoing: OwnedWriteHalf,
}

impl ControlChannel {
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

    /// Returns the next message, or `None` if the other side is gone or sent something else. It is safe to cancel.
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let line = self.incoming.next_line().await.ok()??;
        serde_json::from_str(&line).ok()
    }

    /// Ends our stream, which tells a guard to end its process tree. Its reports can still be received.
    pub(crate) async fn close_outgoing(&mut self) {
        // The shutdown fails only if the other side is gone already.
        let _ = self.outgoing.shutdown().await;
    }
}

/// The open files that MELRA hands to a guard.
///
/// They travel in this order, beside two bytes that say whether `liveness` and `ruleset` are among them.
pub(crate) struct Descriptors<Fd> {
    /// The command's stdin.
    pub(crate) stdin: Fd,
    /// The locked file that tells other processes that MELRA is alive. The guard keeps it open until it exits.
    pub(crate) liveness: Option<Fd>,
    /// The Landlock ruleset that confines the command.
    pub(crate) ruleset: Option<Fd>,
}

impl Descriptors<BorrowedFd<'_>> {
    pub(crate) fn send(&self, socket: impl AsFd) -> io::Result<()> {
        let descriptors: Vec<_> = [self.stdin].into_iter().chain(self.liveness).chain(self.ruleset).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));

        let presence_flags = [u8::from(self.liveness.is_some()), u8::from(self.ruleset.is_some())];
        sendmsg(socket, &[IoSlice::new(&presence_flags)], &mut ancillary, SendFlags::empty())?;
        Ok(())
    }
}

impl Descriptors<OwnedFd> {
    /// Blocks until the descriptors arrive.
    pub(super) fn receive(socket: impl AsFd) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let mut presence_flags = [0; 2];
        recvmsg(socket, &mut [IoSliceMut::new(&mut presence_flags)], &mut ancillary, RecvFlags::empty())?;
        let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = ancillary.drain().next() else {
            return Err(io::ErrorKind::InvalidData.into());
        };

        let mut take_next = || {
            let descriptor = descriptors.next().ok_or(io::ErrorKind::InvalidData)?;
            // A command that inherited the liveness lock could release it, or keep it past the guard.
            fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
            io::Result::Ok(descriptor)
        };
        let [has_liveness, has_ruleset] = presence_flags.map(|flag| flag == 1);
        let stdin = take_next()?;
        let liveness = if has_liveness { Some(take_next()?) } else { None };
        let ruleset = if has_ruleset { Some(take_next()?) } else { None };
        Ok(Self { stdin, liveness, ruleset })
    }
}
