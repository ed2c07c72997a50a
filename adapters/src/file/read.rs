//! Reading a file, or a range of its lines, for an agent. Only what is returned is held in memory.

use std::{
    io::{BufRead, BufReader},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use encoding_rs::{Decoder, DecoderResult};
use melra_core::{
    adapter::DispatchHandle,
    charset::Charset,
    image,
    operation::file::{Encoding, FileAction},
};
use memchr::memchr_iter;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    error::{FileError, Result},
    folder::size_of,
    heed,
    look::{bytes_in, sha256_of},
    place::{Entry, Place},
    text::charset_of,
};

const CHUNK_BYTES: u64 = 256 << 10;
/// A larger file is read only as far as the range, so its result has no hash and no count of lines.
const LARGEST_HASHED: u64 = 256 << 20;
/// This is 5 MiB in base64, which is the most that models' providers take.
const LARGEST_IMAGE: u64 = (5 << 20) / 4 * 3;

#[derive(Clone, Copy)]
pub(super) struct ReadRequest {
    pub(super) encoding: Encoding,
    pub(super) charset: Option<Charset>,
    /// The first line, from 1.
    pub(super) offset: Option<u64>,
    pub(super) line_count: Option<u64>,
    pub(super) max_bytes: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum FileContent {
    Text(Text),
    Image(Image),
}

#[derive(Serialize)]
pub(super) struct Text {
    path: String,
    content: String,
    encoding: Encoding,
    /// What the content was decoded from, unless that is UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    charset: Option<Charset>,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
    #[serde(flatten)]
    lines: Option<Lines>,
}

/// Where there are none, the end is one before the start.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Lines {
    start_line: u64,
    end_line: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_lines: Option<u64>,
    /// Where to go on, if the range was over the size limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Image {
    path: String,
    media_type: &'static str,
    size: usize,
    sha256: String,
    note: &'static str,
    #[serde(skip)]
    pub(super) bytes: Arc<[u8]>,
}

pub(super) fn read(place: &Place, request: ReadRequest, leash: &DispatchHandle) -> Result<FileContent> {
    let entry = place.entry()?;
    match read_text(place, &entry, request, leash) {
        Err(FileError::NotUtf8) => read_image(place, &entry, request.max_bytes).map(FileContent::Image),
        text => text.map(FileContent::Text),
    }
}

fn read_text(place: &Place, entry: &Entry<'_>, request: ReadRequest, leash: &DispatchHandle) -> Result<Text> {
    let is_whole = request.offset.is_none() && request.line_count.is_none();
    let stated_size = size_of(&entry.stat);
    let file = entry.open()?.ok_or(FileError::NotRegular(FileAction::Read))?;
    let mut input = BufReader::with_capacity(stated_size.clamp(512, CHUNK_BYTES) as usize, file);
    let mut charset = None;
    if request.encoding == Encoding::Utf8 {
        charset = charset_of(input.fill_buf()?, request.charset).filter(|charset| !charset.is_utf8());
    }
    let mut decoder = charset.map(TextDecoder::new);
    // Decoded text can be longer than its file, and a whole file is never cut.
    let mut window = LineWindow::new(request, if is_whole { u64::MAX } else { request.max_bytes });
    let mut hash = (is_whole || stated_size <= LARGEST_HASHED).then(Sha256::new);
    let mut size = 0;
    let reached_end = loop {
        heed(leash)?;
        let chunk = input.fill_buf()?;
        size += chunk.len() as u64;
        if is_whole && size.max(stated_size) > request.max_bytes {
            return Err(FileError::TooLargeToRead(request.max_bytes));
        }
        if let Some(hash) = &mut hash {
            hash.update(chunk);
        }
        match &mut decoder {
            Some(decoder) => window.push(decoder.decode(chunk)?.as_bytes())?,
            None => window.push(chunk)?,
        }
        let length = chunk.len();
        if length == 0 || hash.is_none() && window.is_full() {
            break length == 0;
        }
        input.consume(length);
    };
    let lines = (!is_whole).then(|| window.lines(reached_end));
    let content = match request.encoding {
        Encoding::Utf8 => String::from_utf8(window.kept).map_err(|_| FileError::NotUtf8)?,
        Encoding::Base64 => STANDARD.encode(window.kept),
    };
    let size = if reached_end { size } else { stated_size };
    let sha256 = hash.map(|hash| hex::encode(hash.finalize()));
    Ok(Text { path: place.shown(), content, encoding: request.encoding, charset, size, sha256, lines })
}

