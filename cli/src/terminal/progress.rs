//! Shows on a terminal how far a slow snapshot has got.

use std::{
    convert::Infallible,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use melra_actors::Kernel;

const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

/// A line on stderr that is written over each time, and cleared on drop.
#[derive(Default)]
struct ProgressLine {
    shown_chars: usize,
}

impl ProgressLine {
    fn show(&mut self, text: &str) {
        if self.shown_chars > 0 || !text.is_empty() {
            // There is nowhere to report a failure to write to stderr.
            let _ = write!(io::stderr(), "\r{text:width$}\r", width = self.shown_chars);
            self.shown_chars = text.len();
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.show("");
    }
}

/// Runs `work`, and meanwhile shows the progress of any snapshot that `kernel` is slow to take.
pub(crate) async fn with_snapshot_progress<T>(kernel: &Kernel, work: impl Future<Output = T>) -> T {
    if !io::stderr().is_terminal() {
        return work.await;
    }
    tokio::select! {
        biased;
        done = work => done,
        never = show_forever(kernel) => match never {},
    }
}

async fn show_forever(kernel: &Kernel) -> Infallible {
    let mut line = ProgressLine::default();
    loop {
        tokio::time::sleep(REFRESH_INTERVAL).await;
        line.show(&kernel.snapshot_progress().map(|progress| progress.to_string()).unwrap_or_default());
    }
}
