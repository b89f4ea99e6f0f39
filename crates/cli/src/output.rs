//! Standard output, for a reader that may stop reading, as `head` does.

use std::io::{ErrorKind, Result, Write};

/// Drops what a closed pipe does not take, so that the command ends as it would have, with its own exit code.
pub struct UntilClosed<W>(pub W);

fn or_if_closed<T>(done: Result<T>, instead: T) -> Result<T> {
    match done {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(instead),
        done => done,
    }
}

impl<W: Write> Write for UntilClosed<W> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        or_if_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> Result<()> {
        or_if_closed(self.0.flush(), ())
    }
}
