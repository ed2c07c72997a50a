//! The arguments with which `log`, `diff` and `undo` select tasks and paths.

use std::path::{Component, Path, PathBuf};

use melra_actors::{Ledger, now};
use melra_adapters::{Selection, TaskSelector};
use melra_core::{task::summary::shell_word, time::Timestamp};

use crate::{args::parse_duration, failure::Failure, ids};

/// The name of the group of arguments of which a selection has at most one.
pub(super) const SELECTOR: &str = "selector";
const LAST_SESSION: &str = "last";
const MINUTE_MS: u64 = 60_000;

#[derive(Debug, Clone, clap::Args)]
#[command(group = clap::ArgGroup::new(SELECTOR))]
pub(crate) struct SelectionArguments {
    /// One task, by its id or the start of it
    #[arg(group = SELECTOR)]
    pub(super) task_id: Option<String>,
    /// The tasks of the last while, like 10m, 2h or 1d
    #[arg(long, value_name = "DURATION", group = SELECTOR, value_parser = parse_duration)]
    since: Option<u64>,
    /// The tasks of a session, by the start of its id; last is the latest in which an agent changed something
    #[arg(long, value_name = "ID|last", group = SELECTOR, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// The tasks of the latest turn in which an agent changed something
    #[arg(long, group = SELECTOR)]
    turn: bool,
    /// Only the changes to this file or folder; can be given several times
    #[arg(long)]
    path: Vec<PathBuf>,
}

impl SelectionArguments {
    pub(super) async fn resolve(&self, ledger: &Ledger, workspace: &Path) -> Result<Selection, Failure> {
        let tasks = match (&self.task_id, self.since, self.session.as_deref()) {
            (Some(prefix), ..) => TaskSelector::Task(ids::find_task(ledger, prefix).await?),
            (_, Some(ms), _) => TaskSelector::Since(Timestamp(now().0.saturating_sub_unsigned(ms))),
            (.., Some(LAST_SESSION)) => TaskSelector::LastSession,
            (.., Some(prefix)) => TaskSelector::Session(prefix.into()),
            _ if self.turn => TaskSelector::LastTurn,
            _ => TaskSelector::All,
        };
        let current_folder = std::env::current_dir().ok().filter(|folder| folder.starts_with(workspace));
        let start = current_folder.as_deref().unwrap_or(workspace);
        let paths = self.path.iter().map(|path| path_in_workspace(path, start, workspace)).collect::<Result<_, _>>()?;
        Ok(Selection::new(tasks, paths))
    }

    /// The arguments that select the same tasks in another command.
    pub(super) fn spelt(&self) -> String {
        match (&self.task_id, self.since, &self.session) {
            (Some(prefix), ..) => shell_word(prefix).into(),
            (_, Some(ms), _) if ms % MINUTE_MS == 0 => format!("--since {}m", ms / MINUTE_MS),
            (_, Some(ms), _) => format!("--since {}s", ms.div_ceil(1000)),
            (.., Some(session)) => format!("--session {}", shell_word(session)),
            _ => "--turn".into(),
        }
    }

    pub(super) fn selects_all(&self) -> bool {
        self.task_id.is_none() && self.since.is_none() && self.session.is_none() && !self.turn
    }
}

/// Spells `path`, which may be relative to `start`, relative to the workspace. It need not exist any more.
fn path_in_workspace(path: &Path, start: &Path, workspace: &Path) -> Result<String, Failure> {
    let mut absolute = PathBuf::new();
    for component in start.join(path).components() {
        match component {
            Component::ParentDir => drop(absolute.pop()),
            component => absolute.push(component),
        }
    }
    // The workspace itself may have been named through a link.
    if !absolute.starts_with(workspace) {
        absolute = melra_adapters::resolve_links(&absolute);
    }
    match absolute.strip_prefix(workspace).map(Path::to_str) {
        Ok(Some("")) => Ok(".".into()),
        Ok(Some(relative)) => Ok(relative.into()),
        Ok(None) => Err(Failure::Usage("--path must be UTF-8; name a folder above the file instead".into())),
        Err(_) => Err(Failure::PathOutsideWorkspace { path: path.into(), workspace: workspace.into() }),
    }
}
