//! Reads a command's output for as long as there can be any.

use std::sync::Mutex;

use tokio::{io::AsyncReadExt, net::unix::pipe, task::yield_now};
use tokio_util::sync::CancellationToken;

use super::{Process, lock};
use crate::terminal::{capture::Capture, pty::Pty};

const READ_SIZE: usize = 64 * 1024;
/// The most that an unprivileged process can make a pipe hold.
const LARGEST_PIPE: usize = 1024 * 1024;
/// A few bytes can order thousands of characters drawn, so other tasks get a turn after this many.
const DRAW_SIZE: usize = 256;

pub(super) enum Streams {
    Pipes { stdout: pipe::Receiver, stderr: pipe::Receiver },
    Terminal { output: pipe::Receiver, pty: Pty, interactive: bool },
}

impl Streams {
    /// Returns once all that was written before the command was `gone` is captured.
    pub(super) async fn capture(self, process: &Process, gone: &CancellationToken) {
        match self {
            Self::Pipes { stdout, stderr } => {
                let [stdout, stderr] = [stdout, stderr].map(|pipe| Reader::new(pipe, gone));
                tokio::join!(keep(stdout, &process.stdout), keep(stderr, &process.stderr));
            }
            Self::Terminal { output, pty, interactive } => tokio::select! {
                () = display(Reader::new(output, gone), &pty, process) => {}
                () = pty.keep_input_ended(), if !interactive => {}
            },
        }
    }
}

async fn keep(mut reader: Reader<'_>, capture: &Mutex<Capture>) {
    while let Some(bytes) = reader.next().await {
        lock(capture).push(bytes);
    }
}

async fn display(mut reader: Reader<'_>, pty: &Pty, process: &Process) {
    while let Some(bytes) = reader.next().await {
        for part in bytes.chunks(DRAW_SIZE) {
            let answer = process.screen.as_ref().map(|screen| lock(screen).draw(part));
            lock(&process.stdout).push(part);
            if let Some(answer) = answer.filter(|answer| !answer.is_empty()) {
                pty.offer(answer.as_bytes());
            }
            yield_now().await;
        }
    }
}

struct Reader<'a> {
    pipe: pipe::Receiver,
    gone: &'a CancellationToken,
    buffer: Vec<u8>,
    read_since_gone: usize,
}

impl<'a> Reader<'a> {
    fn new(pipe: pipe::Receiver, gone: &'a CancellationToken) -> Self {
        Self { pipe, gone, buffer: vec![0; READ_SIZE], read_since_gone: 0 }
    }

    /// Once the command is gone, gives only what the pipe holds. Its end may never come, if a process outside the tree
    /// was handed the other side.
    async fn next(&mut self) -> Option<&[u8]> {
        let count = match self.gone.run_until_cancelled(self.pipe.read(&mut self.buffer)).await {
            Some(read) => read.ok()?,
            None if self.read_since_gone >= LARGEST_PIPE => 0,
            None => {
                let count = rustix::io::read(&self.pipe, &mut self.buffer[..]).ok()?;
                self.read_since_gone += count;
                count
            }
        };
        self.buffer.get(..count).filter(|bytes| !bytes.is_empty())
    }
}
