//! Decompresses a body as it arrives, and stops at the size limit.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use brotli_decompressor::{BrotliDecoderParameter, Decompressor};
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use reqwest::header::{CONTENT_ENCODING, HeaderMap, TRANSFER_ENCODING};
use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};
use tokio::sync::mpsc;

/// The number of stacked codings is limited because each has a window of its own in memory.
const MAX_CODINGS: usize = 3;
/// The most that HTTP's `zstd` coding may ask for (RFC 9659).
const MAX_ZSTD_WINDOW_BYTES: u64 = 8 << 20;
const BROTLI_BUFFER_BYTES: usize = 8192;

/// A compression that a server may have applied to a body.
#[derive(Clone, Copy)]
pub(super) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// Lists a body's codings, in the order in which the server applied them.
///
/// Returns `None` if one is unknown, or there are too many.
pub(super) fn parse_codings(headers: &HeaderMap) -> Option<Vec<Coding>> {
    let mut codings = Vec::new();
    for value in headers.get_all(CONTENT_ENCODING).iter().chain(headers.get_all(TRANSFER_ENCODING)) {
        for name in value.to_str().ok()?.to_ascii_lowercase().split(',') {
            match name.trim() {
                "" | "identity" | "chunked" => {}
                "gzip" | "x-gzip" => codings.push(Coding::Gzip),
                "deflate" => codings.push(Coding::Deflate),
                "br" => codings.push(Coding::Brotli),
                "zstd" => codings.push(Coding::Zstd),
                _ => return None,
            }
        }
    }
    if codings.len() <= MAX_CODINGS { Some(codings) } else { None }
}

/// Returns up to `limit` decoded bytes. It blocks until it has them, or the sender of `chunks` is dropped.
pub(super) fn decompress(chunks: mpsc::Receiver<Vec<u8>>, codings: &[Coding], limit: u64) -> io::Result<Vec<u8>> {
    let mut received = ChunkReader { chunks, current: Cursor::default() };
    // The answer to a HEAD request, or a 204, names a coding and has no body.
    if !received.wait_for_data() {
        return Ok(Vec::new());
    }

    // Without this bound, a layer could feed the next one for ever with blocks that decode to nothing.
    let max_input_bytes = 2 * (limit + MAX_ZSTD_WINDOW_BYTES);
    let mut reader: Box<dyn Read> = Box::new(received);
    for coding in codings.iter().rev() {
        let input = BoundedReader { input: reader, bytes_left: max_input_bytes };
        reader = match coding {
            Coding::Gzip => Box::new(GzipReader { member: Some(GzDecoder::new(BufReader::new(input))) }),
            Coding::Deflate => deflate_reader(BufReader::new(input))?,
            Coding::Brotli => Box::new(brotli_reader(input)),
            Coding::Zstd => Box::new(ZstdReader::new(input)),
        };
    }

    let mut decoded = Vec::new();
    reader.take(limit).read_to_end(&mut decoded)?;
    Ok(decoded)
}

/// Reads the `deflate` coding, with or without its zlib wrapper, which some servers leave out (RFC 9110).
fn deflate_reader(mut input: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
    // The low four bits of the wrapper's first byte name the compression method, which is 8 for deflate.
    let has_wrapper = input.fill_buf()?.first().is_some_and(|byte| byte & 0x0f == 8);
    Ok(if has_wrapper { Box::new(ZlibDecoder::new(input)) } else { Box::new(DeflateDecoder::new(input)) })
}

/// Reads a gzip stream of several members.
///
/// flate2's own reader for this fails on what follows the last member, such as a line end or padding.
struct GzipReader<R> {
    /// The member that is being read, or `None` after the last.
    member: Option<GzDecoder<R>>,
}

impl<R: BufRead> Read for GzipReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const MEMBER_FIRST_BYTE: u8 = 0x1f;
        while let Some(mut member) = self.member.take() {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                self.member = Some(member);
                return Ok(count);
            }
            let mut rest = member.into_inner();
            if rest.fill_buf()?.first() == Some(&MEMBER_FIRST_BYTE) {
                self.member = Some(GzDecoder::new(rest));
            }
        }
        Ok(0)
    }
}

fn brotli_reader(input: impl Read) -> impl Read {
    let mut decoder = Decompressor::new(input, BROTLI_BUFFER_BYTES);
    // This extension is no part of HTTP's `br`, and would let a stream ask for a window of 1 GiB.
    decoder.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
    decoder
}

/// A blocking reader of the body's chunks, which the async side sends as they arrive.
struct ChunkReader {
    chunks: mpsc::Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
}

impl ChunkReader {
    /// Waits until there is a byte to read. Returns false at the end of the body.
    fn wait_for_data(&mut self) -> bool {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Some(next) = self.chunks.blocking_recv() else { return false };
            self.current = Cursor::new(next);
        }
        true
    }
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.wait_for_data() { self.current.read(buffer) } else { Ok(0) }
    }
}

/// A reader that fails past a number of bytes.
///
/// [`io::Take`] would report an ordinary end instead, and between two frames that would pass for a whole body.
struct BoundedReader<R> {
    input: R,
    bytes_left: u64,
}

impl<R: Read> Read for BoundedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.bytes_left = self.bytes_left.checked_sub(count as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(count)
    }
}

/// Reads a zstd stream of several frames.
///
/// ruzstd's own reader ends after the first frame, and does not compare its checksum.
struct ZstdReader<R> {
    input: BufReader<R>,
    frame: FrameDecoder,
}

impl<R: Read> ZstdReader<R> {
    fn new(input: R) -> Self {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(MAX_ZSTD_WINDOW_BYTES);
        Self { input: BufReader::new(input), frame }
    }

    /// Reads the header of the next frame, or passes over a skippable frame.
    fn begin_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.input) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink())?;
                Ok(())
            }
            begun => begun.map_err(io::Error::other),
        }
    }
}

impl<R: Read> Read for ZstdReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.input, one_block).map_err(io::Error::other)?;
                continue;
            }
            let stated_checksum = self.frame.get_checksum_from_data();
            if stated_checksum.is_some() && stated_checksum != self.frame.get_calculated_checksum() {
                return Err(io::ErrorKind::InvalidData.into());
            }
            if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.begin_frame()?;
        }
        self.frame.read(buffer)
    }
}
