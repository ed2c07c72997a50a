//! Shows a run's progress on stderr: a line for each node that ends or starts to wait, above a status line that is
//! redrawn.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use melra_actors::{AdvanceRequest, Progress, ProgressSummary};
use melra_workflows::NodeStatus;
use tokio::sync::mpsc;

use crate::{
    environment::variable,
    terminal::report::{Style, shorten, stderr_width},
};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[2K";
const MIN_TERMINAL_WIDTH: usize = 20;

/// Subscribes to the progress of `advance`, and returns the future that draws it until the advance has ended. Returns
/// `None` unless stderr is a terminal.
pub(super) fn attach_display(advance: &mut AdvanceRequest) -> Option<impl Future<Output = ()> + use<>> {
    if !io::stderr().is_terminal() {
        return None;
    }
    let (sender, events) = mpsc::unbounded_channel();
    advance.progress = Some(sender);
    Some(draw_until_finished(events))
}

async fn draw_until_finished(mut events: mpsc::UnboundedReceiver<Progress>) {
    let mut display = ProgressDisplay {
        can_redraw: variable("TERM").is_none_or(|terminal| terminal != "dumb"),
        summary: ProgressSummary::default(),
        started: Instant::now(),
        unprinted_lines: String::new(),
    };
    let mut redraw_timer = tokio::time::interval(REDRAW_INTERVAL);
    loop {
        tokio::select! {
            biased;
            _ = redraw_timer.tick() => display.draw(&display.status_line()),
            event = events.recv() => match event {
                Some(event) => display.record(event),
                None => break,
            },
        }
    }
    display.draw("");
}

/// What is on the screen, and what is yet to be written to it.
struct ProgressDisplay {
    /// Whether the terminal can erase a line. One that cannot gets no status line.
    can_redraw: bool,
    summary: ProgressSummary,
    started: Instant,
    /// The lines of the nodes that were reported since the last drawing.
    unprinted_lines: String,
}

impl ProgressDisplay {
    fn record(&mut self, event: Progress) {
        self.summary.update(&event);
        if let Progress::NodeRested(node_id, status) = event
            && !matches!(status, NodeStatus::Pending | NodeStatus::Running)
        {
            let status = Style::from(status).paint_for(io::stderr(), &format!("{status:17}"));
            self.unprinted_lines += &format!("{status} {node_id}\n");
        }
    }

    fn status_line(&self) -> String {
        // The last column stays empty, since a line that wraps cannot be erased.
        let width = stderr_width().max(MIN_TERMINAL_WIDTH) - 1;
        shorten(&format!("{}s  {}", self.started.elapsed().as_secs(), self.summary), width)
    }

    /// Prints the new lines of nodes, and replaces the status line with `status_line`.
    fn draw(&mut self, status_line: &str) {
        let node_lines = std::mem::take(&mut self.unprinted_lines);
        let text = if self.can_redraw { format!("{ERASE_LINE}{node_lines}{status_line}") } else { node_lines };
        let _ = write!(io::stderr(), "{text}");
    }
}
