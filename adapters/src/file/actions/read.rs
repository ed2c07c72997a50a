//! The `read` action, for a whole file, a range of its lines, or an image. Only what is returned is held in memory.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use encoding_rs::{Decoder, DecoderResult};
use melra_core::{
    adapter::{Fault, Output, Verdict},
    charset::Charset,
    image,
    operation::file::{Encoding, FileAction},
};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    context::ActionContext,
    line_range::{LineNumbers, LineRangeCollector},
};
use crate::file::{
    disk::{
        checked_path::Entry,
        content::{read_file, sha256_hex},
        folder::file_size,
    },
    error::{FileError, Result, check_not_stopped},
    text::charset::detect_charset,
};

const MIN_CHUNK_BYTES: u64 = 512;
const MAX_CHUNK_BYTES: u64 = 256 << 10;
/// A larger file is read only as far as the range, so its result has no hash and no count of lines.
const MAX_HASHED_BYTES: u64 = 256 << 20;
/// An image of this size takes 5 MiB in base64, which is the most that the providers of models accept.
const MAX_IMAGE_BYTES: u64 = (5 << 20) / 4 * 3;

/// Which part of a file a read asks for, and in which encoding.
#[derive(Clone, Copy)]
pub(super) struct ReadOptions {
    pub(super) encoding: Encoding,
    /// The number of the first line to return, counted from 1.
    pub(super) first_line: Option<u64>,
    pub(super) line_count: Option<u64>,
}

impl ReadOptions {
    fn is_whole_file(self) -> bool {
        self.first_line.is_none() && self.line_count.is_none()
    }
}

pub(super) enum ReadResult {
    Text(TextResult),
    Image(ImageResult),
}

impl ReadResult {
    pub(super) fn into_output(self) -> Result<Output, Fault> {
        match self {
            Self::Text(text) => Output::new(&text, Verdict::Succeeded),
            Self::Image(image) => {
                let output = Output::new(&image, Verdict::Succeeded)?;
                // Despite its name, `png` carries an image of any type.
                Ok(Output { png: Some(image.bytes), ..output })
            }
        }
    }
}

/// The content of a file, as text or as base64.
#[derive(Serialize)]
pub(super) struct TextResult {
    path: String,
    content: String,
    encoding: Encoding,
    /// The charset that the content was decoded from, unless that is UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    charset: Option<Charset>,
    /// The size of the whole file, even if a range was read. The hash is of the whole file too.
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
    /// Which lines the content holds, if a range was asked for.
    #[serde(flatten)]
    lines: Option<LineNumbers>,
}

/// Describes an image. Its bytes travel beside the result, and not in it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ImageResult {
    path: String,
    media_type: &'static str,
    size: usize,
    sha256: String,
    note: &'static str,
    #[serde(skip)]
    bytes: Arc<[u8]>,
}

/// Reads the file as text, and failing that as an image.
pub(super) fn perform(context: &ActionContext<'_>, options: ReadOptions) -> Result<ReadResult> {
    let entry = context.path().entry()?;
    match read_text(context, &entry, options) {
        Err(FileError::NotUtf8) => read_image(context, &entry).map(ReadResult::Image),
        text => text.map(ReadResult::Text),
    }
}

fn read_text(context: &ActionContext<'_>, entry: &Entry<'_>, options: ReadOptions) -> Result<TextResult> {
    let stated_size = file_size(&entry.stat);
    let file = entry.open()?.ok_or(FileError::NotRegularFile(FileAction::Read))?;
    let mut input = BufReader::with_capacity(stated_size.clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES) as usize, file);
    let charset = match options.encoding {
        Encoding::Utf8 => detect_charset(input.fill_buf()?, context.charset()).filter(|charset| !charset.is_utf8()),
        Encoding::Base64 => None,
    };

    let scan = scan_file(context, input, stated_size, charset, options)?;
    let lines = if options.is_whole_file() { None } else { Some(scan.range.line_numbers(scan.reached_end)) };
    let content = match options.encoding {
        Encoding::Utf8 => String::from_utf8(scan.range.into_bytes()).map_err(|_| FileError::NotUtf8)?,
        Encoding::Base64 => STANDARD.encode(scan.range.into_bytes()),
    };
    Ok(TextResult {
        path: context.path().display(),
        content,
        encoding: options.encoding,
        charset,
        size: if scan.reached_end { scan.bytes_read } else { stated_size },
        sha256: scan.hasher.map(|hasher| hex::encode(hasher.finalize())),
        lines,
    })
}

