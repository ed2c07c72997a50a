//! A pseudo-terminal (pty) for one command. MELRA holds the side that a terminal emulator would: keyboard and display.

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

use super::error::TerminalError;

// The size of every command's terminal.
pub(super) const COLUMNS: u16 = 120;
pub(super) const ROWS: u16 = 40;

/// Ctrl-D, which a terminal in line mode turns into the end of input for one read.
const END_OF_INPUT_KEY: &[u8] = b"\x04";
/// How often a terminal that gets no input is checked for whether it needs another Ctrl-D.
const END_OF_INPUT_INTERVAL: Duration = Duration::from_millis(100);
/// A terminal in line mode silently drops the rest of a line that is longer than this.
const MAX_LINE_BYTES: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

/// Both sides of an open pseudo-terminal.
pub(crate) struct Pty {
    /// MELRA's side. Reading and writing it never blocks.
    master: OwnedFd,
    /// The command's side.
    pub(super) slave: OwnedFd,
    /// The device file of the command's side.
    pub(super) path: PathBuf,
}

impl Pty {
    /// Opens a new pseudo-terminal. Blocks on the file system.
    pub(super) fn open() -> io::Result<Self> {
        let size = PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() };
        let pair = native_pty_system().openpty(size).map_err(io::Error::other)?;
        let raw_master = pair.master.as_raw_fd().ok_or(io::ErrorKind::Unsupported)?;
        let path = pair.master.tty_name().ok_or(io::ErrorKind::Unsupported)?;

        #[expect(unsafe_code, reason = "portable-pty gives only a number, and `pair` keeps it open past this use")]
        let master = unsafe { BorrowedFd::borrow_raw(raw_master) }.try_clone_to_owned()?;
        ioctl_fionbio(&master, true)?;
        let slave = open(&path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { master, slave, path })
    }

    /// Returns a stream of what the command writes to the terminal.
    pub(super) fn open_output(&self) -> io::Result<pipe::Receiver> {
        pipe::Receiver::from_owned_fd_unchecked(self.master.try_clone()?)
    }

    /// Returns a stream whose bytes the command reads as keystrokes.
    pub(super) fn open_input(&self) -> io::Result<pipe::Sender> {
        pipe::Sender::from_owned_fd_unchecked(self.master.try_clone()?)
    }

    /// Types `keys` without waiting. They are lost if the terminal's input is full because the command does not read.
    pub(super) fn try_type(&self, keys: &[u8]) {
        let _ = write(&self.master, keys);
    }

    /// Makes each read of the terminal meet the end of input. Never returns.
    ///
    /// A terminal's input cannot be closed, so this types Ctrl-D for every read. A program that reads single keys gets
    /// just one, as it may take that for a command.
    pub(super) async fn keep_signalling_end_of_input(&self) {
        let mut sent_as_single_key = false;
        loop {
            let is_line_mode = is_in_line_mode(&self.slave);
            if (is_line_mode || !sent_as_single_key) && self.has_no_unread_input() {
                self.try_type(END_OF_INPUT_KEY);
                sent_as_single_key = !is_line_mode;
            }
            sleep(END_OF_INPUT_INTERVAL).await;
        }
    }

    fn has_no_unread_input(&self) -> bool {
        let no_wait = Timespec::default();
        poll(&mut [PollFd::new(&self.slave, PollFlags::IN)], Some(&no_wait)) == Ok(0)
    }
}

/// Whether `terminal` hands its input over in whole lines, and not key by key.
fn is_in_line_mode(terminal: impl AsFd) -> bool {
    tcgetattr(terminal).is_ok_and(|settings| settings.local_modes.contains(LocalModes::ICANON))
}

/// Returns `text` as a keyboard sends it, where Enter is a carriage return. Refuses a line that `terminal` would cut.
pub(super) fn to_keystrokes(terminal: impl AsFd, text: &str) -> Result<String, TerminalError> {
    let keys = text.replace("\r\n", "\r").replace('\n', "\r");
    if keys.split('\r').any(|line| line.len() > MAX_LINE_BYTES) && is_in_line_mode(terminal) {
        return Err(TerminalError::InputLineTooLong { max_bytes: MAX_LINE_BYTES });
    }
    Ok(keys)
}
