//! Shows a run's progress on stderr: a line for each node that ends or starts to wait, above a live line for each node
//! that is running and one for the whole run.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use melra_actors::{AdvanceRequest, Progress, ProgressSummary, now};
use melra_workflows::{ItemCounts, NodeProgress, NodeStatus};
use tokio::sync::mpsc;

use crate::{
    environment::variable,
    terminal::report::{Style, shorten, stderr_width},
};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[2K";
const LINE_UP: &str = "\x1b[A";
const MAX_LIVE_NODES: usize = 8;
/// The time left is estimated from the items that ended this recently.
const RATE_WINDOW: Duration = Duration::from_secs(10);
/// A rate that was seen for a shorter time than this says too little.
const MIN_RATE_WINDOW: Duration = Duration::from_secs(1);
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
        has_begun: false,
        live_line_count: 0,
        ended_items: HashMap::new(),
    };
    let mut redraw_timer = tokio::time::interval(REDRAW_INTERVAL);
    loop {
        tokio::select! {
            biased;
            _ = redraw_timer.tick() => display.draw(&display.live_lines()),
            event = events.recv() => match event {
                Some(event) => display.record(event),
                None => break,
            },
        }
    }
    display.draw(&[]);
}

/// What is on the screen, and what is yet to be written to it.
struct ProgressDisplay {
    /// Whether the terminal can erase a line. One that cannot gets no live lines.
    can_redraw: bool,
    has_begun: bool,
    summary: ProgressSummary,
    started: Instant,
    /// The lines of the nodes that were reported since the last drawing.
    unprinted_lines: String,
    /// How many lines at the bottom the next drawing replaces.
    live_line_count: usize,
    /// For each running fan-out, how many of its items had ended at some recent moments.
    ended_items: HashMap<String, VecDeque<(Instant, usize)>>,
}

impl ProgressDisplay {
    fn record(&mut self, event: Progress) {
        match &event {
            Progress::NodeCounted(node_id, NodeProgress { counts: Some(counts), .. }) => {
                let samples = self.ended_items.entry(node_id.clone()).or_default();
                samples.push_back((Instant::now(), counts.succeeded + counts.failed));
                while samples.get(1).is_some_and(|(at, _)| at.elapsed() > RATE_WINDOW) {
                    samples.pop_front();
                }
            }
            Progress::Began { .. } => self.has_begun = true,
            Progress::NodeRested(node_id, status) => {
                self.ended_items.remove(node_id);
                if !matches!(status, NodeStatus::Pending | NodeStatus::Running) {
                    let progress = self.summary.running_node(node_id);
                    let counts = progress
                        .and_then(|progress| Some(describe_counts(progress.counts?, progress.retries, *status)));
                    let status = Style::from(*status).paint_for(io::stderr(), &format!("{status:17}"));
                    self.unprinted_lines += format!("{status} {node_id}  {}", counts.unwrap_or_default()).trim_end();
                    self.unprinted_lines += "\n";
                }
            }
            _ => {}
        }
        self.summary.update(&event);
    }

    fn live_lines(&self) -> Vec<String> {
        if !self.has_begun {
            return Vec::new();
        }
        let running = self.summary.running_nodes();
        let unlisted = running.len().saturating_sub(MAX_LIVE_NODES);
        let describe =
            |(id, progress)| format!("{:17} {id}  {}", NodeStatus::Running, self.describe_live(id, progress));
        let mut lines: Vec<_> = running.take(MAX_LIVE_NODES).map(describe).collect();
        let more = if unlisted > 0 { format!("; {unlisted} more running") } else { String::new() };
        lines.push(format!("{}s  {}{more}", self.started.elapsed().as_secs(), self.summary.totals()));
        lines
    }

    fn describe_live(&self, node_id: &str, progress: &NodeProgress) -> String {
        let mut parts = Vec::new();
        match progress.counts {
            Some(counts) => {
                parts.push(describe_counts(counts, progress.retries, NodeStatus::Running));
                parts.extend(self.time_left(node_id, counts).map(|left| format!("{} left", describe_duration(left))));
            }
            None => {
                parts.extend(describe_retries(progress.retries));
                let wait = progress.retry_at.map(|at| at.since(now())).filter(|wait| !wait.is_zero());
                parts.extend(wait.map(|wait| format!("next attempt in {}", describe_duration(wait))));
            }
        }
        parts.join(", ")
    }

    fn time_left(&self, node_id: &str, counts: ItemCounts) -> Option<Duration> {
        let (since, ended_before) = self.ended_items.get(node_id)?.front()?;
        let ended = counts.succeeded + counts.failed;
        let window = Some(since.elapsed()).filter(|window| *window >= MIN_RATE_WINDOW)?;
        let items_left = u32::try_from(counts.total.saturating_sub(ended)).ok()?;
        window.checked_mul(items_left)?.checked_div(u32::try_from(ended.saturating_sub(*ended_before)).ok()?)
    }

    /// Prints the new lines of nodes, and replaces the live lines.
    fn draw(&mut self, live_lines: &[String]) {
        let mut text = std::mem::take(&mut self.unprinted_lines);
        if self.can_redraw {
            // The last column stays empty, since a line that wraps cannot be erased.
            let width = stderr_width().max(MIN_TERMINAL_WIDTH) - 1;
            let shown: Vec<_> = live_lines.iter().map(|line| shorten(line.trim_end(), width)).collect();
            let erased = vec![ERASE_LINE; self.live_line_count.max(1)].join(LINE_UP);
            text = format!("{erased}{text}{}", shown.join("\n"));
            self.live_line_count = shown.len();
        }
        let _ = write!(io::stderr(), "{text}");
    }
}

/// Says how far a fan-out is, as in `170 of 200 succeeded, 24 failed, 6 running, 31 retries`.
pub(super) fn describe_counts(counts: ItemCounts, retries: u64, status: NodeStatus) -> String {
    let mut parts = vec![format!("{} of {} succeeded", counts.succeeded, counts.total)];
    let left_out = match status {
        NodeStatus::Failed => counts.total.saturating_sub(counts.succeeded + counts.failed + counts.running),
        _ => 0,
    };
    for (count, what) in [(counts.failed, "failed"), (counts.running, "running"), (left_out, "left out")] {
        if count > 0 {
            parts.push(format!("{count} {what}"));
        }
    }
    parts.extend(describe_retries(retries));
    parts.join(", ")
}

fn describe_retries(retries: u64) -> Option<String> {
    match retries {
        0 => None,
        1 => Some("1 retry".into()),
        _ => Some(format!("{retries} retries")),
    }
}

fn describe_duration(duration: Duration) -> String {
    match duration.as_millis().div_ceil(1000) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_node_says_how_many_items_it_left_out() {
        let counts = ItemCounts { total: 5, succeeded: 1, failed: 2, running: 0 };
        assert_eq!(describe_counts(counts, 0, NodeStatus::Failed), "1 of 5 succeeded, 2 failed, 2 left out");
        assert_eq!(describe_counts(counts, 0, NodeStatus::Running), "1 of 5 succeeded, 2 failed");
    }
}
