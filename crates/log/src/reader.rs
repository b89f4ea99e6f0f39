//! Streams a log file, plain or compressed, and carries on past damage.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use crate::integrity::Integrity;
use crate::lines::{Block, Blocks};
use crate::{Cause, Damage, Event, Header, Seq, Usage, repair_surrogates};

/// Stands for the seq of an event that states none, until the events before it have been counted.
const UNSTATED: Seq = Seq(u64::MAX);

/// Says whether a line, as JSON text, is worth parsing.
pub type LineFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// Yields each event in order, preceded by whatever is wrong with its line.
pub struct Reader {
    header: Header,
    path: PathBuf,
    blocks: Blocks,
    unparsed: Vec<Block>,
    parsed: std::iter::Flatten<std::vec::IntoIter<Vec<Line>>>,
    filter: Option<LineFilter>,
    line_number: u64,
    integrity: Integrity,
    due: Seq,
    queue: VecDeque<Result<Event, Damage>>,
}

enum Line {
    Skipped,
    Event { event: Event, had_surrogate: bool },
    Damaged(Cause),
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Damage> {
        let damage = |line, cause| Damage { path: path.to_owned(), line, cause };
        let mut blocks =
            Blocks::open(path).map_err(|error| damage(None, Cause::Unreadable(error.to_string())))?;
        let mut line_number = 1;
        let (header, block) = loop {
            let empty = || damage(Some(1), Cause::NoHeader("the file is empty".to_owned()));
            let mut block = blocks.next().ok_or_else(empty)?;
            let start = block.text.len() - block.text.trim_ascii_start().len();
            line_number += memchr::memchr_iter(b'\n', &block.text[..start]).count() as u64;
            if start < block.text.len() {
                let end =
                    memchr::memchr(b'\n', &block.text[start..]).map_or(block.text.len(), |at| start + at + 1);
                let mut line: Vec<_> = block.text.drain(..end).collect();
                break (parse_header(&mut line).map_err(|cause| damage(Some(line_number), cause))?, block);
            } else if let Some(cause) = block.end {
                return Err(damage(Some(line_number), cause));
            }
        };
        Ok(Self {
            header,
            path: path.to_owned(),
            blocks,
            unparsed: vec![block],
            parsed: Vec::new().into_iter().flatten(),
            filter: None,
            line_number,
            integrity: Integrity::default(),
            due: Seq(0),
            queue: VecDeque::new(),
        })
    }

    /// Skips the lines that `filter` refuses, except where a turn starts or a seed ends.
    /// What depends on the other lines is then not checked.
    pub fn filtered(self, filter: LineFilter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// Its seed boundary is final only once every event has been read.
    pub fn header(&self) -> &Header {
        &self.header
    }

    fn next_line(&mut self) -> Option<Line> {
        loop {
            if let Some(line) = self.parsed.next() {
                return Some(line);
            }
            let batch = Some(std::mem::take(&mut self.unparsed)).filter(|batch| !batch.is_empty())?;
            let filter = self.filter.as_ref();
            let (unparsed, parsed): (_, Vec<_>) = rayon::join(
                || self.blocks.batch(),
                || batch.into_par_iter().with_max_len(1).map(|block| parse_block(block, filter)).collect(),
            );
            (self.unparsed, self.parsed) = (unparsed, parsed.into_iter().flatten());
        }
    }

    fn check(&mut self, event: &mut Event, had_surrogate: bool) {
        let mut report = |cause| {
            self.queue.push_back(Err(Damage { path: self.path.clone(), line: Some(self.line_number), cause }))
        };
        if event.seq == UNSTATED {
            event.seq = self.due;
        }
        if had_surrogate {
            report(Cause::LoneSurrogate);
        }
        if self.filter.is_none() {
            if event.seq != self.due {
                report(Cause::OutOfSequence { expected: self.due, found: event.seq });
            }
            self.integrity.check(event, &mut report);
        }
        self.header.seed.observe(event);
        self.due = event.next_seq();
    }
}

impl Iterator for Reader {
    type Item = Result<Event, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.queue.is_empty() {
            let line = self.next_line()?;
            self.line_number += 1;
            match line {
                Line::Skipped => {}
                Line::Event { mut event, had_surrogate } => {
                    self.check(&mut event, had_surrogate);
                    if self.queue.is_empty() {
                        return Some(Ok(event));
                    }
                    self.queue.push_back(Ok(event));
                }
                Line::Damaged(cause) => {
                    self.due.0 = self.due.0.saturating_add(1);
                    return Some(Err(Damage {
                        path: self.path.clone(),
                        line: Some(self.line_number),
                        cause,
                    }));
                }
            }
        }
        self.queue.pop_front()
    }
}

fn parse_header(line: &mut [u8]) -> Result<Header, Cause> {
    repair_surrogates(line);
    let text = str::from_utf8(line).map_err(|_| Cause::NoHeader("not UTF-8 text".to_owned()))?;
    Header::parse(text.trim_ascii_start().trim_start_matches('\u{feff}'))
}

fn parse_block(Block { mut text, end }: Block, filter: Option<&LineFilter>) -> Vec<Line> {
    let (mut lines, mut rest) = (Vec::new(), &mut text[..]);
    while !rest.is_empty() {
        let (line, after) = rest.split_at_mut(memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1));
        lines.push(parse_line(line, filter));
        rest = after;
    }
    lines.extend(end.map(Line::Damaged));
    lines
}

fn is_landmark(json: &str) -> bool {
    const LONGEST: usize = 256;
    json.len() <= LONGEST && (json.contains("\"turn/start\"") || json.contains("\"session/end-seed\""))
}

fn parse_line(line: &mut [u8], filter: Option<&LineFilter>) -> Line {
    if line.trim_ascii_start().is_empty() {
        return Line::Skipped;
    }
    let had_surrogate = repair_surrogates(line);
    let parsed = match str::from_utf8(line) {
        Ok(json) if filter.is_some_and(|is_wanted| !is_wanted(json) && !is_landmark(json)) => {
            return Line::Skipped;
        }
        Ok(json) => Event::parse(json, UNSTATED),
        Err(error) => Err(Cause::Malformed(error.to_string())),
    };
    match parsed {
        Ok(event) => Line::Event { event, had_surrogate },
        Err(cause) => Line::Damaged(if line.ends_with(b"\n") { cause } else { Cause::TornTail }),
    }
}

/// A whole log in memory.
#[derive(Debug)]
pub struct Log {
    pub header: Header,
    pub events: Vec<Event>,
    pub damage: Vec<Damage>,
}

impl Log {
    pub fn read(path: &Path) -> Result<Self, Damage> {
        let mut reader = Reader::open(path)?;
        let (mut events, mut damage) = (Vec::new(), Vec::new());
        for item in &mut reader {
            match item {
                Ok(event) => events.push(event),
                Err(found) => damage.push(found),
            }
        }
        Ok(Self { header: reader.header, events, damage })
    }

    /// What each of the session's own model calls was billed, compaction included.
    pub fn own_usage(&self) -> impl Iterator<Item = Usage> {
        self.events.iter().filter(|event| self.header.seed.is_own(event.seq)).filter_map(Event::usage)
    }
}