/// What one pass through a file has gathered.
struct FileScan {
    range: LineRangeCollector,
    /// The hash of the bytes read, unless the file is too large to be read to its end.
    hasher: Option<Sha256>,
    bytes_read: u64,
    reached_end: bool,
}

/// Reads `input` chunk by chunk, decodes it from `charset`, and keeps the lines that `options` ask for.
fn scan_file(
    context: &ActionContext<'_>,
    mut input: BufReader<File>,
    stated_size: u64,
    charset: Option<Charset>,
    options: ReadOptions,
) -> Result<FileScan> {
    let max_bytes = context.max_file_bytes();
    let is_whole_file = options.is_whole_file();
    // Decoded text can be longer than its file, and a whole file is never cut.
    let max_kept_bytes = if is_whole_file { u64::MAX } else { max_bytes };
    let mut range = LineRangeCollector::new(options.first_line, options.line_count, max_kept_bytes);
    let mut hasher = if is_whole_file || stated_size <= MAX_HASHED_BYTES { Some(Sha256::new()) } else { None };
    let mut decoder = charset.map(TextDecoder::new);
    let mut bytes_read = 0;

    loop {
        check_not_stopped(context.handle)?;
        let chunk = input.fill_buf()?;
        bytes_read += chunk.len() as u64;
        if is_whole_file && bytes_read.max(stated_size) > max_bytes {
            return Err(FileError::TooLargeToRead(max_bytes));
        }
        if let Some(hasher) = &mut hasher {
            hasher.update(chunk);
        }
        match &mut decoder {
            Some(decoder) => range.push(decoder.decode(chunk)?.as_bytes())?,
            None => range.push(chunk)?,
        }

        let reached_end = chunk.is_empty();
        let needs_the_rest = hasher.is_some() || !range.is_complete();
        if reached_end || !needs_the_rest {
            return Ok(FileScan { range, hasher, bytes_read, reached_end });
        }
        let chunk_len = chunk.len();
        input.consume(chunk_len);
    }
}

/// Reads a file that is not text. If it is no image either, the error is [`FileError::NotUtf8`].
fn read_image(context: &ActionContext<'_>, entry: &Entry<'_>) -> Result<ImageResult> {
    let file = entry.open()?.ok_or(FileError::PathChanged)?;
    let media_type = image::media_type(BufReader::new(file).fill_buf()?).ok_or(FileError::NotUtf8)?;
    if file_size(&entry.stat) > MAX_IMAGE_BYTES {
        return Err(FileError::ImageTooLarge(MAX_IMAGE_BYTES));
    }

    let bytes = read_file(entry, context.max_file_bytes())?.ok_or(FileError::PathChanged)?;
    Ok(ImageResult {
        path: context.path().display(),
        media_type,
        size: bytes.len(),
        sha256: sha256_hex(&bytes),
        note: "An MCP client gets this file as an image item. For its bytes, read it with encoding base64.",
        bytes: bytes.into(),
    })
}

/// Decodes a file to UTF-8 chunk by chunk, and fails on bytes that are not valid in its charset.
struct TextDecoder {
    charset: Charset,
    decoder: Decoder,
}

impl TextDecoder {
    fn new(charset: Charset) -> Self {
        Self { charset, decoder: charset.encoding().new_decoder_with_bom_removal() }
    }

    /// Decodes the next chunk. An empty chunk marks the end of the file.
    fn decode(&mut self, chunk: &[u8]) -> Result<String> {
        let capacity = self.decoder.max_utf8_buffer_length_without_replacement(chunk.len());
        let mut text = String::with_capacity(capacity.unwrap_or_default());
        match self.decoder.decode_to_string_without_replacement(chunk, &mut text, chunk.is_empty()) {
            (DecoderResult::InputEmpty, _) => Ok(text),
            _ => Err(FileError::NotInCharset(self.charset)),
        }
    }
}
