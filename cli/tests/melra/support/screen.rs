//! A command on a real terminal, 80 columns wide.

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

use super::{Site, eventually, process::Process};

pub(crate) struct Screen {
    process: Process,
    keyboard: File,
    shown: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Screen {
    pub(crate) fn open(site: &Site, arguments: &[&str]) -> Self {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        fcntl_setfd(&keyboard, FdFlags::CLOEXEC).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let name = ptsname(&keyboard, []).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(OsStr::from_bytes(name.as_bytes()), flags, Mode::empty()).unwrap();
        tcsetwinsize(&terminal, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let process = Process::start_then(&mut site.command(arguments), |command| {
            command.stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap()).stderr(terminal);
        });
        let mut display = keyboard.try_clone().unwrap();
        let shown = Arc::<Mutex<Vec<u8>>>::default();
        let sink = shown.clone();
        let mut piece = [0; 4096];
        let reader = thread::spawn(move || {
            while let Ok(length @ 1..) = display.read(&mut piece) {
                sink.lock().unwrap().extend(&piece[..length]);
            }
        });
        Self { process, keyboard, shown, reader }
    }

    fn shown(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).replace("\r\n", "\n")
    }

    /// All that was shown by then.
    #[track_caller]
    pub(crate) fn await_text(&self, text: &str) -> String {
        eventually(&format!("the screen shows {text:?}"), || self.shown().contains(text));
        self.shown()
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// All that was shown, given that the command exits with `code`.
    #[track_caller]
    pub(crate) fn finish(mut self, code: i32) -> String {
        let ran = self.process.finish();
        eventually("the terminal closes", || self.reader.is_finished());
        assert_eq!(ran.code, Some(code), "{}", self.shown());
        self.shown()
    }
}
