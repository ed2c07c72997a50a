//! A real terminal for one command, seen from the side of its keyboard.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
    time::Duration,
};

use portable_pty::{PtySize, native_pty_system};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{Mode, OFlags, open},
    io::{ioctl_fionbio, write},
    termios::{LocalModes, tcgetattr},
};
use tokio::{net::unix::pipe, time::sleep};

use super::error::Error;

pub(super) const COLUMNS: u16 = 120;
pub(super) const ROWS: u16 = 40;
const END_OF_FILE: &[u8] = b"\x04";
const END_OF_FILE_PAUSE: Duration = Duration::from_millis(100);
/// A terminal that hands over whole lines silently drops the rest of a longer one.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

pub(super) struct Pty {
    /// Never blocks.
    master: OwnedFd,
    /// The command's side.
    pub(super) slave: OwnedFd,
    pub(super) path: PathBuf,
}

impl Pty {
    pub(super) fn open() -> io::Result<Self> {
        let size = PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() };
        let pair = native_pty_system().openpty(size).map_err(io::Error::other)?;
        let (master, path) = pair.master.as_raw_fd().zip(pair.master.tty_name()).ok_or(io::ErrorKind::Unsupported)?;
        #[expect(unsafe_code, reason = "portable-pty gives only a number, and `pair` keeps it open past this use")]
        let master = unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?;
        ioctl_fionbio(&master, true)?;
        let slave = open(&path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { master, slave, path })
    }

    pub(super) fn output(&self) -> io::Result<pipe::Receiver> {
        pipe::Receiver::from_owned_fd_unchecked(self.master.try_clone()?)
    }

    pub(super) fn keyboard(&self) -> io::Result<pipe::Sender> {
        pipe::Sender::from_owned_fd_unchecked(self.master.try_clone()?)
    }

    /// A program that does not read its input loses these.
    pub(super) fn offer(&self, keys: &[u8]) {
        let _ = write(&self.master, keys);
    }

    /// A terminal's input cannot be closed, so this types Ctrl-D for every read. A program that reads single keys gets
    /// just one, as it may take it for a command. Never returns.
    pub(super) async fn keep_input_ended(&self) {
        let mut was_told = false;
        loop {
            let mut input = [PollFd::new(&self.slave, PollFlags::IN)];
            let by_lines = reads_lines(&self.slave);
            if (by_lines || !was_told) && poll(&mut input, Some(&Timespec::default())) == Ok(0) {
                self.offer(END_OF_FILE);
                was_told = !by_lines;
            }
            sleep(END_OF_FILE_PAUSE).await;
        }
    }
}

fn reads_lines(terminal: impl AsFd) -> bool {
    tcgetattr(terminal).is_ok_and(|settings| settings.local_modes.contains(LocalModes::ICANON))
}

/// `text` as a keyboard sends it, where Enter is a carriage return.
pub(super) fn keystrokes(keyboard: impl AsFd, text: &str) -> Result<String, Error> {
    let keys = text.replace("\r\n", "\r").replace('\n', "\r");
    if keys.split('\r').any(|line| line.len() > LONGEST_LINE) && reads_lines(keyboard) {
        return Err(Error::LineTooLong(LONGEST_LINE));
    }
    Ok(keys)
}