/// For a file that is not text.
fn read_image(place: &Place, entry: &Entry<'_>, max_bytes: u64) -> Result<Image> {
    let file = entry.open()?.ok_or(FileError::PathChanged)?;
    let media_type = image::media_type(BufReader::new(file).fill_buf()?).ok_or(FileError::NotUtf8)?;
    if size_of(&entry.stat) > LARGEST_IMAGE {
        return Err(FileError::ImageTooLarge(LARGEST_IMAGE));
    }
    let bytes = bytes_in(entry, max_bytes)?.ok_or(FileError::PathChanged)?;
    let note = "An MCP client gets this file as an image item. For its bytes, read it with encoding base64.";
    Ok(Image {
        path: place.shown(),
        media_type,
        size: bytes.len(),
        sha256: sha256_of(&bytes),
        note,
        bytes: bytes.into(),
    })
}

struct TextDecoder {
    charset: Charset,
    decoder: Decoder,
}

impl TextDecoder {
    fn new(charset: Charset) -> Self {
        Self { charset, decoder: charset.encoding().new_decoder_with_bom_removal() }
    }

    /// An empty chunk is the end of the file.
    fn decode(&mut self, chunk: &[u8]) -> Result<String> {
        let room = self.decoder.max_utf8_buffer_length_without_replacement(chunk.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        match self.decoder.decode_to_string_without_replacement(chunk, &mut text, chunk.is_empty()) {
            (DecoderResult::InputEmpty, _) => Ok(text),
            _ => Err(FileError::NotInCharset(self.charset)),
        }
    }
}

/// Keeps a range of the lines that pass through it, and counts them all.
struct LineWindow {
    /// How many lines come before the range.
    skipped: u64,
    /// The number of the range's last line.
    last: u64,
    max_bytes: u64,
    kept: Vec<u8>,
    /// Whether `last` was lowered, to keep within `max_bytes`.
    was_cut: bool,
    ended_lines: u64,
    has_unended_line: bool,
}

impl LineWindow {
    fn new(request: ReadRequest, max_bytes: u64) -> Self {
        let skipped = request.offset.unwrap_or(1).saturating_sub(1);
        let last = skipped.saturating_add(request.line_count.unwrap_or(u64::MAX));
        Self { skipped, last, max_bytes, kept: Vec::new(), was_cut: false, ended_lines: 0, has_unended_line: false }
    }

    fn is_full(&self) -> bool {
        self.ended_lines >= self.last
    }

    fn push(&mut self, chunk: &[u8]) -> Result<()> {
        let Some(last_byte) = chunk.last() else { return Ok(()) };
        let line_ends = memchr_iter(b'\n', chunk).count() as u64;
        // Where in the chunk the file's first `lines` lines are over.
        let after = |lines: u64| match lines.saturating_sub(self.ended_lines) {
            0 => 0,
            more if more > line_ends => chunk.len(),
            more => memchr_iter(b'\n', chunk).nth(more as usize - 1).map_or(chunk.len(), |at| at + 1),
        };
        self.kept.extend_from_slice(&chunk[after(self.skipped)..after(self.last)]);
        self.ended_lines += line_ends;
        self.has_unended_line = *last_byte != b'\n';
        if self.kept.len() as u64 > self.max_bytes {
            self.cut()?;
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        let last_end = memchr::memrchr(b'\n', &self.kept[..self.max_bytes as usize]);
        self.kept.truncate(last_end.ok_or(FileError::LineTooLarge(self.max_bytes))? + 1);
        self.last = self.skipped + memchr_iter(b'\n', &self.kept).count() as u64;
        self.was_cut = true;
        Ok(())
    }

    fn lines(&self, reached_end: bool) -> Lines {
        let seen = self.ended_lines + u64::from(self.has_unended_line);
        let end_line = seen.clamp(self.skipped, self.last);
        let next_offset = self.was_cut.then(|| end_line + 1);
        Lines { start_line: self.skipped + 1, end_line, total_lines: reached_end.then_some(seen), next_offset }
    }
}
