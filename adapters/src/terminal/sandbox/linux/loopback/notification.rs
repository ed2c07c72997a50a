//! Receives the system calls that seccomp holds for the guard, reaches into their callers, and replies.

use std::{
    fs::{self, File},
    io, iter,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    sync::Arc,
};

use libc::{c_long, c_ulong};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};

use crate::terminal::sandbox::linux::{forbid_new_privileges, new_descriptor, seccomp_filter};

/// The descriptor on which the held calls arrive.
pub(super) struct Listener(OwnedFd);

/// One system call, whose caller waits for a reply.
pub(super) struct HeldCall {
    listener: Arc<Listener>,
    id: u64,
    thread_id: i32,
    pub(super) number: c_long,
    pub(super) arguments: [u64; 6],
}

/// The memory of a call's caller.
pub(super) struct CallerMemory(File);

impl Listener {
    /// Makes seccomp hold the network calls of the calling thread, and of all that it starts, for good.
    pub(super) fn install_on_this_thread() -> io::Result<Self> {
        // Without the second flag, a signal would restart a call that the guard has already made.
        const FLAGS: c_ulong = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let mut filter = seccomp_filter::compile_held_calls().map_err(io::Error::other)?;
        let len = filter.len().try_into().map_err(io::Error::other)?;
        let program = libc::sock_fprog { len, filter: filter.as_mut_ptr().cast() };

        forbid_new_privileges()?;
        let operation = c_ulong::from(libc::SECCOMP_SET_MODE_FILTER);
        #[expect(unsafe_code, reason = "seccompiler cannot ask for a listener; its instructions have the C layout")]
        let descriptor = unsafe { new_descriptor(libc::syscall(libc::SYS_seccomp, operation, FLAGS, &program)) };
        descriptor.map(Self)
    }

    /// Yields each call as it arrives. If the listener breaks, this ends, and all further calls fail with `ENOSYS`.
    pub(super) fn into_calls(self) -> impl Iterator<Item = HeldCall> {
        let listener = Arc::new(self);
        iter::from_fn(move || {
            loop {
                match listener.receive() {
                    Ok(call) => return Some(call),
                    // `ENOENT` means that the caller was interrupted first.
                    Err(Errno::INTR | Errno::NOENT) => {}
                    Err(_) => return None,
                }
            }
        })
    }

    fn receive(self: &Arc<Self>) -> Result<HeldCall, Errno> {
        let mut waiting = [PollFd::new(&self.0, PollFlags::IN)];
        poll(&mut waiting, None)?;
        if waiting[0].revents().contains(PollFlags::HUP) {
            return Err(Errno::PIPE);
        }

        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)?;
        Ok(HeldCall {
            listener: self.clone(),
            id: call.id,
            thread_id: call.pid.cast_signed(),
            number: call.data.nr.into(),
            arguments: call.data.args,
        })
    }

    /// `argument` must have the type that `request` takes.
    fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<(), Errno> {
        #[expect(unsafe_code, reason = "no safe wrapper; each caller in this file passes its request's own type")]
        let returned = unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) };
        if returned < 0 { Err(errno_of(&io::Error::last_os_error())) } else { Ok(()) }
    }
}

impl HeldCall {
    /// Returns a duplicate of the caller's descriptor that the first argument names.
    pub(super) fn duplicate_socket(&self) -> Result<OwnedFd, Errno> {
        let open = |id| pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, PidfdFlags::empty());
        // Only the id of a process's first thread can be opened.
        let process = open(self.thread_id).or_else(|_| open(self.process_id().ok_or(Errno::SRCH)?))?;
        self.check_still_waiting()?;
        pidfd_getfd(process, self.arguments[0] as i32, PidfdGetfdFlags::empty())
    }

    pub(super) fn open_memory(&self) -> Result<CallerMemory, Errno> {
        let file = File::options().read(true).write(true).open(format!("/proc/{}/mem", self.thread_id));
        self.check_still_waiting()?;
        file.map(CallerMemory).map_err(|error| errno_of(&error))
    }

    fn process_id(&self) -> Option<i32> {
        let status = fs::read(format!("/proc/{}/status", self.thread_id)).ok()?;
        String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()
    }

    /// Fails if the caller has died, in which case its id may have been given to an unrelated process.
    fn check_still_waiting(&self) -> Result<(), Errno> {
        let mut id = self.id;
        self.listener.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id)
    }

    /// Makes the call return `result`.
    pub(super) fn reply(self, result: Result<usize, Errno>) {
        match result {
            Ok(value) => self.send_reply(value as i64, 0, 0),
            Err(errno) => self.send_reply(0, -errno.raw_os_error(), 0),
        }
    }

    /// Makes the call return a new descriptor for `socket`.
    pub(super) fn reply_with_socket(self, socket: &OwnedFd, closes_on_exec: bool) {
        let mut addition = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: socket.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        if let Err(errno) = self.listener.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) {
            self.reply(Err(errno));
        }
    }

    /// Lets the caller make the call itself, under its own Landlock rules.
    pub(super) fn leave_to_kernel(self) {
        self.send_reply(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    fn send_reply(self, value: i64, error: i32, flags: u32) {
        let mut reply = libc::seccomp_notif_resp { id: self.id, val: value, error, flags };
        // A caller that has died needs no reply.
        let _ = self.listener.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply);
    }
}

impl CallerMemory {
    pub(super) fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        Ok(bytes)
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.0.write_all_at(bytes, address).map_err(|_| Errno::FAULT)
    }
}

fn errno_of(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}
