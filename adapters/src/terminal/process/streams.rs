//! Reads a command's output for as long as there can be any.

use tokio::{io::AsyncReadExt, net::unix::pipe, task::yield_now};
use tokio_util::sync::CancellationToken;

use super::state::Process;
use crate::terminal::pty::Pty;

const READ_BUFFER_BYTES: usize = 64 * 1024;
/// The most that an unprivileged process can make a pipe hold.
const MAX_PIPE_BYTES: usize = 1024 * 1024;
/// How many bytes are drawn on a screen before other Tokio tasks get to run. A few bytes can draw thousands of
/// characters.
const DRAW_CHUNK_BYTES: usize = 256;

/// MELRA's ends of the streams that a command writes to.
pub(super) enum OutputStreams {
    Pipes {
        stdout: pipe::Receiver,
        stderr: pipe::Receiver,
    },
    /// The command writes both stdout and stderr to `pty`, and they are read from `output`.
    Terminal {
        output: pipe::Receiver,
        pty: Pty,
        /// Whether the command is sent input. If not, each of its reads meets the end of input.
        interactive: bool,
    },
}

impl OutputStreams {
    /// Copies the output into `process`. Returns once all that was written before `guard_exited` is captured.
    pub(super) async fn capture(self, process: &Process, guard_exited: &CancellationToken) {
        match self {
            Self::Pipes { stdout, stderr } => {
                tokio::join!(
                    OutputReader::new(stdout, guard_exited).read_all(|bytes| process.append_stdout(bytes)),
                    OutputReader::new(stderr, guard_exited).read_all(|bytes| process.append_stderr(bytes)),
                );
            }
            Self::Terminal { output, pty, interactive } => tokio::select! {
                () = capture_terminal(OutputReader::new(output, guard_exited), &pty, process) => {}
                () = pty.keep_signalling_end_of_input(), if !interactive => {}
            },
        }
    }
}

/// Captures a terminal's output as stdout, draws it on the screen, and answers the command's queries to the terminal.
async fn capture_terminal(mut reader: OutputReader<'_>, pty: &Pty, process: &Process) {
    while let Some(bytes) = reader.read().await {
        for chunk in bytes.chunks(DRAW_CHUNK_BYTES) {
            let reply = process.draw_on_screen(chunk);
            process.append_stdout(chunk);
            if !reply.is_empty() {
                pty.try_type(reply.as_bytes());
            }
            yield_now().await;
        }
    }
}

/// Reads one output stream, without waiting for more once the command's guard has exited.
struct OutputReader<'a> {
    pipe: pipe::Receiver,
    guard_exited: &'a CancellationToken,
    buffer: Vec<u8>,
    bytes_read_after_exit: usize,
}

impl<'a> OutputReader<'a> {
    fn new(pipe: pipe::Receiver, guard_exited: &'a CancellationToken) -> Self {
        Self { pipe, guard_exited, buffer: vec![0; READ_BUFFER_BYTES], bytes_read_after_exit: 0 }
    }

    /// Passes each piece of the stream to `consume`.
    async fn read_all(mut self, consume: impl Fn(&[u8])) {
        while let Some(bytes) = self.read().await {
            consume(bytes);
        }
    }

    /// Returns the next piece of the stream, or `None` when there is no more.
    ///
    /// Once the guard has exited, only what the pipe already holds is returned. The pipe's end may never come, if a
    /// process outside the tree was handed its other side.
    async fn read(&mut self) -> Option<&[u8]> {
        let count = match self.guard_exited.run_until_cancelled(self.pipe.read(&mut self.buffer)).await {
            Some(read) => read.ok()?,
            None if self.bytes_read_after_exit >= MAX_PIPE_BYTES => 0,
            None => {
                // The pipe is non-blocking, so this fails if it is empty.
                let count = rustix::io::read(&self.pipe, &mut self.buffer[..]).ok()?;
                self.bytes_read_after_exit += count;
                count
            }
        };
        if count == 0 { None } else { self.buffer.get(..count) }
    }
}
