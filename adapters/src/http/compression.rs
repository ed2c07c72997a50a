//! Undoes a body's content codings as it arrives, and stops at the size limit.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use brotli_decompressor::{BrotliDecoderParameter, Decompressor};
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use reqwest::header::{CONTENT_ENCODING, HeaderMap, TRANSFER_ENCODING};
use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};
use tokio::sync::mpsc;

/// Each layer has a window of its own in memory.
const MOST_CODINGS: usize = 3;
/// The most that HTTP's `zstd` coding may ask for (RFC 9659).
const LARGEST_ZSTD_WINDOW: u64 = 8 << 20;
const BROTLI_BUFFER: usize = 8192;

#[derive(Clone, Copy)]
pub(super) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// In the order in which the server applied them. `None` if they cannot all be undone.
pub(super) fn codings(headers: &HeaderMap) -> Option<Vec<Coding>> {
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
    (codings.len() <= MOST_CODINGS).then_some(codings)
}

/// Returns up to `limit` decoded bytes. It blocks until it has them, or the sender of `chunks` is dropped.
pub(super) fn decompress(chunks: mpsc::Receiver<Vec<u8>>, codings: &[Coding], limit: u64) -> io::Result<Vec<u8>> {
    let mut received = Chunks { chunks, current: Cursor::default() };
    // The answer to a HEAD request, or a 204, names a coding and has no body.
    if !received.has_more() {
        return Ok(Vec::new());
    }
    // Without this bound, a layer could feed the next one for ever with blocks that decode to nothing.
    let most_input = 2 * (limit + LARGEST_ZSTD_WINDOW);
    let mut reader: Box<dyn Read> = Box::new(received);
    for coding in codings.iter().rev() {
        let input = Bounded { input: reader, left: most_input };
        reader = match coding {
            Coding::Gzip => Box::new(GzipMembers(Some(GzDecoder::new(BufReader::new(input))))),
            Coding::Deflate => deflate(BufReader::new(input))?,
            Coding::Brotli => Box::new(brotli(input)),
            Coding::Zstd => Box::new(ZstdFrames::new(input)),
        };
    }
    let mut decoded = Vec::new();
    reader.take(limit).read_to_end(&mut decoded)?;
    Ok(decoded)
}

/// Some servers leave out the zlib wrapper, as RFC 9110 notes. Its first byte names the method 8.
fn deflate(mut input: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
    let has_wrapper = input.fill_buf()?.first().is_some_and(|byte| byte & 0x0f == 8);
    Ok(if has_wrapper { Box::new(ZlibDecoder::new(input)) } else { Box::new(DeflateDecoder::new(input)) })
}

/// flate2's own reader of several members fails on what follows the last, such as a line end or padding.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        const FIRST_BYTE: u8 = 0x1f;
        while let Some(mut member) = self.0.take() {
            let count = member.read(into)?;
            if count > 0 || into.is_empty() {
                self.0 = Some(member);
                return Ok(count);
            }
            let mut rest = member.into_inner();
            if rest.fill_buf()?.first() == Some(&FIRST_BYTE) {
                self.0 = Some(GzDecoder::new(rest));
            }
        }
        Ok(0)
    }
}

fn brotli(input: impl Read) -> impl Read {
    let mut decoder = Decompressor::new(input, BROTLI_BUFFER);
    // This extension is no part of HTTP's `br`, and would let a stream ask for a window of 1 GiB.
    decoder.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
    decoder
}

struct Chunks {
    chunks: mpsc::Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
}

impl Chunks {
    fn has_more(&mut self) -> bool {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Some(next) = self.chunks.blocking_recv() else { return false };
            self.current = Cursor::new(next);
        }
        true
    }
}

impl Read for Chunks {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.has_more() { self.current.read(into) } else { Ok(0) }
    }
}

/// Fails at its bound. `Take` would end there, which between two frames would pass for the end of the body.
struct Bounded<R> {
    input: R,
    left: u64,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(into)?;
        self.left = self.left.checked_sub(count as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(count)
    }
}

/// ruzstd's own reader ends after the first frame, and does not compare its checksum.
struct ZstdFrames<R> {
    input: BufReader<R>,
    frame: FrameDecoder,
}

impl<R: Read> ZstdFrames<R> {
    fn new(input: R) -> Self {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(LARGEST_ZSTD_WINDOW);
        Self { input: BufReader::new(input), frame }
    }

    fn begin_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.input) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink()).map(drop)
            }
            begun => begun.map_err(io::Error::other),
        }
    }
}

impl<R: Read> Read for ZstdFrames<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.input, one_block).map_err(io::Error::other)?;
                continue;
            }
            let stated = self.frame.get_checksum_from_data();
            if stated.is_some() && stated != self.frame.get_calculated_checksum() {
                return Err(io::ErrorKind::InvalidData.into());
            }
            if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.begin_frame()?;
        }
        self.frame.read(into)
    }
}
