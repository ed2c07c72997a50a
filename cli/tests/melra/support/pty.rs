//! Runs a `melra` command on a pseudo-terminal that is 80 columns wide, as a person would see it.

use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use rustix::{
    fs::{Mode, OFlags},
    io::{FdFlags, fcntl_setfd},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
    termios::{Winsize, tcsetwinsize},
};

use super::{fixture::Fixture, process::Process, wait::wait_until};

/// A `melra` command whose stdin, stdout and stderr are a pseudo-terminal.
pub(crate) struct PtySession {
    process: Process,
    /// The test's end of the terminal. What is written here reaches the command as typed keys.
    master: File,
    /// Every byte that the terminal has shown.
    transcript: Arc<Mutex<Vec<u8>>>,
    /// The thread that fills the transcript. The thread ends when the terminal closes.
    reader: JoinHandle<()>,
}

impl PtySession {
    /// Starts `melra` with these arguments on a new terminal.
    pub(crate) fn open(fixture: &Fixture, arguments: &[&str]) -> Self {
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        fcntl_setfd(&master, FdFlags::CLOEXEC).unwrap();
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        let name = ptsname(&master, []).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(OsStr::from_bytes(name.as_bytes()), flags, Mode::empty()).unwrap();
        tcsetwinsize(&slave, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();

        let process = Process::start_redirected(&mut fixture.melra_command(arguments), |command| {
            command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        });

        let mut master_reader = master.try_clone().unwrap();
        let transcript = Arc::<Mutex<Vec<u8>>>::default();
        let sink = transcript.clone();
        let mut buffer = [0; 4096];
        let reader = thread::spawn(move || {
            while let Ok(length @ 1..) = master_reader.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { process, master, transcript, reader }
    }

    /// Returns the text shown so far, with Unix line ends.
    fn transcript(&self) -> String {
        String::from_utf8_lossy(&self.transcript.lock().unwrap()).replace("\r\n", "\n")
    }

    /// Waits until the terminal shows `text`, and returns all that it has shown.
    #[track_caller]
    pub(crate) fn await_text(&self, text: &str) -> String {
        wait_until(&format!("the screen shows {text:?}"), || self.transcript().contains(text));
        self.transcript()
    }

    /// Sends keys to the command, as if a person had typed them.
    pub(crate) fn type_keys(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the command to exit with `code`, and returns all that the terminal showed.
    #[track_caller]
    pub(crate) fn finish(mut self, code: i32) -> String {
        let output = self.process.finish();
        wait_until("the terminal closes", || self.reader.is_finished());
        assert_eq!(output.code, Some(code), "{}", self.transcript());
        self.transcript()
    }
}
