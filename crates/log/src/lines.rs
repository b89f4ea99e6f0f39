//! A log file, plain or compressed, as blocks of whole lines.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::Cause;

/// Far above real use: the host spills tool output at 50 KB and stores images apart.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;
/// Far above real use, and little enough that a small file which unpacks without end is soon refused.
pub(crate) const MAX_EXPANSION: u64 = 2_000;
const LEAST_EXPANSION_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 256 << 10;
/// Parsed side by side while as much more is read. In bytes, since one long line makes a long block.
const BATCH_BYTES: usize = 2 << 20;

pub(crate) struct Blocks {
    input: Option<Box<dyn Read + Send>>,
    /// The start of a line that the last block did not finish.
    rest: Vec<u8>,
    bytes_left: u64,
}

/// Only a file's last block may end without a line break.
pub(crate) struct Block {
    pub text: Vec<u8>,
    /// Why nothing follows, unless the file simply ended.
    pub end: Option<Cause>,
}

impl Blocks {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let is_compressed = path
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("zstd") || end.eq_ignore_ascii_case("zst"));
        let (input, bytes_left): (Box<dyn Read + Send>, _) = match is_compressed {
            true => {
                let limit = file.metadata()?.len().saturating_mul(MAX_EXPANSION).max(LEAST_EXPANSION_BYTES);
                (Box::new(zstd::Decoder::new(file)?), limit)
            }
            false => (Box::new(file), u64::MAX),
        };
        Ok(Self { input: Some(input), rest: Vec::new(), bytes_left })
    }

    /// Empty only at the file's end.
    pub fn batch(&mut self) -> Vec<Block> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(block) = self.next()
        {
            bytes += block.text.len();
            batch.push(block);
        }
        batch
    }
}

impl Iterator for Blocks {
    type Item = Block;

    fn next(&mut self) -> Option<Block> {
        let mut input = self.input.take()?;
        let mut text = std::mem::take(&mut self.rest);
        let end = loop {
            let start = text.len();
            text.reserve(BLOCK_BYTES as usize);
            let read = input.by_ref().take(BLOCK_BYTES).read_to_end(&mut text);
            let first_break = memchr::memchr(b'\n', &text[start..]).map(|at| start + at);
            match read {
                _ if first_break.unwrap_or(text.len()) > MAX_LINE_BYTES => {
                    return Some(Block { text: Vec::new(), end: Some(Cause::LineTooLong) });
                }
                Ok(0) => return Some(Block { text, end: None }),
                Ok(count) if count as u64 > self.bytes_left => break Some(Cause::UnpacksTooFar),
                Ok(count) => self.bytes_left -= count as u64,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => break Some(Cause::TornTail),
                Err(error) => break Some(Cause::Unreadable(error.to_string())),
            }
            if first_break.is_some() {
                self.input = Some(input);
                break None;
            }
        };
        self.rest = text.split_off(memchr::memrchr(b'\n', &text).map_or(0, |at| at + 1));
        Some(Block { text, end })
    }
}
