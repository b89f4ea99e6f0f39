//! Streams a log file, plain or compressed, and carries on past damage.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::integrity::Integrity;
use crate::{Body, Cause, Damage, Event, Header, Seq, Usage, repair_surrogates};

/// Far above real use: the host spills tool output at 50 KB and stores images apart.
pub(crate) const MAX_LINE_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// Yields each event in order, preceded by whatever is wrong with its line.
pub struct Reader {
    header: Header,
    lines: Lines,
    integrity: Integrity,
    due: Seq,
    queue: VecDeque<Result<Event, Damage>>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Damage> {
        let mut lines = Lines::open(path).map_err(|error| Damage {
            path: path.to_owned(),
            line: None,
            cause: Cause::Unreadable(error.to_string()),
        })?;
        let header = lines.advance().and_then(|found| {
            if !found {
                return Err(Cause::NoHeader("the file is empty".to_owned()));
            }
            repair_surrogates(&mut lines.line);
            let text =
                str::from_utf8(&lines.line).map_err(|_| Cause::NoHeader("not UTF-8 text".to_owned()))?;
            Header::parse(text.trim_start_matches('\u{feff}'))
        });
        let header = header.map_err(|cause| lines.damage(cause))?;
        Ok(Self { header, lines, integrity: Integrity::default(), due: Seq(0), queue: VecDeque::new() })
    }

    /// Its seed boundary is final only once every event has been read.
    pub fn header(&self) -> &Header {
        &self.header
    }

    fn read_event(&mut self) -> Result<(), Cause> {
        let had_surrogate = repair_surrogates(&mut self.lines.line);
        let line = &self.lines.line;
        let event = str::from_utf8(line)
            .map_err(|error| Cause::Malformed(error.to_string()))
            .and_then(|text| Event::parse(text, self.due))
            .map_err(|cause| if line.ends_with(b"\n") { cause } else { Cause::TornTail })
            .inspect_err(|_| self.due.0 = self.due.0.saturating_add(1))?;

        let mut report = |cause| self.queue.push_back(Err(self.lines.damage(cause)));
        if had_surrogate {
            report(Cause::LoneSurrogate);
        }
        if event.seq != self.due {
            report(Cause::OutOfSequence { expected: self.due, found: event.seq });
        }
        self.integrity.check(&event, &mut report);
        self.header.seed.observe(&event);
        let count = if let Body::Chunks(count) = event.body { count } else { 1 };
        self.due = Seq(event.seq.0.saturating_add(count));
        self.queue.push_back(Ok(event));
        Ok(())
    }
}

impl Iterator for Reader {
    type Item = Result<Event, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.queue.is_empty() {
            let read = self.lines.advance().and_then(|found| if found { self.read_event() } else { Ok(()) });
            if let Err(cause) = read {
                return Some(Err(self.lines.damage(cause)));
            }
        }
        self.queue.pop_front()
    }
}

struct Lines {
    path: PathBuf,
    input: Box<dyn BufRead + Send>,
    line: Vec<u8>,
    number: u64,
}

impl Lines {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let compressed = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zstd"));
        let input: Box<dyn Read + Send> =
            if compressed { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) };
        let input = Box::new(BufReader::with_capacity(BUFFER_BYTES, input));
        Ok(Self { path: path.to_owned(), input, line: Vec::new(), number: 0 })
    }

    /// Moves to the next line that is not blank. False at the end, and after an error.
    fn advance(&mut self) -> Result<bool, Cause> {
        loop {
            self.line.clear();
            self.number += 1;
            let cause = match self.input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut self.line) {
                Ok(0) => return Ok(false),
                Ok(length) if length as u64 > MAX_LINE_BYTES => Cause::LineTooLong,
                Ok(_) if self.line.trim_ascii_start().is_empty() => continue,
                Ok(_) => return Ok(true),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Cause::TornTail,
                Err(error) => Cause::Unreadable(error.to_string()),
            };
            self.input = Box::new(io::empty());
            return Err(cause);
        }
    }

    fn damage(&self, cause: Cause) -> Damage {
        Damage { path: self.path.clone(), line: Some(self.number), cause }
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
