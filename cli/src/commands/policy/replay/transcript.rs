//! Reads the calls in transcripts, a line at a time. Each line's `type` shows which app wrote it.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use melra_core::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{claude_code, codex};
use crate::hooks::{app::HookApp, apps::WireError, tool::Tool};

/// A longer line is skipped. A model writes far less in one call, so such a line is a result, such as an image.
const MAX_LINE_BYTES: usize = 8 << 20;

/// A call that an agent once made.
pub(super) struct PastCall {
    pub app: HookApp,
    /// The same for each copy of the call, as a resumed or forked session makes.
    pub fingerprint: [u8; 16],
    pub time: Option<Timestamp>,
    /// The folder in which the session began.
    pub session_folder: PathBuf,
    /// The folder that the call's relative paths start from.
    pub folder: PathBuf,
    pub tool_name: String,
    pub tool: Result<Tool, WireError>,
}

/// A call as one line gives it.
pub(super) struct RecordedCall {
    pub id: String,
    pub tool_name: String,
    pub tool: Result<Tool, WireError>,
    /// The call's own folder, if it names one.
    pub folder: Option<PathBuf>,
}

/// How much was read, and how much had to be left out.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReadCounts {
    pub files: u64,
    pub unreadable_files: u64,
    pub damaged_lines: u64,
    pub overlong_lines: u64,
}

/// The fields of a line in either app's format. What is not needed is skipped without being copied.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type", default)]
    line_type: LineType,
    timestamp: Option<String>,
    cwd: Option<PathBuf>,
    session_id: Option<String>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LineType {
    /// A message from Claude Code's model.
    Assistant,
    /// The start of a session of Codex.
    SessionMeta,
    /// The start of a turn of Codex.
    TurnContext,
    /// An item of Codex's conversation with its model.
    ResponseItem,
    /// Something that happened in a session of Codex.
    EventMsg,
    #[default]
    #[serde(other)]
    Other,
}

/// A line that is not JSON, that lacks a field which its type needs, or that has a call and no known folder.
struct DamagedLine;

impl From<serde_json::Error> for DamagedLine {
    fn from(_: serde_json::Error) -> Self {
        Self
    }
}

/// The folders that the lines of one file have named so far.
struct Folders {
    first: PathBuf,
    latest: PathBuf,
}

pub(super) struct TranscriptReader {
    counts: ReadCounts,
    /// Where each session of Claude Code began. A subagent has a file of its own, which may start after a `cd`.
    session_folders: HashMap<String, PathBuf>,
    folders: Option<Folders>,
    /// The calls that Codex's model has asked for in this file, which must not count again when they are done.
    requested_ids: HashSet<String>,
}

impl TranscriptReader {
    pub(super) fn new(unreadable_files: u64) -> Self {
        let counts = ReadCounts { unreadable_files, ..ReadCounts::default() };
        Self { counts, session_folders: HashMap::new(), folders: None, requested_ids: HashSet::new() }
    }

    pub(super) fn counts(&self) -> ReadCounts {
        self.counts
    }

    /// Gives each call in `file` to `on_call`, and counts what cannot be read.
    pub(super) fn read(&mut self, file: &Path, on_call: &mut dyn FnMut(PastCall)) {
        self.folders = None;
        self.requested_ids.clear();
        match File::open(file).and_then(|file| self.read_lines(BufReader::new(file), on_call)) {
            Ok(()) => self.counts.files += 1,
            Err(_) => self.counts.unreadable_files += 1,
        }
    }

    fn read_lines(&mut self, mut input: impl BufRead, on_call: &mut dyn FnMut(PastCall)) -> io::Result<()> {
        let mut line = Vec::new();
        while input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? > 0 {
            if line.len() > MAX_LINE_BYTES && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
                self.counts.overlong_lines += 1;
            } else if self.read_line(&String::from_utf8_lossy(&line), on_call).is_err() {
                self.counts.damaged_lines += 1;
            }
            line.clear();
        }
        Ok(())
    }

    fn read_line(&mut self, text: &str, on_call: &mut dyn FnMut(PastCall)) -> Result<(), DamagedLine> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(());
        }
        let line: Line = serde_json::from_str(text)?;
        self.note_folder(line.cwd, line.session_id);
        let (app, calls) = match line.line_type {
            LineType::Assistant => (HookApp::ClaudeCode, claude_code::calls_in(line.message.ok_or(DamagedLine)?)?),
            LineType::ResponseItem => {
                let call = codex::requested_call_in(line.payload.ok_or(DamagedLine)?)?;
                self.requested_ids.extend(call.iter().map(|call| call.id.clone()));
                (HookApp::Codex, Vec::from_iter(call))
            }
            LineType::EventMsg => {
                let call = codex::completed_call_in(line.payload.ok_or(DamagedLine)?)?;
                (HookApp::Codex, Vec::from_iter(call.filter(|call| !self.requested_ids.contains(&call.id))))
            }
            LineType::SessionMeta | LineType::TurnContext => {
                self.note_folder(codex::folder_in(line.payload.ok_or(DamagedLine)?)?, None);
                return Ok(());
            }
            LineType::Other => return Ok(()),
        };
        for call in calls {
            let folders = self.folders.as_ref().ok_or(DamagedLine)?;
            on_call(PastCall {
                app,
                fingerprint: fingerprint(&call),
                time: line.timestamp.as_deref().and_then(|time| time.parse().ok()),
                session_folder: folders.first.clone(),
                folder: call.folder.map_or_else(|| folders.latest.clone(), |own| folders.latest.join(own)),
                tool_name: call.tool_name,
                tool: call.tool,
            });
        }
        Ok(())
    }

    fn note_folder(&mut self, folder: Option<PathBuf>, session: Option<String>) {
        let Some(latest) = folder.filter(|folder| folder.is_absolute()) else { return };
        let first = match (self.folders.take(), session) {
            (Some(folders), _) => folders.first,
            (None, Some(session)) => self.session_folders.entry(session).or_insert_with(|| latest.clone()).clone(),
            (None, None) => latest.clone(),
        };
        self.folders = Some(Folders { first, latest });
    }
}

/// Hashes what the call does as well as its id, because some local models number their calls anew in each session.
fn fingerprint(call: &RecordedCall) -> [u8; 16] {
    let digest = Sha256::digest(melra_core::to_json(&(&call.id, &call.tool_name, call.tool.as_ref().ok())));
    std::array::from_fn(|index| digest[index])
}
