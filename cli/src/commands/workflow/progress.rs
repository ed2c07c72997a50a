//! Live progress on stderr: a line for each node as it comes to rest, above one line that is redrawn.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use melra_actors::{Advance, Progress, Tally};
use melra_workflows::NodeStatus;
use tokio::sync::mpsc;

use crate::{
    settings::variable,
    terminal::report::{Tone, columns, shorten},
};

const REDRAW_EVERY: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[2K";

/// `None` unless stderr is a terminal. The future ends with the advance.
pub(super) fn show(advance: &mut Advance) -> Option<impl Future<Output = ()> + use<>> {
    let (sender, news) = io::stderr().is_terminal().then(mpsc::unbounded_channel)?;
    advance.progress = Some(sender);
    Some(draw(news))
}

async fn draw(mut news: mpsc::UnboundedReceiver<Progress>) {
    let redraws = variable("TERM").is_none_or(|terminal| terminal != "dumb");
    let mut tally = Tally::default();
    let began = Instant::now();
    let mut redraw = tokio::time::interval(REDRAW_EVERY);
    let mut rested = String::new();
    loop {
        let is_over = tokio::select! {
            biased;
            _ = redraw.tick() => false,
            progress = news.recv() => match progress {
                None => true,
                Some(progress) => {
                    tally.hear(&progress);
                    if let Progress::NodeRested(node, status) = progress
                        && !matches!(status, NodeStatus::Pending | NodeStatus::Running)
                    {
                        rested += &format!("{} {node}\n", Tone::from(status).paint(&format!("{status:17}")));
                    }
                    continue;
                }
            },
        };
        let room = columns(io::stderr()).unwrap_or(80).max(20) - 1;
        let live = if redraws && !is_over {
            shorten(&format!("{}s  {tally}", began.elapsed().as_secs()), room)
        } else {
            String::new()
        };
        let _ = write!(io::stderr(), "{}{}{live}", if redraws { ERASE_LINE } else { "" }, std::mem::take(&mut rested));
        if is_over {
            return;
        }
    }
}
